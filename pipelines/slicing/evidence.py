"""How surely a set of images has more mistakes than its classes explain. Evidence is −ln p."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from workbench.arrays import Integers, Mask

Doubles = NDArray[np.float64]
NEGLIGIBLE = 1e-30  # a probability that can't move a sum of them


@dataclass(frozen=True)
class Outcomes:
    """Each image's class position, whether the run is wrong on it, its unit, and whether it counts as evidence."""

    labels: Integers
    wrong: Mask
    units: Integers
    counted: Mask

    def among(self, images: Mask) -> "Outcomes":
        return replace(self, counted=self.counted & images)

    @cached_property
    def tallies(self) -> Doubles:
        """(3, images): what each adds to a slice's size, to its mistakes, and to those that its classes predict."""
        rates = np.bincount(self.labels, self.wrong & self.counted) / np.bincount(self.labels, self.counted).clip(1)
        return np.stack([np.ones(len(self.labels)), self.wrong, rates[self.labels]]) * self.counted

    @cached_property
    def totals(self) -> Doubles:
        return np.asarray(self.tallies.sum(axis=1))

    def evidence(self, members: Mask) -> float:
        """By the exact test that shuffles mistakes within each class, discounted where the images of a unit agree."""
        labels, wrong, inside = self.labels[self.counted], self.wrong[self.counted], members[self.counted]
        sizes, mistakes, drawn = (np.bincount(labels, each).astype(int) for each in (None, wrong, inside))
        observed = int((wrong & inside).sum())
        if observed <= self.tallies[2] @ members + 1e-9:
            return 0.0
        return -_log_tail(sizes, mistakes, drawn, observed) / self._design_effect(members)

    def _design_effect(self, members: Mask) -> float:
        """Kish's factor by which units widen the spread of a slice's mistakes."""
        labels, units, inside = self.labels[self.counted], self.units[self.counted], members[self.counted]
        contrast = inside - (np.bincount(labels, inside) / np.bincount(labels).clip(1))[labels]
        clumping = np.square(np.bincount(units, contrast)).sum() / np.square(contrast).sum()
        if clumping <= 1 + 1e-9:
            return 1.0
        # The slice's worst unit has no say in the correlation, so that one weak site doesn't explain itself away.
        excess = (self.tallies[1] - self.tallies[2])[self.counted]
        others = units != np.bincount(units, excess * inside).argmax()
        return 1 + _correlation(labels[others], self.wrong[self.counted][others], units[others]) * float(clumping - 1)


def _correlation(labels: Integers, wrong: Mask, units: Integers) -> float:
    """How alike the mistakes of a unit's images are, beyond their classes: from 0 to 1, and 1 if nothing shows it."""
    class_sizes = np.bincount(labels).clip(1)
    residuals = wrong - (np.bincount(labels, wrong) / class_sizes)[labels]
    _, cells, cell_sizes = np.unique(units * len(class_sizes) + labels, return_inverse=True, return_counts=True)
    weights = (None, residuals, np.square(residuals), cell_sizes[cells] / class_sizes[labels])
    totals = np.stack([np.bincount(units, each) for each in weights])
    sizes, sums, squares, leverage = totals[:, (totals[0] > 1) & (totals[3] < totals[0] - 1e-9)]
    if squares.sum() < 1e-9:
        return 1.0
    # A unit that makes up much of its class has pulled the class's rate toward its own, which hides that much.
    agreement = (np.square(sums) / (1 - leverage / sizes) - squares) / (sizes - 1)
    return float(np.clip(agreement.sum() / squares.sum(), 0, 1))


def log_likelihood_ratio(inside: Doubles, totals: Doubles) -> Doubles:
    """A quick stand-in for the evidence of many slices, from their summed tallies (3, …) and those of all images."""
    totals = totals.reshape(totals.shape + (1,) * (inside.ndim - totals.ndim))
    return np.where(inside[1] > inside[2], _deviance(inside) + _deviance(totals - inside), 0)


def _deviance(tallies: Doubles) -> Doubles:
    size, wrong, expected = tallies
    terms = ((wrong, expected), (size - wrong, size - expected))
    return np.asarray(sum(seen * np.log(seen.clip(1e-9) / due.clip(1e-9)) for seen, due in terms))


def _log_tail(sizes: Integers, mistakes: Integers, drawn: Integers, observed: int) -> float:
    """ln P(at least `observed` mistakes) when `drawn` images of each class are taken at random.

    That is a sum of hypergeometric counts. Each is tilted by the odds ratio first, so that far tails don't underflow.
    """
    fewest, most = (drawn + mistakes - sizes).clip(0), np.minimum(drawn, mistakes)
    size, expected = drawn.sum(), drawn @ (mistakes / sizes.clip(1))
    tilt = np.log((observed + 0.5) / (expected + 0.5) * (size - expected + 0.5) / (size - observed + 0.5))
    log_factorial = np.concatenate([[0], np.log(np.arange(1, sizes.max() + 1)).cumsum()])

    def log_choose(n: int, k: Integers) -> Doubles:
        return np.asarray(log_factorial[n] - log_factorial[k] - log_factorial[n - k])

    chances, first, scale = np.ones(1), int(fewest[fewest == most].sum()), 0.0
    scale += tilt * first
    for c in np.flatnonzero(fewest < most):
        counts = np.arange(fewest[c], most[c] + 1)
        logs = log_choose(mistakes[c], counts) + log_choose(sizes[c] - mistakes[c], drawn[c] - counts) + tilt * counts
        weights = np.exp(logs - logs.max())
        scale += logs.max() + np.log(weights.sum()) - log_choose(sizes[c], drawn[c])
        kept = np.flatnonzero(weights > NEGLIGIBLE)
        chances, first = np.convolve(chances, weights[kept] / weights.sum()), first + counts[kept[0]]
    beyond = first + np.arange(len(chances)) - observed
    tail = chances[beyond >= 0] @ np.exp(-tilt * beyond[beyond >= 0])
    return min(0.0, float(scale - tilt * observed + np.log(max(tail, NEGLIGIBLE))))
