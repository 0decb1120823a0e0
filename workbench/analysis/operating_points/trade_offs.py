"""What an operating point reaches on held-out images and what it costs, in sentences."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from workbench import wording
from workbench.analysis.operating_points import ClassGoal, CostGoal
from workbench.analysis.operating_points.thresholds import CONFIDENCE, Threshold
from workbench.arrays import Floats, Integers
from workbench.sampling import validation
from workbench.store import Store
from workbench.store.runs import Scored
from workbench.wording import count, percent, quoted

NAMED = 3  # classes
FEW = 10  # validation images of a class, below which its cost is said to rest on little
METRICS = """
    WITH counted AS (SELECT * FROM confusion_of('decided'))
    SELECT *, z95() AS z, wilson(correct, predicted_count, -1) AS precision_low,
        wilson(correct, predicted_count, 1) AS precision_high
    FROM class_metrics_of('counted')
"""


@dataclass(frozen=True)
class TradeOff:
    """The same held-out images before and after, and the class shares that the operating point assumes."""

    store: Store
    classes: list[str]
    before: Sequence[Scored]  # one for each fold
    after: Sequence[Scored]
    shares: Floats
    whose_shares: str

    def of_class(self, goal: ClassGoal, threshold: Threshold, validated: int) -> str:
        """`validated` is the number of the class's validation images."""
        name, assumed = quoted(goal.name), percent(self.shares[self.classes.index(goal.name)])
        where = f", where it is {assumed} of the images ({self.whose_shares})" if goal.kind == "precision" else ""
        parts = [f"Set for {percent(goal.target)} {goal.kind} of {name}{where}.", _support(goal, threshold, validated)]
        old, new = (self._metrics.get((when, goal.name), {}) for when in ("before", "after"))
        if not new.get("support"):
            return " ".join([*parts, f"No test image is {name}, so nothing confirms it."])
        recall = _change(new["recall"], new["recall_low"], new["recall_high"], old["recall"])
        precision = _change(new["precision"], new["precision_low"], new["precision_high"], old["precision"])
        alarms = [each["predicted_count"] - each["correct"] for each in (new, old)]
        others = len(self._labels) - new["support"]
        parts.append(
            f"On {self._basis}, it finds {new['correct']:,} of {new['support']:,}: recall is {recall}. Precision is "
            f"{precision}, with {count(alarms[0], 'false alarm')} among {others:,} other images "
            f"(before: {alarms[1]:,})."
        )
        reach = new["recall_high"]
        if new["predicted_count"] and others:
            low, middle, high = self._precision_at_shares(goal.name, new)
            reach = high if goal.kind == "precision" else reach
            if abs(middle - new["precision"]) > 0.01 or abs(low - new["precision_low"]) > 0.02:
                parts.append(
                    f"These images are {percent(new['support'] / len(self._labels))} {name}. At {assumed} "
                    f"({self.whose_shares}), precision would be {percent(middle)} ({percent(low)} to {percent(high)})."
                )
        if reach < goal.target:
            parts.append("That is clearly short of the target: don't rely on it.")
        return " ".join(filter(None, [*parts, self._recalls(without=goal.name)]))

    def of_costs(self, goal: CostGoal, validated: Integers) -> str:
        """`validated` is the number of each class's validation images."""
        old, new = (self._weights * goal.matrix[self._labels, self._decided[when]] for when in ("before", "after"))
        (cost, error), (change, change_error) = self._total(new), self._total(new - old)
        low, high = _amount(max(0, cost - error)), _amount(cost + error)
        dearest = int(goal.matrix.max(axis=1).argmax())
        parts = [
            f"Set for the least cost, where {quoted(self.classes[dearest])} is {percent(self.shares[dearest])} of the "
            f"images ({self.whose_shares}).",
            f"On {self._basis}, an image costs {_amount(cost)} on average "
            f"(95 % interval {low} to {high}; before: {_amount(old.sum())}).",
            "That is no clear change." if abs(change) <= change_error else "",
            self._recalls(),
        ]
        dear = (goal.matrix.max(axis=1) > goal.matrix.max(axis=1).min()) & (validated < FEW)
        if thin := [f"{quoted(self.classes[i])} has {validated[i]}" for i in np.flatnonzero(dear)[:NAMED]]:
            parts.append(f"Too few validation images show where the costly mistakes lie: {', '.join(thin)}.")
        said = {label for label, predicted in goal.listed if predicted is None}
        pairs = sum(label not in said and predicted not in (None, label) for label, predicted in goal.listed)
        if pairs < (len(self.classes) - len(said)) * (len(self.classes) - 1):
            parts.append("A mistake that isn't listed costs 1.")
        return " ".join(filter(None, parts))

    def _recalls(self, without: str | None = None) -> str:
        """The classes whose recall moved most."""
        rows = [(name, row) for (when, name), row in self._metrics.items() if when == "after" and row["support"]]
        moved = [(name, self._metrics["before", name]["recall"], row["recall"]) for name, row in sorted(rows)]
        moved = [each for each in moved if each[0] != without and each[1] != each[2]]
        moved.sort(key=lambda each: -abs(each[1] - each[2]))
        if not moved:
            return "No other class's recall changes." if without else ""
        named = [f"of {quoted(name)} from {percent(old)} to {percent(new)}" for name, old, new in moved[:NAMED]]
        rest = f", and that of {len(moved) - NAMED:,} more by less" if len(moved) > NAMED else ""
        return f"It takes the recall {', '.join(named)}{rest}."

    def _precision_at_shares(self, name: str, row: dict[str, Any]) -> list[float]:
        """The interval's ends and the precision. Other shares multiply its odds by one factor."""
        own = self._labels == (position := self.classes.index(name))
        alarms = ~own & (self._decided["after"] == position)
        hit, alarm = (self._weights[rows].mean() + 1e-300 for rows in (own, alarms if alarms.any() else ~own))
        return [hit * row[key] / (hit * row[key] + alarm * (1 - row[key])) for key in _PRECISION]

    def _total(self, values: Floats) -> tuple[float, float]:
        """A sum over the images, and half its 95 % interval, for a fixed number of each class."""
        counts = np.bincount(self._labels)[self._labels]
        deviations = values - np.bincount(self._labels, values)[self._labels] / counts
        z = next(iter(self._metrics.values()))["z"]
        return float(values.sum()), z * math.sqrt((deviations**2 * counts / np.maximum(counts - 1, 1)).sum())

    @property
    def _basis(self) -> str:
        return wording.images_of("all" if len(self.after) > 1 else "test", len(self._labels))

    @cached_property
    def _labels(self) -> Integers:
        return validation.positions(pl.concat(each.images["label"] for each in self.after), self.classes)

    @cached_property
    def _weights(self) -> Floats:
        weights: Floats = self.shares[self._labels] / np.bincount(self._labels)[self._labels]
        return weights / (weights.sum() or 1)

    @cached_property
    def _decided(self) -> dict[str, Integers]:
        return {
            when: np.concatenate([np.asarray(each.logits, np.float32).argmax(axis=1) for each in folds])
            for when, folds in (("before", self.before), ("after", self.after))
        }

    @cached_property
    def _metrics(self) -> dict[tuple[str, str], dict[str, Any]]:
        names = pl.Series(self.classes)
        decided = pl.concat(
            pl.DataFrame({"run": when, "label": names.gather(self._labels), "predicted": names.gather(positions)})
            for when, positions in self._decided.items()
        )
        return {(row["run"], row["class"]): row for row in self.store.sql(METRICS, (), {"decided": decided}).to_dicts()}


_PRECISION = ("precision_low", "precision", "precision_high")


def _support(goal: ClassGoal, threshold: Threshold, validated: int) -> str:
    bound = f"at least {percent(threshold.shown)}, with {percent(CONFIDENCE, 0)} confidence"
    if threshold.shown >= goal.target:
        return f"Its {count(validated, 'validation image')} show {bound}."
    more = "Label more of them."
    if needed := threshold.images_needed:
        about = "about " if goal.kind == "precision" else ""
        more = f"It takes {about}{needed:,}, so label {percent(needed / validated - 1, 0)} more images of it."
    return f"Too few images to show that: the class has {validated:,} in validation, which show only {bound}. {more}"


def _change(value: float | None, low: float | None, high: float | None, before: float | None) -> str:
    if value is None:
        return "undefined, since no image gets that label"
    return f"{percent(value)} (95 % interval {percent(low)} to {percent(high)}; before: {percent(before)})"


def _amount(cost: float) -> str:
    return f"{cost:,.0f}" if cost >= 100 else f"{cost:.3g}"
