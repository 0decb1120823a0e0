"""The job that compares a batch of new images with a run's training images. It writes nothing."""

import logging
import sys
from typing import Any

import numpy as np
import polars as pl

from workbench.analysis import priors
from workbench.analysis.drift import embedding_move, findings, property_moves
from workbench.analysis.drift.report import DriftReport
from workbench.analysis.drift.samples import Sample
from workbench.arrays import Floats, Integers
from workbench.errors import WorkbenchError
from workbench.features.reading import VECTOR_ONLY
from workbench.pipelines.embedding import properties
from workbench.pipelines.inference import answers, classifier, known_images
from workbench.pipelines.inference.classifier import Classifier
from workbench.sampling import validation
from workbench.sampling.remedies import log_prior
from workbench.store import Reader, Store, datasets, vectors
from workbench.store.runs import StoredRun

log = logging.getLogger("workbench")
PLACE = ("path", "image_hash", "file", "file_row")


def drift(store: Store, run_name: str, inputs: Any) -> DriftReport:
    """`inputs` are what `predict` takes."""
    model = classifier.load(store, run_name)
    run = model.run
    with store.read() as reader:
        known, labels = known_images.sample(reader, run, sys.maxsize)
        known = known.with_columns(label=labels)
        held_out = _held_out(reader, run, known)
    if known.is_empty():
        raise WorkbenchError(f"None of the images that {run.name!r} was trained on is left to compare with.")
    found = answers.of(model, inputs, details=True)
    new = found.rows.drop_nulls("row").unique("row", keep="first").sort("row")
    new = new.with_columns(pl.col("path").cast(pl.String), predicted=_decided(run, found.logits))
    drawn, training_vectors = _with_vectors(model, known, held_out)
    if are_images := "image_hash" in new.columns:
        if own := new["image_hash"].is_in(known["image_hash"].implode()).sum():
            log.info(f"{own:,} of these {len(new):,} images are among the training images.")
        # The run knows the answers for its own images, which its held-out predictions didn't.
        new = new.update(held_out.select("image_hash", "predicted").unique("image_hash"), on="image_hash")
        new = _with_properties(new, properties.of_images(store, new, found.properties))
        drawn = _with_properties(drawn, properties.of_images(store, drawn.filter(pl.col("file") != VECTOR_ONLY)))
    training = Sample(pl.concat([held_out, drawn], how="diagonal_relaxed"), training_vectors, model.reference.held_out)
    counts = np.bincount(labels, minlength=len(run.classes)) if run.train_counts is None else run.train_counts
    measures = findings.compare(training, Sample(new, found.vectors, found.scores), run.classes, counts.astype(float))
    shown = new.filter(pl.col("path").is_in([path for each in measures for path in each.examples]))
    return DriftReport(run.name, run.dataset, measures, shown.select(PLACE) if are_images else pl.DataFrame())


def _held_out(reader: Reader, run: StoredRun, known: pl.DataFrame) -> pl.DataFrame:
    """The predictions that show how the run errs. Where no image has a label, its guesses stand for the labels."""
    scored = priors.stored_logits(reader, run, "validation") or priors.stored_logits(reader, run, "test")
    if scored is None:
        return known.with_columns(predicted="label")
    rows = scored.images.with_columns(
        label=validation.positions(scored.images["label"], run.classes),
        predicted=_decided(run, np.asarray(scored.logits)),
    )
    query = f"SELECT image_id, image_hash, unit, {datasets.FILE}, file_row FROM images WHERE dataset = ?"
    images = reader.sql(query, [run.dataset])
    rows = rows.join(images, on="image_id", how="left", maintain_order="left")
    return rows.with_columns(
        pl.col("unit").cast(pl.Int64).fill_null(pl.int_range(pl.len()) + known_images.UNITS_OF_REMOVED)
    )


def _decided(run: StoredRun, logits: Floats) -> Integers:
    """Under equal class shares, so that rare classes are predicted too, whatever the run is set for."""
    decided: Integers = (logits if run.prior is None else logits - log_prior(run.prior)).argmax(axis=1)
    return decided


def _with_vectors(model: Classifier, known: pl.DataFrame, held_out: pl.DataFrame) -> tuple[pl.DataFrame, Floats | None]:
    """Some training images, each with its `row` in their vectors."""
    drawn = known.sample(min(len(known), embedding_move.MOST), seed=0)
    if model.is_head:
        assert model.run.encoder
        with model.store.read() as reader:
            return drawn.with_row_index("row"), vectors.load(reader, model.run.dataset, model.run.encoder, drawn)[0]
    # A network's vectors differ for the images that it learned from, so only held-out ones can stand for new ones.
    unseen = held_out.drop_nulls("file").unique("image_hash", keep="first", maintain_order=True)
    unseen = unseen.sample(min(len(unseen), classifier.REREAD_IMAGES), seed=0).sort("file", "file_row")
    batches = [batch for batch, _ in model.outputs(unseen) if batch.hashes] if len(unseen) else []
    rows = pl.DataFrame({"image_hash": [key for batch in batches for key in batch.hashes]}, {"image_hash": pl.String})
    unseen = unseen.drop("predicted").join(rows.with_row_index("row"), on="image_hash", maintain_order="left")
    both = pl.concat([unseen, drawn.join(unseen, on="image_hash", how="anti")], how="diagonal_relaxed")
    return both, np.concatenate([batch.vectors[0] for batch in batches]) if batches else None


def _with_properties(images: pl.DataFrame, measured: pl.DataFrame) -> pl.DataFrame:
    return images.join(measured.select("image_hash", *property_moves.KEYS), "image_hash", "left", maintain_order="left")
