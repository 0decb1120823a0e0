"""One class's threshold for a recall or a precision that holds on new images, chosen on validation logits.

An image is called the class if its margin, the class's logit minus the highest other, lies above the threshold. So the
threshold, negated, is what to add to that logit.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from workbench.arrays import Floats, Integers, Mask

CONFIDENCE = 0.9  # that the target holds. Each step higher takes more images, and gives up more of the other measure


@dataclass(frozen=True)
class Threshold:
    margin: float
    measured: float  # the recall or precision on these images
    shown: float  # its lower confidence bound
    images_needed: int | None  # of the class, if `shown` is short of the target and more could close the gap


def for_recall(logits: Floats, labels: Integers, position: int, target: float) -> Threshold:
    """The fewest false alarms at which Clopper and Pearson's bound on the recall reaches the target.

    With too few images for that, it lies below them all, and no higher than where a normal distribution of their
    margins would leave the target above it.
    """
    margins, own = _margins(logits, position), labels == position
    cuts, hits = _cuts(margins, own, own)
    shown = _lower_bound(hits, own.sum() - hits, 1 - CONFIDENCE)
    if (passing := np.flatnonzero(shown >= target)).size:
        return Threshold(float(cuts[passing[0]]), float(hits[passing[0]] / hits[-1]), float(shown[passing[0]]), None)
    margin, count = cuts[-1], int(hits[-1])
    if count > 1:
        spread = margins[own].std(ddof=1) * math.sqrt(1 + 1 / count)
        margin = min(margin, margins[own].mean() - special.stdtrit(count - 1, target) * spread)
    return Threshold(float(margin), 1.0, float(shown[-1]), math.ceil(math.log(1 - CONFIDENCE) / math.log(target)))


def for_precision(logits: Floats, labels: Integers, position: int, target: float, shares: Floats) -> Threshold:
    """The most hits at which the bound on the precision reaches the target, among images in these class shares.

    If none does, it is the threshold with the highest bound. Precision rises and falls along the thresholds, so one
    of them may pass by luck. To allow for that, the bound takes half the risk.
    """
    own = labels == position
    weights = shares[labels] / np.bincount(labels)[labels]
    weights = np.where(own, 0, weights / weights[own][0])  # of a false alarm, where a hit weighs 1
    cuts, hits, alarms, squares = _cuts(_margins(logits, position), own, own, weights, weights**2)
    # Unequal weights count as fewer, equal ones of the same sum and variance. One more is typical of those not seen.
    typical = weights[~own].mean()
    unit = (squares + typical**2) / (alarms + typical)

    def bound(times: float) -> Floats:
        low = _lower_bound(times * hits, times * alarms / unit, (1 - CONFIDENCE) / 2)
        weighted: Floats = low / (low + unit * (1 - low))
        return weighted

    shown, measured = bound(1), hits / (hits + alarms)
    if (passing := np.flatnonzero(shown >= target)).size:
        return Threshold(float(cuts[passing[-1]]), float(measured[passing[-1]]), float(shown[passing[-1]]), None)
    best = np.where((measured >= target) | (measured.max() < target), shown, -1).argmax()
    enough = (times for times in 1.1 ** np.arange(1, 100) if bound(times).max() >= target)
    needed = next((math.ceil(times * own.sum()) for times in enough), None) if measured[best] > target else None
    return Threshold(float(cuts[best]), float(measured[best]), float(shown[best]), needed)


def _margins(logits: Floats, position: int) -> Floats:
    margins: Floats = logits[:, position].astype(np.float64) - np.delete(logits, position, axis=1).max(axis=1)
    return margins


def _cuts(margins: Floats, own: Mask, *values: Floats | Mask) -> tuple[Floats, ...]:
    """The thresholds worth having, from the highest down, and for each of `values` its sum over the images above.

    Each lies midway between an image of the class and the next lower one of another, since any other threshold has
    fewer hits or more false alarms for nothing. Margins that float32 logits can't tell apart stay together.
    """
    order = np.argsort(-margins)
    ranked = margins[order]
    starts = np.flatnonzero(np.r_[True, -np.diff(ranked) > 1e-5 * np.maximum(1, np.abs(ranked[1:]))])
    ends = np.r_[starts[1:], len(ranked)] - 1
    has_own, has_other = (np.logical_or.reduceat(each[order], starts) for each in (own, ~own))
    kept = ends[has_own & np.r_[has_other[1:], True]]
    cuts = (ranked[kept] + np.r_[ranked, ranked[-1] - 1][kept + 1]) / 2
    return cuts, *(np.cumsum(each[order], dtype=np.float64)[kept] for each in values)


def _lower_bound(successes: Floats, failures: Floats, risk: float) -> Floats:
    bound: Floats = special.betaincinv(successes, failures + 1, risk)
    return bound
