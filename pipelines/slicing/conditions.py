"""Columns, and the conditions on them that slices are made of: one value, or a range of values."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from workbench.arrays import Integers, Mask
from workbench.pipelines.slicing.evidence import Doubles, Outcomes, log_likelihood_ratio

SMALLEST = 5  # images in a slice
SURE = 0.7  # how likely an image must be to lie inside the true border for a range to take it in
RIM = 0.7  # where images have only this share of a slice's excess of mistakes, its core has ended
NEAR = 20  # gaps on either side that a gap between numbers is compared with


@dataclass(frozen=True, eq=False)
class Column:
    """Each image's position in `values`. Those that have one of the ascending `numbers` come first."""

    key: str
    kind: str
    codes: Integers
    values: pl.Series
    numbers: Doubles

    @classmethod
    def of(cls, key: str, kind: str, cells: pl.DataFrame, size: int) -> "Column":
        """From the `row`, `value` and `number` of those among `size` images that have a value."""
        cells = cells.sort("number", "value", nulls_last=True)
        distinct = cells.filter(pl.col("value").is_first_distinct())
        codes = np.full(size, len(distinct))
        codes[cells["row"].to_numpy()] = cells["value"].rle_id().to_numpy()
        values = distinct["value"].extend_constant(None, 1)
        return cls(key, kind, codes, values, distinct["number"].drop_nulls().to_numpy())

    def running_tallies(self, weights: Doubles) -> Doubles:
        """(3, values + 1): the sums of `weights` (3, images) over the values before each."""
        sums = np.stack([np.bincount(self.codes + 1, row, len(self.values) + 1) for row in weights])
        return sums.cumsum(axis=1)

    def cuts(self, shares: Doubles, counts: Doubles) -> Integers:
        """The places between numbers that have about those shares of the images below them, by their running counts."""
        counts = counts[: len(self.numbers) + 1]
        wanted = shares * counts[-1]
        above = np.searchsorted(counts, wanted).clip(1, len(counts) - 1)
        nearest: Integers = np.where(counts[above] - wanted > wanted - counts[above - 1], above - 1, above)
        return nearest


@dataclass(frozen=True)
class Condition:
    """The values of a column from `start` up to, and without, `stop`."""

    column: Column
    start: int
    stop: int

    @property
    def members(self) -> Mask:
        return (self.column.codes >= self.start) & (self.column.codes < self.stop)

    def __str__(self) -> str:
        key, low, high = self.column.key, self.column.values[self.start], self.column.values[self.stop - 1]
        if self.stop - self.start == 1:
            return f"{key} is empty" if low is None else f"{key} = {low}"
        if self.start == 0:
            return f"{key} ≤ {high}"
        return f"{key} ≥ {low}" if self.stop == len(self.column.numbers) else f"{key} = {low} to {high}"

    def fitted(self, outcomes: Outcomes, within: Mask | None = None) -> "Condition":
        """The range with its borders moved to where the mistakes end, `within` a slice's other conditions."""
        column, start, stop = self.column, self.start, self.stop
        if stop - start == 1:
            return self
        running = column.running_tallies(outcomes.tallies if within is None else outcomes.tallies * within)
        prior, fades = _breaks(column.numbers), column.kind != "metadata"
        if start > 0:
            places = np.arange(stop)[::-1]
            start = places[_border(running[:, [stop]] - running[:, places], prior[places], outcomes, fades)]
        if stop < len(column.numbers):
            places = np.arange(start + 1, len(column.numbers) + 1)
            stop = places[_border(running[:, places] - running[:, [start]], prior[places], outcomes, fades)]
        return replace(self, start=int(start), stop=int(stop))


def _breaks(numbers: Doubles) -> Doubles:
    """The prior of a border before each number, and after the last: a gap wider than those near it draws one."""
    gaps = np.diff(numbers)
    usual = np.convolve(np.pad(gaps, NEAR, "reflect"), np.ones(2 * NEAR + 1) / (2 * NEAR + 1), "valid")
    return np.pad(np.square(gaps / np.where(usual > 0, usual, 1)), 1, constant_values=1)


def _border(tallies: Doubles, prior: Doubles, outcomes: Outcomes, fades: bool) -> int:
    """Which of some growing slices, with these tallies (3, slices), is the last that surely lies inside the true one.

    What is measured from pictures `fades` into the ordinary ones. There, a slice keeps to its core.
    """
    size, wrong, expected = tallies
    log_prior = np.log(prior.clip(1e-300)) + np.where(size >= SMALLEST, 0, -1e9)
    place = _sure_place(log_prior + log_likelihood_ratio(tallies, outcomes.totals))
    core, usual = (wrong[place] + 0.5) / (size[place] + 1), expected[place] / max(size[place], 1)
    if not fades or core <= usual:
        return place
    rim = usual + RIM * (core - usual)
    fit = wrong * np.log(core / rim) + (size - wrong) * np.log((1 - core) / (1 - rim))
    return min(place, _sure_place(log_prior + fit))


def _sure_place(log_posterior: Doubles) -> int:
    posterior = np.exp(log_posterior - log_posterior.max()).cumsum()
    return int(np.searchsorted(posterior, (1 - SURE) * posterior[-1]))
