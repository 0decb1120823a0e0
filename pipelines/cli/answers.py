"""Commands that read results."""

import logging
from pathlib import Path
from typing import Annotated, Any

import polars as pl
import typer

import workbench
from pipelines.cli import output
from pipelines.cli.options import Format, FormatOption, RunArgument, WorkspaceOption
from workbench import WorkbenchError, Workspace, console, diagnosis, runs, verdicts
from workbench.store import Reader

app = typer.Typer()
log = logging.getLogger("workbench")
CLASSES_SHOWN = 20
SMALL_TEST_CLASS = 30  # images. Below it, cross-validated recall is shown too


def leaderboard(
    source: Workspace | Reader, form: Format, where: str, values: list[Any], title: str | None = None
) -> pl.DataFrame:
    """Print the scores of the runs that match, and return them."""
    rows = source.sql(f"FROM run_scores WHERE {where} ORDER BY dataset, stale, balanced_accuracy DESC, run", values)
    brief = rows.select(
        pl.col("run") + pl.when("stale").then(pl.lit(" (stale)")).otherwise(pl.lit("")),
        "accuracy",
        low="accuracy_low",
        high="accuracy_high",
        balanced="balanced_accuracy",
        validation="validation_balanced_accuracy",
        worst_class="worst_class",
        recall="worst_recall",
    )
    output.show(brief if form == "table" else rows, form, title)
    return rows


@app.command()
def report(
    run: Annotated[str | None, typer.Argument(help="A run to look into.  [default: list them all]")] = None,
    html: Annotated[Path | None, typer.Option(help="Write the run's report as one self-contained page.")] = None,
    form: FormatOption = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """Print the leaderboard, or one run's classes and diagnosis."""
    ws = workbench.open(workspace)
    if html:
        from pipelines import html_report

        if run is None:
            raise WorkbenchError("--html writes one run's page. Name it: workbench report RUN --html FILE")
        html_report.write(ws, run, html)
        output.say(f"Wrote {html}.")
        return
    if run is None:
        if leaderboard(ws, form, "kind <> 'sweep'", []).is_empty():
            log.info("There are no runs yet. `workbench features` and `workbench fit` make some.")
        return
    if form == "table" and ws.store.writable and diagnosis.diagnose(ws.store, run):
        ws.sync()
    with ws.store.read() as reader:
        known = runs.get(reader, run)
        classes = reader.sql(
            """SELECT m.* EXCLUDE (position), s.true_share, s.predicted_share, v.recall AS validation_recall
               FROM (FROM class_metrics WHERE run = $1) AS m
               JOIN (FROM class_shares WHERE run = $1) AS s USING (class)
               LEFT JOIN (FROM validation_class_metrics WHERE run = $1) AS v USING (class)
               ORDER BY m.recall NULLS LAST, m.position""",
            [run],
        )
        if form == "table":
            leaderboard(reader, form, "run = ?", [run])
            _classes(classes)
            _errors(reader, known)
            _diagnosis(reader, run)
            return
    output.show(classes, form)  # outside the lock, since it can be long enough to wait on a pager


@app.command()
def compare(
    a: RunArgument,
    b: RunArgument,
    split: Annotated[str, typer.Option(help="test or validation.")] = "test",
    shared: Annotated[bool, typer.Option("--shared", help="Use just the images that both were scored on.")] = False,
    form: FormatOption = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """Test whether run B is better than run A."""
    ws = workbench.open(workspace)
    with ws.store.read() as reader:
        runs.get(reader, a)
        runs.get(reader, b)
    call, values = "(?, ?, split := ?, shared := ?)", [a, b, split, shared]
    row = ws.sql(f"FROM compare{call}", values)
    verdict = verdicts.verdict(a, b, row.row(0, named=True))
    if form != "table":
        output.show(row.with_columns(verdict=pl.lit(verdict)), form)
        return
    output.say(verdict)
    output.show(row.select("n", "fixed", "broken", "p_value", pl.col("^difference.*$")), title="Accuracy, B minus A")
    changes = ws.sql(f"FROM compare_classes{call} ORDER BY abs(difference) DESC, class", values)
    output.show(changes.head(CLASSES_SHOWN), title="Classes, by the size of their change")


@app.command()
def sql(
    query: Annotated[str, typer.Argument(help="One SELECT, such as: FROM leaderboard")],
    form: FormatOption = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """Run a read-only query on the workspace."""
    output.show(console.run(workbench.open(workspace).store, query), form)


def _classes(classes: pl.DataFrame) -> None:
    columns = ["class", "train_count", "support", "precision", "recall", "recall_low", "recall_high"]
    columns += ["true_share", "predicted_share"]
    title = "Classes on test, worst first"
    if (classes["support"] < SMALL_TEST_CLASS).any() and classes["validation_recall"].is_not_null().any():
        columns.append("validation_recall")
        title += ". With so few test images, the cross-validated validation_recall is the steadier figure"
    output.show(classes.select(columns).head(CLASSES_SHOWN), title=title)
    if len(classes) > CLASSES_SHOWN:
        output.say(f"{len(classes) - CLASSES_SHOWN:,} better classes are left out. --format csv prints all.")


def _errors(reader: Reader, run: runs.Run) -> None:
    k = 5 if len(run.classes) > 5 else 2
    pairs = reader.sql("SELECT * EXCLUDE (run) FROM hardest_pairs WHERE run = ? LIMIT 5", [run.name])
    [ece] = reader.column("FROM calibration_error(?)", [run.name])
    [top] = reader.column("SELECT accuracy FROM top_k(?, ?)", [run.name, k])
    if len(pairs):
        output.show(pairs, title="Hardest pairs")
    if ece is not None:
        output.say()
        output.say(f"Expected calibration error {ece:.4f}." + ("" if top is None else f" Top-{k} accuracy {top:.4f}."))


def _diagnosis(reader: Reader, run: str) -> None:
    found = reader.sql("FROM class_diagnoses WHERE run = ? ORDER BY recall NULLS FIRST, class", [run])
    if found.is_empty():
        return
    weak = found.drop_nulls("cause")
    output.say()
    output.say(f"Diagnosis, {diagnosis.BASIS[found['split'][0]]}" + (": no class is weak." if weak.is_empty() else ":"))
    for name, cause, explanation in weak.select("class", "cause", "explanation").head(CLASSES_SHOWN).iter_rows():
        output.say(f"{name} ({cause}): {explanation}", indent="  ")
    if len(weak) > CLASSES_SHOWN:
        output.say(f"The view diagnoses has {len(weak) - CLASSES_SHOWN:,} more.", indent="  ")
