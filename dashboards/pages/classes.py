"""Where one run goes wrong, and why."""

from typing import Any

import polars as pl
import streamlit as st

from dashboards import confusion, figures, record, selection, text
from dashboards.charts import classes as charts
from workbench import diagnosis

DRAWN, SCATTERED = 15, 1_000  # classes
PAIRS, EXPLAINED = 9, 4


def show() -> None:
    with selection.bar():
        if (dataset := selection.dataset()) is None:
            return
        runs = selection.ranked_runs(dataset)
        run = selection.run(dataset, runs, resets=["page"]) if runs else None
    if run is None:
        text.nothing_yet(f"{text.quoted(dataset)} has no run yet.", "fit", dataset)
        return
    sql = record.query("classes.metrics", run=run)
    metrics = record.rows(sql)
    mistake = record.row(record.query("classes.main_mistake", run=run))
    _finding(run, metrics.row(0, named=True), mistake)
    classes = metrics["class"].to_list()
    first = (mistake["label"], mistake["predicted"]) if mistake else (classes[0], classes[0])
    confusion.explorer(dataset, run, classes, first)
    _diagnosis(dataset, run)
    _precision_and_recall(sql, metrics)
    left, right = st.columns(2, gap="medium")
    with left:
        if mistake:
            pairs = record.query("classes.pairs", run=run, most=PAIRS)
            figures.chart(
                "Hardest pairs",
                pairs,
                charts.pairs,
                note="True class → what it is called, with the mistakes in both directions.",
            )
    with right:
        _calibration(run)


def _finding(run: str, worst: dict[str, Any], mistake: dict[str, Any] | None) -> None:
    scores = record.rows(record.query("classes.scores", run=run)).row(0, named=True)
    stale = text.STALE * scores["stale"]
    if mistake is None:
        low = text.percent(scores["accuracy_low"])
        text.finding(f"All {scores['n']:,} test images are right", f"The true accuracy may be as low as {low}.{stale}")
        return
    text.finding(
        f"{mistake['n']:,} of {mistake['support']:,} {text.quoted(mistake['label'])} images "
        f"{'is' if mistake['n'] == 1 else 'are'} called {text.quoted(mistake['predicted'])}",
        f"Accuracy is {text.percent(scores['accuracy'])}, and the worst class, {text.quoted(worst['class'])}, has "
        f"{text.percent(worst['recall'])} recall (95 % interval {text.percent(worst['recall_low'])} to "
        f"{text.percent(worst['recall_high'])}).{stale}",
    )


def _diagnosis(dataset: str, run: str) -> None:
    sql = record.query("classes.diagnosis", run=run)
    found = record.rows(sql)
    if found.is_empty():
        text.heading("Diagnosis")
        text.nothing_yet("This run hasn't been diagnosed yet.", "report", run)
        return
    weak = found.drop_nulls("cause")
    count = weak["class"].n_unique()
    state = f"{text.count(count, 'class is', 'classes are')} weak" if count else "No class is weak"
    figures.title("Diagnosis", sql, f"{state}, judging {diagnosis.BASIS[found['split'][0]]}.")
    explained = weak["class"].unique(maintain_order=True).head(EXPLAINED).to_list()
    text.cards(
        {
            # The link below stands for the command that a prior's explanation ends with.
            name: [
                (cause, why.rsplit(" Run: workbench", 1)[0])
                for cause, why in weak.filter(pl.col("class") == name).select("cause", "explanation").rows()
            ]
            for name in explained
        }
    )
    if count > EXPLAINED:
        with st.expander(f"All {count:,} weak classes"):
            figures.table(weak, {"class": "Class", "cause": "Cause", "explanation": "Evidence"})
    if "prior" in weak["cause"]:
        selection.link("Imbalance", "Correct the prior with the slider", dataset=dataset, run=run)


def _precision_and_recall(sql: str, metrics: pl.DataFrame) -> None:
    left, right = st.columns(2, gap="medium")
    with left:
        which = f"The worst {DRAWN} of {len(metrics):,} classes" if len(metrics) > DRAWN else "Worst first"
        figures.title("Precision and recall", sql, f"{which}. Lines are 95 % intervals of recall.")
        figures.draw(metrics.head(DRAWN), charts.metrics, alt="Precision and recall of each class")
    with right:
        counts = metrics["train_count"].drop_nulls()
        if counts.n_unique() > 1:
            note = "A rare class with low recall and high precision is held back by the prior."
            note += f" The worst {SCATTERED:,} classes are shown." * (len(metrics) > SCATTERED)
            figures.title("Against training count", sql, note)
            figures.draw(metrics.head(SCATTERED), charts.against_training, len(metrics) <= DRAWN, alt=note)
            rest: Any = st.expander("Every class as a table")
        else:
            note = (
                f"Each trained on {text.count(counts[0], 'image')}."
                if len(counts)
                else "This run has no training counts."
            )
            figures.title("Every class", sql, note)
            rest = st.container()
    with rest:
        columns = {
            "class": st.column_config.TextColumn("Class", width=140),
            "train_count": "Trained on",
            "support": "Tested on",
        }
        shares = {key: figures.percent_column(key.capitalize()) for key in ("precision", "recall", "f1")}
        figures.table(metrics, columns | shares, row_height=27)


def _calibration(run: str) -> None:
    sql = record.query("classes.calibration", run=run)
    if first := record.row(sql):
        note = (
            f"Confidence is off by {100 * first['ece']:.1f} points on average. "
            "Below the dashes, the run is too sure. A larger dot holds more images."
        )
        figures.chart("Calibration", sql, charts.calibration, note=note)
    else:
        text.heading("Calibration")
        text.note("This run has predicted classes but no confidences.")
