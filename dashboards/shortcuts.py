"""The part of the Slices page about keys that predict the label, and values that were held out."""

from functools import lru_cache

import streamlit as st

from workbench.analysis.hold_out import HoldOutReport
from workbench.analysis.shortcuts import ROOM, ShortcutReport
from workbench.dashboards import figures, record, text
from workbench.display.charts import shortcuts as charts
from workbench.pipelines.slicing import shortcuts
from workbench.wording import quoted

TITLES = {"leans": "Leaned on.", "unproven": "Not shown to matter.", "restates": "Same as the label."}


def section(run: str) -> None:
    report = _found(run, record.stamp())
    if sentences := report.sentences():
        note = "Columns and properties that predict the label, so that a run can be right for the wrong reason."
        figures.title("Shortcuts", report.sql("shortcuts"), note)
    if sentences and report.shortcuts.is_empty():
        text.note(sentences[0])
    for row in report.shortcuts.head(ROOM).iter_rows(named=True):
        text.callout(report.finding(row), TITLES[row["verdict"]])
        if options := report.fix(row):
            text.note("To weigh each pair of class and value equally:")
            text.command("fit", report.dataset, **options)
    if len(sentences) > ROOM:
        text.note(sentences[-1])
    if len(sides := report.rows("sides")):
        figures.draw(sides, charts.sides, alt="Accuracy where each key agrees and disagrees with the label")
    for key in report.rows("held_out_keys")["key"]:
        _held_out(HoldOutReport(run, key, record.rows))


@lru_cache(maxsize=16)
def _found(run: str, current: record.Stamp) -> ShortcutReport:
    return shortcuts.find(record.workspace().store, run)


def _held_out(report: HoldOutReport) -> None:
    figures.title(f"Each value of {quoted(report.key)} held out", report.sql("scores"), " ".join(report.sentences()))
    shares = {
        "accuracy": "Held out",
        "accuracy_low": "From",
        "accuracy_high": "To",
        "accuracy_in_training": "In training",
    }
    figures.table(
        report.scores,
        {"value": "Value", "n": st.column_config.NumberColumn("Images", format="localized")}
        | {column: figures.percent_column(title) for column, title in shares.items()}
        | {"clear": "Clear difference"},
    )
