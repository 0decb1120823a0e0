"""Commands that learn from cached features."""

from typing import Annotated

import typer

import workbench
from pipelines.cli import answers, output
from pipelines.cli.options import (
    DatasetArgument,
    EncoderOption,
    EncodersOption,
    FormatOption,
    ImbalanceOption,
    ImbalancesOption,
    MirrorOption,
    PenaltyOption,
    RayOption,
    RemediesOption,
    RemedyOption,
    ReplaceOption,
    RunArgument,
    RunNameOption,
    SeedOption,
    TemplatesOption,
    WordingOption,
    WorkspaceOption,
)
from workbench import remedies, runs

app = typer.Typer()


@app.command()
def fit(
    dataset: DatasetArgument,
    head: Annotated[str, typer.Option(help="zeroshot, linear, prompt or gda.")] = "linear",
    encoder: EncoderOption = "clip-b32",
    templates: TemplatesOption = None,
    wording: WordingOption = None,
    mirror: MirrorOption = "none",
    imbalance: ImbalanceOption = "none",
    remedy: RemedyOption = remedies.DEFAULT,
    seed: SeedOption = 0,
    c: PenaltyOption = None,
    start: Annotated[str, typer.Option(help="Where the prompt head starts: text or random.")] = "text",
    name: RunNameOption = None,
    replace: ReplaceOption = False,
    form: FormatOption = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """Fit a head on cached features and store it as a run."""
    from features import encoders
    from pipelines import fit as job
    from pipelines import prompts
    from pipelines.head_requests import Request

    ws = workbench.open(workspace)
    texts = prompts.named(ws, dataset, templates or "clip7", wording) if templates or wording else None
    request = Request(dataset, head, encoders.resolve(encoder), texts, mirror, imbalance, remedy, seed, c, start)
    run = job.fit(ws, request, runs.Naming(name, replace))
    ws.sync()
    answers.leaderboard(ws, form, "run = ?", [run])


@app.command()
def sweep(
    dataset: DatasetArgument,
    encoder: EncodersOption = None,
    imbalance: ImbalancesOption = None,
    remedy: RemediesOption = None,
    repeats: Annotated[int, typer.Option(help="Seeds per cell.")] = 3,
    mirror: MirrorOption = "none",
    c: PenaltyOption = None,
    ray: RayOption = None,
    form: FormatOption = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """Fit a linear head for each encoder, imbalance, remedy and seed."""
    from features import encoders
    from pipelines import cluster
    from pipelines import sweep as job

    ws = workbench.open(workspace)
    chosen = [encoders.resolve(each) for each in encoder or [encoders.DEFAULT]]
    specs, names = imbalance or list(job.IMBALANCES), remedy or list(remedies.REMEDIES)
    with cluster.connect(ray) as workers:
        job.sweep(ws, dataset, chosen, specs, names, repeats, mirror=mirror, c=c, workers=workers)
    ws.sync()
    shown = "encoder, imbalance, remedy, seeds, balanced_accuracy, balanced_accuracy_sd, frequent_recall, rare_recall"
    rows = ws.sql(
        f"""SELECT {shown if form == "table" else "*"} FROM sweep_summary
            WHERE dataset = ? AND list_contains(?, encoder) AND list_contains(?, imbalance)
                AND list_contains(?, remedy) AND mirror = ? AND fixed_c IS NOT DISTINCT FROM ?""",
        [dataset, [each.name for each in chosen], specs, names, mirror, c],
    )
    output.show(rows, form)
    if form == "table":
        output.say()
        output.say(
            "For a full-batch head, balanced-sampling is inverse in expectation, and balanced-softmax is exactly "
            "post-hoc, so each pair shares one fit. They differ for the prompt head and for networks."
        )


@app.command()
def prompts(
    dataset: DatasetArgument,
    encoder: EncoderOption = "clip-b32",
    templates: TemplatesOption = None,
    wording: WordingOption = None,
    form: FormatOption = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """Score templates alone and in ensembles."""
    from features import encoders
    from pipelines import prompts as job

    ws = workbench.open(workspace)
    chosen = encoders.resolve(encoder)
    key = [
        dataset,
        chosen.name,
        job.analyse(ws, dataset, chosen, job.named(ws, dataset, templates or "clip7", wording)),
    ]
    ws.sync()
    this_set = "dataset = $1 AND encoder = $2 AND template_set = $3"
    alone = f"""
        SELECT template, accuracy, balanced_accuracy, worst_class, worst_recall, contribution
        FROM template_accuracy JOIN template_contributions USING (dataset, encoder, template_set, template)
        WHERE {this_set} AND split = 'test' ORDER BY contribution DESC"""
    output.show(
        ws.sql(alone, key), form, "Each template alone on test, and its Shapley contribution on training images"
    )
    if form == "table":
        sizes = f"SELECT * EXCLUDE (dataset, encoder, template_set) FROM ensemble_sizes WHERE {this_set}"
        output.show(ws.sql(sizes, key), title="Test accuracy by the number of templates")
        greedy = f"""SELECT step, template, chosen, train_balanced_accuracy, accuracy AS test_accuracy
                     FROM greedy_ensembles WHERE {this_set} ORDER BY step"""
        output.show(ws.sql(greedy, key), title="Greedy selection on training images")
        output.say()
        output.say("Each template's recall of each class is in the table template_scores.")


@app.command()
def correct(
    run: RunArgument,
    prior: Annotated[
        str,
        typer.Option(help="uniform, train, estimate (from the test images, without labels), or a table of shares."),
    ] = "uniform",
    strength: Annotated[
        float | None, typer.Option(help="1 goes all the way.  [default: toward uniform, chosen on validation]")
    ] = None,
    name: RunNameOption = None,
    replace: ReplaceOption = False,
    form: FormatOption = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """Correct a run's prior and store the result as a run."""
    from workbench import diagnosis, priors

    ws = workbench.open(workspace)
    with ws.store.read() as reader:
        classes = runs.get(reader, run).classes
    saved = priors.save_correction(
        ws.store, run, priors.read_target(prior, classes), strength, runs.Naming(name, replace)
    )
    diagnosis.diagnose(ws.store, saved)
    ws.sync()
    answers.leaderboard(ws, form, "run IN (?, ?)", [run, saved])
