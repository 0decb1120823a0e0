"""Made-up data sets with their vectors already cached, for tests that need no encoder."""

import numpy as np
import polars as pl

from workbench import digests
from workbench.heads.matrix import unit
from workbench.ingest import revisions
from workbench.store import vectors


def blobs(counts, centres, noise, seed):
    """Unit vectors scattered around each class's centre, and their class positions."""
    labels = np.repeat(np.arange(len(counts)), counts)
    scatter = np.random.default_rng(seed).standard_normal((len(labels), centres.shape[1]), np.float32)
    scatter *= noise
    scatter += centres[labels].astype(np.float32)
    return unit(scatter), labels


def add_dataset(ws, name="toy", train=(60, 60, 60), test=None, classes=None, centres=None, noise=0.4, seed=0):
    """Register a data set whose vectors are cached as `resnet18`, so that jobs embed nothing. It has no image files."""
    classes = list(classes or [f"class{i}" for i in range(len(train))])
    centres = np.eye(len(classes), max(16, len(classes))) if centres is None else centres
    test = test or [40] * len(classes)
    splits = {"train": blobs(train, centres, noise, 2 * seed), "test": blobs(test, centres, noise, 2 * seed + 1)}
    add_vectors(ws, name, classes, splits)
    return classes


def add_vectors(ws, name, classes, splits):
    """The same from {split: (vectors, class positions)}."""
    frames, found = [], []
    for split, (x, labels) in splits.items():
        rows = pl.DataFrame({"label": pl.Series(classes).gather(labels)}).with_row_index("file_row")
        frames.append(rows.with_columns(split=pl.lit(split), image_id=pl.format(split + "/{}", "file_row")))
        found.append(x)
    x = np.concatenate(found)
    hashes = [digests.of_bytes(row.tobytes()) for row in x]
    nothing = pl.lit(None, pl.String)
    images = pl.concat(frames).with_columns(
        image_hash=pl.Series(hashes), group=nothing, file=pl.lit("synthetic.parquet"), file_stamp=nothing
    )
    revisions.register(ws.store, name, revisions.Contents("synthetic", "", classes, True, images, pl.DataFrame()))
    identity = vectors.EncoderIdentity("resnet18", "synthetic", "synthetic", "synthetic", "synthetic")
    for first in range(0, len(x), 16_384):
        chunk = slice(first, first + 16_384)
        vectors.save(ws.store, identity, hashes[chunk], x[chunk], mirrored=False)


def add_random_run(ws, name, dataset="toy", skill=1.5, seed=0, **options):
    """Store noisy logits for the test images. Returns their labels' positions and the logits."""
    [classes] = ws.sql("SELECT classes FROM datasets WHERE dataset = ?", [dataset])["classes"].to_list()
    test = ws.sql("FROM images WHERE dataset = ? AND split = 'test' ORDER BY position", [dataset])
    labels = np.array([classes.index(label) for label in test["label"]])
    logits = np.random.default_rng(seed).normal(size=(len(test), len(classes))).astype(np.float32)
    logits[np.arange(len(test)), labels] += skill
    ws.add_run(name, dataset, image_ids=test["image_id"], classes=classes, logits=logits, **options)
    return labels, logits
