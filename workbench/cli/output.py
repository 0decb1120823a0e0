"""Results go to standard output, and notes to standard error."""

import json
import math
import shutil
import sys
import textwrap
from decimal import Decimal

import polars as pl
from rich.cells import cell_len

from workbench import Workspace, hints
from workbench.analysis.report import RunReport
from workbench.cli.options import Format
from workbench.notes import inert
from workbench.tables import spreadsheets
from workbench.wording import REFIT, scored_on

WIDEST_LIST = 60  # characters of a vector in a table


def say(text: str = "", indent: str = "") -> None:
    """A paragraph, wrapped for a terminal."""
    if sys.stdout.isatty():
        width = min(shutil.get_terminal_size().columns, 120) - len(indent)
        text = textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False)
    print(textwrap.indent(inert(text), indent))


def show(rows: pl.DataFrame, form: Format = "table", title: str | None = None) -> None:
    """Print rows. The title is for a person, so only a table gets it."""
    if form == "csv":
        sys.stdout.write(spreadsheets.to_csv(rows))
    elif form == "json":
        print(json.dumps(_plain(rows.to_dicts()), ensure_ascii=False, allow_nan=False))
    else:
        if title:
            say()
            say(title)
        for line in zip(*map(_column, rows), strict=True):
            print("  ".join(line).rstrip())


def leaderboard(rows: pl.DataFrame, form: Format, title: str | None = None) -> None:
    """Print rows of `run_scores`. As a table they have their main columns only, and runs that were scored on different
    images are never ranked together.
    """
    if form != "table" or rows.is_empty():
        show(rows if form != "table" else _brief(rows, "test"), form, title)
        return
    if title:
        say()
        say(title)
    rows = rows.with_columns(
        split=pl.when(pl.col("all_n").is_null()).then(pl.lit("test")).otherwise(pl.lit("all")),
        images=pl.coalesce("all_n", "n"),
    )
    for number, part in enumerate(rows.sort("stale", "split", maintain_order=True).partition_by("split", "images")):
        split, images = part.select("split", "images").row(0)
        if number:
            say()
        say(f"On {scored_on(split, images)}:" if images else "With no labelled image to score:")
        show(_brief(part, split))
    for run in rows.filter("refit")["run"]:
        say(f"{run}: {REFIT}")
    if len(rows) > 1:
        for run in rows.filter("recommended")["run"]:
            say(f"The recommended run is {run}. It was chosen on training images, and not by these scores.")


def _brief(rows: pl.DataFrame, split: str) -> pl.DataFrame:
    prefix = "all_" if split == "all" else ""
    balanced = f"{prefix}balanced_accuracy"
    return rows.sort("stale", balanced, "run", descending=[False, True, False], nulls_last=True).select(
        pl.col("run") + pl.when("stale").then(pl.lit(" (stale)")).otherwise(pl.lit("")),
        balanced=balanced,
        low=f"{balanced}_low",
        high=f"{balanced}_high",
        accuracy=f"{prefix}accuracy",
        **({"test": "balanced_accuracy"} if split == "all" else {}),
        validation="validation_balanced_accuracy",
        worst_class=f"{prefix}worst_class",
        recall=f"{prefix}worst_recall",
    )


def runs(ws: Workspace, form: Format, *names: str) -> None:
    query = "FROM run_scores WHERE list_contains(?, run) ORDER BY stale, balanced_accuracy DESC, run"
    scores(ws, ws.sql(query, [list(names)]), form)


def scores(ws: Workspace, rows: pl.DataFrame, form: Format, title: str | None = None) -> None:
    """The leaderboard of a job's new runs or, where they have no scores, what they call the images."""
    if form != "table" or rows["n"].sum():
        leaderboard(rows, form, title)
        return
    for run in rows["run"]:
        guesses(RunReport(run, ws.sql))


def guesses(report: RunReport) -> None:
    say(f"{report.run}: {report.finding()}")
    show(report.rows("guessed_classes"), title="Images by the class that they are given")


def suggest(ws: Workspace, method: str, *arguments: str, **options: object) -> None:
    """A command to run next, on a line of its own."""
    print(" ", hints.command(ws.store.root, method, *arguments, **options))


def _column(column: pl.Series) -> list[str]:
    if column.dtype.is_float():
        cells = [None if value is None else _number(value) for value in column]
    else:
        cut = column.dtype.is_nested() and column.dtype != pl.List(pl.String)
        shown = column.list.head(WIDEST_LIST) if cut and column.dtype == pl.List else column
        cells = spreadsheets.as_text(shown).to_list()
        if cut:
            cells = [cell and textwrap.shorten(cell, WIDEST_LIST, placeholder=" …]") for cell in cells]
    texts = [inert("-" if cell is None else cell).replace("\n", "\\n") for cell in [column.name, *cells]]
    width = max(map(cell_len, texts))
    texts.insert(1, "-" * width)
    gaps = [" " * (width - cell_len(text)) for text in texts]
    return [gap + text if column.dtype.is_numeric() else text + gap for gap, text in zip(gaps, texts, strict=True)]


def _number(value: float) -> str:
    return f"{value:.1e}" if 0 < abs(value) < 5e-5 else f"{value:.4f}"


def _plain(value: object) -> object:
    """A value that JSON can hold."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)
