"""The job that audits a data set: suspected label errors, duplicates, outliers and a map."""

import logging
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from workbench import hints, progress
from workbench.arrays import Pixels
from workbench.features import sketches
from workbench.features.encoders import Encoder
from workbench.features.reading import VECTOR_ONLY
from workbench.heads.matrix import Examples
from workbench.pipelines.auditing import usual_encoder
from workbench.pipelines.embedding import properties
from workbench.pipelines.embedding.embed import embed
from workbench.sampling import validation
from workbench.store import Store, datasets, vectors

log = logging.getLogger("workbench")
VERSION = 2  # of the audit's methods. Raise it when results change, so that old audits are repeated


def audit(store: Store, dataset: str, encoder: Encoder | None = None) -> bool:
    """Replace a data set's audit, embedding whatever it lacks. Returns False if it was up to date."""
    with store.read() as reader:
        record = {"revision": datasets.get(reader, dataset).revision, "version": VERSION}
        stored = reader.row("SELECT * EXCLUDE (dataset) FROM audits WHERE dataset = ?", [dataset])
    encoder = encoder or usual_encoder.of(store, dataset)
    if stored and stored == stored | record | {"encoder": encoder.name} and not _files_are_back(store, dataset, stored):
        return False
    store.require_writable()
    embed(store, dataset, encoder)
    with store.read() as reader:
        images = datasets.images(reader, dataset)
    margins, details = _label_margins(store, dataset, encoder.name)
    pairs, strays, record["unread_images"] = _duplicates_and_outliers(store, dataset, encoder.name, images)
    details["default_encoder"] = usual_encoder.joined(store, dataset).name
    results = {
        "label_margins": margins,
        "duplicate_pairs": pairs,
        "outlier_scores": strays,
        "map_points": _map(store, dataset, encoder.name, images),
        "audit_details": pl.DataFrame([details]),
        "audits": pl.DataFrame([record]),
    }
    with store.write() as transaction:
        datasets.get(transaction, dataset)
        for table, rows in results.items():
            transaction.replace(table, rows.with_columns(encoder=pl.lit(encoder.name)), dataset=dataset)
    return True


def _files_are_back(store: Store, dataset: str, stored: dict[str, Any]) -> bool:
    """Whether an image that the last audit couldn't read can be read now."""
    if not stored["unread_images"] or not store.writable:
        return False
    with store.read() as reader:
        images = datasets.images(reader, dataset).unique("image_hash", keep="first", maintain_order=True)
    return bool(_sketches(store, dataset, images)[1] < stored["unread_images"])


def _label_margins(store: Store, dataset: str, encoder: str) -> tuple[pl.DataFrame, dict[str, Any]]:
    """The margins, and what `audit_details` holds of them."""
    from workbench.audit import label_errors
    from workbench.devices import wherever_it_fits

    with store.read() as reader:
        pool = validation.pool(reader, dataset)
        if (pool.counts > 0).sum() < 2:
            log.info("No label is checked: that needs labelled training images of at least two classes.")
            return pl.DataFrame(), {"wrong_labels": 0, "cut": 0.0}
        test = datasets.images(reader, dataset, ("test",), labelled=True)
        train_vectors, test_vectors = (vectors.load(reader, dataset, encoder, each) for each in (pool.images, test))
    classes = pool.dataset.classes
    log.info(f"Checking {len(pool.images) + len(test):,} labels.")
    train = Examples(train_vectors, pool.labels, pool.folds(seed=0, holdout=False), len(classes))
    test_labels = validation.positions(test["label"], classes)
    found = wherever_it_fits(partial(label_errors.judge, train, test_vectors[0], test_labels))
    rows = pl.concat([pool.images, test]).select("image_id")
    rows = rows.with_columns(rival=pl.Series(classes).gather(found.rival), margin=found.margin).drop_nans("margin")
    return rows, {"wrong_labels": round(found.chance.sum()), "cut": label_errors.cut(found)}


def _duplicates_and_outliers(
    store: Store, dataset: str, encoder: str, images: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame, int]:
    """The pairs, the outliers, and the number of images whose pixels couldn't be had."""
    from workbench.audit import duplicates, outliers
    from workbench.devices import wherever_it_fits

    first = duplicates.originals(images)
    pixels, unread = _sketches(store, dataset, first)
    if unread:
        log.warning(
            f"{unread:,} images changed or went missing since they were added, so only their closest copies are found. "
            f"Put them back, or run {hints.call('add')} on the source again."
        )
    measured = first.join(properties.of_dataset(store, dataset), on="image_id", how="left", maintain_order="left")
    with store.read() as reader:
        [found] = vectors.load(reader, dataset, encoder, first)
    log.info(f"Looking for duplicates and outliers among {len(images):,} images.")
    strays = images.join(outliers.find(measured, found), on="image_hash").select("image_id", "reason", "score")
    return wherever_it_fits(partial(duplicates.find, images, found, pixels)), strays, unread


def _sketches(store: Store, dataset: str, images: pl.DataFrame) -> tuple[Pixels, int]:
    """Each image's sketch, which is blank if it can't be read, and the number of those."""
    with store.read() as reader:
        cached = reader.sql("SELECT image_hash, pixels FROM sketches WHERE dataset = ?", [dataset])
    new = (
        images.filter(pl.col("file") != VECTOR_ONLY).join(cached, on="image_hash", how="anti").sort("file", "file_row")
    )
    drawn: list[bytes | None] = []
    with progress.bar(f"Sketching {dataset}", len(new)) as advance:
        for batch in sketches.draw(new):
            drawn += batch
            advance(len(batch))
    known = pl.concat([cached, new.select("image_hash").with_columns(pixels=pl.Series(drawn, dtype=pl.Binary))])
    rows = images.select("image_hash").join(known, on="image_hash", how="left", maintain_order="left")
    if any(drawn):
        with store.write() as transaction:
            transaction.replace("sketches", rows.drop_nulls(), dataset=dataset)
    levels = np.frombuffer(b"".join(rows["pixels"].fill_null(bytes(sketches.SIDE**2))), np.uint8)
    return levels.reshape(-1, sketches.SIDE, sketches.SIDE), drawn.count(None)


def _map(store: Store, dataset: str, encoder: str, images: pl.DataFrame) -> pl.DataFrame:
    from workbench.audit import maps

    shown = images[maps.sample(images["label"].rank("dense").fill_null(0).to_numpy().astype(np.int64))]
    with store.read() as reader:
        [found] = vectors.load(reader, dataset, encoder, shown)
    x, y = maps.layout(found).T
    return shown.select("image_id").with_columns(x=x, y=y)
