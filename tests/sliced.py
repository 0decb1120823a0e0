"""Own vectors with metadata, and runs that are wrong where a test says."""

import numpy as np
import polars as pl

CLASSES = ["ant", "bee", "cat"]


def add_sliced(ws, size=1200, shifted=0):
    """A test split with the keys site, age, day and patient_id. The first `shifted` vectors stand apart."""
    random = np.random.default_rng(0)
    labels = random.integers(0, len(CLASSES), size)
    vectors = random.normal(size=(size, 24)) + 3 * np.eye(len(CLASSES), 24)[labels]
    vectors[:shifted, 10:14] += 5
    days = np.datetime64("2024-01-01") + random.integers(0, 200, size)
    table = pl.DataFrame(
        {
            "image_id": [f"image{i}" for i in range(size)],
            "site": random.choice(list("ABCD"), size),
            "age": random.integers(18, 90, size),
            "day": days.astype(str),
            "patient_id": random.integers(0, 40, size),
        }
    )
    images = table.select("image_id", label=pl.Series(CLASSES).gather(labels), split=pl.lit("test"))
    ws.add(images.with_columns(vector=pl.Series(vectors.astype(np.float32))), name="toy", vectors="own", metadata=table)
    return table.with_columns(images["label"])


def add_failing_run(ws, name, table, weak, seed=0, rate=0.6):
    """Wrong on `rate` of the rows that `weak` selects, and on 5 % of the rest. Returns the table with `predicted`."""
    chosen = table.with_columns(weak=weak)["weak"].to_numpy()
    wrong = np.random.default_rng(seed).random(len(table)) < np.where(chosen, rate, 0.05)
    called = (np.searchsorted(CLASSES, table["label"].to_list()) + wrong) % len(CLASSES)
    ws.add_run(name, "toy", image_ids=table["image_id"], classes=CLASSES, logits=np.eye(len(CLASSES))[called])
    return table.with_columns(predicted=pl.Series(CLASSES).gather(called), right=pl.Series(~wrong))
