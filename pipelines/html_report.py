"""One run as a single page to send to someone: no scripts, and nothing that loads from elsewhere."""

import os
from pathlib import Path
from typing import Any

import jinja2
import polars as pl

from pipelines import thumbnails
from workbench import WorkbenchError, Workspace, diagnosis, runs

MARK = '<meta name="generator" content="workbench report">'
CLASSES, MATRIX_CLASSES, PAIRS, MISTAKES = 50, 15, 5, 24  # the most that the page shows


def write(workspace: Workspace, run_name: str, path: Path) -> None:
    """Write the page. An earlier report is replaced, and any other file is left alone."""
    path = path.expanduser()
    if path.is_dir() or not path.parent.is_dir():
        raise WorkbenchError(f"Can't write {path}. Name a file in a folder that exists, such as report.html.")
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(1024)
        if start and MARK.encode() not in start:
            raise WorkbenchError(f"{path} exists and is not a report. Nothing was written: name another file.")
    if os.access(workspace.store.record, os.W_OK) and diagnosis.diagnose(workspace.store, run_name):
        workspace.sync()
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pipelines"), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["percent"] = lambda share: "–" if share is None else f"{100 * share:.1f}\N{NO-BREAK SPACE}%"
    environment.filters["number"] = lambda number: "–" if number is None else f"{number:,}"
    page = environment.get_template("report.html").render(_contents(workspace, run_name), mark=MARK)
    path.write_text(page, encoding="utf-8")


def _contents(workspace: Workspace, name: str) -> dict[str, Any]:
    with workspace.store.read() as reader:
        run = runs.get(reader, name)
        scores = reader.sql("FROM run_scores WHERE run = ?", [name]).row(0, named=True)
        classes = reader.sql("FROM class_metrics WHERE run = ? ORDER BY recall NULLS LAST, position", [name])
        in_matrix = classes.head(MATRIX_CLASSES).sort("position")
        cells = reader.sql(
            """SELECT label, predicted, n FROM confusion
               WHERE run = $1 AND list_contains($2, label) AND list_contains($2, predicted)""",
            [name, in_matrix["class"].to_list()],
        )
        pairs = reader.sql("FROM hardest_pairs WHERE run = ? LIMIT ?", [name, PAIRS])
        diagnosed = reader.sql("FROM class_diagnoses WHERE run = ? ORDER BY recall, class", [name])
        [ece] = reader.column("FROM calibration_error(?)", [name])
        leaks = reader.row("FROM accuracy_without_duplicates WHERE run = ? AND leaked > 0", [name])
        mistakes = reader.sql(
            """SELECT image_id, label, predicted, confidence FROM predictions_of(?) WHERE label <> predicted
               ORDER BY confidence DESC, image_id LIMIT ?""",
            [name, 0 if scores["stale"] else MISTAKES],  # an older revision's id may now be another picture's
        )
    pictures = thumbnails.of_images(workspace, run.dataset, mistakes["image_id"].to_list())
    urls = pl.Series([picture if isinstance(picture, str) else None for picture in pictures], dtype=pl.String)
    weak = diagnosed.drop_nulls("cause")
    return {
        "run": run,
        "scores": scores,
        "ece": ece,
        "leaks": leaks,
        "classes": classes.head(CLASSES).to_dicts(),
        "matrix": in_matrix.to_dicts(),
        "cells": {(label, predicted): n for label, predicted, n in cells.iter_rows()},
        "pairs": pairs.to_dicts(),
        "basis": diagnosis.BASIS[diagnosed["split"][0]] if len(diagnosed) else None,
        "weak": weak.head(CLASSES).to_dicts(),
        "findings": len(weak),
        "mistakes": mistakes.with_columns(url=urls).drop_nulls("url").to_dicts(),
    }
