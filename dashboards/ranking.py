"""Precision-recall curves, and the operating point that a run is set for."""

import streamlit as st

from workbench.analysis.ranking import DRAWN, LISTED, RankingReport
from workbench.dashboards import figures, record, selection, text
from workbench.display.charts import SERIES
from workbench.display.charts import ranking as charts


def operating_point(run: str) -> None:
    if explanation := RankingReport(run, record.rows).operating_point():
        text.callout(explanation, "Operating point.")


def section(run: str) -> None:
    report = RankingReport(run, record.rows)
    if (classes := report.classes).is_empty():
        text.heading("Precision against recall")
        text.note("This run has predicted classes but no scores to set a threshold on.")
        return
    left, right = st.columns(2, gap="medium")
    with right:
        which = f"The {LISTED} classes with the lowest F1. " if len(classes) == LISTED else ""
        figures.title("Whatever the threshold", report.sql("classes"), f"{which}Lowest average precision first.")
        names = classes["class"].to_list()
        chosen = selection.some(f"Curves to draw. “All” stops at {DRAWN}", "curves", names, max_selections=len(SERIES))
        shares = {"auroc": "AUROC", "average_precision": "Average precision"}
        columns = {key: figures.percent_column(title) for key, title in shares.items()}
        figures.table(classes, {"class": "Class", "support": "Images"} | columns, row_height=27)
    with left:
        drawn = tuple(chosen or report.drawn)
        note = "What a class's threshold can trade. A dot is where the run stands."
        figures.chart("Precision against recall", report.sql("curves", classes=drawn), charts.curves, drawn, note=note)
        if not report.operating_point() and record.report(run).scores["validation_balanced_accuracy"] is not None:
            text.note("To set a threshold on validation, and store it as a run:")
            text.command("correct", run, recall=f"{drawn[0]}=0.9")
