"""When a classifier should say nothing: per-class confidence thresholds, chosen on validation predictions."""

import numpy as np
from scipy.special import softmax

from workbench import hints
from workbench.analysis import priors
from workbench.arrays import Floats, Integers
from workbench.errors import WorkbenchError
from workbench.sampling import validation
from workbench.store import Reader
from workbench.store.runs import Scored, StoredRun


def decide(logits: Floats) -> tuple[Integers, Floats]:
    """Each row's class position and its probability."""
    return logits.argmax(axis=1), softmax(logits.astype(np.float64), axis=1).max(axis=1)


def evidence(reader: Reader, run: StoredRun, min_precision: float) -> Scored:
    """The run's held-out or out-of-fold predictions. Fails if no threshold could be chosen."""
    if not 0 < min_precision < 1:
        raise WorkbenchError(
            f"{hints.option('min_precision')} is a fraction above 0 and below 1, such as 0.95, not {min_precision:g}."
        )
    if scored := priors.stored_logits(reader, run, "validation"):
        return scored
    raise WorkbenchError(
        f"Run {run.name!r} has no validation predictions to choose thresholds on, and test labels choose nothing. "
        f"Label more images and fit it again, or leave out {hints.option('min_precision')}."
    )


def dataset_shares(reader: Reader, run: StoredRun) -> Floats:
    """The class shares of the data set's training images, before any imbalance thinned them."""
    query = "SELECT class, sum(n) FROM class_counts WHERE dataset = ? AND split <> 'test' GROUP BY class"
    counts = dict(reader.sql(query, [run.dataset]).iter_rows())
    mass = np.array([counts.get(name, 0) for name in run.classes], np.float64)
    mass = mass if mass.any() else np.ones_like(mass)
    shares: Floats = mass / mass.sum()
    return shares


def for_run(run: StoredRun, scored: Scored, shift: Floats, shares: Floats, min_precision: float) -> Floats:
    """The thresholds for a run whose logits get `shift` added, on images that come in these class shares."""
    assert scored.logits is not None
    labels = validation.positions(scored.images["label"], run.classes)
    return thresholds(scored.logits + shift, labels, shares, min_precision)


def thresholds(logits: Floats, labels: Integers, shares: Floats, min_precision: float) -> Floats:
    """Per class, the lowest confidence from which its predictions are precise enough, or infinity if there is none.

    Precision depends on how often each class occurs, so the images are weighted to `shares`. The lowest threshold that
    just passes would be a lucky one, so a class is charged its errors, their standard deviation, and one error more.
    """
    predicted, confidence = decide(logits)
    weights = shares[labels] / np.bincount(labels)[labels]
    chosen = np.full(len(shares), np.inf)
    order = np.lexsort((-confidence, predicted))
    called, starts = np.unique(predicted[order], return_index=True)
    counts, mass = (np.bincount(labels, each, len(shares)) for each in (None, weights))
    for position, rows in zip(called, np.split(order, starts[1:]), strict=True):
        one_error = (mass.sum() - mass[position]) / max(1, len(labels) - counts[position])
        errors = weights[rows] * (labels[rows] != position)
        hits, charged = np.cumsum(weights[rows] - errors), np.cumsum(errors) + np.sqrt(np.cumsum(errors**2)) + one_error
        precise = hits >= min_precision * (hits + charged) * (1 - 1e-9)
        last_of_its_value = np.diff(confidence[rows], append=-1) < 0
        if (passing := rows[precise & last_of_its_value & (hits > 0)]).size:
            chosen[position] = confidence[passing[-1]]
    return chosen
