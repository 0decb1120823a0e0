"""Predictions made elsewhere: matched to a data set by image id and class name, or refused whole."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from workbench import datasets, digests, runs
from workbench.arrays import Floats, Integers
from workbench.errors import WorkbenchError, examples
from workbench.store import Store

SMALLEST_PROBABILITY = 1e-30  # stands in for 0, whose logarithm can't be stored
TrainCounts = Mapping[str, int] | Sequence[int] | str | None


@dataclass(frozen=True)
class Predictions:
    """One of logits or probabilities (images, classes), or predicted class names (images,)."""

    image_ids: ArrayLike
    classes: ArrayLike | None = None
    logits: ArrayLike | None = None
    probabilities: ArrayLike | None = None
    predicted: ArrayLike | None = None


def add_run(store: Store, dataset: str, given: Predictions, naming: runs.Naming, train_counts: TrainCounts) -> str:
    started = time.perf_counter()
    if sum(values is not None for values in (given.logits, given.probabilities, given.predicted)) != 1:
        raise WorkbenchError("Give exactly one of logits, probabilities and predicted.")
    with store.read() as reader:
        known = datasets.get(reader, dataset)
        images = datasets.images(reader, dataset)
    ids = _texts(given.image_ids)
    matched = _match_images(ids, images, dataset)
    columns = known.classes if given.classes is None else _texts(given.classes).to_list()
    _refuse([name for name in columns if name not in known.classes], f"classes are not in {dataset!r}")

    logits = positions = None
    if given.predicted is None:
        logits = _logits(given, ids, columns, known.classes)
    else:
        predicted = _texts(given.predicted)
        if len(predicted) != len(ids):
            raise WorkbenchError(f"There are {len(ids):,} image ids but {len(predicted):,} predictions.")
        _refuse(sorted(set(predicted) - set(known.classes)), f"predicted classes are not in {dataset!r}")
        positions = predicted.cast(pl.Enum(known.classes)).to_physical().to_numpy()

    def scored(rows: pl.DataFrame) -> runs.Scored:
        picked = rows["row"].to_numpy()
        return runs.Scored(
            rows, None if logits is None else logits[picked], None if positions is None else positions[picked]
        )

    counts = _counts(train_counts, columns, known.classes, images)
    values = logits if positions is None else positions
    assert values is not None
    settings = {
        "content_hash": digests.of_values(
            digests.of_rows(matched.select("image_id")), digests.of_bytes(values[matched["row"].to_numpy()].tobytes())
        ),
        "train_counts": None if counts is None else counts.tolist(),
    }
    result = runs.Result(
        runs.Plan(f"{dataset}/import", dataset, known.revision, "import", "import", settings=settings),
        known.classes,
        test=scored(matched.filter(split="test")),
        validation=scored(matched.filter(pl.col("split") != "test")),
        seconds=time.perf_counter() - started,
        train_counts=counts,
        prior=None if counts is None else counts / counts.sum(),
    )
    return runs.save(store, [result], naming)[0]


def _texts(values: ArrayLike) -> pl.Series:
    return pl.Series([str(value) for value in np.asarray(values, dtype=object).ravel()], dtype=pl.String)


def _refuse(culprits: Sequence[object], problem: str) -> None:
    if culprits:
        raise WorkbenchError(f"These {problem}: {examples(culprits)}. Nothing was stored.")


def _match_images(ids: pl.Series, images: pl.DataFrame, dataset: str) -> pl.DataFrame:
    """The labelled images that have a prediction, each with its `row`."""
    _refuse(ids.filter(ids.is_duplicated()).unique(maintain_order=True).to_list(), "image ids are repeated")
    _refuse(ids.filter(~ids.is_in(images["image_id"].implode())).to_list(), f"image ids are not in {dataset!r}")
    rows = pl.DataFrame({"image_id": ids}).with_row_index("row")
    matched = images.drop_nulls("label").join(rows, on="image_id", how="left", maintain_order="left")
    test = matched.filter(split="test")
    if test.is_empty():
        raise WorkbenchError(f"{dataset!r} has no labelled test images to score predictions on.")
    _refuse(test.filter(pl.col("row").is_null())["image_id"].to_list(), "test images have no prediction")
    return matched.drop_nulls("row")


def _logits(given: Predictions, ids: pl.Series, columns: list[str], classes: list[str]) -> Floats:
    """Logits in the data set's class order. A class that the model lacks is never predicted."""
    if given.classes is None:
        raise WorkbenchError("Pass `classes`, the name of each column: columns are never matched by order.")
    _refuse(sorted({name for name in columns if columns.count(name) > 1}), "classes are repeated")
    scores = np.asarray(given.probabilities if given.logits is None else given.logits, dtype=np.float64)
    if given.logits is not None and scores.ndim == 1 and len(columns) == 2:  # scikit-learn's form for two classes
        scores = np.stack([np.zeros_like(scores), scores], axis=1)
    if scores.shape != (len(ids), len(columns)):
        raise WorkbenchError(f"{len(ids):,} ids and {len(columns)} classes don't fit scores of shape {scores.shape}.")
    _refuse(ids.filter((~np.isfinite(scores)).sum(axis=1) > 0).to_list(), "images have NaN, infinite or empty scores")
    if given.logits is None:
        improper = (scores < 0).any(axis=1) | (np.abs(scores.sum(axis=1) - 1) > 0.05)
        _refuse(ids.filter(improper).to_list(), "images have probabilities that are negative or don't sum to 1")
        scores = np.log(np.maximum(scores, SMALLEST_PROBABILITY))
    logits = np.full((len(ids), len(classes)), scores.min() + np.log(SMALLEST_PROBABILITY), np.float32)
    logits[:, [classes.index(name) for name in columns]] = scores
    return logits


def _counts(given: TrainCounts, columns: list[str], classes: list[str], images: pl.DataFrame) -> Integers | None:
    if given is None:
        return None
    if isinstance(given, str):
        if given != "dataset":
            raise WorkbenchError(f"train_counts is a count per class or the word 'dataset', not {given!r}.")
        given = dict.fromkeys(classes, 0) | dict(
            images.filter(split="train")["label"].drop_nulls().value_counts().rows()
        )
    elif not isinstance(given, Mapping):
        if len(given) != len(columns):
            raise WorkbenchError(f"There are {len(columns)} classes but {len(given)} training counts.")
        given = dict(zip(columns, given, strict=True))
    _refuse([name for name in given if name not in classes], "classes of the training counts are unknown")
    _refuse([name for name in columns if name not in given], "classes have no training count")
    counts = np.array([given.get(name, 0) for name in classes], np.float64)
    if not ((counts >= 0) & (counts % 1 == 0)).all() or not counts.any():
        raise WorkbenchError("Training counts must be whole numbers, at least 0 and not all 0.")
    return counts.astype(np.int64)
