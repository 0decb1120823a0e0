"""The job that moves a run's prior and stores the result as a new run."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from workbench import hints
from workbench.analysis import diagnosis, prior_scale, priors
from workbench.arrays import Floats
from workbench.errors import WorkbenchError
from workbench.store import Reader, Store, runs
from workbench.store.runs import StoredRun


def correct(
    store: Store, name: str, prior: Any, strength: float | None, balance: float | None, naming: runs.Naming
) -> str:
    """Go `strength` of the way to `prior`, or all the way to the shares at the slider's setting `balance`."""
    started = time.perf_counter()
    with store.read() as reader:
        run = runs.get(reader, name)
        own = priors.prior_of(run)
        test, held_out = (priors.stored_logits(reader, run, split) for split in ("test", "validation"))
        if balance is None:
            target, correction = _toward_prior(reader, run, priors.read_target(prior, run.classes), strength)
        elif prior == "uniform" and strength is None:
            target, correction = _toward_balance(reader, run, float(balance))
        else:
            others = f"{hints.option('prior')} and {hints.option('strength')}"
            raise WorkbenchError(f"{hints.option('balance')} gives the class shares by itself. Leave out {others}.")
    if test is None or test.logits is None:
        raise WorkbenchError(
            f"Run {name!r} has no labelled images to score a correction on. {hints.call('predict')} takes "
            f"{hints.option('prior')} by itself."
        )
    amounts = priors.shift(run, target, test.logits, correction["strength"])
    if correction["strength"] == 0:
        chosen = "Validation prefers a strength of 0, which" if strength is None else "A strength of 0"
        raise WorkbenchError(f"{chosen} leaves {name!r} as it is, so there is nothing to store.")
    if amounts.max() < 1e-9:
        raise WorkbenchError(f"Run {name!r} already assumes these class shares, so there is nothing to correct.")
    mass = own * np.exp(amounts - amounts.max())
    result = runs.Result(
        _plan(run, correction, amounts),
        run.classes,
        _shifted(test, amounts),
        time.perf_counter() - started,
        held_out and _shifted(held_out, amounts),
        run.train_counts,
        mass / mass.sum(),
        findings={"corrects": name},
        weights=runs.load_weights(store, run) if run.weights_file else None,
        test_images_hash=run.test_images_hash,
    )
    [saved] = runs.save(store, [result], naming)
    diagnosis.diagnose(store, saved)
    return saved


def _toward_prior(
    reader: Reader, run: StoredRun, target: priors.Target, strength: float | None
) -> tuple[priors.Target, dict[str, Any]]:
    """Without a `strength`, validation chooses it toward uniform, and else it is 1."""
    set_by = "hand"
    if strength is None:
        if run.config.get("correction", {}).get("toward") == target:
            raise WorkbenchError(
                f"Run {run.name!r} is already corrected toward {target}. Pass {hints.option('strength')} to go further."
            )
        preferred = priors.preferred_strength(reader, run) if target == "uniform" else None
        strength, set_by = (1.0, "default") if preferred is None else (preferred, "validation")
    toward = target if isinstance(target, str) else "given"
    return target, {"toward": toward, "strength": float(strength), "set_by": set_by}


def _toward_balance(reader: Reader, run: StoredRun, setting: float) -> tuple[priors.Target, dict[str, Any]]:
    if not 0 <= setting <= 2:
        raise WorkbenchError(f"{hints.option('balance')} must be from 0 to 2, not {setting:g}.")
    set_by = "validation" if setting == prior_scale.preferred_setting(reader, run) else "hand"
    correction = {"toward": "balance", "strength": 1.0, "set_by": set_by, "balance": setting}
    return prior_scale.shares(run, setting), correction


def _plan(run: StoredRun, correction: dict[str, Any], amounts: Floats) -> runs.Plan:
    # `logit_shift` is what separates the stored logits from those of the weights.
    settings = run.config | {
        "correction": {"of": run.settings_hash} | correction,
        "logit_shift": (amounts + run.config.get("logit_shift", 0)).tolist(),
    }
    name = f"{run.name}/{correction['toward']}-{correction.get('balance', correction['strength']):g}"
    kind = "head" if run.kind == "sweep" else run.kind
    return runs.Plan(
        name, run.dataset, run.revision, kind, run.model, run.encoder, run.imbalance, "post-hoc", run.seed, settings
    )


def _shifted(scored: runs.Scored, amounts: Floats) -> runs.Scored:
    assert scored.logits is not None
    return replace(scored, logits=scored.logits + amounts)
