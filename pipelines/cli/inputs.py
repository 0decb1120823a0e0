"""Commands that take in a user's images and predictions."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import workbench
from pipelines.cli import answers, output
from pipelines.cli.options import (
    SOURCES,
    DatasetArgument,
    DatasetNameOption,
    FormatOption,
    LabelColumnOption,
    LimitOption,
    ReplaceOption,
    WorkspaceOption,
)
from workbench import corrections, runs

app = typer.Typer()


@app.command()
def add(
    source: Annotated[str, Argument(help=SOURCES)],
    name: DatasetNameOption = None,
    limit: LimitOption = None,
    label_column: LabelColumnOption = None,
    corrections_file: Annotated[
        Path | None,
        Option("--corrections", help="A table of image_id, action (relabel, exclude or undo) and label. Remembered."),
    ] = None,
    new_classes: Annotated[bool, Option("--new-classes", help="Let the corrections add classes.")] = False,
    forget: Annotated[bool, Option("--forget-corrections", help="Take back all earlier corrections.")] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Add a source as a data set, bring it up to date, or correct it."""
    from pipelines import add as job

    changes = corrections.Changes(forget=True) if forget else None
    if corrections_file:
        changes = corrections.Changes(corrections.read(corrections_file), new_classes, forget)
    found, name, limit = job.resolve(workspace, source, name, limit, label_column, prefer_dataset=changes is not None)
    ws = workbench.open(workspace, create=True)
    output.say(job.summary(ws, job.add(ws, found, name=name, limit=limit, changes=changes)))
    ws.sync()


@app.command("import")
def import_predictions(
    dataset: DatasetArgument,
    file: Annotated[Path, Argument(help="A table or NumPy file of image ids with labels, probabilities or logits.")],
    name: Annotated[str, Option("--name", help="The run's name.")],
    train_counts: Annotated[
        str | None, Option(help="A table of the model's training images per class, or dataset if it trained on ours.")
    ] = None,
    classes: Annotated[
        str | None,
        Option(help="The model's classes in order, if the file doesn't name them: a,b,c or a file or dataset."),
    ] = None,
    in_order: Annotated[
        bool, Option("--in-order", help="The rows are the labelled test images, in the data set's order.")
    ] = False,
    scores: Annotated[
        Literal["probabilities", "logits"] | None, Option(help="What the scores are.  [default: told from the values]")
    ] = None,
    out_of_fold: Annotated[
        bool, Option("--out-of-fold", help="Keep the rows of training images, which the model never saw.")
    ] = False,
    replace: ReplaceOption = False,
    form: FormatOption = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """Store and diagnose the predictions of a model from elsewhere."""
    from pipelines import importing

    ws = workbench.open(workspace)
    run = importing.import_file(
        ws,
        dataset,
        file,
        runs.Naming(name, replace),
        train_counts=train_counts,
        classes=classes,
        in_order=in_order,
        scores=scores,
        out_of_fold=out_of_fold,
    )
    answers.leaderboard(ws, form, "run = ?", [run])
    if form == "table":
        output.say()
        print("Next:", output.command(ws, "report", run))
