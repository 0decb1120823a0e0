"""Commands that read results: report, compare and sql."""

from pathlib import Path
from typing import Annotated

import polars as pl
import typer

from workbench import Comparison, Run, Workspace, hints
from workbench.analysis import slices
from workbench.analysis.diagnosis import next_steps
from workbench.analysis.report import RunReport
from workbench.cli import output
from workbench.cli.commands import command
from workbench.cli.options import (
    FormatOption,
    WorkspaceOption,
    argument,
    option,
    switch,
)
from workbench.notes import log
from workbench.store import console
from workbench.wording import count, images_of

app = typer.Typer()

CLASSES_SHOWN = 20


@command(
    app,
    Workspace.report,
    run=argument(str | None, "A run to look into.  [default: list them all]"),
    html=option(Path | None, "Write the run's report as one self-contained page."),
)
def report(ws: Workspace, found: Run | pl.DataFrame, *, html: Path | None, form: FormatOption = "table") -> None:
    if isinstance(found, pl.DataFrame):
        _leaderboards(found, form)
    elif html:
        output.say(f"Wrote {html}.")
    elif form != "table":
        output.show(found.classes, form)
    else:
        name = found.name
        with ws.store.read() as reader:  # one connection for all its parts
            _run(ws, RunReport(name, reader.sql))


@command(
    app,
    Workspace.compare,
    a=argument(str, "The name of a run."),
    b=argument(str, "The name of the run that may be better."),
    split=option(str | None, "all, test or validation.  [default: all if both runs are cross-validated, else test]"),
    shared=switch("--shared", "Use just the images that both were scored on."),
    html=option(Path | None, "Write before and after as one self-contained page."),
)
def compare(ws: Workspace, found: Comparison, *, html: Path | None, form: FormatOption = "table") -> None:
    if form != "table":
        output.show(pl.DataFrame([found.scores | {"verdict": found.verdict, "split": found.split}]), form)
        return
    output.say(found.verdict)
    if html:
        output.say(f"Wrote {html}.")
        return
    report = found._with_slices()
    a, b = report.rows("sides").to_dicts()
    columns = ("difference", "difference_low", "difference_high", "p_value")
    measures = [
        {"measure": f"{prefix}accuracy".replace("_", " "), "a": a[f"{prefix}accuracy"], "b": b[f"{prefix}accuracy"]}
        | {column: found.scores[prefix + column] for column in columns}
        for prefix in ("balanced_", "")
    ]
    output.show(pl.DataFrame(measures), title=f"B minus A, on {images_of(found.split, found.scores['n'])}")
    output.show(found.classes.head(CLASSES_SHOWN), title="Classes, by the size of their change")
    if summary := report.slices.summary():
        shown = ("slice", "n", "accuracy_a", "accuracy_b", "difference", "low", "high", "clear")
        output.show(report.slices.rows("all_changes").head(slices.ROOM).select(shown), title=f"By slice. {summary}")


@app.command()
def sql(
    query: Annotated[str, typer.Argument(help="One SELECT, such as: FROM leaderboard")],
    form: FormatOption = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """Run a read-only query on the workspace."""
    output.show(console.run(Workspace(workspace).store, query), form)


def _leaderboards(rows: pl.DataFrame, form: FormatOption) -> None:
    """A table for each data set, since scores on different images don't compare."""
    if rows.is_empty():
        log.info(f"There are no runs yet. {hints.call('analyse')} and {hints.call('fit')} make some.")
    if form != "table" or rows.is_empty():
        output.leaderboard(rows, form)
        return
    for board in rows.partition_by("dataset"):
        output.leaderboard(board, form, f"Runs on {board['dataset'][0]}")


def _run(ws: Workspace, report: RunReport) -> None:
    ranking = report.ranking
    if not report.scores["n"]:
        output.guesses(report)
        return
    output.leaderboard(report.rows("leaderboard").with_columns(refit=False), "table")  # the finding says that
    for paragraph in (f"{report.finding()} {report.leak_note() or ''}".strip(), ranking.operating_point()):
        if paragraph:
            output.say()
            output.say(paragraph)
    _classes(report)
    if len(ranking.classes):
        title = "Whatever the threshold, lowest average precision first"
        output.show(ranking.classes.head(CLASSES_SHOWN), title=title)
    if len(pairs := report.rows("pairs")):
        output.show(pairs.drop("place"), title="Hardest pairs: n images of label are called predicted")
    if calibration := report.row("calibration"):
        k = 5 if len(report.classes) > 5 else 2
        top = report.row("top_k", k=k)["accuracy"] if len(report.classes) > k else None
        output.say()
        output.say(
            f"Expected calibration error {calibration['ece']:.4f}." + (f" Top-{k} accuracy {top:.4f}." if top else "")
        )
    _diagnosis(ws, report)
    _slices(ws, report)


def _slices(ws: Workspace, report: RunReport) -> None:
    if not report.slices.searched:
        step = "To see whether it fails on one site, camera or kind of picture:"
    else:
        step = "To look closer:" if report.slices.worst or report.shortcuts.lead() else ""
    if paragraph := f"{report.slice_note()} {step}".strip():
        output.say()
        output.say(paragraph)
    if step:
        output.suggest(ws, "slices", report.run)


def _classes(report: RunReport) -> None:
    columns = ["class", "train_count", "support", "precision", "recall", "recall_low", "recall_high"]
    columns += ["true_share", "predicted_share"]
    title = f"Classes on {images_of(report.split, report.scores['n'])}, worst first"
    if second := report.second_recall():
        columns.append(f"{second[0]}_recall")
        title += f". {second[1]}"
    output.show(report.worst_classes(CLASSES_SHOWN).select(columns), title=title)
    if (left := len(report.classes) - CLASSES_SHOWN) > 0:
        output.say(f"{count(left, 'better class is', 'better classes are')} left out. --format csv prints all.")


def _diagnosis(ws: Workspace, report: RunReport) -> None:
    if (summary := report.diagnosis_summary()) is None:
        return
    output.say()
    output.say(f"Diagnosis: {summary}")
    causes = report.causes(CLASSES_SHOWN)
    for name, rows in causes.items():
        for row in rows:
            lead, indent = (name, "  ") if row["rank"] == 1 else ("also", "    ")
            output.say(f"{lead} ({row['verdict']}): {row['explanation']} {row['next_step'] or ''}".strip(), indent)
    if (left := report.weak["class"].n_unique() - len(causes)) > 0:
        output.say(f"The view diagnoses has {count(left, 'more class', 'more classes')}.", indent="  ")
    steps = {row["command"]: next_steps.invocation(row) for rows in causes.values() for row in rows if row["command"]}
    if steps:
        output.say("The commands for these steps:")
    for method, arguments, options in filter(None, steps.values()):
        output.suggest(ws, method, *arguments, **options)
