"""Runs in the record: what identifies one, how it is named, and how it is stored."""

import json
import logging
import os
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from itertools import count
from typing import Any

import numpy as np
import polars as pl
import safetensors.numpy

from workbench import digests, hints
from workbench.arrays import Floats, Integers
from workbench.errors import WorkbenchError, unknown
from workbench.store import datasets, migrations, schema
from workbench.store.record import Store
from workbench.store.transactions import Reader, Transaction

log = logging.getLogger("workbench")


@dataclass(frozen=True)
class Plan:
    """Everything that decides a run's result. An equal plan that is already stored is not run again."""

    default_name: str
    dataset: str
    revision: int
    kind: str
    model: str
    encoder: str | None = None
    imbalance: str | None = None
    remedy: str | None = None
    seed: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # JSON values, with the algorithm's version

    @property
    def hash(self) -> str:
        return digests.of_values(asdict(self) | {"default_name": None})


@dataclass(frozen=True)
class Naming:
    """The name that the user gave a run, and whether it may replace another of that name."""

    name: str | None = None
    replace: bool = False


@dataclass(frozen=True)
class Scored:
    """A model's answers for some images: logits (images, classes), or only class positions from 0."""

    images: pl.DataFrame  # image_id, image_hash, label
    logits: Floats | None = None
    predicted: Integers | None = None
    keep_logits: bool = True


@dataclass(frozen=True)
class Fold:
    """The job done again with other images in the place of the test split, which is fold 0."""

    number: int
    scored: Scored
    validation: Scored | None = None


@dataclass(frozen=True)
class Result:
    plan: Plan
    classes: Sequence[str]
    test: Scored | None  # None where there is nothing to score
    seconds: float
    validation: Scored | None = None
    train_counts: Integers | None = None
    prior: Floats | None = None
    findings: Mapping[str, Any] = field(default_factory=dict)  # chosen or measured; stored in `config` too
    weights: Mapping[str, Any] | None = None  # NumPy arrays by name
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)  # more rows of the run, such as `epochs`
    unlabelled: Scored | None = None
    test_images_hash: str | None = None  # for a run made from another, whose images may since have changed
    folds: Sequence[Fold] = ()  # of a cross-validated run
    encoder: str | None = None  # where the head needs only some parts of the plan's


@dataclass(frozen=True)
class StoredRun:
    """A stored run."""

    name: str
    run_id: int
    dataset: str
    revision: int
    kind: str
    model: str
    encoder: str | None
    imbalance: str | None
    remedy: str | None
    seed: int | None
    config: dict[str, Any]
    settings_hash: str
    test_images_hash: str
    weights_file: str | None
    weights_hash: str | None
    classes: list[str]
    train_counts: Integers | None
    prior: Floats | None


DEFAULT_NAMING = Naming()


def get(reader: Reader, name: str) -> StoredRun:
    row = reader.row("SELECT run AS name, * FROM runs WHERE run = ?", [name])
    if row is None:
        raise unknown("run", name, reader.column("SELECT run FROM runs"), f"{hints.call('report')} lists the runs.")
    classes = reader.sql("FROM run_classes WHERE run_id = ? ORDER BY position", [row["run_id"]])
    counts, prior = (None if classes[c].has_nulls() else classes[c].to_numpy() for c in ("train_count", "prior"))
    row |= {"config": json.loads(row["config"]), "classes": classes["class"].to_list()}
    return StoredRun(
        **{key: row[key] for key in row.keys() & StoredRun.__annotations__}, train_counts=counts, prior=prior
    )


def note_if_stale(reader: Reader, run: StoredRun) -> None:
    if run.revision != datasets.get(reader, run.dataset).revision:
        log.warning(
            f"Run {run.name!r} is stale: {run.dataset!r} has changed since, and the run knows nothing of that. "
            "Repeat the job that made it to bring it up to date."
        )


def existing(reader: Reader, plan: Plan, naming: Naming = DEFAULT_NAMING) -> str | None:
    """The name of the stored run that makes this plan a no-op. Fails if the name that the user gave is taken."""
    if naming.name is None:
        query = "SELECT run FROM runs WHERE settings_hash = ? AND NOT named_by_user"
        return next(iter(reader.column(query, [plan.hash])), None)
    if not naming.name.strip():
        raise WorkbenchError("A run's name can't be empty.")
    held = reader.column("SELECT settings_hash FROM runs WHERE run = ?", [naming.name])
    if held and held != [plan.hash] and not naming.replace:
        raise WorkbenchError(
            f"A different run is called {naming.name!r}. Choose another name, or pass {hints.option('replace', True)}."
        )
    return naming.name if held == [plan.hash] else None


def save(store: Store, results: Sequence[Result], naming: Naming = DEFAULT_NAMING) -> list[str]:
    """Store results in one transaction, and return their names."""
    store.require_writable()
    prepared = [(result, _rows(result), _write_weights(store, result.weights)) for result in results]
    names: list[str] = []
    with store.write() as transaction:
        first_id = transaction.next_part("runs")
        batches: dict[str, list[pl.DataFrame]] = {}
        for run_id, (result, rows, weights) in enumerate(prepared, first_id):
            datasets.get(transaction, result.plan.dataset)
            if (name := existing(transaction, result.plan, naming)) is None:
                name = _claim_name(transaction, result.plan, naming)
                rows["runs"] = rows["runs"].with_columns(
                    named_by_user=naming.name is not None, **{key: pl.lit(value) for key, value in weights.items()}
                )
                for table, frame in rows.items():
                    batches.setdefault(table, []).append(frame.with_columns(run=pl.lit(name), run_id=run_id))
            names.append(name)
        for table, frames in batches.items():
            transaction.insert(table, pl.concat(frames, how="diagonal_relaxed"))
    return names


def complete(store: Store, name: str, validation: Scored | None, folds: Sequence[Fold]) -> None:
    """Give a run its other predictions, if it was published with those of the test images alone."""
    with store.write() as transaction:
        run = get(transaction, name)
        rows = {}
        if validation is not None and len(validation.images) and not has_validation(transaction, run):
            rows["validation_predictions"], rows["validation_confusion"] = _predictions(validation, run.classes)
        if folds and not is_cross_validated(transaction, run):
            rows |= _fold_rows(folds, run.classes, transaction.sql("FROM confusion WHERE run_id = ?", [run.run_id]))
        for table, frame in rows.items():
            transaction.replace(table, frame, run=name, run_id=run.run_id)


def return_name(store: Store, name: str, plan: Plan) -> str:
    """Give a run its default name back, unless a user has given that to another. Returns its name."""
    if name == plan.default_name:
        return name
    with store.write() as transaction:
        run_id = get(transaction, name).run_id
        if _claim_name(transaction, plan, DEFAULT_NAMING) != plan.default_name:
            return name
        _rename(transaction, run_id, plan.default_name)
    return plan.default_name


def is_cross_validated(reader: Reader, run: StoredRun) -> bool:
    return bool(reader.column("SELECT 1 FROM all_confusion WHERE run_id = ? LIMIT 1", [run.run_id]))


def has_validation(reader: Reader, run: StoredRun) -> bool:
    return bool(reader.column("SELECT 1 FROM validation_confusion WHERE run_id = ? LIMIT 1", [run.run_id]))


def delete(transaction: Transaction, run_ids: Sequence[int]) -> None:
    if run_ids:
        for table in schema.tables_with("run_id"):
            transaction.delete(table, "run_id >= ? AND run_id IN (SELECT unnest(?))", [min(run_ids), list(run_ids)])


def load_weights(store: Store, run: StoredRun) -> dict[str, Any]:
    if run.weights_file is None:
        raise WorkbenchError(f"Run {run.name!r} has predictions but no weights. Use a run from `fit` or `train`.")
    path = store.weights / run.weights_file
    data = path.read_bytes() if path.exists() else None
    if data is not None and _is_whole(run, data):
        with suppress(safetensors.SafetensorError):
            return safetensors.numpy.load(data)
    raise WorkbenchError(
        f"The weights of {run.name!r} are {'gone' if data is None else 'damaged'}: {path}. Put that file back from a "
        f"backup, or remove the run with {hints.call('rm', 'run', run.name)} and repeat it."
    )


def _is_whole(run: StoredRun, data: bytes) -> bool:
    """Without a checksum, only the weights of a last class that had no training images may end in zeros."""
    if run.weights_hash:
        return run.weights_hash == digests.of_bytes(data)
    return not data.endswith(migrations.ZEROED) or (run.prior is not None and run.prior[-1] == 0)


def _claim_name(transaction: Transaction, plan: Plan, naming: Naming) -> str:
    name = naming.name or plan.default_name
    holder = transaction.row("SELECT run_id, named_by_user FROM runs WHERE run = ?", [name])
    if holder is None:
        return name
    if naming.name:
        delete(transaction, [holder["run_id"]])
        return name
    taken = set(transaction.column("SELECT run FROM runs WHERE starts_with(run, ?)", [name]))
    spare = next(suffixed for number in count(1) if (suffixed := f"{name}@{number}") not in taken)
    if holder["named_by_user"]:
        return spare
    _rename(transaction, holder["run_id"], spare)
    return name


def _rename(transaction: Transaction, run_id: int, name: str) -> None:
    for table in schema.tables_with("run_id"):
        transaction.update(table, "run", name, "run_id = ?", [run_id])


def _rows(result: Result) -> dict[str, pl.DataFrame]:
    plan = result.plan
    columns = ("dataset", "revision", "kind", "model", "imbalance", "remedy", "seed")
    run = {column: getattr(plan, column) for column in columns} | {
        "config": json.dumps({**plan.settings, **result.findings}, ensure_ascii=False, default=np.generic.item),
        "encoder": result.encoder or plan.encoder,
        "seconds": float(result.seconds),
        "created_at": datetime.now(UTC).replace(tzinfo=None),
        "settings_hash": plan.hash,
        "test_images_hash": result.test_images_hash
        or (digests.of_rows(result.test.images.select("image_id", "image_hash", "label")) if result.test else ""),
    }
    classes = {"class": list(result.classes), "train_count": result.train_counts, "prior": result.prior}
    rows = {"runs": pl.DataFrame([run]), "run_classes": pl.DataFrame(classes).with_row_index("position", offset=1)}
    if result.test:
        rows["predictions"], rows["confusion"] = _predictions(result.test, result.classes)
    if result.unlabelled:
        rows["unlabelled_predictions"] = _predictions(result.unlabelled, result.classes)[0].drop("label")
    if result.validation is not None and len(result.validation.images):
        rows["validation_predictions"], rows["validation_confusion"] = _predictions(result.validation, result.classes)
    if result.folds:
        rows |= _fold_rows(result.folds, result.classes, rows["confusion"])
    return rows | dict(result.tables)


def _fold_rows(folds: Sequence[Fold], classes: Sequence[str], test_confusion: pl.DataFrame) -> dict[str, pl.DataFrame]:
    parts: dict[str, list[pl.DataFrame]] = {}
    counts = [test_confusion.select("label", "predicted", "n")]
    for fold in folds:
        predictions, confusion = _predictions(fold.scored, classes)
        parts.setdefault("fold_predictions", []).append(predictions.with_columns(fold=fold.number))
        counts.append(confusion)
        if fold.validation is not None and len(fold.validation.images):
            inner = _predictions(fold.validation, classes)[0].drop("predicted", "confidence")
            parts.setdefault("fold_validation_predictions", []).append(inner.with_columns(fold=fold.number))
    total = pl.concat(counts, how="vertical_relaxed").group_by("label", "predicted").sum().sort("label", "predicted")
    return {table: pl.concat(frames) for table, frames in parts.items()} | {"all_confusion": total}


def _predictions(scored: Scored, classes: Sequence[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    rows, predicted = scored.images.select("image_id", "label"), scored.predicted
    if scored.logits is not None:
        logits = np.ascontiguousarray(scored.logits, np.float32)
        if not np.isfinite(logits).all():
            raise WorkbenchError("The model's logits hold NaN or infinity, so the run was not stored.")
        predicted = logits.argmax(axis=1)
        odds = logits - np.take_along_axis(logits, predicted[:, None], axis=1)
        rows = rows.with_columns(confidence=1 / np.exp(odds, out=odds).sum(axis=1))
        if scored.keep_logits:
            rows = rows.with_columns(logits=pl.Series(logits))
    assert predicted is not None
    rows = rows.with_columns(predicted=pl.Series(list(classes)).gather(predicted))
    return rows, rows.group_by("label", "predicted").len("n").sort("label", "predicted")


def _write_weights(store: Store, weights: Mapping[str, Any] | None) -> dict[str, str]:
    """Returns the columns of `runs` that describe the file."""
    if weights is None:
        return {}
    path = store.weights / f"{uuid.uuid4().hex}.safetensors"
    data = safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in weights.items()})
    store.weights.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    return {"weights_file": path.name, "weights_hash": digests.of_bytes(data)}
