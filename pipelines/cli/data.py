"""Commands that embed images."""

import logging
import shlex
from typing import Annotated

import typer

import workbench
from pipelines.cli import answers, output
from pipelines.cli.options import (
    SOURCES,
    DatasetArgument,
    DatasetNameOption,
    EncodersOption,
    FormatOption,
    LabelColumnOption,
    LimitOption,
    RayOption,
    WorkspaceOption,
)

app = typer.Typer()
log = logging.getLogger("workbench")


@app.command()
def features(
    source: Annotated[str | None, typer.Argument(help=f"{SOURCES}  [default: CIFAR-10 from the hub]")] = None,
    name: DatasetNameOption = None,
    limit: LimitOption = None,
    label_column: LabelColumnOption = None,
    encoder: EncodersOption = None,
    form: FormatOption = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """Embed a source's images and store the standard runs."""
    from features import encoders
    from features.sources import digits
    from pipelines import add, main_job

    chosen = [encoders.resolve(each) for each in dict.fromkeys(encoder or main_job.ENCODERS)]
    if source is None and label_column is not None:
        raise workbench.WorkbenchError("--label-column needs a source. Name the table or the hub data set.")
    found, name, limit = (
        (None, name, limit) if source is None else add.resolve(workspace, source, name, limit, label_column)
    )
    ws = workbench.open(workspace, create=True)
    dataset = add.add(ws, found, name=name, limit=limit) if found else main_job.add_default(ws, name, limit)
    log.info(add.summary(ws, dataset))
    main_job.run(ws, dataset, chosen)

    current = "dataset = ? AND kind <> 'sweep' AND NOT stale"
    board = answers.leaderboard(ws, form, current, [dataset.name], add.summary(ws, dataset))
    if form != "table":
        return
    if dataset.source == digits.NAME and any(each.has_text for each in chosen):
        output.say()
        output.say("CLIP's zero-shot is near chance on these 8×8 digits, which look nothing like its training images.")
    weakest = board.filter(remedy="none")["run"].append(board["run"])[0]
    output.say()
    output.say("Next:")
    print(" ", output.command(ws, "report", weakest))
    print(" ", output.command(ws, "sql", "SELECT run, class, recall FROM class_metrics ORDER BY recall LIMIT 10"))
    print(" ", shlex.join([output.program("duckdb"), output.short(ws.store.replica)]))
    print(" ", output.command(ws, "dashboard"))


@app.command()
def embed(
    dataset: DatasetArgument,
    encoder: EncodersOption = None,
    split: Annotated[list[str] | None, typer.Option(help="train, validation or test. Repeatable.")] = None,
    mirror: Annotated[bool, typer.Option("--mirror", help="Also embed the mirrored views.")] = False,
    exact: Annotated[bool, typer.Option("--exact", help="Compute in float32, and store under ENCODER-fp32.")] = False,
    ray: RayOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Embed the images that have no vector yet."""
    from features import encoders
    from pipelines import cluster
    from pipelines import embed as job
    from workbench.splits import SPLITS

    chosen = [encoders.resolve(each, exact=exact) for each in encoder or [encoders.DEFAULT]]
    ws = workbench.open(workspace)
    with cluster.connect(ray) as workers:
        for each in chosen:
            count = job.embed(ws, dataset, each, split_names=split or SPLITS, mirror=mirror, workers=workers)
            output.say(f"{each.name}: {count:,} new vectors.")
    ws.sync()
