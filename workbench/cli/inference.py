"""Commands that use a classifier or hand it over: predict and export."""

import sys
from pathlib import Path

import polars as pl
import typer

from workbench import Workspace, hints
from workbench.cli import output
from workbench.cli.commands import command
from workbench.cli.options import (
    FormatOption,
    argument,
    option,
)

app = typer.Typer()


@command(
    app,
    Workspace.predict,
    paths=argument(list[Path], "Image files, or folders to search for them."),
    prior=option(
        str | None,
        "The class shares to expect: uniform, train, estimate (from these images), or a table of shares.  "
        "[default: the run's own]",
    ),
    min_precision=option(
        float | None, "Abstain below each class's confidence threshold for this precision, such as 0.95."
    ),
)
def predict(ws: Workspace, rows: pl.DataFrame, *, form: FormatOption = "table") -> None:
    plain = form == "table" and not rows["note"].count()
    output.show(rows.drop("best_guess", "note") if plain else rows, form)


@command(app, Workspace.export, folder=argument(Path, "Where to write. Files that are there are never overwritten."))
def export(ws: Workspace, files: list[Path], *, folder: Path) -> None:
    output.say(f"Wrote {', '.join(file.name for file in files)} to {folder}. Try it:")
    words = hints.program(Path(sys.executable).name), str(files[0].with_name("example.py")), "IMAGE"
    print(" ", *map(hints.quote, words))
