"""The job that labels new images with a stored run. It writes nothing, so the workspace may be read-only."""

import logging
from typing import Any

import numpy as np
import polars as pl

from workbench import hints
from workbench.analysis import abstention, operating_points, priors
from workbench.arrays import Floats
from workbench.errors import examples
from workbench.pipelines.inference import answers, classifier
from workbench.store import Store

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
    """A row per image or vector: path, predicted, confidence, best_guess, note and unfamiliar.

    `predicted` is NULL where the run abstains or the file can't be read, and `note` says which. `min_precision` is
    meant for images in the shares of `prior` or, without one, of the run's data set. Its thresholds say nothing
    of unfamiliar images, so it abstains on those.
    """
    model = classifier.load(store, run_name)
    run = model.run
    target = None if prior is None else priors.read_target(prior, run.classes)
    if target is not None:  # a mistake fails before any image is read
        priors.shift(run, target, np.zeros((1, len(run.classes))))
    with store.read() as reader:
        evidence = None if min_precision is None else abstention.evidence(reader, run, min_precision)
        shares = abstention.dataset_shares(reader, run)
    found = answers.of(model, inputs)
    rows, logits = found.rows, found.logits

    shift: Floats = np.zeros(len(run.classes))
    if target is not None:
        read_rows = rows["row"].drop_nulls().to_numpy()
        familiar = read_rows[~found.unfamiliar[read_rows]]  # the others belong to no class
        arriving = logits[familiar if len(familiar) else read_rows]
        if target == "estimate" and len(arriving) < FEWEST_PER_CLASS_TO_ESTIMATE * len(run.classes):
            log.warning(f"Shares of {len(run.classes):,} classes estimated from {len(arriving):,} images are unsteady.")
        shift, shares = priors.shift(run, target, arriving), priors.shares(run, target, arriving)
    best, confidence = abstention.decide(logits + shift)
    floors: Floats = np.zeros(len(run.classes))
    if evidence is not None and min_precision is not None:
        floors = abstention.for_run(run, evidence, shift, shares, min_precision)
        operating_points.note_abstention(run, evidence, floors)
        if never := [name for name, floor in zip(run.classes, floors, strict=True) if np.isinf(floor)]:
            log.warning(
                f"The validation images can't show a precision of {min_precision:g} for {examples(never, most=10)}, "
                f"so no image gets these labels. Label more images, or lower {hints.option('min_precision')}."
            )
    columns = {"confidence": confidence, "floor": floors[best], "unfamiliar": found.unfamiliar}
    decided = pl.DataFrame(columns | {"best_guess": pl.Series(run.classes).gather(best)}).with_row_index("row")
    rows = rows.join(decided, on="row", how="left", maintain_order="left")
    floor = pl.col("floor")
    note = (
        pl.when(pl.col("reason").is_not_null())
        .then("skipped: " + pl.col("reason"))
        .when(pl.col("unfamiliar") & (min_precision is not None))
        .then(pl.lit("abstained: unlike the training images"))
        .when(floor.is_infinite())
        .then(pl.lit("abstained: no confidence is enough"))
        .when(pl.col("confidence") < floor)
        .then(pl.format("abstained: needs confidence {}", floor.round(4)))
    )
    rows = rows.select(
        "path",
        predicted=pl.when(note.is_null()).then("best_guess"),
        confidence="confidence",
        best_guess="best_guess",
        note=note,
        unfamiliar=pl.col("unfamiliar").fill_null(False),
    )
    read = rows["best_guess"].count()
    if strange := rows["unfamiliar"].sum():
        log.info(f"Unfamiliar: {strange:,} of {read:,} images, which are unlike the training images.")
    if min_precision is not None:
        log.info(f"Labelled {rows['predicted'].count():,} of {read:,} images.")
    return rows
