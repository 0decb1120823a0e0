"""Setting a run for a recall, a precision or costs: what was asked for, and the shift that validation chooses."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from workbench import hints
from workbench.analysis import abstention, priors
from workbench.analysis.operating_points import thresholds
from workbench.arrays import Floats
from workbench.errors import WorkbenchError, unknown
from workbench.sampling import validation
from workbench.store.runs import Scored, StoredRun
from workbench.tables import costs as cost_tables
from workbench.tables import matching
from workbench.wording import percent, quoted

log = logging.getLogger("workbench")


@dataclass(frozen=True)
class ClassGoal:
    kind: str  # recall or precision
    name: str
    target: float


@dataclass(frozen=True)
class CostGoal:
    classes: list[str]
    listed: cost_tables.Costs
    kind = "costs"

    @cached_property
    def matrix(self) -> Floats:
        """By label and predicted class. A mistake that isn't listed costs 1, and a right answer 0."""
        positions = {name: position for position, name in enumerate(self.classes)}
        misses = np.array([self.listed.get((name, None), 1.0) for name in self.classes])
        matrix: Floats = misses[:, None] * (1 - np.eye(len(self.classes)))
        for (label, predicted), cost in self.listed.items():
            if predicted is not None:
                matrix[positions[label], positions[predicted]] = cost
        return matrix


def read_goal(kind: str, given: Any, classes: list[str]) -> ClassGoal | CostGoal:
    if kind != "costs":
        return _class_goal(kind, given, classes)
    goal = CostGoal(classes, cost_tables.read(given, classes))
    regrets = goal.matrix - goal.matrix.diagonal()[:, None]
    for label, predicted in np.argwhere(regrets < 0):
        raise WorkbenchError(
            f"By these costs it is cheaper to call {classes[label]!r} {classes[predicted]!r} than to be right. "
            "Give what each answer costs, not what it gains."
        )
    if not regrets.any():
        raise WorkbenchError("By these costs no mistake costs anything, so there is nothing to choose.")
    return goal


def choose(
    goal: ClassGoal | CostGoal, run: StoredRun, held_out: Scored, shares: Floats
) -> tuple[Floats, thresholds.Threshold | None]:
    """What to add to the logits, for images in `shares`. Nothing, unless they hold a goal's class and others."""
    labels, logits = validation.positions(held_out.images["label"], run.classes), np.asarray(held_out.logits)
    if isinstance(goal, CostGoal):
        from workbench.analysis.operating_points import costs

        prior = np.ones(len(shares)) if run.prior is None else run.prior
        return costs.best_shift(logits, labels, prior, shares, goal.matrix), None
    position, amounts = run.classes.index(goal.name), np.zeros(len(shares))
    if (labels == position).all() or position not in labels:
        return amounts, None
    if goal.kind == "recall":
        threshold = thresholds.for_recall(logits, labels, position, goal.target)
    else:
        shares = np.maximum(shares, priors.SMALLEST_SHARE)
        threshold = thresholds.for_precision(logits, labels, position, goal.target, shares)
    amounts[position] = -threshold.margin
    return amounts - amounts.min(), threshold


def note_abstention(run: StoredRun, held_out: Scored, floors: Floats) -> None:
    """Say what abstaining below these confidences does to the recall or the costs that a run is set for."""
    correction = run.config.get("correction", {})
    if correction.get("toward") == "costs":
        log.warning(f"Run {run.name!r} is set for costs, which don't count the images that it abstains on.")
    if correction.get("toward") != "recall":
        return
    position = run.classes.index(name := correction["class"])
    best, confidence = abstention.decide(np.asarray(held_out.logits)[(held_out.images["label"] == name).to_numpy()])
    if (left := ((best == position) & (confidence >= floors[position])).mean()) < (best == position).mean():
        log.warning(
            f"Run {run.name!r} is set for {percent(correction['target'])} recall of {quoted(name)}. With "
            f"{hints.option('min_precision')} it labels {percent(left)} of that class's validation images so. "
            "The target holds only for best_guess, so have a person look at the images that it abstains on."
        )


def _class_goal(kind: str, given: Any, classes: list[str]) -> ClassGoal:
    option = hints.option(kind)
    if isinstance(given, Mapping):
        pairs = list(given.items())
    elif isinstance(given, tuple) and len(given) == 2 and "=" not in str(given[1]):
        pairs = [given]
    else:
        pairs = [str(each).rpartition("=")[::2] for each in (given if isinstance(given, list | tuple) else [given])]
    if len(pairs) != 1:
        raise WorkbenchError(
            f"{option} takes one class. To weigh several against each other, use {hints.option('costs')}."
        )
    [(name, number)] = pairs
    if not (name := str(name)):
        raise WorkbenchError(f"{option} takes a class and a target, as in {hints.option(kind, f'{classes[0]}=0.95')}.")
    if (known := matching.names([name], classes).get(name)) is None:
        raise unknown("class", name, classes)
    try:
        target = float(str(number).replace(" ", "").replace(",", ".").replace("%", "e-2"))
    except ValueError:
        target = math.nan
    if not 0 < target < 1:
        certainty = " No number of images can show 100 %." if target == 1 else ""
        raise WorkbenchError(f"The {kind} is a fraction above 0 and below 1, such as 0.95, not {number!r}.{certainty}")
    return ClassGoal(kind, known, target)
