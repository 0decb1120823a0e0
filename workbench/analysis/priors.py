"""Moving a run's logits from the class shares that they assume to other shares."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from workbench import hints, tables
from workbench.arrays import Floats
from workbench.errors import WorkbenchError, examples, unknown
from workbench.sampling import validation
from workbench.sampling.remedies import log_prior
from workbench.store import Reader, runs, vectors
from workbench.store.runs import StoredRun

STEP = 0.05
GRID = [round(step * STEP, 2) for step in range(41)]  # what validation chooses from, and the slider stops at
SMALLEST_SHARE = 1e-9  # stands in for 0, whose logarithm can't be stored
TARGETS = ("uniform", "train", "estimate")
GOALS = ("recall", "precision", "costs")  # of an operating point
Target = str | Mapping[str, float]  # one of TARGETS, or a share or count per class


def read_target(given: Target | os.PathLike[str], classes: list[str]) -> Target:
    """A target as it is, or the one in a file of classes and their shares or counts."""
    if isinstance(given, Mapping) or hasattr(given, "items"):  # also pandas' value_counts()
        return {str(name): float(share) for name, share in given.items()}
    if not isinstance(given, str | os.PathLike):
        raise WorkbenchError(f"{hints.option('prior')} takes shares by class, as in {{{classes[0]!r}: 0.2, …}}.")
    if given in TARGETS or not Path(given).is_file():
        return os.fspath(given)
    return tables.read_numbers_by_class(Path(given), classes)


def prior_of(run: StoredRun) -> Floats:
    """The run's prior, with 0 for a class without training images, which no correction boosts."""
    if run.prior is None:
        raise WorkbenchError(
            f"Run {run.name!r} has no training counts, so its prior is unknown. "
            f"Import it again with {hints.option('train_counts')}."
        )
    return run.prior if run.train_counts is None else np.where(run.train_counts > 0, run.prior, 0)


def has_operating_point(run: StoredRun) -> bool:
    """Whether `correct` set the run for a recall, a precision or costs."""
    return run.config.get("correction", {}).get("toward") in GOALS


def refuse_operating_point(run: StoredRun) -> None:
    """Moving the prior of such a run would undo what it was set for."""
    if not has_operating_point(run):
        return
    goal, original = run.config["correction"]["toward"], run.config["corrects"]
    if goal == "recall":
        fix = f"A recall holds whatever the class shares are. For other decisions, use {original!r}."
    else:
        options = f"{hints.option(goal)} and {hints.option('prior')}"
        fix = f"To set it for other class shares, give both {options} to {hints.call('correct', original)}."
    raise WorkbenchError(f"Run {run.name!r} is set for its {goal}, which another prior would undo. {fix}")


def shift(run: StoredRun, target: Target, logits: Floats, strength: float = 1.0) -> Floats:
    """What to add to the logits to go `strength` of the way to the target. "estimate" reads the shares off `logits`."""
    refuse_operating_point(run)
    prior = prior_of(run)
    if not np.isfinite(strength):
        raise WorkbenchError(f"The strength must be a number, not {strength}.")
    amounts = strength * (np.log(np.maximum(shares(run, target, logits), SMALLEST_SHARE)) - log_prior(prior))
    # Only differences between classes count. A class without training images never gains on any other.
    amounts = np.where(prior > 0, amounts, amounts[prior > 0].min())
    relative: Floats = amounts - amounts.min()
    return relative


def shares(run: StoredRun, target: Target, logits: Floats) -> Floats:
    if isinstance(target, Mapping):
        for stranger in target.keys() - set(run.classes):
            raise unknown("class", stranger, run.classes)
        if missing := [name for name in run.classes if name not in target]:
            raise WorkbenchError(f"These classes have no share: {examples(missing)}. Give 0 for one that never occurs.")
        mass: Floats = np.array([target[name] for name in run.classes], np.float64)
        if not (np.isfinite(mass).all() and (mass >= 0).all() and mass.any()):
            raise WorkbenchError("Class shares must be numbers of at least 0, and not all 0.")
    elif target == "uniform":
        mass = np.ones(len(run.classes))
    elif target == "train":
        if run.train_counts is None:
            raise WorkbenchError(f"Run {run.name!r} has no training images whose shares could be used.")
        mass = run.train_counts.astype(np.float64)
    elif target == "estimate":
        mass = estimate_shares(logits, prior_of(run))
    else:
        raise unknown("prior", target, TARGETS, "A file of classes and shares works too.")
    scaled: Floats = mass / mass.sum()
    return scaled


def estimate_shares(logits: Floats, prior: Floats, tolerance: float = 1e-7, weights: Floats | None = None) -> Floats:
    """The class shares of unlabelled images, by expectation maximisation (Saerens et al., 2002). `weights` sum to 1."""
    each = 1 / len(logits) if weights is None else weights
    likelihood = logits - log_prior(prior)
    likelihood = np.exp(likelihood - likelihood.max(axis=1, keepdims=True))
    estimate: Floats = (prior > 0) / (prior > 0).sum()
    for _ in range(1000):
        before, estimate = estimate, estimate * (each / (likelihood @ estimate + 1e-300) @ likelihood)
        if np.abs(estimate - before).max() < tolerance:
            break
    return estimate


def stored_logits(reader: Reader, run: StoredRun, split: str) -> runs.Scored | None:
    """A run's predictions on a split, or None if it has none there."""
    rows = reader.sql("SELECT image_id, label, logits FROM predictions_of(?, split := ?)", [run.name, split])
    if rows["logits"].has_nulls():
        raise WorkbenchError(f"Run {run.name!r} has no logits to correct.")
    return runs.Scored(rows.drop("logits"), vectors.matrix(rows["logits"])) if len(rows) else None


def stored_folds(reader: Reader, run: StoredRun) -> list[runs.Fold]:
    """A cross-validated run's folds from 1, each with its own validation predictions."""

    def by_fold(table: str) -> dict[int, runs.Scored]:
        rows = reader.sql(f"SELECT fold, image_id, label, logits FROM {table} WHERE run_id = ?", [run.run_id])
        parts = rows.partition_by("fold", as_dict=True, include_key=False).items()
        return {fold: runs.Scored(part.drop("logits"), vectors.matrix(part["logits"])) for (fold,), part in parts}

    held_out = by_fold("fold_validation_predictions")
    return [runs.Fold(fold, scored, held_out.get(fold)) for fold, scored in sorted(by_fold("fold_predictions").items())]


def preferred(run: StoredRun, scored: runs.Scored | None, shift_at: Callable[[float], Floats]) -> float | None:
    """The point of GRID whose shift has the best balanced accuracy on validation, or None without validation.

    Among equals it is the one nearest to 1, which is right for a calibrated model.
    """
    if scored is None:
        return None
    labels, logits = validation.positions(scored.images["label"], run.classes), np.asarray(scored.logits)
    worth = 1 / np.bincount(labels)[labels]

    def score(point: float) -> float:
        return round(float(worth[(logits + shift_at(point).astype(np.float32)).argmax(axis=1) == labels].sum()), 9)

    return max(sorted(GRID, key=lambda point: abs(point - 1)), key=score)


def preferred_strength(run: StoredRun, scored: runs.Scored | None) -> float | None:
    """How far toward uniform shares validation would go."""
    step = shift(run, "uniform", np.empty(0))
    return preferred(run, scored, lambda strength: strength * step)
