"""Suspected label errors: images that a linear head which never trained on them puts in another class."""

import numpy as np
import torch

from workbench.arrays import Floats, Integers, Mask
from workbench.heads import label_noise, linear
from workbench.heads.label_noise import LabelNoise
from workbench.heads.matrix import Examples
from workbench.sampling import remedies, thinning
from workbench.sampling.remedies import ABSENT

CLEANER_C = 3  # wrong labels make validation choose a stronger penalty than the others need
FEWEST_KEPT, SHARE_KEPT = 10, 0.1  # of a class, however doubtful. Most labels of a rare class may be strays
# The estimate misses errors that look like hard images, so at least these of the losing labels are listed.
FEWEST_LISTED, SHARE_LISTED = 10, 1 / 3
NARROW = -0.7  # a margin at which the rival is twice as likely. Narrower ones are mostly hard images, and never listed


def judge(train: Examples, test_vectors: Floats, test_labels: Integers, device: torch.device) -> LabelNoise:
    """Verdicts on the training images, out of fold, and then on the test images, by a head of all training images.

    A head learns mistakes that are systematic, so it is fitted twice: the second time without the labels that lost.
    Those were picked by heads that knew the other folds' labels, so a margin leans a little toward its label. It ranks
    planted errors better than a strictly nested fit does, but is no estimate of accuracy.
    """
    balanced, plain = remedies.named("post-hoc"), remedies.named("none")
    counts, held_out = train.counts(), train.held_out
    [first] = linear.fit(train, [balanced], None, device)
    logits = np.full((len(train.labels) + len(test_labels), train.class_count), ABSENT, np.float32)
    head = first.head
    if first.validation_logits is not None:
        margins = np.full(len(train.labels), np.nan)
        margins[held_out], _ = label_noise.margins(first.validation_logits, train.labels[held_out], counts)
        problem, trusted = linear.Problem(train, device), _trusted(margins, train.labels)
        weights = [problem.weights(plain, trusted, fold) for fold in (*train.fold_numbers, None)]
        cs = [CLEANER_C * first.findings["C"]] * len(weights)
        (*heads, head), _ = problem.solve(weights, cs, None, linear.SEARCH_TOLERANCE)
        logits[held_out] = train.out_of_fold(heads)
    logits[len(train.labels) :] = head.logits(test_vectors)
    return label_noise.estimate(logits, np.r_[train.labels, test_labels], counts)


def cut(found: LabelNoise) -> float:
    """The margin under which the audit lists an image."""
    losing = np.sort(found.margin[found.margin < 0])
    fewest = max(FEWEST_LISTED, round(SHARE_LISTED * len(losing)))
    return min(max(found.cut, float(losing[fewest]) if len(losing) > fewest else 0), NARROW)


def _trusted(margins: Floats, labels: Integers) -> Mask:
    """The images whose label won, and enough of the least doubtful others to leave every class some."""
    rank = thinning.ranks(labels, -margins)
    trusted: Mask = ~(margins < 0) | (rank < np.maximum(FEWEST_KEPT, SHARE_KEPT * np.bincount(labels))[labels])
    return trusted
