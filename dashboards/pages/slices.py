"""Where one run does worse than its classes predict: by metadata, by properties of the files, and in the embedding."""

from functools import lru_cache
from typing import Any

import polars as pl
import streamlit as st

from workbench.analysis.slices import SliceReport
from workbench.dashboards import figures, gallery, record, selection, shortcuts, text
from workbench.display.charts import slices as charts
from workbench.pipelines.slicing import finding
from workbench.wording import count, quoted

IMAGES_PER_PAGE = 18
DRAWN = 20  # values with a row of their own
EMPTY = "(empty)"


def show() -> None:
    with selection.bar():
        if (dataset := selection.dataset()) is None:
            return
        runs = selection.ranked_runs(dataset)
        run = selection.run(dataset, runs, resets=["slice", "page", "value", "value_page"]) if runs else None
    if run is None:
        text.nothing_yet(f"{quoted(dataset)} has no run that was scored on labelled images yet.", "fit", dataset)
        return
    with st.spinner("Looking for weak slices"):
        report = _found(run, record.stamp())
    text.finding(*report.finding())
    if report.worst:
        _weak(report)
    if keys := report.rows("keys")["key"].to_list():
        _by_key(report, keys)
    shortcuts.section(run)


@lru_cache(maxsize=16)
def _found(run: str, current: record.Stamp) -> SliceReport:
    return finding.find(record.workspace().store, run)


def _weak(report: SliceReport) -> None:
    weak = report.rows("weak")
    left, right = st.columns(2, gap="medium")
    with left:
        note = "The surest first. Each is weak apart from those above it. Lines are 95 % intervals."
        figures.title("Weak slices", report.sql("weak"), note)
        figures.draw(weak, charts.weak, alt="Accuracy of each weak slice")
        _table(weak, {"slice": "Slice"})
    with right:
        heading = st.container()
        name = selection.one("Slice", "slice", weak["slice"].to_list())
        _images(report, heading, "page", "images", slice=name)


def _by_key(report: SliceReport, keys: list[str]) -> None:
    left, right = st.columns(2, gap="medium")
    with left:
        heading = st.container()
        key = selection.one("Column or property", "key", keys)
        scores = report.rows("by", key=key).with_columns(name=pl.col("value").fill_null(EMPTY))
        note = "Lines are 95 % intervals. Among many values, some look weak by chance."
        if len(scores) > DRAWN:
            scores = scores.sort("accuracy_high", "name")
            note += f" The chart has the {DRAWN} of {len(scores):,} whose interval ends lowest."
        with heading:
            figures.title("By column or property", report.sql("by", key=key), note)
        drawn = scores.head(DRAWN).with_row_index("place")
        figures.draw(drawn, charts.accuracies, "name", "place", alt="Accuracy of each value")
        _table(scores, {"name": "Value"}, balanced_accuracy=figures.percent_column("Balanced"))
    with right:
        heading = st.container()
        values = dict(drawn.select("name", "value").iter_rows())
        name = selection.one("Value", "value", list(values), scores.sort("accuracy_high", "name")["name"][0])
        _images(report, heading, "value_page", "value_images", key=key, value=values[name])


def _table(rows: pl.DataFrame, name: dict[str, str], **more: object) -> None:
    shares = {"accuracy": "Accuracy", "accuracy_low": "From", "accuracy_high": "To", "expected_accuracy": "Expected"}
    columns = {column: figures.percent_column(title) for column, title in shares.items()}
    figures.table(rows, name | {"n": "Images"} | columns | more, row_height=27)


def _images(report: SliceReport, heading: Any, page: str, statement: str, **values: object) -> None:
    images = report.rows(statement, **values)
    wrong = int((images["label"] != images["predicted"]).sum())
    with heading:
        note = "Mistakes first. Under each is its label → what it is called."
        figures.title(f"{count(len(images), 'image')}, {wrong:,} wrong", report.sql(statement, **values), note)
    if st.session_state.get(f"paged:{page}", values) != values:  # other images start at their first page
        selection.put(page, None)
    st.session_state[f"paged:{page}"] = values
    tiles = st.container()
    images = images.slice(selection.page(page, len(images), IMAGES_PER_PAGE), IMAGES_PER_PAGE)
    pairs = images.select("label", "predicted").iter_rows()
    captions = [label if label == called else f"{label}\n→ {called}" for label, called in pairs]
    with tiles:
        gallery.show(report.dataset, images["image_id"].to_list(), captions, size=80)
