"""Commands that use a classifier or hand it over: predict and export."""

import sys
from pathlib import Path

import polars as pl
import typer

from workbench import Workspace, hints
from workbench.cli import output
from workbench.cli.commands import command
from workbench.cli.options import FormatOption, argument, option, switch

app = typer.Typer()


@command(
    app,
    Workspace.predict,
    paths=argument(list[Path], "Image files, folders to search for them, or tables of vectors."),
    prior=option(
        str | None,
        "The class shares to expect: uniform, train, estimate (from these images), or a table of shares.  "
        "[default: the run's own]",
    ),
    min_precision=option(
        float | None,
        "Abstain on unfamiliar images, and below each class's confidence threshold for this precision, such as 0.95.",
    ),
)
def predict(ws: Workspace, rows: pl.DataFrame, *, form: FormatOption = "table") -> None:
    plain = form == "table" and not rows["note"].count()
    output.show(rows.drop("best_guess", "note") if plain else rows, form)


@command(
    app,
    Workspace.export,
    run=argument(str | None, "The name of a run. Leave it out with --dataset."),
    folder=argument(Path | None, "Where to write. Files that are there are never overwritten."),
    dataset=option(str | None, "Write this data set instead: as class folders, or as a list if FOLDER is FILE.csv."),
    onnx=switch("--onnx", "Write encoder and head as one ONNX file, which runs without torch."),
)
def export(ws: Workspace, files: list[Path], *, dataset: str | None) -> None:
    folder = files[0].parent
    written = f"Wrote {', '.join(file.name + ('/' if file.is_dir() else '') for file in files)} to {folder.absolute()}."
    if dataset is not None:
        output.say(written)
        return
    output.say(f"{written} Try it:")
    print(" ", *map(hints.quote, (hints.program(Path(sys.executable).name), str(folder / "example.py"), "IMAGE")))
