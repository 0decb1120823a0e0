"""Commands that make runs: fit, sweep, prompts, train and study."""

import re
from typing import TYPE_CHECKING, Annotated, Literal

import polars as pl
import typer

from workbench import Run, WorkbenchError, Workspace, notes
from workbench.cli import output
from workbench.cli.commands import command
from workbench.cli.options import (
    ENCODERS,
    IMBALANCES,
    REMEDIES,
    FormatOption,
    argument,
    encoders,
    option,
    several,
    switch,
)

if TYPE_CHECKING:
    from workbench.pipelines.fitting.prompts import PromptScores
    from workbench.pipelines.studies.results import StudyResults

app = typer.Typer()

StudyFormat = Annotated[
    Literal["table", "markdown", "csv", "json"], typer.Option("--format", help="How to print rows.")
]


@command(
    app,
    Workspace.fit,
    head=option(str | None, "best, zeroshot, linear, prompt or gda.  [default: linear, or zeroshot without labels]"),
    encoder=option(str | None, f"{ENCODERS}.  [default: clip-b32 or your own vectors; best joins all that help]"),
    start=option(str, "Where the prompt head starts: text or random."),
    balance_by=option(str | None, "A metadata column, such as site. Each pair of class and value counts equally."),
    refit=switch("--refit", "For shipping: learn from the test images too. Scores stay those of held-out fits."),
)
def fit(ws: Workspace, run: Run, *, form: FormatOption = "table") -> None:
    output.runs(ws, form, run.name)


@command(
    app,
    Workspace.sweep,
    encoder=encoders(),
    imbalance=several(IMBALANCES),
    remedy=several(REMEDIES),
    repeats=option(int, "Seeds per cell."),
)
def sweep(ws: Workspace, rows: pl.DataFrame, *, form: FormatOption = "table") -> None:
    if form != "table":
        return output.show(rows, form)
    scores = "balanced_accuracy", "balanced_accuracy_sd", "frequent_recall", "rare_recall"
    output.show(rows.select("encoder", "imbalance", "remedy", "seeds", *scores))
    output.say()
    return output.say(
        "For a full-batch head, balanced-sampling is inverse in expectation, and balanced-softmax is exactly "
        "post-hoc, so each pair shares one fit. They differ for the prompt head and for networks."
    )


@command(app, Workspace.prompts)
def prompts(ws: Workspace, scores: "PromptScores", *, form: FormatOption = "table") -> None:
    output.show(scores.templates, form, "Each template alone on test, and its Shapley contribution on training images")
    if form == "table":
        output.show(scores.sizes, title="Test accuracy by the number of templates")
        output.show(scores.greedy, title="Greedy selection on training images")
        output.say()
        output.say("Each template's recall of each class is in the table template_scores.")


@command(
    app,
    Workspace.train,
    model=option(str, "cnn, cnn-bn, resnet18-cifar, resnet18, resnet50 or timm:NAME."),
    scratch=switch("--scratch", "Start from random weights."),
    epochs=option(int | None, "At most this many.  [default: 10, or 30 from scratch]"),
    size=option(int | None, "Pixels along each side.  [default: the model's]"),
    batch_size=option(int | None, "Images per step.  [default: the model's]"),
    optimizer=option(str | None, "sgd, adam or adamw.  [default: the model's]"),
    learning_rate=option(float | None, "The peak rate.  [default: the optimiser's]"),
    weight_decay=option(float | None, "On every weight.  [default: the optimiser's]"),
    schedule=option(str | None, "constant, cosine, one-cycle or plateau.  [default: one-cycle]"),
    patience=option(int | None, "Stop after this many epochs without a gain on validation, and keep the best."),
    validation=option(bool | None, "Hold images out of training.  [default: yes]"),
    crop=option(bool | None, "Train on random crops.  [default: yes]"),
    mirror=option(bool | None, "Train on mirrored images too.  [default: unless that changes their class]"),
    smoothing=option(float | None, "Label smoothing.  [default: none]"),
    mirror_averaging=switch("--mirror-averaging", "Predict from the mean of both views' logits."),
)
def train(ws: Workspace, run: Run, *, form: FormatOption = "table") -> None:
    output.runs(ws, form, run.name)


@command(
    app,
    Workspace.study,
    name=argument(str, "pretraining, imbalance, cnn-ceiling, all (those three), linear-heads, or a TOML file."),
    dataset=option(str | None, "The data set.  [default: cifar10, from the hub if need be]"),
    source=option(str | None, "Add this source first, and use it."),
    repeats=option(int, "Seeds per row."),
    seed=option(int, "The first seed."),
    row=several("Run only this ROW or STUDY/ROW"),
    kind=option(str | None, "Run only the rows of this kind: network or head."),
    dry_run=switch("--dry-run", "Estimate the time and print what is stored."),
)
def study(ws: Workspace, found: "StudyResults", *, form: StudyFormat = "table") -> None:
    from workbench.pipelines.studies import results

    if form == "csv" or form == "json":
        output.show(found.table, form)
    else:
        for each in found.studies:
            title, table = f"{each.name}: {each.title}".removesuffix(": "), found.table.filter(study=each.name)
            about, *remarks = results.remarks(ws.store, each, found.dataset)
            if form == "table":
                output.show(results.readable(table), title=title)
            else:
                print(notes.inert(f"\n## {title}\n\n{each.description}\n\n{_markdown(results.readable(table))}"))
            for paragraph in ("", about, *([""] if remarks else []), *(f"- {remark}" for remark in remarks)):
                output.say(paragraph)
    if found.diverged:
        raise WorkbenchError(f"These runs diverged, and the tables leave them out: {'; '.join(found.diverged)}.")


def _markdown(rows: pl.DataFrame) -> str:
    cells = [[re.sub(r"[|\\<\[*`]", r"\\\g<0>", " ".join((cell or "").split())) for cell in row] for row in rows.rows()]
    return "\n".join(f"| {' | '.join(line)} |" for line in [rows.columns, ["---"] * rows.width, *cells])
