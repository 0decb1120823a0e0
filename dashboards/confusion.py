"""The confusion matrix, and the images behind its cells."""

from collections.abc import Sequence
from typing import Any

import polars as pl
import streamlit as st

from workbench.analysis.report import ROOM
from workbench.dashboards import figures, gallery, record, selection, text
from workbench.display.charts import classes as charts
from workbench.wording import count, images_of, percent

IMAGES_PER_PAGE = 24


def matrix(sql: str, hint: str, opened: tuple[str, str] | None = None, **options: Any) -> None:
    """Draws a result of `matrix_of`. With `opened`, that cell is outlined and cells can be clicked."""
    cells = record.rows(sql)
    rows = cells["row_place"].n_unique()
    if rows > ROOM:
        hint += " The worst classes come first, each with the class that takes most of its images."
    with figures.title_row("Confusion matrix", hint):
        shares = selection.switch("Numbers", "numbers", ["Counts", "% of row"]) != "Counts"
        figures.query("Confusion matrix", sql)
    if opened:
        cells = cells.with_columns(open=(pl.col("label") == opened[0]) & (pl.col("predicted") == opened[1]))
    figures.draw(cells, charts.matrix, shares, rows, opened is not None, alt="Confusion matrix", **options)


@st.fragment
@text.problems_shown()
def explorer(dataset: str, run: str, classes: Sequence[str], first: tuple[str, str]) -> None:
    """The matrix beside the images of one cell, which is `first` until another is chosen."""
    report = record.report(run)
    sql = report.sql("matrix")
    sides = [list(dict.fromkeys([*record.rows(sql)[side], *classes])) for side in ("label", "predicted")]
    asked = [st.query_params.get(side, "") for side in ("label", "predicted")]
    label, predicted = asked if asked[0] in sides[0] and asked[1] in sides[1] else first
    # A chart reports only a click on another cell than its last. After a choice made elsewhere, it starts afresh.
    key = f"matrix:{run}:{st.session_state.get('matrix resets', 0)}"

    def choose(label: str, predicted: str) -> None:
        st.query_params.update(label=label, predicted=predicted)
        selection.put("page", None)

    def clicked() -> None:
        for cell in st.session_state[key].selection.get("cell") or ():
            choose(cell["label"], cell["predicted"])
            st.session_state["matrix clicks"] = st.session_state.get("matrix clicks", 0) + 1

    def listed(label: str, predicted: str) -> None:
        choose(label, predicted)
        st.session_state["matrix resets"] = st.session_state.get("matrix resets", 0) + 1

    left, right = st.columns([11, 10], gap="medium")
    with left:
        hint = f"{images_of(report.split, report.scores['n'])}. Click a cell to see its images."
        matrix(sql, hint, (label, predicted), key=key, on_select=clicked)
    with right:
        statement = "cell" if label in classes and predicted in classes else "grouped_cell"
        sql = report.sql(statement, label=label, predicted=predicted)
        images = record.rows(sql)
        unranked = images["confidence"].has_nulls()
        order = "Most confident first, with the run's confidence under each."
        figures.title(count(len(images), "image"), sql, "This run has no confidences." if unranked else order)
        # A click makes new lists. The browser may still send the old ones' values, which would pass for a choice.
        turn = st.session_state.get("matrix clicks", 0)
        with st.container(horizontal=True):
            true = selection.bound(f"label:{turn}", label, lambda new: listed(new, predicted))
            called = selection.bound(f"predicted:{turn}", predicted, lambda new: listed(label, new))
            st.selectbox("True class", sides[0], **true)
            st.selectbox("Called", sides[1], **called)
        tiles = st.container()
        images = images.slice(selection.page("page", len(images), IMAGES_PER_PAGE), IMAGES_PER_PAGE)
        captions = [
            f"{row['label']}\n→ {row['predicted']}\n" * (statement != "cell")
            + ("" if unranked else percent(row["confidence"]))
            for row in images.iter_rows(named=True)
        ]
        with tiles:
            gallery.show(dataset, images["image_id"].to_list(), captions, size=80 if len(images) > 8 else 120)
