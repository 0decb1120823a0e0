"""Whether a key's values predict the label, and whether a run's errors follow them.

`values`, `labels` and `units` are codes from 0, one for each image. Images of one unit are not independent.
"""

import math
from typing import NamedTuple

import numpy as np

from workbench.arrays import Floats, Integers, Mask
from workbench.sampling import thinning

SAMPLE, FEWEST_SAMPLED = 4_000, 20  # images that a test looks at, shared among the classes, and in each class
FOLDS = 5
SMOOTHING = 10  # imagined images in each class, so that a tiny class claims no value
TIED = 9  # G of one pair of class and value against all others: three standard errors
BEYOND_DOUBT, SHUFFLES_TO_SEE_THAT = 1e-9, 30
STRAY = 0.005  # the share of images that may break a rule, as a few corrected labels do


def is_associated(values: Integers, labels: Integers, units: Integers, level: float) -> bool:
    """A permutation test, which says yes of unrelated values with a probability of at most `level`.

    Units are compared through one image of each, and the images of a unit with each other.
    """
    rng = np.random.default_rng(0)
    order = rng.permutation(len(units))
    _, first, unit_of = np.unique(units[order], return_index=True, return_inverse=True)
    between = order[np.sort(first)]
    varies = [np.bincount(unit_of, codes[order] != codes[order[first]][unit_of]) > 0 for codes in (values, labels)]
    within = order[(varies[0] & varies[1])[unit_of]]
    tests = [(between, np.zeros_like(units)), *([(within, units)] if len(within) else [])]
    for rows, strata in tests:
        kept = rows[thinning.shuffled_ranks(labels[rows], 0) < max(FEWEST_SAMPLED, SAMPLE // (labels.max() + 1))]
        kept = kept[np.argsort(strata[kept], kind="stable")]
        if _beats_shuffles(values[kept], labels[kept], strata[kept], level / len(tests), rng):
            return True
    return False


def _beats_shuffles(
    values: Integers, labels: Integers, strata: Integers, level: float, rng: np.random.Generator
) -> bool:
    """Whether G is higher than in each of 1 / level shuffles of the labels within the sorted strata."""
    margins = _sum_n_log_n(values) + _sum_n_log_n(labels) - len(labels) * math.log(len(labels))
    offsets = values.astype(np.int64) * (labels.max() + 1)
    observed, total = 2 * (_sum_n_log_n(offsets + labels) - margins), 0.0
    for done in range(1, math.ceil(1 / level)):
        order = np.argsort(strata + rng.random(len(strata))) if strata.any() else rng.permutation(len(strata))
        shuffled = 2 * (_sum_n_log_n(offsets + labels[order]) - margins)
        if shuffled > observed - 1e-6:
            return False
        total += shuffled
        if done == SHUFFLES_TO_SEE_THAT and _tail_bound(max(1, total / done), observed) < BEYOND_DOUBT:
            break
    return True


def _sum_n_log_n(codes: Integers) -> float:
    return float(_n_log_n(np.unique(codes, return_counts=True)[1]).sum())


def _n_log_n(counts: Integers) -> Floats:
    products: Floats = np.log(np.maximum(counts, 1.0)) * counts.astype(float)
    return products


def _tail_bound(freedom: float, observed: float) -> float:
    """Chernoff's, for χ². `report` comes here, and SciPy's exact tail would take longer to import than it runs."""
    ratio = max(1, observed / freedom)
    return math.exp(freedom / 2 * (1 + math.log(ratio) - ratio))


def table(values: Integers, labels: Integers, shape: tuple[int, int]) -> Integers:
    """Images (classes, values)."""
    return np.bincount(labels * shape[1] + values, minlength=shape[0] * shape[1]).reshape(shape)


class Strength(NamedTuple):
    """How well the values alone tell the classes, by cross-validation."""

    accuracy: float  # balanced, of calling each image the class that its value is most typical of
    gap: float  # for the class that they tell best: the share of it that has its typical values, less that of the rest


def strength(values: Integers, labels: Integers, units: Integers) -> Strength:
    """The gap is lessened by two standard errors, since it is the largest of many."""
    labels = np.unique(labels, return_inverse=True)[1]
    sizes, shares = np.bincount(labels), np.bincount(values) / len(values)
    folds = np.random.default_rng(0).permutation(units.max() + 1)[units] % FOLDS
    counts = table(values, labels, shape := (len(sizes), len(shares)))
    right, own, others = np.zeros((3, len(sizes)))
    for fold in range(FOLDS):
        held = table(values[folds == fold], labels[folds == fold], shape)
        rates = counts - held + SMOOTHING * shares
        rates /= rates.sum(axis=1, keepdims=True)
        right += (held * (rates.argmax(axis=0) == np.arange(len(sizes))[:, None])).sum(axis=1)
        own += (held * (rates > shares)).sum(axis=1)
        others += ((held.sum(axis=0) - held) * (rates > shares)).sum(axis=1)
    gaps = own / sizes - others / (len(labels) - sizes) - sizes**-0.5
    return Strength(float((right / sizes).mean()), float(gaps.max()))


def agreement(counts: Integers) -> tuple[Mask, Mask]:
    """Which classes are tied to the key, and which pairs (classes, values) are commoner than chance."""
    n, in_class, in_value = counts.sum(), counts.sum(axis=1, keepdims=True), counts.sum(axis=0, keepdims=True)
    cells = counts, in_class - counts, in_value - counts, n - in_class - in_value + counts
    margins = in_class, n - in_class, in_value, n - in_value
    g = 2 * (sum(map(_n_log_n, (*cells, n))) - sum(map(_n_log_n, margins)))
    strongest = np.max(g, axis=1)
    return strongest >= min(TIED, strongest.max() - 1e-6), counts * n > in_class * in_value


def restates(counts: Integers) -> bool:
    """Whether the value settles the class, or the class the value, with every class counting equally."""
    sizes = counts.sum(axis=1, keepdims=True)
    shares: Floats = (counts / np.maximum(sizes, 1))[sizes[:, 0] > 0]
    return bool(max(shares.max(axis=0).sum(), shares.max(axis=1).sum()) >= (1 - STRAY) * len(shares))


def separates(numbers: Floats, labels: Integers) -> bool:
    """Whether thresholds on a number settle the class: in its order, the label changes about once for each class."""
    ties = np.random.default_rng(0).random(len(labels))
    changes = np.count_nonzero(np.diff(labels[np.lexsort((ties, numbers))]))
    sizes = np.bincount(labels)
    by_chance = len(labels) - sizes @ sizes / len(labels)
    return bool(changes - (np.count_nonzero(sizes) - 1) <= 4 * STRAY * by_chance)  # a stray makes two, of n / 2


def leaning_p_value(agrees: Mask, right: Mask, labels: Integers, units: Integers) -> float | None:
    """The one-sided Mantel-Haenszel test that, class by class, fewer are right where key and label disagree.

    Its variance is summed over units where that gives more. None if no class has images on both sides.
    """
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    a, r = (np.bincount(labels, each) / sizes for each in (agrees, right))
    if not (a * (1 - a)).any():
        return None
    scores = (agrees - a[labels]) * (right - r[labels])
    plain = (sizes**2 / np.maximum(sizes - 1, 1) * a * (1 - a) * r * (1 - r)).sum()
    variance = max(plain, np.square(np.bincount(units, scores)).sum())
    return math.erfc((scores.sum() - 0.5) / math.sqrt(2 * variance)) / 2 if variance else 1.0
