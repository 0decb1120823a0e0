"""How the recall of some classes grows with their number of training images."""

from dataclasses import dataclass

import numpy as np
import torch

from workbench.arrays import Floats, Integers, Mask
from workbench.heads import linear
from workbench.heads.matrix import Examples
from workbench.sampling import remedies, thinning

FRACTIONS = (0.25, 0.5)
SEEDS = 5
TOLERANCE = 2e-4  # tight enough that a warm start forgets the images that were taken away


@dataclass(frozen=True)
class Point:
    fraction: float
    seed: int
    train_counts: Floats  # per class, averaged over the folds
    correct: Mask  # per held-out image


def measure(examples: Examples, thinned: Integers, c: float | None, device: torch.device) -> list[Point]:
    """Prior-corrected linear heads, with all images and with a fraction of those of the `thinned` classes."""
    plain, folds = remedies.named("none"), examples.fold_numbers
    c = c or linear.fit(examples, [plain], None, device)[0].findings["C"]
    problem = linear.Problem(examples, device)
    held_labels = examples.labels[examples.held_out]

    def keeps(fraction: float, seed: int, fold: int) -> Mask:
        rows = np.flatnonzero(examples.folds != fold)
        labels = examples.labels[rows]
        allowed = np.ceil(
            examples.counts(fold) * np.where(np.isin(np.arange(examples.class_count), thinned), fraction, 1)
        )
        kept = np.zeros(len(examples.labels), bool)
        kept[rows] = thinning.shuffled_ranks(labels, seed) < allowed[labels]
        return kept

    points, start = [], None
    for fraction, seeds in [(1.0, 1), *((fraction, SEEDS) for fraction in reversed(FRACTIONS))]:
        masks = [keeps(fraction, seed, fold) for seed in range(seeds) for fold in folds]
        weights = [problem.weights(plain, mask) for mask in masks]
        heads, solution = problem.solve(weights, [c] * len(masks), start, TOLERANCE)
        start = solution.state.repeat(SEEDS // seeds, 1, 1)
        for seed in range(seeds):
            own = slice(seed * len(folds), (seed + 1) * len(folds))
            counts = np.mean([np.bincount(examples.labels[m], minlength=examples.class_count) for m in masks[own]], 0)
            points.append(Point(fraction, seed, counts, examples.out_of_fold(heads[own]).argmax(axis=1) == held_labels))
    return points
