"""Predictions made elsewhere: matched to a data set by image id and class name, or refused whole."""

import logging
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from workbench import digests, hints
from workbench.arrays import Floats, Integers
from workbench.errors import WorkbenchError, examples
from workbench.store import Store, datasets, runs
from workbench.store.datasets import Dataset
from workbench.tables import matching

log = logging.getLogger("workbench")
SUM_TOLERANCE = 0.05  # leaves room for probabilities that were rounded to two decimals
SMALLEST_PROBABILITY = 1e-30  # stands in for 0, whose logarithm can't be stored
TrainCounts = Mapping[str, float] | Sequence[int] | Literal["dataset"] | None


@dataclass(frozen=True)
class Predictions:
    """One of logits or probabilities (images, classes), or predicted class names (images,)."""

    image_ids: ArrayLike
    classes: ArrayLike | None = None
    logits: ArrayLike | None = None
    probabilities: ArrayLike | None = None
    predicted: ArrayLike | None = None
    labels: ArrayLike | None = None  # what the model's owner takes for the truth, to check the ids by
    out_of_fold: bool = False  # whether the model never saw the training images that have a row


@dataclass(frozen=True)
class ImportTarget:
    """What predictions are matched to."""

    dataset: Dataset
    images: pl.DataFrame  # image_id, image_hash, split, label, in the source's order
    skipped: list[str]  # the source's other images: unreadable, excluded, dropped or beyond the limit

    @classmethod
    def of(cls, store: Store, name: str) -> "ImportTarget":
        query = "SELECT image_id, image_hash, split, label, position FROM images WHERE dataset = ?"
        with store.read() as reader:
            skipped = reader.column(
                "SELECT image_id FROM (FROM skipped_images UNION ALL BY NAME FROM unsampled_images) WHERE dataset = ?",
                [name],
            )
            return cls(datasets.get(reader, name), reader.sql(query, [name]).sort("position"), skipped)

    @property
    def test(self) -> pl.DataFrame:
        test = self.images.filter(pl.col("label").is_not_null(), split="test")
        if test.is_empty():
            raise WorkbenchError(f"{self.dataset.name!r} has no labelled test images to score predictions on.")
        return test


def save(store: Store, target: ImportTarget, given: Predictions, naming: runs.Naming, train_counts: TrainCounts) -> str:
    started, known, dataset = time.perf_counter(), target.dataset, target.dataset.name
    if sum(values is not None for values in (given.logits, given.probabilities, given.predicted)) != 1:
        raise WorkbenchError("Give exactly one of logits, probabilities and predicted.")
    ids = _texts(given.image_ids)
    matched = _match_images(ids, target)
    if given.labels is not None:
        _check_labels(_texts(given.labels), matched, known)
    if not given.out_of_fold and (seen := len(matched.filter(split="train"))):
        log.warning(
            f"Ignored the rows of {seen:,} training images. "
            f"If the model never saw them, pass {hints.option('out_of_fold', True)}."
        )
        matched = matched.filter(pl.col("split") != "train")
    columns = known.classes if given.classes is None else _classes(_texts(given.classes), known, "classes").to_list()
    _refuse([name for name, count in Counter(columns).items() if count > 1], "classes are repeated")

    # Only rows that are stored need an answer: a file that was skipped here was most likely unreadable there too.
    used, matched = matched["row"].to_numpy(), matched.drop("row").with_row_index("row")
    logits = positions = None
    if given.predicted is None:
        logits = _logits(given, ids, used, columns, known.classes)
    else:
        predicted = _texts(given.predicted)
        if len(predicted) != len(ids):
            raise WorkbenchError(f"There are {len(ids):,} image ids but {len(predicted):,} predictions.")
        predicted = predicted.gather(used)
        _refuse(ids.gather(used).filter(predicted == "").to_list(), "images have an empty prediction")
        predicted = _classes(predicted, known, "predicted classes")
        positions = predicted.cast(pl.Enum(known.classes)).to_physical().to_numpy()

    def scored(rows: pl.DataFrame) -> runs.Scored:
        picked = rows["row"].to_numpy()
        return runs.Scored(
            rows, None if logits is None else logits[picked], None if positions is None else positions[picked]
        )

    counts = _counts(train_counts, columns, known, target.images)
    values = logits if positions is None else positions
    assert values is not None
    settings = {
        "content_hash": digests.of_values(
            digests.of_rows(matched.select("image_id")), digests.of_bytes(values.tobytes())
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
    if isinstance(values, pl.Series) and values.dtype == pl.String:
        return values.fill_null("")
    cells = np.asarray(values, dtype=object).ravel()
    return pl.Series(["" if cell is None else str(cell) for cell in cells], dtype=pl.String)


def _refuse(culprits: Sequence[object], problem: str, fix: str = "") -> None:
    if culprits:
        raise WorkbenchError(f"These {problem}: {examples(culprits)}. {fix}{' ' * bool(fix)}Nothing was stored.")


def _classes(given: pl.Series, dataset: Dataset, what: str) -> pl.Series:
    """The data set's own spelling of each class."""
    distinct = given.unique(maintain_order=True).to_list()
    found = matching.names(distinct, dataset.classes)
    fix = f"Its classes are {examples(dataset.classes, most=10)}."
    if all(name.isdigit() for name in distinct):
        fix += (
            f" If these are class numbers from 0, {hints.option('classes')} gives their order when a table is imported."
        )
    _refuse([name for name in distinct if name not in found], f"{what} are not in {dataset.name!r}", fix)
    return given.replace(found)


def _match_images(ids: pl.Series, target: ImportTarget) -> pl.DataFrame:
    """The labelled images that have a prediction, each with its `row`. A skipped image's row is no mistake."""
    images, test, dataset = target.images, target.test, target.dataset.name
    if not ids.is_in(images["image_id"].implode()).all():
        found = matching.paths(ids.to_list(), images["image_id"].to_list() + target.skipped)
        fix = f"Its ids look like {test['image_id'][0]!r}."
        _refuse([image_id for image_id in ids if image_id not in found], f"image ids are not in {dataset!r}", fix)
        ids = ids.replace(found)
    _refuse(ids.filter(ids.is_duplicated()).unique(maintain_order=True).to_list(), "image ids are repeated")
    rows = pl.DataFrame({"image_id": ids}).with_row_index("row")
    missing = test.join(rows, on="image_id", how="anti", maintain_order="left")["image_id"].to_list()
    _refuse(missing, "test images have no prediction", "The `images` table lists the test split.")
    return images.drop_nulls("label").join(rows, on="image_id", maintain_order="left")


def _check_labels(labels: pl.Series, matched: pl.DataFrame, dataset: Dataset) -> None:
    """True labels that mostly differ from ours show that the ids stand for other images, as after a shuffle."""
    theirs = labels.replace_strict(
        matching.names(labels.unique(), dataset.classes), default=None, return_dtype=pl.String
    )
    compared = matched.with_columns(theirs=theirs.gather(matched["row"])).drop_nulls("theirs")
    differing = compared.filter(pl.col("theirs") != pl.col("label"))["image_id"].to_list()
    problem = f"images have another true label in the file than in {dataset.name!r}"
    if len(differing) > len(compared) / 2:
        _refuse(differing, problem, "Check that the ids or the order are right, or delete that column.")
    if differing:
        log.warning(f"These {problem}, whose labels are used: {examples(differing)}.")


def _logits(given: Predictions, ids: pl.Series, used: Integers, columns: list[str], classes: list[str]) -> Floats:
    """The used rows' logits in the data set's class order. A class that the model lacks is never predicted."""
    if given.classes is None:
        raise WorkbenchError("Pass `classes`, the name of each column: columns are never matched by order.")
    values = given.probabilities if given.logits is None else given.logits
    headings = [str(name) for name in getattr(values, "columns", ()) if isinstance(name, str)]  # of a data frame
    if headings != columns and sorted(headings) == sorted(columns):
        raise WorkbenchError("The scores' columns name the classes in another order than `classes`. Pass their order.")
    try:
        scores = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise WorkbenchError(f"The scores must be numbers, a row per image and a column per class: {error}") from error
    if given.logits is not None and scores.ndim == 1 and len(columns) == 2:  # scikit-learn's form for two classes
        scores = np.stack([np.zeros_like(scores), scores], axis=1)
    if scores.shape != (len(ids), len(columns)):
        raise WorkbenchError(f"{len(ids):,} ids and {len(columns)} classes don't fit scores of shape {scores.shape}.")
    ids, scores = ids.gather(used), scores[used]
    unusable = (~np.isfinite(scores)).sum(axis=1) > 0
    _refuse(ids.filter(unusable).to_list(), "images have a score that is NaN, infinite, empty or no number")
    if given.logits is None:
        improper = (scores < 0).any(axis=1) | (np.abs(scores.sum(axis=1) - 1) > SUM_TOLERANCE)
        _refuse(ids.filter(improper).to_list(), "images have probabilities that are negative or don't sum to 1")
        scores = np.log(np.maximum(scores, SMALLEST_PROBABILITY))
    position = {name: position for position, name in enumerate(classes)}
    logits = np.full((len(ids), len(classes)), scores.min() + np.log(SMALLEST_PROBABILITY), np.float32)
    logits[:, [position[name] for name in columns]] = scores
    return logits


def _counts(given: TrainCounts, columns: list[str], dataset: Dataset, images: pl.DataFrame) -> Integers | None:
    classes = dataset.classes
    if given is None:
        return None
    if isinstance(given, str):
        given = dict.fromkeys(classes, 0) | dict(
            images.filter(split="train")["label"].drop_nulls().value_counts().rows()
        )
    elif hasattr(given, "items"):  # also pandas' value_counts(), which is in order of size
        given = dict(given.items())
    else:
        if len(given) != len(columns):
            raise WorkbenchError(f"There are {len(columns)} classes but {len(given)} training counts.")
        given = dict(zip(columns, given, strict=True))
    names = _classes(_texts(list(given)), dataset, "classes of the training counts")
    given = dict(zip(names, given.values(), strict=True))
    _refuse([name for name in columns if name not in given], "classes have no training count", "Give 0 for none.")
    counts = np.array([given.get(name, 0) for name in classes], np.float64)
    whole = (counts >= 0) & (counts < 2**53) & (counts.round() == counts)
    _refuse(np.array(classes)[~whole].tolist(), "classes have a training count that is not a whole number from 0 up")
    if not counts.any():
        raise WorkbenchError("The training counts are all 0. Give the number of training images in each class.")
    return counts.astype(np.int64)
