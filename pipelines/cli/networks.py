"""Commands that train networks and run studies."""

import re
from typing import Annotated, Literal

import polars as pl
import typer
from typer import Argument, Option

import workbench
from pipelines.cli import answers, output
from pipelines.cli.options import (
    DatasetArgument,
    FormatOption,
    ImbalanceOption,
    RemedyOption,
    ReplaceOption,
    RunNameOption,
    SeedOption,
    WorkspaceOption,
)
from workbench import WorkbenchError, datasets, remedies, runs

app = typer.Typer()


@app.command()
def train(
    dataset: DatasetArgument,
    model: Annotated[str, Option(help="cnn, cnn-bn, resnet18-cifar, resnet18, resnet50 or timm:NAME.")] = "resnet18",
    scratch: Annotated[bool, Option("--scratch", help="Start from random weights.")] = False,
    epochs: Annotated[int | None, Option(help="At most this many.  [default: 10, or 30 from scratch]")] = None,
    imbalance: ImbalanceOption = "none",
    remedy: RemedyOption = remedies.DEFAULT,
    seed: SeedOption = 0,
    size: Annotated[int | None, Option(help="Pixels along each side.  [default: the model's]")] = None,
    batch_size: Annotated[int | None, Option(help="Images per step.  [default: the model's]")] = None,
    optimizer: Annotated[str | None, Option(help="sgd, adam or adamw.  [default: the model's]")] = None,
    learning_rate: Annotated[float | None, Option(help="The peak rate.  [default: the optimiser's]")] = None,
    weight_decay: Annotated[float | None, Option(help="On every weight.  [default: the optimiser's]")] = None,
    schedule: Annotated[str, Option(help="constant, cosine, one-cycle or plateau.")] = "one-cycle",
    patience: Annotated[
        int, Option(help="Stop after this many epochs without a gain on validation, and keep the best. 0 is off.")
    ] = 0,
    validation: Annotated[bool, Option(help="Hold images out of training.")] = True,
    crop: Annotated[bool, Option(help="Train on random crops.")] = True,
    mirror: Annotated[
        bool | None, Option(help="Train on mirrored images too.  [default: unless that changes their class]")
    ] = None,
    smoothing: Annotated[float, Option(help="Label smoothing.")] = 0.0,
    mirror_averaging: Annotated[
        bool, Option("--mirror-averaging", help="Predict from the mean of both views' logits.")
    ] = False,
    name: RunNameOption = None,
    replace: ReplaceOption = False,
    form: FormatOption = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """Train a network end to end and store it as a run."""
    from pipelines import train as job

    ws = workbench.open(workspace)
    with ws.store.read() as reader:
        known = datasets.get(reader, dataset)
    recipe = job.usual_recipe(
        known,
        model,
        pretrained=False if scratch else None,
        size=size,
        epochs=epochs,
        batch_size=batch_size,
        optimizer=optimizer,
        learning_rate=learning_rate,
        weight_decay=weight_decay,
        schedule=schedule,
        validation=validation,
        patience=patience,
        crop=crop,
        mirror=mirror,
        smoothing=smoothing,
        mirror_averaging=mirror_averaging,
    )
    run = job.train(ws, job.Request(dataset, recipe, imbalance, remedy, seed), runs.Naming(name, replace))
    ws.sync()
    answers.leaderboard(ws, form, "run = ?", [run])


@app.command()
def study(
    name: Annotated[
        str, Argument(help="pretraining, imbalance, cnn-ceiling, all (those three), linear-heads, or a TOML file.")
    ],
    dataset: Annotated[str | None, Option(help="The data set.  [default: cifar10, from the hub if need be]")] = None,
    source: Annotated[str | None, Option(help="Add this source first, and use it.")] = None,
    repeats: Annotated[int, Option(min=1, max=1000, help="Seeds per row.")] = 1,
    seed: Annotated[int, Option(min=0, max=2**62, help="The first seed.")] = 0,
    row: Annotated[list[str] | None, Option(help="Run only this ROW or STUDY/ROW. Repeatable.")] = None,
    kind: Annotated[Literal["network", "head"] | None, Option(help="Run only the rows of this kind.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Estimate the time and print what is stored.")] = False,
    form: Annotated[
        Literal["table", "markdown", "csv", "json"], Option("--format", help="How to print rows.")
    ] = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """Run a study's missing runs, and print ours beside the published figures."""
    from pipelines.studies import files, results, running, tasks

    studies = files.named(name)
    rows = tasks.choose(studies, row or [], kind)
    if not rows:
        raise WorkbenchError(f"None of these rows is a {kind}. Leave out --kind.")
    ws = workbench.open(workspace, create=dataset is None or source is not None)
    known = running.dataset_for(ws, dataset, source)
    diverged = running.run(ws, known, tasks.make(ws, known, rows, range(seed, seed + repeats)), dry=dry_run)
    if ws.store.writable:  # stored results can be printed from a read-only workspace
        ws.sync()

    tables = [results.table(ws, each, known.name) for each in studies]
    if form == "csv" or form == "json":
        output.show(pl.concat(tables), form)
    else:
        for each, table in zip(studies, tables, strict=True):
            title = f"{each.name}: {each.title}".removesuffix(": ")
            about, *notes = results.remarks(ws, each, known.name)
            if form == "table":
                output.show(results.readable(table), title=title)
            else:
                print(output.inert(f"\n## {title}\n\n{each.description}\n\n{_markdown(results.readable(table))}"))
            for paragraph in ("", about, *[""] * bool(notes), *(f"- {note}" for note in notes)):
                output.say(paragraph)
    if diverged:
        raise WorkbenchError(f"These runs diverged, and the tables leave them out: {'; '.join(map(str, diverged))}.")


def _markdown(rows: pl.DataFrame) -> str:
    cells = [[re.sub(r"[|\\<\[*`]", r"\\\g<0>", " ".join((cell or "").split())) for cell in row] for row in rows.rows()]
    return "\n".join(f"| {' | '.join(line)} |" for line in [rows.columns, ["---"] * rows.width, *cells])
