"""How the recall of some classes grows with their number of training images."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from workbench.analysis.diagnosis.discriminant import Discriminant
from workbench.sampling import thinning

FRACTIONS = (0.5, 0.25)
SEEDS = 3
POOLED_WORTH = 30  # images. A class with this many counts its own curve as much as the one that all classes share


@dataclass(frozen=True)
class Curve:
    half_count: float
    count: float
    half_recall: float
    recall: float
    gain: float  # of the last doubling, drawn toward what all classes gain at this size
    shared_gain: float  # that, alone


def measure(head: Discriminant, classes: list[str], thinned: list[str]) -> pl.DataFrame:
    """Rows of `learning_curves`, with `support`: the recall of the `thinned` classes at each fraction."""
    labels, held = head.labels, head.folds >= 0
    support = np.bincount(labels[held], minlength=len(classes))
    is_thinned, points = np.isin(classes, thinned), []
    for fraction, seed in [(1.0, 0), *((fraction, seed) for fraction in FRACTIONS for seed in range(SEEDS))]:
        trains = np.zeros((len(head.fold_numbers), len(labels)), bool)
        for kept, fold in zip(trains, head.fold_numbers, strict=True):
            own = labels[head.folds != fold]
            allowed = np.ceil(np.bincount(own, minlength=len(classes)) * np.where(is_thinned, fraction, 1))
            kept[head.folds != fold] = thinning.shuffled_ranks(own, seed) < allowed[own]
        correct = held & (head.out_of_fold(trains).argmax(axis=1) == labels)
        point = {
            "class": classes,
            "train_count": np.bincount(labels, trains.mean(axis=0), len(classes)),
            "recall": np.bincount(labels, correct, len(classes)) / np.maximum(support, 1),
            "support": support,
        }
        points.append(pl.DataFrame(point).filter(is_thinned & (support > 0)).with_columns(fraction=fraction, seed=seed))
    return pl.concat(points)


def summarise(points: pl.DataFrame) -> dict[str, Curve]:
    """The error is taken to be a floor plus slope / count, with one slope for all classes.

    The last doubling then gained slope / count, which is also all that more images can gain.
    """
    means = points.group_by("class", "fraction", "support").agg(pl.mean("train_count", "recall"))
    full = means.filter(fraction=1.0).select("class", count="train_count", full="recall")
    fewer = means.filter(pl.col("fraction") < 1).join(full, on="class").filter(pl.col("train_count") > 0)
    step, gain, n = (
        1 / pl.col("train_count") - 1 / pl.col("count"),
        pl.col("full") - pl.col("recall"),
        pl.col("support"),
    )
    slope = fewer.select(((n * step * gain).sum() / (n * step**2).sum()).fill_nan(0).clip(0)).item()
    shared = pl.min_horizontal(slope / pl.col("count"), 1 - pl.col("full"))
    halves = fewer.filter(fraction=0.5).select(
        "class", "train_count", "count", "recall", "full",
        gain=(n * gain + POOLED_WORTH * shared) / (n + POOLED_WORTH), shared=shared,
    )  # fmt: skip
    return {name: Curve(*figures) for name, *figures in halves.iter_rows()}
