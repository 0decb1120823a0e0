"""Commands that look into a data set's images: audit, search and suggest."""

from typing import Annotated, Literal

import polars as pl
import typer

from workbench import Audit, Workspace
from workbench.cli import output
from workbench.cli.commands import command
from workbench.cli.options import FormatOption, argument, option

app = typer.Typer()

ROWS_SHOWN = 10
ShowOption = Annotated[
    Literal["suspects", "duplicates", "outliers", "accuracy"] | None,
    typer.Option(help="Print all rows of one result.  [default: a summary, or the suspects in csv and json]"),
]


@command(
    app,
    Workspace.audit,
    encoder=option(str | None, "Whose vectors to use.  [default: those that are there, joined]"),
)
def audit(ws: Workspace, found: Audit, *, show: ShowOption = None, form: FormatOption = "table") -> None:
    if show or form != "table":
        output.show(getattr(found, show or "suspects"), form)
        return
    for line in repr(found).splitlines():
        output.say(line)
    _first_rows(found.suspects.drop("dataset"), "suspects", "Label suspects, the most doubtful first")
    pairs = found.duplicates.select("image_id", "split", "copy_of", "copy_split", "kind", "similarity")
    _first_rows(pairs, "duplicates", "Duplicates")
    if found.totals["leaked"]:
        _first_rows(found.accuracy.drop("dataset", "n", "leaked"), "accuracy", "Accuracy without leaked test images")
    _first_rows(found.outliers.drop("dataset"), "outliers", "Outliers, the clearest first")
    output.say()
    output.say("Look at the images, and collect corrections, on the Data page:")
    output.suggest(ws, "dashboard")


@command(
    app,
    Workspace.search,
    text=argument(str | None, "What to look for, in words."),
    like=option(str | None, "An example: the id of one of its images, or a file."),
)
def search(ws: Workspace, rows: pl.DataFrame, *, form: FormatOption = "table") -> None:
    output.show(rows, form)


@command(app, Workspace.suggest, class_=option(str, "The class that needs more images.", "--class"))
def suggest(ws: Workspace, rows: pl.DataFrame, *, form: FormatOption = "table") -> None:
    output.show(rows.drop("withheld_label") if form == "table" and not rows["withheld_label"].count() else rows, form)


def _first_rows(rows: pl.DataFrame, result: str, title: str) -> None:
    if len(rows):
        output.show(
            rows.head(ROWS_SHOWN), title=f"{title} (--show {result} prints all)" if len(rows) > ROWS_SHOWN else title
        )
