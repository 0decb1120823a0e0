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


def shift(run: StoredRun, target: Target, logits: Floats, strength: float = 1.0) -> Floats:
    """What to add to the logits to go `strength` of the way to the target. "estimate" reads the shares off `logits`."""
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


def estimate_shares(logits: Floats, prior: Floats, tolerance: float = 1e-7) -> Floats:
    """The class shares of unlabelled images, by expectation maximisation (Saerens et al., 2002)."""
    likelihood = logits - log_prior(prior)
    likelihood = np.exp(likelihood - likelihood.max(axis=1, keepdims=True))
    estimate: Floats = (prior > 0) / (prior > 0).sum()
    for _ in range(1000):
        before, estimate = estimate, estimate * (1 / (likelihood @ estimate + 1e-300) @ likelihood) / len(logits)
        if np.abs(estimate - before).max() < tolerance:
            break
    return estimate


def stored_logits(reader: Reader, run: StoredRun, split: str) -> runs.Scored | None:
    """A run's predictions on a split, or None if it has none there."""
    rows = reader.sql("SELECT image_id, label, logits FROM predictions_of(?, split := ?)", [run.name, split])
    if rows["logits"].has_nulls():
        raise WorkbenchError(f"Run {run.name!r} has no logits to correct.")
    return runs.Scored(rows.drop("logits"), vectors.matrix(rows["logits"])) if len(rows) else None


def preferred(reader: Reader, run: StoredRun, shift_at: Callable[[float], Floats]) -> float | None:
    """The point of GRID whose shift has the best balanced accuracy on validation, or None without validation.

    Among equals it is the one nearest to 1, which is right for a calibrated model.
    """
    if (scored := stored_logits(reader, run, "validation")) is None:
        return None
    labels, logits = validation.positions(scored.images["label"], run.classes), np.asarray(scored.logits)
    worth = 1 / np.bincount(labels)[labels]

    def score(point: float) -> float:
        return round(float(worth[(logits + shift_at(point).astype(np.float32)).argmax(axis=1) == labels].sum()), 9)

    return max(sorted(GRID, key=lambda point: abs(point - 1)), key=score)


def preferred_strength(reader: Reader, run: StoredRun) -> float | None:
    """How far toward uniform shares validation would go."""
    step = shift(run, "uniform", np.empty(0))
    return preferred(reader, run, lambda strength: strength * step)
