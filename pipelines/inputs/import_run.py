"""The job that turns another model's predictions into a run."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from workbench import tables
from workbench.analysis import diagnosis
from workbench.errors import unknown
from workbench.ingest import class_rules, imported_runs, prediction_files
from workbench.ingest.imported_runs import ImportTarget, Predictions
from workbench.ingest.prediction_files import Kind, Layout
from workbench.store import Store, runs
from workbench.tables import frames

OWN = "dataset"  # in place of training counts or classes: the data set's own


def from_table(
    store: Store,
    dataset: str,
    table: Any,
    naming: runs.Naming,
    train_counts: Any,
    *,
    classes: str | os.PathLike[str] | Sequence[str] | None,
    in_order: bool,
    scores: Kind | None,
    out_of_fold: bool,
) -> str:
    """Store and diagnose the predictions in a file or a frame, or refuse them whole."""
    if scores is not None and scores not in get_args(Kind):
        raise unknown("kind of scores", scores, get_args(Kind))
    target = ImportTarget.of(store, dataset)
    known, ids = target.dataset.classes, target.test["image_id"].to_list() if in_order else None
    given = prediction_files.read(table, known, Layout(ids, _order(classes, known), scores))
    return from_arrays(store, target, replace(given, out_of_fold=out_of_fold), naming, train_counts)


def from_arrays(store: Store, target: ImportTarget, given: Predictions, naming: runs.Naming, train_counts: Any) -> str:
    if frames.is_path(train_counts) and train_counts != OWN:
        train_counts = tables.read_numbers_by_class(Path(train_counts), target.dataset.classes, whole=True)
    name = imported_runs.save(store, target, given, naming, train_counts)
    diagnosis.diagnose(store, name)
    return name


def _order(given: str | os.PathLike[str] | Sequence[str] | None, known: list[str]) -> list[str] | None:
    if isinstance(given, str) and given == OWN:
        return known
    return None if given is None else class_rules.read_names(given)
