"""The slices that columns define: values and ranges, pairs of those, and one within a class.

There can be a million, so each gets a quick score, and only the most promising go on to the exact test.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from workbench.arrays import Integers, Mask
from workbench.pipelines.slicing.conditions import SMALLEST, Column, Condition
from workbench.pipelines.slicing.evidence import Doubles, Outcomes, log_likelihood_ratio

LEVEL = 0.025  # the chance of reporting any slice where none is weak. The test is one-sided, so this goes with 95 %
KINDS = ("metadata", "property", "pair", "within class", "region")  # each gets an equal part of it
TAIL_STEP = 1.25  # each range at an end of a scale holds this many times the images of the last
WINDOWS = (2, 4, 8, 16, 32)  # a range inside a scale holds one of these parts of the images
COARSE = np.array([0.1, 0.25, 0.5])  # the shares at either end of a scale that go into pairs
COARSE_WINDOWS = (4,)  # and the ranges inside it that do
PAIRED = 600  # the largest conditions, which go into pairs
PER_COLUMN, PER_KIND = 10, 30  # slices that go on to the exact test
BLOCK = 16_384  # images whose conditions are in memory at once


@dataclass(frozen=True)
class Candidate:
    """A slice, which is weak if its evidence reaches the `bar`: −ln of its part of LEVEL."""

    kind: str
    conditions: tuple[Condition, ...]
    bar: float

    @cached_property
    def members(self) -> Mask:
        return np.asarray(np.logical_and.reduce([condition.members for condition in self.conditions]))

    def __str__(self) -> str:
        first, last = self.conditions[0], self.conditions[-1]
        if self.kind == "within class":
            return f"{first} in class {last.column.values[last.start]}"
        return " and ".join(map(str, self.conditions))

    def fitted(self, outcomes: Outcomes) -> "Candidate":
        first, *others = self.conditions
        first = first.fitted(outcomes, others[0].members if others else None)
        return replace(self, conditions=(first, *(other.fitted(outcomes, first.members) for other in others)))


def bar(among: float) -> float:
    """For one of that many slices of a kind, by Bonferroni's rule."""
    return float(np.log(len(KINDS) * among / LEVEL))


def of_columns(columns: Sequence[Column], classes: Column, outcomes: Outcomes) -> tuple[list[Candidate], int]:
    """The promising slices, and how many were tried."""
    found, parts, tried = [], [], 0
    running = {column: column.running_tallies(outcomes.tallies) for column in columns}
    spans = {column: _spans(column, running[column][0]) for column in columns}
    useful = [column for column in columns if spans[column]]
    for column in useful:
        peers = sum(other.kind == column.kind for other in useful) * len(spans[column])
        bars = np.concatenate([np.full(len(group), bar(peers * len(group))) for group in spans[column]])
        found += _singles(column, np.concatenate(spans[column]), bars, running[column], outcomes)
        parts += _coarse(column, running[column][0])
        tried += len(bars)
    largest = [part for _, part in sorted(parts, key=lambda sized: -sized[0])[:PAIRED]]
    if not largest:
        return found, tried
    combined, more = _combinations(largest, classes, outcomes)
    return found + combined, tried + more


def tail_shares(images: float) -> Doubles:
    """From a half down to the smallest slice."""
    return 0.5 / TAIL_STEP ** np.arange(max(1, np.log(max(images, 1) / 2 / SMALLEST) / np.log(TAIL_STEP)))


def _spans(column: Column, counts: Doubles) -> list[Integers]:
    """The (start, stop) of a column's values, of the ranges at its ends, and of those inside: one array for each."""
    groups = [_values(column)]
    if len(column.numbers) > 2:
        ends = _ends(column, tail_shares(counts[len(column.numbers)]), counts)
        groups += [ends, _windows(column, WINDOWS, counts)]
    return [kept for group in groups if len(kept := group[_is_usable(np.diff(counts[group])[:, 0], counts[-1])])]


def _coarse(column: Column, counts: Doubles) -> list[tuple[float, Condition]]:
    """The conditions that may go into pairs, with their sizes."""
    spans = _values(column)
    if len(column.numbers) > 2:
        spans = np.concatenate([spans, _ends(column, COARSE, counts), _windows(column, COARSE_WINDOWS, counts)])
    sizes = np.diff(counts[spans])[:, 0]
    usable = np.flatnonzero(_is_usable(sizes, counts[-1]))
    return [(sizes[i], Condition(column, *spans[i].tolist())) for i in usable[np.argsort(-sizes[usable])[:PAIRED]]]


def _values(column: Column) -> Integers:
    return np.arange(len(column.values))[:, None] + np.arange(2)


def _ends(column: Column, shares: Doubles, counts: Doubles) -> Integers:
    low = [(0, stop) for stop in column.cuts(shares, counts)]
    return _ranges(np.array(low + [(start, len(column.numbers)) for start in column.cuts(1 - shares, counts)]))


def _windows(column: Column, divisions: Sequence[int], counts: Doubles) -> Integers:
    """Ranges inside a scale that overlap by half, each with one of so many parts of the images."""
    starts = np.concatenate([np.arange(1, 2 * parts - 2) / (2 * parts) for parts in divisions])
    widths = np.concatenate([np.full(2 * parts - 3, 1 / parts) for parts in divisions])
    return _ranges(np.stack([column.cuts(starts, counts), column.cuts(starts + widths, counts)], axis=1))


def _ranges(spans: Integers) -> Integers:
    """Those of several values, once each."""
    return np.unique(spans[spans[:, 1] - spans[:, 0] > 1], axis=0)


def _is_usable(sizes: Doubles, whole: Doubles | float) -> Mask:
    return (sizes >= SMALLEST) & (sizes < whole)


def _promising(scores: Doubles, bars: Doubles | float) -> Integers:
    """The positions of those that might reach their bar, best first. The quick score can be well below the evidence."""
    hopeful = np.flatnonzero(1.5 * scores + 3 >= bars)
    return hopeful[np.argsort((bars - scores)[hopeful], kind="stable")]


def _singles(column: Column, spans: Integers, bars: Doubles, running: Doubles, outcomes: Outcomes) -> list[Candidate]:
    """The best that don't overlap."""
    scores = log_likelihood_ratio(running[:, spans[:, 1]] - running[:, spans[:, 0]], outcomes.totals)
    chosen: list[int] = []
    for i in _promising(scores, bars):
        if all(spans[i, 1] <= spans[other, 0] or spans[i, 0] >= spans[other, 1] for other in chosen):
            chosen.append(i)
        if len(chosen) == PER_COLUMN:
            break
    return [Candidate(column.kind, (Condition(column, *spans[i].tolist()),), bars[i]) for i in chosen]


def _combinations(parts: Sequence[Condition], classes: Column, outcomes: Outcomes) -> tuple[list[Candidate], int]:
    """Promising pairs and conditions within a class, and how many were tried."""
    pairs, by_class = _crossed(parts, outcomes)
    alone = np.diagonal(pairs, axis1=1, axis2=2)
    order = {column: place for place, column in enumerate(sorted({p.column for p in parts}, key=lambda c: c.key))}
    place = np.array([order[part.column] for part in parts])
    first, second = np.nonzero((place[:, None] < place) & _is_usable(pairs[0], np.minimum.outer(alone[0], alone[0])))
    scores, own = (log_likelihood_ratio(each, outcomes.totals) for each in (pairs[:, first, second], alone))
    scores[scores <= np.maximum(own[first], own[second])] = 0  # one of the two says it all
    needed = bar(max(1, len(first)))
    found = [
        Candidate("pair", (parts[first[i]], parts[second[i]]), needed) for i in _promising(scores, needed)[:PER_KIND]
    ]

    totals = np.diff(classes.running_tallies(outcomes.tallies))
    label, part = np.nonzero(_is_usable(by_class[0], totals[0, : by_class.shape[1], None]))
    needed = bar(max(1, len(label)))
    for i in _promising(log_likelihood_ratio(by_class[:, label, part], totals[:, label]), needed)[:PER_KIND]:
        within = Condition(classes, int(label[i]), int(label[i]) + 1)
        found.append(Candidate("within class", (parts[part[i]], within), needed))
    return found, len(first) + len(label)


def _crossed(parts: Sequence[Condition], outcomes: Outcomes) -> tuple[Doubles, Doubles]:
    """The tallies of each two conditions (3, parts, parts), and of each in each class (3, classes, parts)."""
    pairs, by_class = np.zeros((3, len(parts), len(parts))), np.zeros((3, outcomes.labels.max() + 1, len(parts)))
    rows = np.flatnonzero(outcomes.counted)
    rows = rows[np.argsort(outcomes.labels[rows], kind="stable")]
    for block in np.array_split(rows, len(rows) // BLOCK + 1):
        codes = {column: column.codes[block] for column in {part.column for part in parts}}
        held = np.array([(codes[p.column] >= p.start) & (codes[p.column] < p.stop) for p in parts])
        for tally, weights in enumerate(outcomes.tallies[:, block]):
            weighted = held.compress(weights > 0, axis=1).astype(np.float32)
            labels, starts = np.unique(outcomes.labels[block][weights > 0], return_index=True)
            weights = weights[weights > 0]
            by_class[tally, labels] += (np.add.reduceat(weighted, starts, axis=1) * weights[starts]).T
            weighted *= np.sqrt(weights, dtype=np.float32)
            pairs[tally] += weighted @ weighted.T
    return pairs, by_class
