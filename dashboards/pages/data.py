"""What is wrong with the images themselves: doubtful labels and duplicates, with a search and a map."""

from typing import Any

import polars as pl
import streamlit as st

from dashboards import decisions, figures, gallery, record, selection, text
from dashboards.charts import data as charts
from dashboards.decisions import ACCEPT, EXCLUDE, REJECT, Decision

VIEWS = ("Suspects", "Duplicates", "Search", "Map")
SUSPECTS_ACROSS, PAIRS_ACROSS, ROWS = 5, 4, 3
FOUND, COLOURS, DENSE_FROM = 32, 10, 500


def show() -> None:
    with selection.bar():
        if (dataset := selection.dataset()) is None:
            return
        view = selection.switch("View", "view", VIEWS)
    audit = record.row(record.query("data.audit", dataset=dataset))
    if view == "Search":
        _search(dataset)
    elif audit is None or audit["stale"]:
        state = "hasn't been audited yet" if audit is None else "has changed since it was audited"
        text.nothing_yet(f"{text.quoted(dataset)} {state}.", "audit", dataset)
    elif view == "Map":
        _map(dataset, audit["encoder"])
    else:
        totals = record.rows(record.query("data.totals", dataset=dataset)).row(0, named=True)
        (_suspects if view == "Suspects" else _duplicates)(dataset, totals, decisions.of(dataset, audit["revision"]))
    if len(skipped := record.rows(record.query("data.skipped", dataset=dataset))):
        with st.expander(f"{text.count(len(skipped), 'file')} left out"):
            figures.table(skipped, {"image_id": "File", "reason": "Reason"})


def _suspects(dataset: str, totals: dict[str, Any], decided: dict[str, Decision]) -> None:
    if not totals["judged"]:
        text.finding("No label could be checked", "That needs labelled training images of at least two classes.")
        return
    text.finding(
        f"{totals['suspects']:,} of {totals['judged']:,} labels {'is' if totals['suspects'] == 1 else 'are'} suspect",
        "A head that never trained on an image puts it in another class. Wrong labels gather at the top of the list; "
        "further down, most are just hard images.",
    )
    sql = record.query("data.suspects", dataset=dataset)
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


def _duplicates(dataset: str, totals: dict[str, Any], decided: dict[str, Decision]) -> None:
    leaked = totals["leaked"]
    text.finding(
        f"{leaked:,} of {totals['test_images']:,} test images {'has' if leaked == 1 else 'have'} a copy in training",
        f"In all there are {totals['exact']:,} exact and {totals['near']:,} near duplicate pairs. "
        f"In {totals['labels_differ']:,} of them the labels differ.",
    )
    if leaked and len(scores := record.rows(sql := record.query("data.accuracy", dataset=dataset))):
        figures.title("Accuracy with and without them", sql)
        titles = {"accuracy": "All test images", "accuracy_without": "Without", "accuracy_on_leaked": "On just those"}
        columns = {name: figures.percent_column(title) for name, title in titles.items()}
        figures.table(scores, {"run": "Run"} | columns, row_height=27, height=min(len(scores), 5) * 27 + 38)
    sql = record.query("data.duplicates", dataset=dataset)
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
        every = dict.fromkeys(record.rows(record.query("data.leaked", dataset=dataset))["image_id"], ("exclude", None))
        st.button("Exclude every test image that has a copy in training", on_click=lambda: decided.update(every))
    decisions.offer(dataset, decided)


def _search(dataset: str) -> None:
    from features import encoders
    from pipelines import search

    text.finding("Find images by text or by example", "An example is an image's id, or the path of a file.")
    if not (names := record.rows(record.query("data.encoders", dataset=dataset))["encoder"].to_list()):
        text.nothing_yet(f"Not all images of {text.quoted(dataset)} are embedded.", "embed", dataset)
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        by_text = selection.switch("Search by", "by", ("Text", "Example")) == "Text"
        key = "text" if by_text else "like"
        query = st.query_params.get(key, "")
        st.text_input("What to look for" if by_text else "Image id or file", **selection.bound(key, query))
        encoder = selection.one("Encoder", "encoder", names, encoders.DEFAULT, width=200)
    if query.strip():
        with text.problems_shown(), st.spinner("Searching"):
            find = search.by_text if by_text else search.by_image
            rows = find(record.workspace(), dataset, encoders.resolve(encoder), query, FOUND)
            captions = [f"{_caption(split, label)}\n{alike:.3f}" for _, split, label, alike in rows.iter_rows()]
            gallery.show(dataset, rows["image_id"].to_list(), captions, size=120)


def _map(dataset: str, encoder: str) -> None:
    sql = record.query("data.map", dataset=dataset)
    rows = record.rows(sql)
    text.finding(
        f"{text.count(len(rows), 'image')} as {text.quoted(encoder)} sees them",
        "Similar images lie close together. The axes, and the gaps between clusters, mean nothing.",
    )
    by_error = selection.switch("Colour", "colour", ("By class", "By error")) == "By error"
    note = "Drag over points to see their images. Errors are those of a head that never trained on the image."
    figures.title("Map", sql, note)
    named = pl.col("label").fill_null("(unlabelled)")
    sizes = rows.group_by(named).len().sort("len", "label", descending=[True, False])["label"]
    coloured = sizes if len(sizes) <= COLOURS else sizes.head(COLOURS - 1)
    rows = rows.with_columns(group=pl.when(named.is_in(coloured.implode())).then(named).otherwise(pl.lit("(others)")))
    event = figures.draw(
        rows, charts.image_map, by_error, len(rows) > DENSE_FROM, on_select="rerun", key=f"map:{dataset}"
    )
    if area := event["selection"].get("area"):
        inside = rows.filter(pl.col(axis).is_between(*sorted(area[axis])) for axis in "xy").reverse()
        shown = inside.head(FOUND)
        text.note(f"{len(shown):,} of the {text.count(len(inside), 'image')} in this area, errors first.")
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
