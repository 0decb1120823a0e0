"""Commands that audit a data set."""

import logging
from typing import Annotated, Literal

import typer

import workbench
from pipelines.cli import output
from pipelines.cli.options import DatasetArgument, EncoderOption, FormatOption, RunArgument, WorkspaceOption
from workbench import WorkbenchError, Workspace

app = typer.Typer()
log = logging.getLogger("workbench")
CountOption = Annotated[int, typer.Option("--count", min=1, help="How many images to list.")]
VIEWS = {"suspects": "label_suspects", "duplicates": "duplicates", "accuracy": "accuracy_without_duplicates"}
ROWS_SHOWN = 10


@app.command()
def audit(
    dataset: DatasetArgument,
    encoder: Annotated[
        str | None, typer.Option(help="Whose vectors to use.  [default: the last audit's, or one that is embedded]")
    ] = None,
    show: Annotated[
        Literal["suspects", "duplicates", "accuracy"] | None,
        typer.Option(help="Print all rows of one result.  [default: a summary, or the suspects in csv and json]"),
    ] = None,
    form: FormatOption = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """Find suspected label errors and duplicates, and map the images."""
    from features import encoders
    from pipelines import audit as job

    ws = workbench.open(workspace)
    job.audit(ws, dataset, encoders.resolve(encoder or job.default_encoder(ws, dataset)))
    if show or form != "table":
        output.show(ws.sql(f"FROM {VIEWS[show or 'suspects']} WHERE dataset = ?", [dataset]), form)
        return
    found = ws.sql("FROM audit_totals WHERE dataset = ?", [dataset]).row(0, named=True)
    output.say(f"{found['suspects']:,} of {found['judged']:,} labels are suspect. Many suspects are just hard images.")
    output.say(
        f"{found['exact']:,} exact and {found['near']:,} near duplicate pairs, "
        f"{found['labels_differ']:,} of them with different labels. "
        f"{found['leaked']:,} of {found['test_images']:,} test images have a copy among the training images."
    )
    _first_rows(ws, dataset, "suspects", "* EXCLUDE (dataset)", "Label suspects, the most doubtful first")
    _first_rows(ws, dataset, "duplicates", "image_id, split, copy_of, copy_split, kind, similarity", "Duplicates")
    if found["leaked"]:
        _first_rows(ws, dataset, "accuracy", "* EXCLUDE (dataset, n, leaked)", "Accuracy without leaked test images")
    output.say()
    output.say("Look at the images, and collect corrections, on the Data page:")
    print(" ", output.command(ws, "dashboard"))


@app.command()
def suggest(
    run: RunArgument,
    class_name: Annotated[str, typer.Option("--class", help="The class that needs more images.")],
    count: CountOption = 50,
    form: FormatOption = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """Rank the unlabelled images most worth labelling for a weak class."""
    from pipelines import suggest as job

    found = job.suggest(workbench.open(workspace), run, class_name, count)
    withheld = found.rows["withheld_label"]
    rows = found.rows.drop("withheld_label") if form == "table" and not withheld.count() else found.rows
    output.show(rows, form)
    if found.chance is not None:
        log.info(
            f"The {found.candidates:,} candidates are the images that this run left out. By their withheld labels, "
            f"{found.hits:,} of these {len(rows):,} are {class_name}; chance would give {found.chance * len(rows):.1f}."
        )


@app.command()
def search(
    dataset: DatasetArgument,
    text: Annotated[str | None, typer.Argument(help="What to look for, in words.")] = None,
    like: Annotated[str | None, typer.Option(help="An example: the id of one of its images, or a file.")] = None,
    encoder: EncoderOption = "clip-b32",
    count: CountOption = 20,
    form: FormatOption = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """Find a data set's images by text or by example."""
    from features import encoders
    from pipelines import search as job

    if (text is None) == (like is None):
        raise WorkbenchError("Give either a text to search for, or --like with an example image.")
    find = job.by_text if like is None else job.by_image
    output.show(find(workbench.open(workspace), dataset, encoders.resolve(encoder), text or like or "", count), form)


def _first_rows(ws: Workspace, dataset: str, result: str, columns: str, title: str) -> None:
    rows = ws.sql(f"SELECT {columns} FROM {VIEWS[result]} WHERE dataset = ? LIMIT ?", [dataset, ROWS_SHOWN + 1])
    if len(rows):
        output.show(rows.head(ROWS_SHOWN), title=title + f" (--show {result} prints all)" * (len(rows) > ROWS_SHOWN))
