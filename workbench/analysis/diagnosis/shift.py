"""Whether a run does clearly worse on test than on validation, overall or in some class."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import betaln, ndtr

from workbench.arrays import Floats

SUPPLIED_LEVEL, DRAWN_LEVEL = 0.02, 0.001  # one-sided. A test split that we drew seldom differs
SMALLEST_OVERALL_DROP, SMALLEST_DROP = 0.03, 0.05  # in recall
POOLED_WORTH = 10  # test images. A class with this many counts its own drop as much as the overall one


@dataclass(frozen=True)
class Shift:
    """`drops` and `p_values` hold the classes that lose recall, or all of them where the whole run does."""

    validation_recall: float  # both are means over the classes
    test_recall: float
    overall_p_value: float | None  # None unless the whole run is clearly worse
    drops: dict[str, float]
    p_values: dict[str, float]  # of each class alone, allowing for their number


def find(evidence: pl.DataFrame, *, drawn: bool) -> Shift | None:
    """From the rows of evidence.sql. Classes are compared one by one, so other class shares on test are no shift."""
    both = evidence.filter(pl.col("test_support") > 0, pl.col("validation_support") > 0)
    if both.is_empty():
        return None
    counts = both.select("test_correct", "test_support", "validation_correct", "validation_support")
    hits, n, held_hits, held = counts.to_numpy().astype(np.float64).T
    level, drops = DRAWN_LEVEL if drawn else SUPPLIED_LEVEL, held_hits / held - hits / n
    # Mantel and Haenszel's test, with a correction for continuity, and their weighted difference.
    weights, pooled = n * held / (n + held), (hits + held_hits) / (n + held)
    variance = (n * held * pooled * (1 - pooled) / (n + held - 1)).sum()
    overall_p, overall = ndtr((0.5 - weights @ drops) / np.sqrt(variance + 1e-12)), weights @ drops / weights.sum()
    everywhere = overall_p < level and overall >= SMALLEST_OVERALL_DROP
    p_values = len(both) * np.array([_fisher(*table) for table in counts.iter_rows()])
    alone = (p_values < level) & (drops >= SMALLEST_DROP)
    if everywhere:
        drops = np.where(alone | (drops <= 0), drops, (n * drops + POOLED_WORTH * overall) / (n + POOLED_WORTH))
    elif not alone.any():
        return None
    found = both.select("class", drop=drops, p=p_values).filter(alone | everywhere)
    return Shift(
        float((held_hits / held).mean()),
        float((hits / n).mean()),
        float(overall_p) if everywhere else None,
        dict(found.select("class", "drop").iter_rows()),
        dict(found.select("class", "p").iter_rows()),
    )


def _fisher(hits: int, n: int, held_hits: int, held: int) -> float:
    """The one-sided exact test. scipy.stats has it too, but takes longer to import than the diagnosis to run."""
    total = hits + held_hits
    fewer = np.arange(max(0, total - held), hits + 1.0)
    return float(np.exp(_log_choose(n, fewer) + _log_choose(held, total - fewer) - _log_choose(n + held, total)).sum())


def _log_choose(n: int, k: Floats | int) -> Floats:
    ways: Floats = -np.log1p(n) - betaln(n - k + 1, k + 1)
    return ways
