"""Moving a run's logits from the class shares that they assume to other shares."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from workbench import runs, tables, validation, vectors
from workbench.arrays import Floats
from workbench.errors import WorkbenchError, examples, unknown
from workbench.remedies import log_prior
from workbench.runs import Run
from workbench.store import Reader, Store

STRENGTHS = np.round(np.arange(0, 2.01, 0.05), 2)
SMALLEST_SHARE = 1e-9  # stands in for 0, whose logarithm can't be stored
TARGETS = ("uniform", "train", "estimate")
Target = str | Mapping[str, float]  # one of TARGETS, or a share or count per class


def read_target(text: str, classes: list[str]) -> Target:
    """The target that --prior names: a word from TARGETS, or a file of classes and their shares or counts."""
    if text in TARGETS or not Path(text).is_file():
        return text
    return tables.read_numbers_by_class(Path(text), classes)


def prior_of(run: Run) -> Floats:
    """The run's prior, with 0 for a class without training images, which no correction boosts."""
    if run.prior is None:
        raise WorkbenchError(
            f"Run {run.name!r} has no training counts, so its prior is unknown. Import it again with --train-counts."
        )
    return run.prior if run.train_counts is None else np.where(run.train_counts > 0, run.prior, 0)


def shift(run: Run, target: Target, logits: Floats, strength: float = 1.0) -> Floats:
    """What to add to the logits to go `strength` of the way to the target. "estimate" reads the shares off `logits`."""
    prior = prior_of(run)
    if not np.isfinite(strength):
        raise WorkbenchError(f"The strength must be a number, not {strength}.")
    amounts = strength * (np.log(np.maximum(shares(run, target, logits), SMALLEST_SHARE)) - log_prior(prior))
    # Only differences between classes count. A class without training images never gains on any other.
    amounts = np.where(prior > 0, amounts, amounts[prior > 0].min())
    relative: Floats = amounts - amounts.min()
    return relative


def shares(run: Run, target: Target, logits: Floats) -> Floats:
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


def stored_logits(reader: Reader, run: Run, split: str) -> runs.Scored | None:
    """A run's predictions on a split, or None if it has none there."""
    rows = reader.sql("SELECT image_id, label, logits FROM predictions_of(?, split := ?)", [run.name, split])
    if rows["logits"].has_nulls():
        raise WorkbenchError(f"Run {run.name!r} has no logits to correct.")
    return runs.Scored(rows.drop("logits"), vectors.matrix(rows["logits"])) if len(rows) else None


def preferred_strength(reader: Reader, run: Run) -> float | None:
    """The strength toward uniform with the best balanced accuracy on validation, or None without validation."""
    scored = stored_logits(reader, run, "validation")
    if scored is None or scored.logits is None:
        return None
    step = shift(run, "uniform", scored.logits)
    # Among equals, the first wins: the one nearest to 1, which is right for a calibrated model.
    strengths = sorted(STRENGTHS, key=lambda strength: abs(strength - 1))
    return float(strengths[best_shift(scored, run, [strength * step for strength in strengths])])


def best_shift(scored: runs.Scored, run: Run, shifts: Sequence[Floats]) -> int:
    """Which shift of the logits has the best balanced accuracy: the first among equals."""
    assert scored.logits is not None
    labels = validation.positions(scored.images["label"], run.classes)
    worth = 1 / np.bincount(labels)[labels]
    scores = [worth[(scored.logits + each.astype(np.float32)).argmax(axis=1) == labels].sum() for each in shifts]
    return int(np.argmax(np.round(scores, 9)))


def save_correction(
    store: Store,
    name: str,
    target: Target,
    strength: float | None,
    naming: runs.Naming = runs.DEFAULT_NAMING,
    *,
    described: Mapping[str, Any] | None = None,
) -> str:
    """Store a corrected copy of a run. Without a `strength`, validation chooses it toward uniform, and else it is 1.

    `described` replaces `toward`, `strength` or `set_by` in the record, for a caller that worked out the target itself.
    """
    started = time.perf_counter()
    with store.read() as reader:
        run = runs.get(reader, name)
        prior = prior_of(run)
        test, held_out = (stored_logits(reader, run, split) for split in ("test", "validation"))
        set_by = "hand"
        if strength is None and run.config.get("correction", {}).get("toward") == target:
            raise WorkbenchError(f"Run {name!r} is already corrected toward {target}. Pass --strength to go further.")
        if strength is None:
            preferred = preferred_strength(reader, run) if target == "uniform" else None
            strength, set_by = (1.0, "default") if preferred is None else (preferred, "validation")
    assert test is not None and test.logits is not None
    amounts = shift(run, target, test.logits, strength)
    if strength == 0:
        chosen = "Validation prefers a strength of 0, which" if set_by == "validation" else "A strength of 0"
        raise WorkbenchError(f"{chosen} leaves {name!r} as it is, so there is nothing to store.")
    if amounts.max() < 1e-9:
        raise WorkbenchError(f"Run {name!r} already assumes these class shares, so there is nothing to correct.")

    def corrected(scored: runs.Scored) -> runs.Scored:
        assert scored.logits is not None
        return replace(scored, logits=scored.logits + amounts)

    toward = target if isinstance(target, str) else "given"
    correction = {
        "of": run.settings_hash,
        "toward": toward,
        "strength": strength,
        "set_by": set_by,
        **(described or {}),
    }
    # `logit_shift` is what separates the stored logits from those of the weights.
    settings = run.config | {
        "correction": correction,
        "logit_shift": (amounts + run.config.get("logit_shift", 0)).tolist(),
    }
    kind = "head" if run.kind == "sweep" else run.kind
    plan = runs.Plan(
        f"{name}/{correction['toward']}-{correction['strength']:g}", run.dataset, run.revision, kind, run.model,
        run.encoder, run.imbalance, "post-hoc", run.seed, settings,
    )  # fmt: skip
    mass = prior * np.exp(amounts - amounts.max())
    result = runs.Result(
        plan,
        run.classes,
        corrected(test),
        time.perf_counter() - started,
        held_out and corrected(held_out),
        run.train_counts,
        mass / mass.sum(),
        findings={"corrects": name},
        weights=runs.load_weights(store, run) if run.weights_file else None,
        test_images_hash=run.test_images_hash,
    )
    return runs.save(store, [result], naming)[0]
