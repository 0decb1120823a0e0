"""The command that moves a run's decisions: correct."""

import typer

from workbench import Run, Workspace
from workbench.cli import output
from workbench.cli.commands import command
from workbench.cli.options import FormatOption, option

app = typer.Typer()


@command(
    app,
    Workspace.correct,
    prior=option(str, "uniform, train, estimate (from the test images, without labels), or a table of shares."),
    strength=option(float | None, "1 goes all the way.  [default: toward uniform, chosen on validation]"),
    balance=option(float | None, "Instead, a setting of the dashboard's slider: 0 is the training shares, 1 uniform."),
)
def correct(ws: Workspace, corrected: Run, *, run: str, form: FormatOption = "table") -> None:
    output.runs(ws, form, run, corrected.name)
