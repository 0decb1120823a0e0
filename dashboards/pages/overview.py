"""Which runs lead, by how much, and on what data."""

from dashboards import selection, text


def show() -> None:
    with selection.bar():
        dataset = selection.dataset()
    if dataset:
        text.finding(dataset)
