"""Suspected label errors: images that a linear head which never trained on them puts in another class."""

from dataclasses import dataclass

import numpy as np
import torch

from workbench.arrays import Floats, Integers, Mask
from workbench.heads import linear
from workbench.heads.matrix import Examples
from workbench.sampling import remedies, thinning
from workbench.sampling.remedies import ABSENT, log_prior

# Uncorrected, a head blames rare classes for being rare. Fully corrected, it blames every image of a common class that
# looks a little like a rare one. On planted errors, the middle ranks better than either end.
RANKING_STRENGTH = 0.5
CLEANER_C = 3  # wrong labels make validation choose a stronger penalty than the others need
FEWEST_KEPT, SHARE_KEPT = 10, 0.1  # of a class, however doubtful. Most labels of a rare class may be strays


@dataclass(frozen=True)
class Verdicts:
    """Per image, the log-odds of its label against its strongest rival, or NaN where no head knows its class."""

    margins: Floats
    rivals: Integers


def judge(train: Examples, test_vectors: Floats, test_labels: Integers, device: torch.device) -> Verdicts:
    """Verdicts on the training images, out of fold, and then on the test images, by a head of all training images.

    A head learns mistakes that are systematic, so it is fitted twice: the second time without the first one's suspects.
    Those were picked by heads that knew the other folds' labels, so a margin leans a little toward its label. It ranks
    planted errors better than a strictly nested fit does, but is no estimate of accuracy.
    """
    balanced, plain = remedies.named("post-hoc"), remedies.named("none")
    counts, held_out = train.counts(), train.held_out
    [first] = linear.fit(train, [balanced], None, device)
    margins, rivals = np.full(len(train.labels), np.nan), np.zeros(len(train.labels), np.int64)
    head = first.head
    if first.validation_logits is not None:
        margins[held_out] = _margins(first.validation_logits + _lean(counts), train.labels[held_out]).margins
        problem, trusted = linear.Problem(train, device), _trusted(margins, train.labels)
        weights = [problem.weights(plain, trusted, fold) for fold in (*train.fold_numbers, None)]
        cs = [CLEANER_C * first.findings["C"]] * len(weights)
        (*heads, head), _ = problem.solve(weights, cs, None, linear.SEARCH_TOLERANCE)
        second = verdicts(train.out_of_fold(heads), train.labels[held_out], counts)
        margins[held_out], rivals[held_out] = second.margins, second.rivals
    test = verdicts(head.logits(test_vectors), test_labels, counts)
    return Verdicts(np.r_[margins, test.margins], np.r_[rivals, test.rivals])


def verdicts(balanced_logits: Floats, labels: Integers, counts: Integers) -> Verdicts:
    """A margin is negative only if another class wins under equal class shares too, so rarity alone never accuses."""
    equal, leaning = _margins(balanced_logits, labels), _margins(balanced_logits + _lean(counts), labels)
    cleared = equal.margins >= 0
    return Verdicts(np.where(cleared, equal.margins, leaning.margins), np.where(cleared, equal.rivals, leaning.rivals))


def _lean(counts: Integers) -> Floats:
    return ((1 - RANKING_STRENGTH) * log_prior(counts)).astype(np.float32)


def _margins(logits: Floats, labels: Integers) -> Verdicts:
    rows, others = np.arange(len(labels)), logits.copy()
    own = logits[rows, labels]
    others[rows, labels] = -np.inf
    return Verdicts(np.where(own > ABSENT / 2, own - others.max(axis=1), np.nan), others.argmax(axis=1))


def _trusted(margins: Floats, labels: Integers) -> Mask:
    """The images that aren't suspects, and enough of the least doubtful others to leave every class some."""
    rank = thinning.ranks(labels, -margins)
    trusted: Mask = ~(margins < 0) | (rank < np.maximum(FEWEST_KEPT, SHARE_KEPT * np.bincount(labels))[labels])
    return trusted
