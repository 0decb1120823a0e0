"""Choosing the units to hold out for testing, so that every class gets its share of test images."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import polars as pl

TEST_SHARE = 0.2
LARGEST_SHARE = 0.5  # of all images. No class gets test images at a higher price
ROUNDS = 5  # at most, which bounds the time
TRIES = 20  # of a class's units, when others must leave the test split to make room


def choose(labelled: pl.DataFrame) -> list[int]:
    """Units whose `split` is undecided, to join the test images. `labelled` also has unit, label and image_hash.

    Every class keeps an image to train on. Then as many classes as possible get test images, and then each comes close
    to its share. With groups that is as hard as set splitting, so this is a local search.
    """
    undecided = labelled.filter(pl.col("split").is_null()).group_by("unit").agg("label", pl.col("image_hash").min())
    # Hash order is a shuffle that depends on content alone.
    draw = _Draw(labelled, dict(undecided.sort("image_hash").select("unit", "label").iter_rows()))
    draw.improve(overshoot=False)  # a large group that is taken early is hard to trade for small ones
    for _ in range(ROUNDS):
        if not draw.cover() + draw.improve(overshoot=True):
            break
    if not draw.in_test.total():  # every group is much larger than the share: take the smallest that can be spared
        by_size = sorted(draw.labels, key=lambda unit: len(draw.labels[unit]))
        return next(([unit] for unit in by_size if not draw.emptied(Counter(draw.labels[unit]))), [])
    return list(draw.chosen)


class _Draw:
    def __init__(self, labelled: pl.DataFrame, labels: dict[int, list[str]]) -> None:
        self.labels = labels  # of each undecided unit's images
        self.sizes: dict[str, int] = dict(labelled["label"].value_counts().rows())
        self.in_test = Counter(dict(labelled.filter(split="test")["label"].value_counts().rows()))
        self.wanted = {label: max(1, round(TEST_SHARE * size)) for label, size in self.sizes.items()}
        self.room = LARGEST_SHARE * len(labelled) - self.in_test.total()
        self.chosen: set[int] = set()

    def improve(self, *, overshoot: bool) -> int:
        """Move each unit in or out if that brings the classes closer to their shares. Returns how many moved."""
        moved = 0
        for unit, labels in self.labels.items():
            if len(labels) == 1 and self.in_test[labels[0]] == self.wanted[labels[0]]:  # the usual case, made quick
                continue
            change = self._change([unit])
            if not overshoot and any(self.in_test[label] + n > self.wanted[label] for label, n in change.items()):
                continue
            newly_tested, closer = self._gain(change)
            if newly_tested >= 0 and closer > 0 and self._allowed(change):
                self._move([unit], change)
                moved += 1
        return moved

    def cover(self) -> int:
        """Give test images to each class that has none, at the least cost to the shares. Returns how many got some."""
        untested = {label for label, size in self.sizes.items() if size > 1 and not self.in_test[label]}
        if not untested:
            return 0
        holders = defaultdict(list)  # each class's units, the smallest first
        for unit in sorted(self.labels, key=lambda unit: len(self.labels[unit])):
            for label in set(self.labels[unit]):
                holders[label].append(unit)
        covered = 0
        for label in sorted(untested, key=lambda label: (len(holders[label]), label)):
            options = [] if self.in_test[label] else [self._swap(unit, holders) for unit in holders[label][:TRIES]]
            allowed = [units for units in options if self._allowed(self._change(units))]
            best = max(allowed, key=lambda units: self._gain(self._change(units)), default=[])
            if self._gain(self._change(best))[0] > 0:
                self._move(best, self._change(best))
                covered += 1
        return covered

    def emptied(self, change: Counter[str]) -> list[str]:
        """The classes that the change leaves nothing to train on."""
        return [label for label, n in change.items() if n > 0 and self.in_test[label] + n == self.sizes[label]]

    def _swap(self, unit: int, holders: dict[str, list[int]]) -> list[int]:
        """The unit, and the chosen ones that must then go back so that each class still trains."""
        units = [unit]
        for label in sorted(self.emptied(self._change(units))):
            if label in self.emptied(self._change(units)):
                back = [[other] for other in holders[label] if other in self.chosen][:TRIES]
                units += max(back, key=lambda other: self._gain(self._change(units + other)), default=[])
        return units

    def _change(self, units: Iterable[int]) -> Counter[str]:
        """What moving these units to the other side adds to each class's test images."""
        change = Counter[str]()
        for unit in units:
            (change.subtract if unit in self.chosen else change.update)(self.labels[unit])
        return change

    def _gain(self, change: Counter[str]) -> tuple[int, float]:
        """How many more classes have test images, and the fall in the sum of (held out - wanted)² / size."""
        newly_tested, closer = 0, 0.0
        for label, n in change.items():
            held, gap = self.in_test[label], self.in_test[label] - self.wanted[label]
            newly_tested += (held + n > 0) - (held > 0)
            closer += (gap**2 - (gap + n) ** 2) / self.sizes[label]
        return newly_tested, closer

    def _allowed(self, change: Counter[str]) -> bool:
        return change.total() <= max(self.room, 0) and not self.emptied(change)

    def _move(self, units: list[int], change: Counter[str]) -> None:
        self.chosen.symmetric_difference_update(units)
        self.in_test.update(change)
        self.room -= change.total()
