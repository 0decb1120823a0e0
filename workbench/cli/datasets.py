"""Commands that take in images and predictions, and embed the images: features, add, import and embed."""

from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl
import typer

from workbench import Run, Workspace, defaults, hints
from workbench.cli import output
from workbench.cli.commands import command
from workbench.cli.options import (
    FormatOption,
    argument,
    encoders,
    option,
    several,
    switch,
)

if TYPE_CHECKING:
    from workbench.pipelines.inputs.add import Added

app = typer.Typer()

SOURCES = (
    "A folder or archive of images, a list of paths and labels, Parquet files, a hub id, digits, or a data set's name."
)
READING = {
    "name": option(str | None, "The data set's name.  [default: the source's]"),
    "limit": option(int | None, "Take this many images, stratified by split and class."),
    "label_column": option(str | None, "The column of a table or hub data set that holds the labels, or none."),
    "pattern": option(str | None, "Where in each path its label is, as in '{site}/{label}/*'. none takes it back."),
    "unlisted": option(
        bool | None, "Take the images beside a list that it doesn't name, as unlabelled.", "--unlisted/--no-unlisted"
    ),
    "vectors": option(str | None, "The source is a table or NumPy file of your own vectors, which go by this name."),
    "metadata": option(str | None, "A table of image_id and other columns to keep. none takes it back."),
    "classes": option(str | None, "Classes that may have no image yet: a,b,c or a file. none takes them back."),
    "rename_class": option(list[str] | None, "OLD=NEW renames a class, or merges it into another. Repeatable."),
    "drop_class": option(list[str] | None, "Leave out this class's images. Repeatable."),
    "restore_class": option(list[str] | None, "Undo this class's renaming or dropping. Repeatable."),
}


@command(
    app,
    Workspace.analyse,
    source=argument(str | None, f"{SOURCES}  [default: CIFAR-10 from the hub]"),
    encoder=encoders(*defaults.MAIN_ENCODERS),
    **READING,
)
def features(ws: Workspace, board: pl.DataFrame, *, form: FormatOption = "table") -> None:
    from workbench.pipelines import main_job
    from workbench.pipelines.inputs import add

    dataset = board["dataset"][0]
    output.scores(ws, board, form, add.describe(ws.store, dataset).summary)
    if form == "table":
        closing = main_job.closing_words(ws.store, dataset)
        for paragraph in closing.paragraphs if closing else ():
            output.say()
            output.say(paragraph)
        if closing and closing.next_job:
            method, arguments, options = closing.next_job
            output.suggest(ws, method, *arguments, **options)
        output.say()
        output.say("To look closer:")
        output.suggest(ws, "report", board.filter("recommended")["run"].append(board["run"])[0])
        scored = "SELECT run, class, recall FROM class_metrics ORDER BY recall LIMIT 10"
        output.suggest(
            ws, "sql", scored if board["n"].sum() else "SELECT image_id, predicted FROM unlabelled_predictions"
        )
        print(" ", hints.quote(hints.program("duckdb")), hints.quote(hints.short(ws.store.replica)))
        output.suggest(ws, "dashboard")


@command(
    app,
    Workspace.add,
    source=argument(str, SOURCES),
    corrections=option(Path | None, "A table of image_id, action (relabel, exclude or undo) and label. Remembered."),
    new_classes=switch("--new-classes", "Let the corrections add classes."),
    forget_corrections=switch("--forget-corrections", "Take back all earlier corrections."),
    **READING,
)
def add(ws: Workspace, added: "Added") -> None:
    output.say(added.summary)


@command(
    app,
    Workspace.import_,
    file=argument(Path, "A table or NumPy file of image ids with labels, probabilities or logits."),
    name=option(str, "The run's name."),
    train_counts=option(
        str | None, "A table of the model's training images per class, or dataset if it trained on ours."
    ),
    classes=option(
        str | None, "The model's classes in order, if the file doesn't name them: a,b,c or a file or dataset."
    ),
    in_order=switch("--in-order", "The rows are the labelled test images, in the data set's order."),
    scores=option(str | None, "What the scores are: probabilities or logits.  [default: told from the values]"),
    out_of_fold=switch("--out-of-fold", "Keep the rows of training images, which the model never saw."),
)
def import_(ws: Workspace, run: Run, *, form: FormatOption = "table") -> None:
    output.runs(ws, form, run.name)
    if form == "table":
        output.say()
        output.say("Next:")
        output.suggest(ws, "report", run.name)


@command(
    app,
    Workspace.embed,
    encoder=encoders(),
    split=several("train, validation or test"),
    mirror=switch("--mirror", "Also embed the mirrored views."),
    exact=switch("--exact", "Compute in float32, and store under ENCODER-fp32."),
)
def embed(ws: Workspace, counts: dict[str, int]) -> None:
    for encoder, count in counts.items():
        output.say(f"{encoder}: {count:,} new vectors.")
