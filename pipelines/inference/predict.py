"""The job that labels new images with a stored run. It writes nothing, so the workspace may be read-only."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from workbench import hints, progress
from workbench.analysis import abstention, priors
from workbench.arrays import Floats
from workbench.errors import WorkbenchError, examples
from workbench.features.sources.own_vectors import NO_DIRECTION
from workbench.pipelines.inference import classifier
from workbench.pipelines.inference.classifier import Classifier
from workbench.pipelines.inputs import loose_images
from workbench.store import Store
from workbench.tables import PATH_COLUMNS, matching, vector_tables
from workbench.tables.frames import is_path, to_polars

log = logging.getLogger("workbench")
FEWEST_PER_CLASS_TO_ESTIMATE = 10


def predict(
    store: Store,
    run_name: str,
    inputs: Any,
    *,
    prior: Any,
    min_precision: float | None,
) -> pl.DataFrame:
    """A row per image or vector: path, predicted, confidence, best_guess and note.

    `predicted` is NULL where the run abstains or the file can't be read, and `note` says which. `min_precision` is
    meant for images in the shares of `prior` or, without one, of the run's data set.
    """
    model = classifier.load(store, run_name)
    run = model.run
    target = None if prior is None else priors.read_target(prior, run.classes)
    if target is not None:  # a mistake fails before any image is read
        priors.shift(run, target, np.zeros((1, len(run.classes))))
    with store.read() as reader:
        evidence = None if min_precision is None else abstention.evidence(reader, run, min_precision)
        shares = abstention.dataset_shares(reader, run)
    if not (given := _listed(inputs)):
        raise WorkbenchError("There is nothing to label. Give at least one image or folder.")

    are_vectors = [not is_path(each) or Path(each).suffix.lower() in vector_tables.SUFFIXES for each in given]
    if any(are_vectors) and not all(are_vectors):
        raise WorkbenchError("Give either images or tables of vectors, not both.")
    rows, logits = (
        _score_vectors(model, given) if any(are_vectors) else _score(model, loose_images.find(list(map(Path, given))))
    )

    shift: Floats = np.zeros(len(run.classes))
    if target is not None:
        arriving = logits[rows["row"].drop_nulls().to_numpy()]
        if target == "estimate" and len(arriving) < FEWEST_PER_CLASS_TO_ESTIMATE * len(run.classes):
            log.warning(f"Shares of {len(run.classes):,} classes estimated from {len(arriving):,} images are unsteady.")
        shift, shares = priors.shift(run, target, arriving), priors.shares(run, target, arriving)
    best, confidence = abstention.decide(logits + shift)
    floors: Floats = np.zeros(len(run.classes))
    if evidence is not None and min_precision is not None:
        floors = abstention.for_run(run, evidence, shift, shares, min_precision)
        if never := [name for name, floor in zip(run.classes, floors, strict=True) if np.isinf(floor)]:
            log.warning(
                f"The validation images can't show a precision of {min_precision:g} for {examples(never, most=10)}, "
                f"so no image gets these labels. Label more images, or lower {hints.option('min_precision')}."
            )
    answers = pl.DataFrame(
        {"best_guess": pl.Series(run.classes).gather(best), "confidence": confidence, "floor": floors[best]}
    )
    rows = rows.join(answers.with_row_index("row"), on="row", how="left", maintain_order="left")
    sure, floor = pl.col("confidence") >= pl.col("floor"), pl.col("floor")
    abstained = pl.when(floor.is_finite()).then(pl.format("abstained: needs confidence {}", floor.round(4)))
    if min_precision is not None:
        log.info(f"Labelled {rows.select(sure.sum()).item():,} of {rows['best_guess'].count():,} images.")
    return rows.select(
        "path",
        predicted=pl.when(sure).then("best_guess"),
        confidence="confidence",
        best_guess="best_guess",
        note=pl.when(~sure)
        .then(abstained.otherwise(pl.lit("abstained: no confidence is enough")))
        .otherwise("skipped: " + pl.col("reason")),
    )


def _listed(inputs: Any) -> list[Any]:
    """Paths, or one table of vectors in memory."""
    if hasattr(inputs, "with_format") and hasattr(inputs, "to_polars"):  # a datasets.Dataset
        inputs = inputs.to_polars()
    if hasattr(inputs, "columns"):
        frame = to_polars(inputs)
        column = matching.heading(frame.columns, PATH_COLUMNS)
        if column and frame[column].dtype == pl.String and not vector_tables.has_lists(frame):
            return frame[column].drop_nulls().to_list()
        return [frame]
    if is_path(inputs) or vector_tables.is_array(inputs):
        return [inputs]
    if isinstance(inputs, Iterable) and all(map(is_path, paths := list(inputs))):
        return paths
    raise WorkbenchError("Give the paths of images, a frame with a column of them, or a matrix or a table of vectors.")


def _score_vectors(model: Classifier, given: Sequence[Any]) -> tuple[pl.DataFrame, Floats]:
    """As `_score`, for tables of vectors. Their ids stand for the paths."""
    tables = [vector_tables.read(each, model.run.encoder or "") for each in given]
    logits = np.concatenate([model.logits_of_vectors(table.vectors) for table in tables])
    if not (usable := pl.Series(~np.isnan(logits).any(axis=1))).any():
        raise WorkbenchError(f"No row can be labelled: {NO_DIRECTION}.")
    rows = pl.concat([table.ids for table in tables]).to_frame("path")
    return rows.with_columns(
        row=pl.when(usable).then(usable.cum_sum() - 1), reason=pl.when(~usable).then(pl.lit(NO_DIRECTION))
    ), logits[usable.to_numpy()]


def _score(model: Classifier, images: pl.DataFrame) -> tuple[pl.DataFrame, Floats]:
    """The logits of each distinct image, and `images` with either their `row` in those or a `reason`."""
    distinct = images.drop_nulls("image_hash").unique("image_hash", keep="first", maintain_order=True)
    hashes: list[str] = []
    parts: list[Floats] = []
    reasons: dict[str, str] = {}
    with progress.bar(f"Predicting with {model.run.name}", len(distinct)) as advance:
        for batch in model.logits(distinct) if len(distinct) else ():
            hashes += batch.hashes
            parts += [batch.vectors[0]] if batch.hashes else []
            reasons |= batch.undecodable | batch.unavailable
            advance(len(batch))
    late = pl.col("image_hash").replace_strict(reasons, default=None, return_dtype=pl.String)
    images = images.with_columns(pl.col("reason").fill_null(late))
    if unread := [f"{path}: {why}" for path, why in images.drop_nulls("reason").select("path", "reason").iter_rows()]:
        if not hashes:
            raise WorkbenchError(f"None of the images can be read: {examples(unread)}.")
        log.warning(f"Skipped {len(unread):,} of {len(images):,} files: {examples(unread)}.")
    places = pl.DataFrame({"image_hash": hashes}).with_row_index("row")
    return images.join(places, on="image_hash", how="left", maintain_order="left"), np.concatenate(parts)
