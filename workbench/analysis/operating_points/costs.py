"""The shift of a run's logits that makes its mistakes cheapest, chosen on validation logits."""

import numpy as np
from scipy import optimize, special

from workbench.analysis.priors import SMALLEST_SHARE
from workbench.arrays import Floats, Integers
from workbench.sampling.remedies import log_prior

ROUNDS = 10  # over all classes, at most
CLEAR_GAIN = 2.5  # standard errors. Above the usual 2, since the gain is the best of many thresholds
FLOOR = 50.0  # logits further below an image's highest are taken for this far


def best_shift(logits: Floats, labels: Integers, prior: Floats, shares: Floats, costs: Floats) -> Floats:
    """For `costs[label, predicted]`, logits that assume `prior`, and images that come in `shares`.

    With a few images of a class, the shift that is cheapest on them follows their luck. So the logits are calibrated,
    and the shift has the least expected cost under those probabilities. The labels move it only for a clear gain.
    """
    logits = logits.astype(np.float64)
    counts = np.bincount(labels, minlength=len(prior))
    weights = shares[labels] / counts[labels]
    scale, bias = calibration(logits, labels, prior)
    bias = bias + np.log(np.maximum(shares, SMALLEST_SHARE))
    regrets = costs - costs.diagonal()[:, None]
    # Bayes' rule, if a class's misses all cost the same.
    misses = regrets.sum(axis=1) / (len(prior) - 1)
    shift = (bias + np.log(np.maximum(misses / misses.max(), SMALLEST_SHARE))) / scale
    shift = np.where(prior > 0, shift, shift[prior > 0].min())
    if not np.allclose(regrets + np.diag(misses), misses[:, None]):
        expected = special.softmax(scale * logits + bias, axis=1) @ regrets
        shift = _descend(logits, weights[:, None] * expected, shift, prior, 0)
    shift = _descend(logits, weights[:, None] * regrets[labels], shift, prior, CLEAR_GAIN)
    relative: Floats = shift - shift.min()
    return relative


def calibration(logits: Floats, labels: Integers, prior: Floats) -> tuple[float, Floats]:
    """The scale and biases that make softmax(scale × logits + bias) the probabilities under equal class shares.

    The log of the scale and each bias have a standard normal prior around what calibrated logits would need.
    """
    known = prior[labels] > 0
    assumed, counts = log_prior(prior), np.bincount(labels[known], minlength=len(prior))
    even = logits[known] - assumed
    even, rows = np.maximum(even - even.max(axis=1, keepdims=True), -FLOOR), (np.arange(known.sum()), labels[known])
    seen = np.log(counts + 0.5)

    def loss(point: Floats) -> tuple[float, Floats]:
        logs = special.log_softmax(np.exp(point[0]) * even + point[1:] + seen, axis=1)
        errors = np.exp(logs)
        errors[rows] -= 1
        slope = np.r_[np.exp(point[0]) * np.vdot(errors, even), errors.sum(axis=0)]
        return point @ point / 2 - logs[rows].sum(), point + slope

    bounds = [(-7, 7)] + [(None, None)] * len(prior)
    point = optimize.minimize(loss, np.zeros(len(prior) + 1), jac=True, bounds=bounds, options={"maxiter": 50}).x
    scale = float(np.exp(point[0]))
    return scale, point[1:] - scale * assumed


def _descend(logits: Floats, paid: Floats, shift: Floats, prior: Floats, least_gain: float) -> Floats:
    """Move one class at a time to its cheapest threshold. Calling image i class c costs `paid[i, c]`."""
    shift, rows = shift.copy(), np.arange(len(logits))
    leaders = _two_highest(logits + shift)
    for _ in range(ROUNDS):
        before = shift.copy()
        for position in np.flatnonzero(prior > 0):
            rival = np.where(leaders[:, 0] == position, leaders[:, 1], leaders[:, 0])
            needed = logits[rows, rival] + shift[rival] - logits[:, position]  # the shift from which it wins the image
            step = _step(needed - shift[position], paid[:, position] - paid[rows, rival], least_gain)
            if step:
                shift[position] += step
                second = leaders[:, 1]
                touched = (leaders == position).any(axis=1)
                touched |= logits[:, position] + shift[position] > logits[rows, second] + shift[second]
                leaders[touched] = _two_highest(logits[touched] + shift)
        if (shift == before).all():
            break
    return shift


def _step(needed: Floats, extra: Floats, least_gain: float) -> float:
    """The cheapest step whose gain is over `least_gain` standard errors. Past `needed`, an image costs `extra` more."""
    order = np.argsort(needed)
    needed, now = needed[order], int((needed < 0).sum())
    totals, squares = (np.r_[0, np.cumsum(each[order])] for each in (extra, extra**2))
    gains, errors = totals[now] - totals, np.sqrt(np.abs(squares - squares[now]))
    edges = np.r_[needed[0] - 1, needed, needed[-1] + 1]
    gains[(np.diff(edges) < 1e-5) | (gains <= least_gain * errors + 1e-9 * np.abs(extra).sum())] = 0
    best = gains.argmax()
    return float(edges[best : best + 2].mean()) if gains[best] else 0.0


def _two_highest(logits: Floats) -> Integers:
    return np.argpartition(-logits, 1, axis=1)[:, :2]
