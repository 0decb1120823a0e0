"""Commands that take a classifier out of the workspace."""

import logging
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

import workbench
from pipelines.cli import output
from pipelines.cli.options import FormatOption, RunArgument, WorkspaceOption

app = typer.Typer()
log = logging.getLogger("workbench")


@app.command()
def predict(
    run: RunArgument,
    paths: Annotated[list[Path], typer.Argument(help="Image files, or folders to search for them.")],
    prior: Annotated[
        str | None,
        typer.Option(
            help="The class shares to expect: uniform, train, estimate (from these images), or a table of shares.  "
            "[default: the run's own]"
        ),
    ] = None,
    min_precision: Annotated[
        float | None,
        typer.Option(help="Abstain below each class's confidence threshold for this precision, such as 0.95."),
    ] = None,
    form: FormatOption = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """Label new images with a head or a network."""
    from pipelines import predict as job

    rows = job.predict(workbench.open(workspace), run, paths, prior=prior, min_precision=min_precision)
    if min_precision is not None:
        log.info(f"Labelled {rows['predicted'].count():,} of {rows['best_guess'].count():,} images.")
    plain = form == "table" and not rows["note"].count()
    output.show(rows.drop("best_guess", "note") if plain else rows, form)


@app.command()
def export(
    run: RunArgument,
    folder: Annotated[Path, typer.Argument(help="Where to write. Files that are there are never overwritten.")],
    workspace: WorkspaceOption = None,
) -> None:
    """Write a run's weights, their description and a script that uses them without this project."""
    from pipelines import export as job

    files = job.export(workbench.open(workspace), run, folder)
    output.say(f"Wrote {', '.join(file.name for file in files)} to {folder}. Try it:")
    python = output.program(Path(sys.executable).name)
    print(" ", output.inert(shlex.join([python, str(files[0].with_name("example.py")), "IMAGE"])))
