"""Cross-validated runs with made-up logits, for tests of what reads them."""

import numpy as np
import polars as pl

from workbench.sampling import cross_validation
from workbench.store import runs


def add_drawn_dataset(ws, name="toy", sizes=(150, 60, 20)):
    """Own vectors without splits, so that the workbench draws the test split."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    vectors = np.random.default_rng(0).normal(size=(len(labels), 8)) + 2 * np.eye(len(sizes), 8)[labels]
    rows = {"image_id": [f"image{i}" for i in range(len(labels))], "label": [f"class{i}" for i in labels]}
    ws.add(pl.DataFrame(rows | {"vector": vectors.astype(np.float32)}), name=name, vectors="own")


def add_folded_run(ws, name, dataset="toy", skill=1.5, seed=0, *, folded=True, shift=0, model="linear", **settings):
    """Store noisy logits for all labelled images, or only the test split's. Returns all with their `predicted`."""
    with ws.store.read() as reader:
        pool = cross_validation.labelled(reader, dataset)
    classes, tested = pool.dataset.classes, (pool.images["split"] == "test").to_numpy()
    logits = np.random.default_rng(seed).normal(size=(len(tested), len(classes))) + shift
    logits[np.arange(len(tested)), pool.labels] += skill

    def scored(rows):
        return runs.Scored(pool.images[rows], logits[rows])

    folds = [runs.Fold(number, scored(rows)) for number, _, rows in cross_validation.other_folds(pool)]
    counts = np.bincount(pool.labels[~tested], minlength=len(classes))
    result = runs.Result(
        runs.Plan(name, dataset, pool.dataset.revision, "head", model, settings={"name": name, **settings}),
        classes,
        scored(np.flatnonzero(tested)),
        seconds=0,
        validation=scored(np.flatnonzero(~tested)),
        train_counts=counts,
        prior=counts / counts.sum(),
        folds=folds if folded else (),
    )
    runs.save(ws.store, [result])
    return pool.images.with_columns(predicted=pl.Series(classes).gather(logits.argmax(axis=1)))
