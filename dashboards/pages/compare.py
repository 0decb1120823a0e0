"""Whether one run is better than another, and on which images they differ."""

import polars as pl
import streamlit as st

from workbench.analysis.comparison import ComparisonReport
from workbench.dashboards import figures, gallery, record, selection, text
from workbench.display.charts import compare as charts
from workbench.display.charts import slices as slice_charts
from workbench.wording import count

IMAGES_PER_PAGE = 18


def show() -> None:
    with selection.bar():
        if (dataset := selection.dataset()) is None:
            return
        if len(runs := selection.ranked_runs(dataset)) > 1:
            a = selection.run(dataset, runs, runs[1], "a", "Run A")
            b = selection.run(dataset, runs, next(run for run in runs if run != a), "b", "Run B")
    if len(runs) < 2:
        text.nothing_yet("A comparison needs two runs.", "fit", dataset, head="gda" if runs else "linear")
        return
    if a == b:
        text.callout("A and B are the same run. Choose another for one of them.")
        return
    report = ComparisonReport(a, b, record.rows, shared=True)
    if not (shared := report.images_differ):
        report = ComparisonReport(a, b, record.rows)
    text.finding(*report.finding())
    if shared:
        text.callout(
            f"The data set changed between these runs, so only the {report.scores['n']:,} images of both count."
        )
    elif report.runs["stale"]:
        text.callout("The data set has changed since at least one of these runs was scored.")
    note = "Paired 95 % intervals. One that crosses zero shows no clear difference."
    figures.chart("Difference", report.sql("intervals"), charts.intervals, note=note)
    changes = report.sql("changes")
    left, right = st.columns(2, gap="medium")
    with left:
        note = "From the largest loss to the largest gain."
        figures.chart("Recall by class", changes, charts.change, "recall_a", "recall_b", "A", "B", note=note)
    with right:
        note = "Images that only one of the runs gets right, with their number beside each bar."
        figures.chart("Fixed and broken by class", changes, charts.fixed_and_broken, note=note)
    if summary := report.slices.summary():
        figures.chart("Accuracy by slice", report.slices.sql("changes"), slice_charts.changes, note=summary)
    _images(dataset, a, b, shared)
    text.note("To write this comparison as one page to send:")
    text.command("compare", a, b, html="comparison.html", **({"shared": True} if shared else {}))


@st.fragment
@text.problems_shown()
def _images(dataset: str, a: str, b: str, shared: bool) -> None:
    report = ComparisonReport(a, b, record.rows, shared=shared)
    changed = sorted(report.rows("classes").filter(pl.col("fixed") + pl.col("broken") > 0)["class"])
    classes = selection.some("Show images of", "class", changed, width=420)
    sides = (("fixed", a, b, "A"), ("broken", b, a, "B"))
    for column, (kind, wrong, right, culprit) in zip(st.columns(2, gap="medium"), sides, strict=True):
        with column:
            sql = report.sql("images", wrong=wrong, right=right, classes=classes)
            images = record.rows(sql)
            note = f"The true class, and what {culprit} calls it."
            note += " Its most confident mistakes come first." * (not images["confidence"].has_nulls())
            figures.title(f"{count(len(images), 'image')} {kind} by B", sql, note)
            tiles = st.container()
            images = images.slice(selection.page(kind, len(images), IMAGES_PER_PAGE), IMAGES_PER_PAGE)
            captions = [f"{row['label']}\n→ {row['mistaken_for']}" for row in images.iter_rows(named=True)]
            with tiles:
                gallery.show(dataset, images["image_id"].to_list(), captions)
