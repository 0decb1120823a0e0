"""Which runs lead, by how much, and on what data."""

from typing import Any

import polars as pl
import streamlit as st

from workbench.analysis.comparison import ComparisonReport, direction, evidence
from workbench.dashboards import figures, record, selection, text
from workbench.display.charts import overview as charts
from workbench.errors import WorkbenchError
from workbench.wording import REFIT, STALE, count, images_of, interval, percent, quoted, scored_on

FILTERS = ("model", "encoder", "imbalance", "remedy")
DRAWN, LISTED = 12, 1_000  # runs
NAMED_CLASSES = 30
APART = {"all": "Cross-validated runs", "test": "Runs that aren't cross-validated"}


def show() -> None:
    with selection.bar():
        if (dataset := selection.dataset()) is None:
            return
        known = record.rows(record.query("selection.runs", dataset=dataset)).filter(pl.col("kind") != "sweep")
        filters = {
            key: selection.some(key.capitalize(), key, known[key].drop_nulls().unique().sort().to_list())
            for key in FILTERS
        }
        search = st.text_input("Name contains", **selection.bound("search", st.query_params.get("search", "")))

    def leaders(most: int, split: str | None = None) -> str:
        return record.query("overview.leaders", dataset=dataset, search=search, most=most, split=split, **filters)

    if known.is_empty():
        text.nothing_yet(f"{quoted(dataset)} has no run yet.", "fit", dataset)
    elif not selection.ranked_runs(dataset):
        text.finding(*record.report(known["run"][-1]).finding())
        selection.link("Classes", "See the images", dataset=dataset, run=known["run"][-1])
    elif (listed := record.rows(leaders(LISTED))).is_empty():
        text.callout("No run matches these filters.")
    else:
        _finding(dataset, listed)
        splits = listed["split"].unique(maintain_order=True).to_list()
        for split in splits:
            title = "Leaderboard" if split == splits[0] else APART[split]
            _leaderboard(title, leaders(DRAWN, split), listed.filter(split=split), mixed=len(splits) > 1)
        _table(dataset, leaders(LISTED), listed)
    _class_sizes(dataset)


def _finding(dataset: str, listed: pl.DataFrame) -> None:
    """About the recommended run or, without one, the highest score among runs that were scored alike."""
    first = listed.sort("recommended", descending=True, maintain_order=True).row(0, named=True)
    name, score = _name(dataset, first["run"]), f"{percent(first['balanced_accuracy'])} balanced accuracy"
    alike = listed.filter(split=first["split"])
    if first["recommended"]:
        headline = f"{name} is the recommended run, with {score}"
    else:
        among = "cross-validated runs" if first["split"] == "all" else "runs with test scores only"
        headline = f"{name} scores highest{f' of the {among}' if len(alike) < len(listed) else ''}, with {score}"
    details = [
        f"That is on {scored_on(first['split'], first['n'])} ({interval(first, 'balanced_accuracy')}).",
        f"Its worst class is {quoted(first['worst_class'])}, at {percent(first['worst_recall'])} recall.",
    ]
    if len(others := alike.filter(pl.col("run") != first["run"])):
        details.append(_against(dataset, first["run"], others.row(0, named=True)))
    if first["recommended"]:
        details.append("It was chosen on training images, and not by these scores.")
    elif len(validated := listed.filter(stale=False).drop_nulls("validation_balanced_accuracy")) > 1:
        preferred = validated["run"][validated["validation_balanced_accuracy"].arg_max() or 0]
        if first["validation_balanced_accuracy"] is None:
            details.append(f"It has no validation score. Of those that do, {_name(dataset, preferred)} leads there.")
        elif preferred == first["run"]:
            details.append("Validation agrees.")
        else:
            details.append(f"Validation prefers {_name(dataset, preferred)}, and that is the figure to choose by.")
    details += [note for note, applies in ((REFIT, first["refit"]), (STALE, first["stale"])) if applies]
    text.finding(headline, " ".join(details))


def _against(dataset: str, run: str, other: dict[str, Any]) -> str:
    name = _name(dataset, other["run"])
    try:
        lead = ComparisonReport(other["run"], run, record.rows, split=other["split"]).scores
    except WorkbenchError:
        return f"The next run, {name}, was scored on other images."
    if direction(lead) > 0:
        return f"Its lead over {name} is clear: {evidence(lead)}."
    if direction(lead) < 0:
        return f"It is clearly behind {name}{', which is stale' if other['stale'] else ''}: {evidence(lead)}."
    return f"These {images_of(other['split'], lead['n'])} can't tell it from {name}."


def _name(dataset: str, run: str) -> str:
    return quoted(run.removeprefix(f"{dataset}/"))


def _leaderboard(title: str, sql: str, runs: pl.DataFrame, *, mixed: bool) -> None:
    shown = f"The highest {DRAWN} by" if len(runs) > DRAWN else "By"
    note = (
        f"{shown} balanced accuracy, the mean recall over classes, which is written at the end of a row. "
        f"It is on {scored_on(*runs.select('split', 'n').row(0))}."
    )
    if runs["stale"].n_unique() > 1:
        note += " Runs from before the data set last changed come last, and were scored on the images of that time."
    if mixed:
        note += " The other chart's runs were scored on other images: compare two runs to set them side by side."
    figures.title(title, sql, note)
    figures.draw(runs.head(DRAWN), charts.leaders, alt=title)


def _table(dataset: str, sql: str, listed: pl.DataFrame) -> None:
    cut = f" Only the first {LISTED:,} are listed: the filters reach the rest." if len(listed) == LISTED else ""
    figures.title("Runs", sql, f"Tick one to open it, or two to compare them.{cut}")
    ends = ((100 * pl.col(f"balanced_accuracy_{end}")).round(1) for end in ("low", "high"))
    columns = {
        "run": st.column_config.TextColumn("Run", width=300),
        "scored_on": st.column_config.TextColumn("Scored on", help="All labelled images by cross-validation, or test."),
        "balanced_accuracy": figures.percent_column("Balanced"),
        "interval": "95 % interval",
        "accuracy": figures.percent_column("Accuracy"),
        "macro_f1": figures.percent_column("Macro F1"),
        "worst_class": st.column_config.TextColumn("Worst class", width=110),
        "worst_recall": figures.percent_column("Its recall"),
    }
    if "all" in listed["split"]:
        columns["test_balanced_accuracy"] = figures.percent_column("Test", help="Balanced accuracy on test alone.")
    columns["validation_balanced_accuracy"] = figures.percent_column(
        "Validation", help="Balanced accuracy. Choose by this. It is missing where validation lacks a class."
    )
    if listed["refit"].any():
        columns["refit"] = st.column_config.CheckboxColumn("Refit", help=REFIT)
    if listed["stale"].any():
        columns["stale"] = st.column_config.CheckboxColumn("Stale", help="Scored before the data set last changed.")
    rows = listed.with_columns(interval=pl.format("{} to {} %", *ends), scored_on=pl.format("{} {}", "split", "n"))
    ticked = listed["run"].gather(figures.table(rows, columns, on_select="rerun").selection.rows)
    if len(ticked) == 1:
        selection.link("Classes", "Open its classes", dataset=dataset, run=ticked[0])
    elif len(ticked) == 2:
        selection.link("Compare", "Compare them", dataset=dataset, a=ticked[0], b=ticked[1])


def _class_sizes(dataset: str) -> None:
    sql = record.query("overview.counts", dataset=dataset)
    sizes = record.rows(sql).unique("place", maintain_order=True)
    if sizes.is_empty():
        return
    largest, smallest = sizes.row(0, named=True), sizes.row(-1, named=True)
    if largest["total"] == smallest["total"]:
        note = f"Each of the {count(len(sizes), 'class', 'classes')} has {count(largest['total'], 'image')}."
    else:
        note = (
            f"Of {len(sizes):,} classes, {quoted(largest['class'])} is the largest with {largest['total']:,} "
            f"images, and {quoted(smallest['class'])} the smallest with {smallest['total']:,}."
        )
    figures.chart("Images per class and split", sql, charts.class_sizes, len(sizes) <= NAMED_CLASSES, note=note)
