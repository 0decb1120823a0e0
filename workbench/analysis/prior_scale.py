"""One scale for the class shares that a run assumes: 0 is its training shares, 1 is uniform, and 2 their inverse."""

from functools import partial

import numpy as np

from workbench.analysis import priors
from workbench.arrays import Floats
from workbench.errors import WorkbenchError
from workbench.sampling.remedies import log_prior
from workbench.store import Reader
from workbench.store.runs import Scored, StoredRun


def own_setting(run: StoredRun) -> float:
    """The setting nearest to the run's own prior: 0 without a remedy, 0.5 for inverse-sqrt, 1 if it is balanced."""
    counts, prior = _logs(run)
    trained = priors.prior_of(run) > 0
    if np.ptp(counts[trained]) == 0:
        raise WorkbenchError(f"Run {run.name!r} trained on classes of one size, so its prior has nowhere to move.")
    slope = np.polyfit(counts[trained], prior[trained], 1)[0]
    return min(priors.GRID, key=lambda setting: abs(1 - slope - setting))


def shares(run: StoredRun, setting: float) -> dict[str, float]:
    """The shares at a setting. The path leads through the run's own prior, even if that is no power of its counts."""
    counts, prior = _logs(run)
    stops = dict(sorted(({0.0: counts, 1.0: 0 * counts, 2.0: -counts} | {own_setting(run): prior}).items()))
    weights = [np.interp(setting, list(stops), only) for only in np.eye(len(stops))]
    mass = np.exp(np.dot(weights, list(stops.values())))
    return dict(zip(run.classes, (mass / mass.sum()).tolist(), strict=True))


def shift(run: StoredRun, setting: float) -> Floats:
    """What to add to the run's logits to reach a setting."""
    if setting == own_setting(run):
        return np.zeros(len(run.classes))
    return priors.shift(run, shares(run, setting), logits=np.empty(0))


def preferred_setting(reader: Reader, run: StoredRun) -> float | None:
    return preferred_on(run, priors.stored_logits(reader, run, "validation"))


def preferred_on(run: StoredRun, held_out: Scored | None) -> float | None:
    return priors.preferred(run, held_out, partial(shift, run))


def _logs(run: StoredRun) -> tuple[Floats, Floats]:
    priors.refuse_operating_point(run)
    prior = priors.prior_of(run)
    if run.train_counts is None:
        raise WorkbenchError(f"Run {run.name!r} has no training images whose shares could be used.")
    return log_prior(run.train_counts), log_prior(prior)
