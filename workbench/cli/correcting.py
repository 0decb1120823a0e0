"""The command that moves a run's decisions: correct."""

from pathlib import Path

import typer

from workbench import Run, Workspace
from workbench.cli import output
from workbench.cli.commands import command
from workbench.cli.options import FormatOption, option

app = typer.Typer()


@command(
    app,
    Workspace.correct,
    prior=option(
        str | None,
        "The class shares to expect: uniform, train, estimate (from the test images, without labels), or a table of "
        "shares.  [default: uniform; with --recall, --precision or --costs, the data set's]",
    ),
    strength=option(float | None, "1 goes all the way.  [default: toward uniform, chosen on validation]"),
    balance=option(float | None, "Instead, a setting of the dashboard's slider: 0 is the training shares, 1 uniform."),
    recall=option(list[str] | None, "CLASS=0.95: find this share of a class, with the fewest false alarms."),
    precision=option(list[str] | None, "CLASS=0.9: be right this often about a class, and find as many as possible."),
    costs=option(Path | None, "A table of what mistakes cost: class and cost; label, predicted and cost; or a matrix."),
)
def correct(ws: Workspace, corrected: Run, *, run: str, form: FormatOption = "table") -> None:
    output.runs(ws, form, run, corrected.name)
