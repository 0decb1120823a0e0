"""Small, lopsided samples of real vectors, each with one cause of weakness planted in it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from workbench.arrays import Floats, Integers
from workbench.heads.matrix import unit
from workbench.sampling import remedies, thinning


@dataclass(frozen=True)
class Planted:
    """Rows of a source with the labels that they now have. The cause should be found in the `targets`."""

    rows: Integers
    labels: Integers
    targets: tuple[int, ...] = ()
    remedy: str = remedies.DEFAULT
    offsets: Floats | float = 0  # added to the rows' vectors

    def vectors(self, source: Floats) -> Floats:
        return source[self.rows] + self.offsets

    def keeping(self, label: int, count: int) -> "Planted":
        kept = (self.labels != label) | (np.cumsum(self.labels == label) <= count)
        return replace(self, rows=self.rows[kept], labels=self.labels[kept])

    def having(self, count: int) -> Integers:
        """The classes of at least this many images."""
        return np.flatnonzero(np.bincount(self.labels) >= count)


def sample(labels: Integers, rng: Generator) -> Planted:
    """About 300 to 2,000 images of 5 to 12 classes, from the largest down to one of 10 to 20."""
    available = np.bincount(labels)
    classes = rng.permutation(np.flatnonzero(available >= 100))[: rng.integers(5, 13)]
    sizes = np.geomspace(1, rng.uniform(0.1, 0.5), len(classes))
    wanted = np.zeros(len(available))
    wanted[classes] = sizes / sizes.sum() * np.exp(rng.uniform(np.log(330), np.log(2000)))
    wanted[classes[-1]] = rng.integers(10, 21) if len(classes) > 2 else wanted[classes[-1]]
    rows = rng.permutation(np.flatnonzero(thinning.shuffled_ranks(labels, rng.integers(2**31)) < wanted[labels]))
    return Planted(rows, labels[rows])


def nothing(case: Planted, vectors: Floats, rng: Generator) -> Planted:
    return case


def thinned(case: Planted, vectors: Floats, rng: Generator, low: int = 3, high: int = 10) -> Planted:
    target = int(rng.choice(case.having(40)))
    return replace(case.keeping(target, rng.integers(low, high + 1)), targets=(target,))


def rare(case: Planted, vectors: Floats, rng: Generator) -> Planted:
    return thinned(case, vectors, rng, 11, 20)


def no_remedy(case: Planted, vectors: Floats, rng: Generator) -> Planted:
    return replace(thinned(case, vectors, rng, 10, 30), remedy="none")


def split_in_two(case: Planted, vectors: Floats, rng: Generator) -> Planted:
    target, new = int(rng.choice(case.having(40))), int(case.labels.max()) + 1
    moved = (case.labels == target) & (rng.random(len(case.labels)) < rng.uniform(0.3, 0.5))
    return replace(case, labels=np.where(moved, new, case.labels), targets=(target, new))


def lookalikes(case: Planted, vectors: Floats, rng: Generator) -> Planted:
    """Changes nothing, and names the two classes of 50 images or more that lie closest."""
    large = case.having(min(50, np.sort(np.bincount(case.labels))[-2]))
    means = unit(np.array([vectors[case.rows[case.labels == label]].mean(axis=0) for label in large]))
    pair = np.unravel_index(np.triu(means @ means.T, 1).argmax(), (len(large),) * 2)
    return replace(case, targets=tuple(large[list(pair)].tolist()))


def blended(case: Planted, vectors: Floats, rng: Generator) -> Planted:
    """One class moves 60 to 90 % of the way to another."""
    pair = rng.choice(case.having(min(40, np.sort(np.bincount(case.labels))[-2])), 2, replace=False)
    start, end = (vectors[case.rows[case.labels == label]].mean(axis=0) for label in pair)
    offsets = np.outer(case.labels == pair[0], (end - start) * rng.uniform(0.6, 0.9))
    return replace(case, targets=tuple(pair.tolist()), offsets=offsets)


def few_defects(labels: Integers, rng: Generator) -> Planted:
    """1,000 images of two classes, 5 % of them of the first."""
    rows = np.flatnonzero(thinning.shuffled_ranks(labels, rng.integers(2**31)) < np.array([50, 950])[labels])
    return Planted(rows, labels[rows], targets=(0,))


def flipped_to_lookalike(case: Planted, vectors: Floats, rng: Generator) -> Planted:
    """One of the two closest classes loses 20 to 40 % of its images to the other, which is judged."""
    source, target = rng.permutation(lookalikes(case, vectors, rng).targets).tolist()
    moved = (case.labels == source) & (rng.random(len(case.labels)) < rng.uniform(0.2, 0.4))
    return replace(case, labels=np.where(moved, target, case.labels), targets=(target,))


def _flipped(way: str) -> Callable[[Planted, Floats, Generator], Planted]:
    def plant(case: Planted, vectors: Floats, rng: Generator) -> Planted:
        labels, share = case.labels.copy(), rng.uniform(0.2, 0.4)
        target = int(rng.choice(case.having(20)))
        own, others = np.flatnonzero(labels == target), np.flatnonzero(labels != target)
        other = int(rng.choice(np.setdiff1d(case.having(min(40, np.sort(np.bincount(labels))[-2])), [target])))
        some = own[: round(share * len(own))]
        if way == "in":
            labels[others[: round(len(own) * share / (1 - share))]] = target
        elif way == "out":
            labels[some] = rng.choice(np.setdiff1d(labels, [target]), len(some))
        else:
            labels[some] = other
        if way == "swap":
            theirs = np.flatnonzero(case.labels == other)
            labels[theirs[: round(share * len(theirs))]] = target
        return replace(case, labels=labels, targets=(target,) if way in ("in", "out") else (target, other))

    return plant


PLANTS = {  # by name: the cause, and how it is planted
    "nothing": (None, nothing),
    "thinned to 3-10": ("few images", thinned),
    "thinned to 11-20": ("few images", rare),
    "no remedy": ("prior", no_remedy),
    "split in two": ("features", split_in_two),
    "lookalikes": ("features", lookalikes),
    "blended": ("features", blended),
    "strays from all": ("labels", _flipped("in")),
    "flipped to all": ("labels", _flipped("out")),
    "flipped to one": ("labels", _flipped("one")),
    "flipped to a lookalike": ("labels", flipped_to_lookalike),
    "swapped": ("labels", _flipped("swap")),
}
