"""The two samples that are compared, what is found of them, and the test of how often something occurs in each."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
from scipy import sparse, stats

from workbench.arrays import Floats, Integers

LEVEL = 0.05  # of false alarms, for all tests together
# Each of the four kinds of test gets a fifth of that. The last is spare, since not all of them are exact.
PARTS = 5
EXAMPLES = 8  # images for each finding


@dataclass(frozen=True)
class Sample:
    """`images` has `predicted` (a position, under equal class shares), the properties and each image's `row` in
    `vectors`, all NULL where unknown. Training images also have a `label` (a position) and a `unit`, and new ones a
    `path`. `scores` are those of `familiarity`: of held-out training images, or of each new image."""

    images: pl.DataFrame
    vectors: Floats | None
    scores: Floats


@dataclass(frozen=True)
class Measure:
    """One row of the result. `p_value` allows for all the tests that are made."""

    kind: str
    name: str
    training: float | None = None
    batch: float | None = None
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    moved: bool = False
    detail: str | None = None
    examples: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Rates:
    """How often each of some events occurs in both samples, and how many independent images that is worth."""

    usual: Floats
    usual_images: Floats
    found: Floats
    found_images: Floats

    def p_more(self) -> Floats:
        """Fisher's exact test, one-sided, so the training images' own sampling error counts."""
        n, m = np.round(self.usual_images), np.round(self.found_images)
        before, now = np.round(self.usual * n), np.round(self.found * m)
        p: Floats = stats.hypergeom.sf(now - 1, n + m, before + now, m)
        return p

    def p_either(self) -> Floats:
        opposite = Rates(1 - self.usual, self.usual_images, 1 - self.found, self.found_images)
        return 2 * np.minimum(self.p_more(), opposite.p_more())


def rates(training: pl.DataFrame, usual: sparse.csr_array, found: sparse.csr_array, mix: Floats) -> Rates:
    """From events (images, events) of 0 and 1. The training images are weighted to `mix`, a count for each class.

    Images of one unit are alike, and so worth fewer. The batch is taken to come in such groups too.
    """
    weights, units = class_weights(training["label"].to_numpy(), mix), training["unit"].to_numpy()
    members = by_unit(units, weights)
    usual = usual.astype(np.float64)
    rate, sums, sizes = weights @ usual, members @ usual, members.sum(axis=1)
    grouped = (sums**2).sum(axis=0) - 2 * rate * (sizes @ sums) + rate**2 * (sizes @ sizes)
    single = (1 - 2 * rate) * (weights**2 @ usual) + rate**2 * (weights @ weights)
    # Kish's design effect. A rare event's own is unsteady, so that of all events together is its least.
    effect = np.maximum(grouped / (single + 1e-12), max(1, grouped.sum() / (single.sum() + 1e-12)))
    worth, images = min(1 / (weights @ weights), mix.sum()), found.shape[0]
    return Rates(
        rate.clip(0, 1), np.maximum(worth / effect, 1), found.sum(axis=0) / images, np.maximum(images / effect, 1)
    )


def class_weights(labels: Integers, mix: Floats) -> Floats:
    """Weights that sum to 1, and give the classes that occur the shares of `mix`."""
    weights: Floats = (mix[labels] + 1e-12) / np.bincount(labels)[labels]
    weights /= weights.sum()
    return weights


def by_unit(units: Integers, weights: Floats) -> sparse.csr_array:
    """(units, images), which makes each unit's weighted sum."""
    return sparse.csr_array((weights, (np.unique(units, return_inverse=True)[1], np.arange(len(units)))))


def adjusted(p: float, tests: int = 1) -> float:
    """Bonferroni's allowance for the tests of one kind, and for the other kinds."""
    return min(1.0, float(p) * tests * PARTS)
