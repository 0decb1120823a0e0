"""The job that shifts a run's logits, toward a prior or to an operating point, and stores the result as a new run."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from workbench import hints
from workbench.analysis import abstention, diagnosis, operating_points, prior_scale, priors
from workbench.analysis.operating_points import ClassGoal, CostGoal, trade_offs
from workbench.analysis.operating_points.thresholds import Threshold
from workbench.arrays import Floats
from workbench.errors import WorkbenchError
from workbench.sampling import validation
from workbench.store import Reader, Store, runs
from workbench.store.runs import Fold, Scored, StoredRun
from workbench.wording import percent

log = logging.getLogger("workbench")
Folds = list[tuple[StoredRun, Fold]]  # the test split first. Each comes with the run under that fold's own prior


@dataclass(frozen=True)
class Correction:
    suffix: str  # of the run's name
    settings: dict[str, Any]
    shifts: list[Floats]  # one for each fold, chosen without its labels
    operating_point: dict[str, Any] = field(default_factory=dict)  # the row of that table


def correct(store: Store, name: str, prior: Any, way: Mapping[str, Any], naming: runs.Naming) -> str:
    """`way` holds at most one of strength, balance, recall, precision and costs."""
    started = time.perf_counter()
    if len(way) > 1:
        raise WorkbenchError(f"{' and '.join(map(hints.option, way))} don't go together. Leave out all but one.")
    kind, value = next(iter(way.items()), ("strength", None))
    with store.read() as reader:
        run = runs.get(reader, name)
        if kind not in priors.GOALS:
            priors.prior_of(run)
            priors.refuse_operating_point(run)
        folds, shares = _folds(reader, run), abstention.dataset_shares(reader, run)
    target = None if prior is None else priors.read_target(prior, run.classes)
    if kind in priors.GOALS:
        correction = _to_goal(store, folds, operating_points.read_goal(kind, value, run.classes), target, shares)
    elif kind == "strength":
        correction = _toward_prior(folds, "uniform" if target is None else target, value)
    elif target in (None, "uniform"):
        correction = _toward_balance(folds, float(way["balance"]))
    else:
        raise WorkbenchError(
            f"{hints.option('balance')} gives the class shares by itself. Leave out {hints.option('prior')}."
        )
    point = correction.operating_point
    if not point and correction.shifts[0].max() < 1e-9:
        raise WorkbenchError(f"Run {name!r} already assumes these class shares, so there is nothing to correct.")
    test, *others = _shifted(folds, correction.shifts)
    result = runs.Result(
        _plan(folds, correction),
        run.classes,
        test.scored,
        time.perf_counter() - started,
        test.validation,
        run.train_counts,
        _moved_prior(run.prior if point else priors.prior_of(run), correction.shifts[0]),
        findings={"corrects": name},
        weights=runs.load_weights(store, run) if run.weights_file else None,
        tables={"operating_points": pl.DataFrame([point])} if point else {},
        test_images_hash=run.test_images_hash,
        folds=others,
    )
    [saved] = runs.save(store, [result], naming)
    if point:
        is_short = point.get("shown", 0) < point.get("target", 0)
        log.log(logging.WARNING if is_short else logging.INFO, point["explanation"])
    diagnosis.diagnose(store, saved)
    return saved


def _folds(reader: Reader, run: StoredRun) -> Folds:
    test, held_out = (priors.stored_logits(reader, run, split) for split in ("test", "validation"))
    if test is None:
        raise WorkbenchError(
            f"Run {run.name!r} has no labelled images to score a correction on. {hints.call('predict')} takes "
            f"{hints.option('prior')} by itself."
        )
    folds = [(run, Fold(0, test, held_out))]
    for fold in priors.stored_folds(reader, run):
        apart = np.subtract(_earlier_shift(run, fold), run.config.get("logit_shift", 0))
        folds.append((replace(run, prior=_moved_prior(run.prior, apart)), fold))
    return folds


def _toward_prior(folds: Folds, target: priors.Target, strength: float | None) -> Correction:
    """Without a `strength`, validation chooses it toward uniform, and else it is 1."""
    run = folds[0][0]
    if strength is None and run.config.get("correction", {}).get("toward") == target:
        raise WorkbenchError(
            f"Run {run.name!r} is already corrected toward {target}. Pass {hints.option('strength')} to go further."
        )
    given = [strength] * len(folds)
    if strength is None and target == "uniform":
        given = [priors.preferred_strength(own, fold.validation) for own, fold in folds]
    strengths = [1.0 if each is None else float(each) for each in given]
    shifts = [
        priors.shift(own, target, np.asarray(fold.scored.logits), each)
        for (own, fold), each in zip(folds, strengths, strict=True)
    ]
    if strengths[0] == 0:
        chosen = "Validation prefers a strength of 0, which" if strength is None else "A strength of 0"
        raise WorkbenchError(f"{chosen} leaves {run.name!r} as it is, so there is nothing to store.")
    toward = target if isinstance(target, str) else "given"
    set_by = "hand" if strength is not None else "default" if given[0] is None else "validation"
    settings = {"toward": toward, "strength": strengths[0], "set_by": set_by}
    return Correction(f"{toward}-{strengths[0]:g}", settings, shifts)


def _toward_balance(folds: Folds, setting: float) -> Correction:
    """If the setting is the one that validation prefers, every other fold gets the one that its own prefers."""
    if not 0 <= setting <= 2:
        raise WorkbenchError(f"{hints.option('balance')} must be from 0 to 2, not {setting:g}.")
    preferred = [prior_scale.preferred_on(own, fold.validation) for own, fold in folds]
    set_by = "validation" if setting == preferred[0] else "hand"
    chosen = [setting if set_by == "hand" else 1.0 if each is None else each for each in preferred]
    shifts = [
        priors.shift(own, prior_scale.shares(own, each), np.empty(0))
        for (own, _), each in zip(folds, chosen, strict=True)
    ]
    settings = {"toward": "balance", "strength": 1.0, "set_by": set_by, "balance": setting}
    return Correction(f"balance-{setting:g}", settings, shifts)


def _to_goal(
    store: Store, folds: Folds, goal: ClassGoal | CostGoal, target: priors.Target | None, usual_shares: Floats
) -> Correction:
    """`target` is the class shares to expect, in place of the data set's."""
    run, test = folds[0]
    if test.validation is None:
        raise WorkbenchError(
            f"Run {run.name!r} has no validation predictions to choose on, and test labels choose nothing. Use a run "
            f"from {hints.call('fit')} or {hints.call('train')}, or import predictions of validation images too, or of "
            f"training images with {hints.option('out_of_fold', True)}."
        )

    def shares(own: StoredRun, fold: Fold) -> Floats:
        return usual_shares if target is None else priors.shares(own, target, np.asarray(fold.scored.logits))

    choices = [
        operating_points.choose(goal, own, fold.validation, shares(own, fold))
        if fold.validation
        else (np.zeros(len(run.classes)), None)
        for own, fold in folds
    ]
    shifts, threshold = [amounts for amounts, _ in choices], choices[0][1]
    before, after = [fold.scored for _, fold in folds], [fold.scored for fold in _shifted(folds, shifts)]
    whose = "the data set's class shares" if target is None else "the class shares that you gave"
    trade_off = trade_offs.TradeOff(store, run.classes, before, after, shares(run, test), whose)
    counts = np.bincount(validation.positions(test.validation.images["label"], run.classes), minlength=len(run.classes))
    settings = {"toward": goal.kind, "set_by": "validation", "shares": trade_off.shares.tolist()}
    if priors.has_operating_point(run):
        log.warning(f"This takes the place of the {run.config['correction']['toward']} that {run.name!r} is set for.")
    if isinstance(goal, CostGoal):
        settings["costs"] = [[*pair, cost] for pair, cost in goal.listed.items()]
        row: dict[str, Any] = {"goal": goal.kind, "explanation": trade_off.of_costs(goal, counts)}
        return Correction("costs", settings, shifts, row)
    threshold = _usable(run, goal, threshold)
    asked = {"class": goal.name, "target": goal.target}
    row = {"goal": goal.kind, "shown": threshold.shown, "images_needed": threshold.images_needed} | asked
    row["explanation"] = trade_off.of_class(goal, threshold, int(counts[run.classes.index(goal.name)]))
    return Correction(f"{goal.kind}-{goal.name}-{goal.target:g}", settings | asked, shifts, row)


def _usable(run: StoredRun, goal: ClassGoal, threshold: Threshold | None) -> Threshold:
    if threshold is None or (run.prior is not None and not run.prior[run.classes.index(goal.name)]):
        raise WorkbenchError(
            f"Run {run.name!r} has too few images to set a threshold for {goal.name!r}: that takes training images of "
            "it, and validation images of it and of other classes. Label more images and fit it again."
        )
    if threshold.measured < goal.target:
        raise WorkbenchError(
            f"No threshold gives {goal.name!r} a precision of {percent(goal.target)} on validation. The most that it "
            f"shows is {percent(threshold.shown)}, where it measures {percent(threshold.measured)}. Lower the target, "
            "or improve the run."
        )
    return threshold


def _plan(folds: Folds, correction: Correction) -> runs.Plan:
    run = folds[0][0]
    own, *others = (
        (amounts + _earlier_shift(run, fold)).tolist()
        for (_, fold), amounts in zip(folds, correction.shifts, strict=True)
    )
    # `logit_shift` is what separates the stored logits from those of the weights.
    settings = run.config | {"correction": {"of": run.settings_hash} | correction.settings, "logit_shift": own}
    if others:
        settings["fold_shifts"] = {str(fold.number): each for (_, fold), each in zip(folds[1:], others, strict=True)}
    name, kind = f"{run.name}/{correction.suffix}", "head" if run.kind == "sweep" else run.kind
    return runs.Plan(
        name, run.dataset, run.revision, kind, run.model, run.encoder, run.imbalance, "post-hoc", run.seed, settings
    )


def _earlier_shift(run: StoredRun, fold: Fold) -> Floats:
    """What earlier corrections added to a fold's logits."""
    return np.asarray(run.config.get("fold_shifts", {}).get(str(fold.number), run.config.get("logit_shift", 0.0)))


def _moved_prior(prior: Floats | None, amounts: Floats) -> Floats | None:
    """The shares that logits assume once these amounts are added. Only a class that had none has none."""
    if prior is None:
        return None
    mass: Floats = prior * np.exp(np.maximum(amounts - amounts.max(), -300))
    mass /= mass.sum()
    return mass


def _shifted(folds: Folds, shifts: list[Floats]) -> list[Fold]:
    def moved(scored: Scored, amounts: Floats) -> Scored:
        return replace(scored, logits=np.asarray(scored.logits) + amounts)

    return [
        Fold(fold.number, moved(fold.scored, amounts), fold.validation and moved(fold.validation, amounts))
        for (_, fold), amounts in zip(folds, shifts, strict=True)
    ]
