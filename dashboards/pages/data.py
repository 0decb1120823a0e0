"""What is wrong with the images themselves: doubtful labels, duplicates and outliers, with a search and a map."""

from typing import Any

import polars as pl
import streamlit as st

from workbench import defaults
from workbench.audit.report import AuditReport
from workbench.dashboards import decisions, figures, gallery, record, selection, text
from workbench.dashboards.decisions import ACCEPT, EXCLUDE, REJECT, Decision
from workbench.display.charts import data as charts
from workbench.wording import count, quoted

VIEWS = ("Suspects", "Duplicates", "Outliers", "Search", "Map")
SUSPECTS_ACROSS, PAIRS_ACROSS, ROWS = 5, 4, 3
FOUND = 32
EVERY_REASON = "all"


def show() -> None:
    with selection.bar():
        if (dataset := selection.dataset()) is None:
            return
        view = selection.switch("View", "view", VIEWS)
    report = AuditReport(dataset, record.rows)
    audit = report.row("audit")
    if view == "Search":
        _search(dataset)
    elif not audit or audit["stale"]:
        state = "has changed since it was audited" if audit else "hasn't been audited yet"
        text.nothing_yet(f"{quoted(dataset)} {state}.", "audit", dataset)
    elif view == "Map":
        _map(report, audit["encoder"])
    else:
        review = {"Suspects": _suspects, "Duplicates": _duplicates, "Outliers": _outliers}[view]
        review(report, decisions.of(dataset, audit["revision"]))
    if len(skipped := record.rows(record.query("data.skipped", dataset=dataset))):
        with st.expander(f"{count(len(skipped), 'file')} left out"):
            figures.table(skipped, {"image_id": "File", "reason": "Reason"})


def _suspects(report: AuditReport, decided: dict[str, Decision]) -> None:
    dataset, sql = report.dataset, report.sql("suspects")
    text.finding(*report.suspects_finding())
    if (rows := record.rows(sql)).is_empty():
        return
    note = (
        "Accept gives an image the suggested class, Reject keeps its label, and Exclude leaves it out. "
        "Change a test image only if you can see that its label is wrong: dropping hard ones flatters every run."
    )
    figures.title("The most doubtful first", sql, note)
    for cell, row in _grid(rows, "suspects_page", SUSPECTS_ACROSS):
        with cell:
            caption = (
                f"Labelled {row['label']}\nLooks like {row['suggested']}\n{row['split']}, margin {row['margin']:.1f}"
            )
            gallery.show(dataset, [row["image_id"]], [caption], size=160)
            choices = {ACCEPT: ("relabel", row["suggested"]), REJECT: ("keep", None), EXCLUDE: ("exclude", None)}
            decisions.ask(decided, row["image_id"], choices, f"suspect:{row['image_id']}")
    decisions.offer(dataset, decided)


def _duplicates(report: AuditReport, decided: dict[str, Decision]) -> None:
    dataset, leaked = report.dataset, report.totals["leaked"]
    text.finding(*report.duplicates_finding())
    if leaked and len(scores := record.rows(sql := report.sql("accuracy"))):
        figures.title("Accuracy with and without them", sql)
        titles = {"accuracy": "All test images", "accuracy_without": "Without", "accuracy_on_leaked": "On just those"}
        columns = {name: figures.percent_column(title) for name, title in titles.items()}
        figures.table(scores, {"run": "Run"} | columns, row_height=27, height=min(len(scores), 5) * 27 + 38)
    sql = report.sql("duplicates")
    if (rows := record.rows(sql)).is_empty():
        return
    figures.title("Pairs", sql, "Those between test and training come first, and then the most alike.")
    for cell, row in _grid(rows, "pairs_page", PAIRS_ACROSS):
        with cell:
            sides = [(row["split"], row["label"]), (row["copy_split"], row["copy_label"])]
            gallery.show(dataset, [row["image_id"], row["copy_of"]], [_caption(*side) for side in sides], size=100)
            text.note("Identical files" if row["kind"] == "exact" else f"Similarity {row['similarity']:.3f}")
            key = f"pair:{row['image_id']}:{row['copy_of']}"
            decisions.ask(decided, row["image_id"], {"Exclude the left one": ("exclude", None)}, key)
    if leaked:
        every = dict.fromkeys(report.rows("leaked")["image_id"], ("exclude", None))
        st.button("Exclude every test image that has a copy in training", on_click=lambda: decided.update(every))
    decisions.offer(dataset, decided)


def _outliers(report: AuditReport, decided: dict[str, Decision]) -> None:
    dataset, sql = report.dataset, report.sql("outliers")
    text.finding(*report.outliers_finding())
    if (rows := record.rows(sql)).is_empty():
        return
    note = "Exclude junk and spoiled files. An unusual image of a real class is worth keeping."
    figures.title("The clearest first", sql, note)
    if len(reasons := sorted(rows["reason"].unique())) > 1:
        reason = selection.switch("Reason", "reason", (EVERY_REASON, *reasons))
        rows = rows if reason == EVERY_REASON else rows.filter(reason=reason)
    for cell, row in _grid(rows, "outliers_page", SUSPECTS_ACROSS):
        with cell:
            caption = f"{row['reason'].capitalize()}\n{_caption(row['split'], row['label'])}"
            gallery.show(dataset, [row["image_id"]], [caption], size=160)
            decisions.ask(decided, row["image_id"], {EXCLUDE: ("exclude", None)}, f"outlier:{row['image_id']}")
    decisions.offer(dataset, decided)


def _search(dataset: str) -> None:
    text.finding("Find images by text or by example", "An example is an image's id, or the path of a file.")
    if not (names := record.rows(record.query("data.encoders", dataset=dataset))["encoder"].to_list()):
        text.nothing_yet(f"Not all images of {quoted(dataset)} are embedded.", "embed", dataset)
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        by_text = selection.switch("Search by", "by", ("Text", "Example")) == "Text"
        key = "text" if by_text else "like"
        query = st.query_params.get(key, "")
        st.text_input("What to look for" if by_text else "Image id or file", **selection.bound(key, query))
        encoder = selection.one("Encoder", "encoder", names, defaults.ENCODER, width=200)
    if query.strip():
        with text.problems_shown(), st.spinner("Searching"):
            rows = record.workspace().search(dataset, encoder=encoder, count=FOUND, **{key: query})
            captions = [f"{_caption(split, label)}\n{alike:.3f}" for _, split, label, alike in rows.iter_rows()]
            gallery.show(dataset, rows["image_id"].to_list(), captions, size=120)


def _map(report: AuditReport, encoder: str) -> None:
    dataset, sql, rows = report.dataset, report.sql("map"), report.map_points()
    text.finding(
        f"{count(len(rows), 'image')} as {quoted(encoder)} sees them",
        "Similar images lie close together. The axes, and the gaps between clusters, mean nothing.",
    )
    by_error = selection.switch("Colour", "colour", ("By class", "By error")) == "By error"
    note = "Drag over points to see their images. Errors are those of a head that never trained on the image."
    figures.title("Map", sql, note)
    event = figures.draw(
        rows, charts.image_map, by_error, len(rows) > charts.DENSE_FROM, on_select="rerun", key=f"map:{dataset}"
    )
    if area := event["selection"].get("area"):
        inside = rows.filter(pl.col(axis).is_between(*sorted(area[axis])) for axis in "xy").reverse()
        shown = inside.head(FOUND)
        text.note(f"{len(shown):,} of the {count(len(inside), 'image')} in this area, errors first.")
        captions = [
            _caption(row["split"], row["label"]) + f"\nlooks like {row['predicted']}" * (row["outcome"] == "Wrong")
            for row in shown.iter_rows(named=True)
        ]
        gallery.show(dataset, shown["image_id"].to_list(), captions, size=120)


def _grid(rows: pl.DataFrame, key: str, across: int) -> list[tuple[Any, dict[str, Any]]]:
    """A cell for each row of the chosen page."""
    cells = st.container()
    shown = rows.slice(selection.page(key, len(rows), across * ROWS), across * ROWS)
    return [
        pair
        for line in shown.iter_slices(across)
        for pair in zip(cells.columns(across, gap="small"), line.iter_rows(named=True), strict=False)
    ]


def _caption(split: str, label: str | None) -> str:
    return "unlabelled" if label is None else f"{label} ({split})"
