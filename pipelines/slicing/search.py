"""From all the slices that are tried to a short list: each is clearly weak, and says what those above it don't."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from workbench.arrays import Floats, Mask
from workbench.pipelines.slicing import candidates, regions
from workbench.pipelines.slicing.candidates import LEVEL, Candidate
from workbench.pipelines.slicing.conditions import Column
from workbench.pipelines.slicing.evidence import Outcomes

LISTED = 10
TWINS = 0.7  # the share of their images that two slices have in common, from which one describes the other
FEWEST_IN_SITE = 30
SITE_SHARE = 0.1  # a unit with more of the images than this is a place, such as a site, and not one subject


@dataclass(frozen=True)
class WeakSlice:
    name: str  # empty for a region
    twin: str | None  # for one that is measured from the pictures: another column's slice with mostly the same images
    kind: str
    members: Mask
    p_value: float  # allowing for all that were tried


def weakest(
    columns: Sequence[Column], classes: Column, vectors: Floats | None, outcomes: Outcomes
) -> tuple[list[WeakSlice], int]:
    """The weak slices, the surest first, and how many were tried."""
    outcomes = _without_sites(outcomes)
    promising, tried = candidates.of_columns(columns, classes, outcomes)
    passed = [(each, evidence) for each in promising if (evidence := outcomes.evidence(each.members)) >= each.bar]
    if vectors is not None:
        found, more = regions.confirmed(vectors, outcomes)
        passed, tried = passed + found, tried + more
    fitted = [(*_best_form(each, outcomes), LEVEL * np.exp(each.bar - evidence)) for each, evidence in passed]
    listed: list[WeakSlice] = []
    covered = np.zeros(len(outcomes.labels), bool)
    rest = outcomes
    for each, _, p_value in sorted(fitted, key=lambda entry: -entry[1]):
        is_new = not listed or (
            covered[each.members & outcomes.wrong].mean() < 0.5 and rest.evidence(each.members) >= each.bar
        )
        if is_new:
            twin = _twin(each, [other for other, _, _ in fitted]) if each.kind in ("property", "region") else None
            listed.append(WeakSlice("" if each.kind == "region" else str(each), twin, each.kind, each.members, p_value))
            covered |= each.members
            rest = outcomes.among(~covered)
        if len(listed) == LISTED:
            break
    return listed, tried


def _twin(found: Candidate, others: Sequence[Candidate]) -> str | None:
    overlaps = {
        str(other): (other.members & found.members).sum() / (other.members | found.members).sum()
        for other in others
        if other.kind in ("metadata", "property") and other.conditions[0].column is not found.conditions[0].column
    }
    return max((name for name in overlaps if overlaps[name] >= TWINS), key=overlaps.__getitem__, default=None)


def _without_sites(outcomes: Outcomes) -> Outcomes:
    """A few large units are all there is to know of, so their images count one by one."""
    units = outcomes.units
    large = np.bincount(units, outcomes.counted)[units] > max(SITE_SHARE * outcomes.totals[0], FEWEST_IN_SITE)
    return replace(outcomes, units=np.where(large, units.max() + 1 + np.arange(len(units)), units))


def _best_form(passed: Candidate, outcomes: Outcomes) -> tuple[Candidate, float]:
    """A slice with its borders fitted to all images, and by how much its evidence clears the bar."""
    fitted = passed.fitted(outcomes)
    if (evidence := outcomes.evidence(fitted.members)) < passed.bar - 3:
        fitted, evidence = passed, outcomes.evidence(passed.members)
    # A region's bar leaves out the search that found it, which the evidence of all images profits from.
    searched = np.log(2 * regions.SEEDS) if passed.kind == "region" else 0
    return fitted, evidence - passed.bar - searched
