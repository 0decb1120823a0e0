"""The batch's class shares, corrected for the classifier's errors."""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy import sparse, special, stats

from workbench.analysis import priors
from workbench.analysis.drift import samples
from workbench.analysis.drift.samples import EXAMPLES, LEVEL, Measure, Rates
from workbench.arrays import Floats
from workbench.wording import percent, quoted

DRAWS = 1999
NAMED = 4  # classes
Z = special.ndtri(1 - LEVEL / 2)


def measure(training: pl.DataFrame, batch: pl.DataFrame, classes: list[str], counts: Floats) -> list[Measure]:
    """The test of all shares, and then a row for each class. `counts` are those of the training images."""
    held_out = training.drop_nulls("predicted").select("label", "predicted", "unit")
    # A class too small to hold an image out is taken to be recognised.
    lone = np.setdiff1d(np.flatnonzero(counts), held_out["label"])
    stand_ins = pl.DataFrame({"label": lone, "predicted": lone, "unit": -1 - lone})
    held_out = pl.concat([held_out, stand_ins], how="vertical_relaxed")
    usual, found = (_one_hot(each["predicted"], len(classes)) for each in (held_out, batch))
    rates = samples.rates(held_out, usual, found, counts)
    # Held-out predictions are those of other fits, which differ from the run's the more, the fewer images a class has.
    rates = replace(rates, usual_images=rates.usual_images / (1 + np.sqrt(np.count_nonzero(counts) / counts.sum())))
    p = samples.adjusted(min(rates.p_either().min() * len(classes), _p_of_all(rates)), tests=2)

    confusion = (_one_hot(held_out["label"], len(classes)).T @ usual).toarray()
    estimate, low, high = _corrected(confusion, rates.found, float(np.median(rates.found_images)))
    shares = counts / counts.sum()
    errors = np.where(estimate > shares, estimate - low, high - estimate) / Z
    distance = np.abs(estimate - shares) / np.sqrt(errors**2 + shares * (1 - shares) / counts.sum() + 1e-12)
    moved = (p <= LEVEL) & (distance >= min(distance.max(), special.ndtri(1 - LEVEL / 2 / len(classes))))
    named = [i for i in np.argsort(-np.abs(estimate - shares)) if moved[i]][:NAMED]
    changes = ", ".join(
        f"{quoted(classes[i])} is about {percent(estimate[i])} of the batch (in training {percent(shares[i])})"
        for i in named
    )
    grown = batch.filter(pl.col("predicted") == (estimate - shares).argmax())["path"].head(EXAMPLES).to_list()
    detail = f"The class shares have moved: {changes}." if named else None
    overall = Measure(
        "shares", "all classes", p_value=p, moved=p <= LEVEL, detail=detail, examples=grown if named else []
    )
    figures = np.c_[shares, estimate, low, high].round(6).tolist()
    rows = (replace(Measure("class", name, *figures[i]), moved=bool(moved[i])) for i, name in enumerate(classes))
    return [overall, *rows]


def _corrected(confusion: Floats, called: Floats, images: float) -> tuple[Floats, Floats, Floats]:
    """The likeliest shares given what the images are `called`, and the ends of their intervals.

    Those hold the errors of both samples, by the delta method. Each count gets a little more, since 0 has an error too.
    """
    identity = np.eye(len(called))
    sizes = confusion.sum(axis=1) + 0.5
    chances = (confusion + 0.5 * identity) / sizes[:, None]  # of each prediction, for each true class
    estimate = priors.estimate_shares(np.log(chances.T + 1e-300), np.ones(len(called)), weights=called)
    weights = estimate**2 / sizes
    covariance = (np.diag(called) - np.outer(called, called)) / images + np.diag(weights @ chances)
    covariance += identity * (2 / images**2 + (weights / sizes).sum()) - chances.T @ (weights[:, None] * chances)
    inverse = np.linalg.inv(chances.T + 1e-9 * identity)
    centre, reach = inverse @ called, Z * np.sqrt(np.abs(((inverse @ covariance) * inverse).sum(axis=1)))
    # One class that is seldom recognised would widen all intervals, as the inverse lets its share fall below 0. But a
    # class is called no less than share × recall, and no more than its share plus what any other class could add.
    (fewest, most), (least, greatest) = _interval(called, images), _interval(chances, sizes[:, None])
    added = (greatest * (1 - identity)).max(axis=0)
    low = np.maximum(centre - reach, (fewest - added) / (1 - added + 1e-9))
    high = np.minimum(centre + reach, most / (least.diagonal() + 1e-9))
    return estimate, np.clip(low, 0, estimate), np.clip(high, estimate, 1)


def _interval(shares: Floats, trials: Floats | float) -> tuple[Floats, Floats]:
    """Agresti and Coull's."""
    centre = (shares * trials + Z**2 / 2) / (trials + Z**2)
    reach = Z * np.sqrt(centre * (1 - centre) / (trials + Z**2))
    return (centre - reach).clip(0, 1), (centre + reach).clip(0, 1)


def _p_of_all(rates: Rates) -> float:
    """Pearson's statistic on both samples' predictions, against random splits. It sees many small changes."""
    before, now = (
        np.round(shares * np.median(images)).astype(np.int64)
        for shares, images in ((rates.usual, rates.usual_images), (rates.found, rates.found_images))
    )
    if not (before.any() and now.any()):
        return 1.0
    both = before + now
    drawn = stats.multivariate_hypergeom.rvs(both, now.sum(), size=DRAWS, random_state=np.random.default_rng(0))
    statistics = (np.vstack([now, drawn]) ** 2 / np.maximum(both, 1)).sum(axis=1)
    return float((statistics >= statistics[0] * (1 - 1e-12)).mean())


def _one_hot(positions: pl.Series, width: int) -> sparse.csr_array:
    return sparse.eye_array(width, format="csr")[positions.to_numpy()]
