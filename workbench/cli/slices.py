"""The command slices."""

import polars as pl
import typer

from workbench import Slices, Workspace
from workbench.analysis.slices import SliceReport
from workbench.cli import output
from workbench.cli.commands import command
from workbench.cli.options import FormatOption, option, switch
from workbench.wording import quoted, scored_on

app = typer.Typer()

SHORT_NAMES = {
    "accuracy_low": "low",
    "accuracy_high": "high",
    "expected_accuracy": "expected",
    "balanced_accuracy": "balanced",
    "balanced_accuracy_low": "balanced_low",
    "balanced_accuracy_high": "balanced_high",
    "accuracy_in_training": "in_training",
}
WEAK_COLUMNS = ("rank", "slice", "n", "accuracy", "accuracy_low", "accuracy_high", "expected_accuracy", "p_value")
LEFT_OUT = ("difference_low", "difference_high", "unscored", "unscored_classes")  # of a table, but not of csv or json


@command(
    app,
    Workspace.slices,
    by=option(str | None, "Score each value of this metadata column or property instead."),
    hold_out=switch("--hold-out", "With --by: fit the head without each value in turn, and score it on that value."),
)
def slices(
    ws: Workspace, found: Slices | pl.DataFrame, *, run: str, by: str, hold_out: bool, form: FormatOption = "table"
) -> None:
    if form != "table":
        output.show(found.weak if isinstance(found, Slices) else found, form)
    elif isinstance(found, Slices):
        _summary(ws, found)
    else:
        if not hold_out:
            scored = SliceReport(run, ws.sql).row("run")
            output.say(f"By {quoted(by)}, on {scored_on(scored['split'], scored['n'])}. Intervals are 95 %.")
        output.show(found.drop(LEFT_OUT, strict=False).rename(SHORT_NAMES, strict=False))


def _summary(ws: Workspace, found: Slices) -> None:
    output.say(found.finding)
    if len(found.weak):
        output.show(
            found.weak.select(WEAK_COLUMNS).rename(SHORT_NAMES, strict=False), title="Weak slices, the surest first"
        )
    for paragraph in found.shortcut_sentences():
        output.say()
        output.say(paragraph)
    if len(found.weak):
        output.say()
        output.say("Look at their images on the Slices page:")
        output.suggest(ws, "dashboard")
