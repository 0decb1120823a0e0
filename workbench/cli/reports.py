"""Commands that read results: report, compare and sql."""

from pathlib import Path
from typing import Annotated

import polars as pl
import typer

from workbench import Comparison, Run, Workspace, hints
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
    split=option(str, "test or validation."),
    shared=switch("--shared", "Use just the images that both were scored on."),
)
def compare(ws: Workspace, found: Comparison, *, form: FormatOption = "table") -> None:
    row = pl.DataFrame([found.scores])
    if form != "table":
        output.show(row.with_columns(verdict=pl.lit(found.verdict)), form)
        return
    output.say(found.verdict)
    columns = ("difference", "difference_low", "difference_high", "p_value")
    measures = [
        {"measure": measure} | {column: found.scores[prefix + column] for column in columns}
        for measure, prefix in (("balanced accuracy", "balanced_"), ("accuracy", ""))
    ]
    output.show(pl.DataFrame(measures), title="B minus A")
    output.show(found.classes.head(CLASSES_SHOWN), title="Classes, by the size of their change")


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
    if not report.scores["n"]:
        output.guesses(report)
        return
    output.leaderboard(report.rows("scores"), "table")
    output.say()
    output.say(f"{report.finding()} {report.leak_note() or ''}".strip())
    _classes(report)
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


def _classes(report: RunReport) -> None:
    columns = ["class", "train_count", "support", "precision", "recall", "recall_low", "recall_high"]
    columns += ["true_share", "predicted_share"]
    title = "Classes on test, worst first"
    if report.has_few_test_images:
        columns.append("validation_recall")
        title += ". With so few test images, the cross-validated validation_recall is the steadier figure"
    output.show(report.classes.select(columns).head(CLASSES_SHOWN), title=title)
    if len(report.classes) > CLASSES_SHOWN:
        output.say(f"{len(report.classes) - CLASSES_SHOWN:,} better classes are left out. --format csv prints all.")


def _diagnosis(ws: Workspace, report: RunReport) -> None:
    if (summary := report.diagnosis_summary()) is None:
        return
    output.say()
    output.say(f"Diagnosis: {summary}")
    for name, cause, explanation in report.weak.select("class", "cause", "explanation").head(CLASSES_SHOWN).rows():
        output.say(f"{name} ({cause}): {explanation}", indent="  ")
    if len(report.weak) > CLASSES_SHOWN:
        output.say(f"The view diagnoses has {len(report.weak) - CLASSES_SHOWN:,} more.", indent="  ")
    if report.blames_prior:
        output.say("To correct the prior:")
        output.suggest(ws, "correct", report.run)
