"""Which runs lead, by how much, and on what data."""

import polars as pl
import streamlit as st

from workbench.analysis.comparison import ComparisonReport, direction, evidence
from workbench.dashboards import figures, record, selection, text
from workbench.display.charts import overview as charts
from workbench.errors import WorkbenchError
from workbench.wording import STALE, count, percent, quoted

FILTERS = ("model", "encoder", "imbalance", "remedy")
DRAWN, LISTED = 12, 1_000  # runs
NAMED_CLASSES = 30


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

    def leaders(most: int) -> str:
        return record.query("overview.leaders", dataset=dataset, search=search, most=most, **filters)

    if known.is_empty():
        text.nothing_yet(f"{quoted(dataset)} has no run yet.", "fit", dataset)
    elif not selection.ranked_runs(dataset):
        text.finding(*record.report(known["run"][-1]).finding())
        selection.link("Classes", "See the images", dataset=dataset, run=known["run"][-1])
    elif (listed := record.rows(leaders(LISTED))).is_empty():
        text.callout("No run matches these filters.")
    else:
        _finding(dataset, listed)
        shown = f"The best {DRAWN} by" if len(listed) > DRAWN else "By"
        note = f"{shown} balanced accuracy on test images: the mean recall over classes, written at the end of a row."
        note += " Runs from before the data set last changed come last." * (listed["stale"].n_unique() > 1)
        figures.title("Leaderboard", leaders(DRAWN), note)
        figures.draw(listed.head(DRAWN), charts.leaders, alt="Leaderboard")
        _table(dataset, leaders(LISTED), listed)
    _class_sizes(dataset)


def _finding(dataset: str, listed: pl.DataFrame) -> None:
    def name(run: str) -> str:
        return quoted(run.removeprefix(f"{dataset}/"))

    best, *others = listed.head(2).iter_rows(named=True)
    headline = f"{name(best['run'])} scores highest, with {percent(best['balanced_accuracy'])} balanced accuracy"
    details = [f"Its worst class is {quoted(best['worst_class'])}, at {percent(best['worst_recall'])} recall."]
    if others:
        second = others[0]["run"]
        try:
            lead = ComparisonReport(second, best["run"], record.rows).scores
        except WorkbenchError:
            lead = None
        if lead is None:
            details.append(f"The next run, {name(second)}, was scored on other images.")
        elif direction(lead) > 0:
            details.append(f"Its lead over {name(second)} is clear: {evidence(lead)}.")
        elif direction(lead) < 0:
            details.append(f"It is clearly behind {name(second)}, which is stale: {evidence(lead)}.")
        else:
            details.append(f"These {lead['n']:,} test images can't tell it from {name(second)}.")
        validated = listed.filter(stale=False).drop_nulls("validation_balanced_accuracy")
        if len(validated) > 1:
            preferred = validated["run"][validated["validation_balanced_accuracy"].arg_max() or 0]
            if best["validation_balanced_accuracy"] is None:
                details.append(f"It has no validation score. Of those that do, {name(preferred)} leads there.")
            else:
                agrees = preferred == best["run"]
                details.append("Validation agrees." if agrees else f"Validation prefers {name(preferred)}.")
    if best["stale"]:
        details.append(STALE)
    text.finding(headline, " ".join(details))


def _table(dataset: str, sql: str, listed: pl.DataFrame) -> None:
    cut = f" Only the best {LISTED:,} are listed: the filters reach the rest." * (len(listed) == LISTED)
    figures.title("Runs", sql, f"Tick one to open it, or two to compare them.{cut}")
    interval = pl.format("{} to {} %", *((100 * pl.col(f"accuracy_{end}")).round(1) for end in ("low", "high")))
    columns = {
        "run": st.column_config.TextColumn("Run", width=350),
        "accuracy": figures.percent_column("Accuracy"),
        "interval": "95 % interval",
        "balanced_accuracy": figures.percent_column("Balanced"),
        "macro_f1": figures.percent_column("Macro F1"),
        "worst_class": st.column_config.TextColumn("Worst class", width=110),
        "worst_recall": figures.percent_column("Its recall"),
        "validation_balanced_accuracy": figures.percent_column(
            "Validation", help="Balanced accuracy. Choose by this. It is missing where validation lacks a class."
        ),
    }
    if listed["stale"].any():
        columns["stale"] = st.column_config.CheckboxColumn("Stale", help="Scored before the data set last changed.")
    rows = listed.with_columns(interval=interval)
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
