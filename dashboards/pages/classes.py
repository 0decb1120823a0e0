"""Where one run goes wrong, and why."""

from typing import Any

import streamlit as st

from workbench import hints
from workbench.analysis.diagnosis import next_steps
from workbench.analysis.report import RunReport
from workbench.dashboards import confusion, figures, gallery, ranking, record, selection, text
from workbench.display.charts import classes as charts
from workbench.display.charts.classes import DRAWN
from workbench.wording import count, images_of, percent, quoted

SCATTERED, EXPLAINED, MORE_EXPLAINED = 1_000, 4, 200  # classes


def show() -> None:
    with selection.bar():
        if (dataset := selection.dataset()) is None:
            return
        runs = selection.ranked_runs(dataset, unscored=True)
        run = selection.run(dataset, runs, resets=["page"]) if runs else None
    if run is None:
        text.nothing_yet(f"{quoted(dataset)} has no run yet.", "fit", dataset)
        return
    report = record.report(run)
    metrics, mistake = report.classes, report.row("main_mistake")
    finding = report.finding()
    text.finding(finding.headline, f"{finding.detail} {report.leak_note() or ''}".strip())
    if not report.scores["n"]:
        _guesses(dataset, report)
        return
    ranking.operating_point(run)
    classes = metrics["class"].to_list()
    first = (mistake["label"], mistake["predicted"]) if mistake else (classes[0], classes[0])
    confusion.explorer(dataset, run, classes, first)
    _diagnosis(dataset, report)
    _slices(dataset, report)
    _precision_and_recall(report)
    ranking.section(run)
    left, right = st.columns(2, gap="medium")
    with left:
        if mistake:
            figures.chart(
                "Hardest pairs",
                report.sql("pairs"),
                charts.pairs,
                note="True class → what it is called, with the mistakes in both directions.",
            )
    with right:
        _calibration(report.sql("calibration"))


def _guesses(dataset: str, report: RunReport) -> None:
    counts = report.rows("guessed_classes")
    left, right = st.columns([1, 2], gap="medium")
    with left:
        figures.title("Images by class", report.sql("guessed_classes"))
        figures.table(
            counts, {"class": "Class", "images": "Images", "confidence": figures.percent_column("Confidence")}
        )
    with right:
        sql = report.sql("guesses", predicted=selection.one("Called", "predicted", counts["class"].to_list()))
        images = record.rows(sql)
        figures.title(count(len(images), "image"), sql, "Most confident first.")
        tiles = st.container()
        images = images.slice(selection.page("page", len(images), confusion.IMAGES_PER_PAGE), confusion.IMAGES_PER_PAGE)
        with tiles:
            gallery.show(dataset, images["image_id"].to_list(), list(map(percent, images["confidence"])))


def _diagnosis(dataset: str, report: RunReport) -> None:
    if (summary := report.diagnosis_summary()) is None:
        text.heading("Diagnosis")
        text.nothing_yet("This run hasn't been diagnosed yet.", "report", report.run)
        return
    figures.title("Diagnosis", report.sql("diagnosis"), summary)
    cards = [(name, _card(rows)) for name, rows in report.causes(MORE_EXPLAINED).items()]
    text.cards(dict(cards[:EXPLAINED]))
    if (more := report.weak["class"].n_unique() - EXPLAINED) > 0:
        with st.expander(count(more, "more weak class", "more weak classes")):
            text.cards(dict(cards[EXPLAINED:]))
            if more > len(cards) - EXPLAINED:
                text.note(f"These are the worst {MORE_EXPLAINED}. The diagnosis's query has them all.")
    if report.blames_prior:
        selection.link("Imbalance", "Correct the prior with the slider", dataset=dataset, run=report.run)


def _card(causes: list[dict[str, Any]]) -> list[text.Remark]:
    remarks = []
    for row in causes:
        remarks.append(text.Remark(row["verdict"], row["explanation"]))
        if row["next_step"]:
            call = next_steps.invocation(row)
            command = hints.command(record.folder(), call[0], *call[1], **call[2]) if call else ""
            remarks.append(text.Remark("", f"Next: {row['next_step']}", command))
    return remarks


def _slices(dataset: str, report: RunReport) -> None:
    if note := report.slice_note():
        text.callout(note)
    label = "Look at the weakest slice" if report.slices.worst else "See whether it fails on a slice of the images"
    selection.link("Slices", label, dataset=dataset, run=report.run)


def _precision_and_recall(report: RunReport) -> None:
    sql, metrics = report.sql("classes"), report.classes
    left, right = st.columns(2, gap="medium")
    with left:
        which = f"The worst {DRAWN} of {len(metrics):,} classes by either" if len(metrics) > DRAWN else "Worst first"
        note = f"{which}, on {images_of(report.split, report.scores['n'])}. Lines are 95 % intervals of recall."
        figures.title("Precision and recall", sql, note)
        figures.draw(report.worst_classes(DRAWN), charts.metrics, alt="Precision and recall of each class")
    with right:
        counts = metrics["train_count"].drop_nulls()
        if counts.n_unique() > 1:
            note = "A rare class with low recall and high precision is held back by the prior."
            note += f" The worst {SCATTERED:,} classes are shown." * (len(metrics) > SCATTERED)
            figures.title("Against training count", sql, note)
            figures.draw(report.worst_classes(SCATTERED), charts.against_training, len(metrics) <= DRAWN, alt=note)
            rest: Any = st.expander("Every class as a table")
        else:
            note = (
                f"Each trained on {count(counts[0], 'image')}." if len(counts) else "This run has no training counts."
            )
            figures.title("Every class", sql, note)
            rest = st.container()
    with rest:
        columns = {
            "class": st.column_config.TextColumn("Class", width=140),
            "train_count": "Trained on",
            "support": "Scored on",
        }
        shares = {key: figures.percent_column(key.capitalize()) for key in ("precision", "recall", "f1")}
        if second := report.second_recall():
            shares[f"{second[0]}_recall"] = figures.percent_column(f"Recall on {second[0]}", help=second[1])
        figures.table(metrics, columns | shares, row_height=27)


def _calibration(sql: str) -> None:
    if first := record.row(sql):
        note = (
            f"Confidence is off by {100 * first['ece']:.1f} points on average. "
            "Below the dashes, the run is too sure. A larger dot holds more images."
        )
        figures.chart("Calibration", sql, charts.calibration, note=note)
    else:
        text.heading("Calibration")
        text.note("This run has predicted classes but no confidences.")
