"""Gaussian discriminant analysis: class means and one shrunk covariance, in closed form, blended with the text."""

from dataclasses import dataclass
from itertools import product as combinations

import numpy as np
import torch

from workbench.arrays import Floats, Integers
from workbench.devices import product
from workbench.heads.matrix import ClassVectors, Examples, Fitted, Head, balanced_loss
from workbench.sampling.remedies import ABSENT, Remedy, log_prior
from workbench.sampling.thinning import shuffled_ranks

SHRINKAGES = (0.01, 0.1, 0.3, 0.6, 0.9)  # toward a sphere of the same total variance
IMAGE_WEIGHTS = (0.01, 0.03, 0.1, 0.2, 0.35, 0.6, 1.0)  # of the Gaussian logits, which are overconfident
TEXT_WEIGHTS = (0.0, 0.3, 1.0)  # of the zero-shot logits
CHOOSING_LOGITS = 2 * 10**6  # the settings are chosen on a sample of the held-out images of about this size
TEXT_WORTH = 16.0  # a class's text counts as this many images: about where few-shot CLIP catches up with zero-shot


@dataclass(frozen=True)
class _Moments:
    counts: Integers
    means: Floats  # (classes, d), around `centre` and in the eigenbasis
    centre: Floats
    variances: Floats
    basis: Floats


def fit(examples: Examples, text: ClassVectors | None, remedy: Remedy, device: torch.device) -> Fitted:
    """`text` is None for an encoder without a text tower."""
    folds, counts = examples.fold_numbers, examples.counts()
    *by_fold, whole = _moments(examples, device)
    setting, logits = (0.6, 0.1, 1.0 if text is not None else 0.0), None

    def prior(n: Integers) -> Floats:
        """A class that is known from its text alone counts as one image."""
        return remedy.prior(n if text is None else np.maximum(n, 1))

    def final(moments: _Moments) -> Head:
        return _head(moments, text, *setting).shifted(log_prior(prior(moments.counts)))

    if folds:
        losses, per_class = {}, max(len(folds), CHOOSING_LOGITS // (examples.class_count**2))
        kept = np.zeros(len(examples.labels), bool)
        kept[examples.held_out] = shuffled_ranks(examples.labels[examples.held_out], seed=0) < per_class
        sample = examples.holding_out(kept)
        labels, moments_of = sample.labels[sample.held_out], dict(zip(folds, by_fold, strict=True))
        for shrinkage in SHRINKAGES:
            # The logits are an affine function of the two weights, so three of them give all the others.
            base, seen, read = (
                sample.out_of_fold([_head(moments_of[fold], text, shrinkage, *weights) for fold in sample.fold_numbers])
                for weights in ((0, 0), (1, 0), (0, 1))
            )
            for a, b in combinations(IMAGE_WEIGHTS, TEXT_WEIGHTS if text is not None else [0.0]):
                losses[shrinkage, a, b] = balanced_loss(seen * a + read * b + base * (1 - a - b), labels)
        setting = min(losses, key=losses.__getitem__)
        logits = examples.out_of_fold([final(moments) for moments in by_fold])
    findings = dict(zip(("shrinkage", "image_weight", "text_weight"), setting, strict=True))
    return Fitted(final(whole), counts, prior(counts), logits, findings)


def _moments(examples: Examples, device: torch.device) -> list[_Moments]:
    """The moments without each fold and then with all images, from one pass over the vectors."""
    views, _, width = examples.vectors.shape
    centre = examples.vectors[0].mean(axis=0)
    parts = {}
    for fold in np.unique(examples.folds):
        sums, gram = torch.zeros(examples.class_count, width).double(), torch.zeros(width, width).double()
        rows = np.flatnonzero(examples.folds == fold)
        for block in np.array_split(rows, -(-len(rows) // 8192)):
            x = torch.from_numpy(examples.vectors[:, block] - centre)
            sums.index_add_(0, torch.from_numpy(examples.labels[block]), x.mean(dim=0).double())
            flat = x.flatten(0, 1).to(device).T
            gram += product(flat, flat).cpu() / views
        parts[int(fold)] = sums.numpy(), gram.numpy()
    results = []
    for left_out in (*examples.fold_numbers, None):
        counts = examples.counts(left_out)
        totals, scatter = (np.sum([part[i] for fold, part in parts.items() if fold != left_out], 0) for i in (0, 1))
        means = totals / np.maximum(counts, 1)[:, None]
        freedom = counts.sum() - (counts > 0).sum()
        # With one image per class there is no spread within classes, and the total spread stands in.
        covariance = (scatter - totals.T @ means) / freedom if freedom else scatter / counts.sum()
        variances, basis = np.linalg.eigh(covariance)
        results.append(_Moments(counts, means @ basis, centre, np.maximum(variances, 0), basis))
    return results


def _head(
    moments: _Moments, text: ClassVectors | None, shrinkage: float, image_weight: float, text_weight: float
) -> Head:
    counts, dtype = moments.counts, moments.centre.dtype
    variances = (1 - shrinkage) * moments.variances + shrinkage * max(moments.variances.mean(), 1e-10)
    whitened = moments.means / variances
    # The noise in a mean of n images adds this much to its squared distance, which would count against rare classes.
    noise = (moments.variances / variances).sum() / np.maximum(counts, 1)
    weight = whitened @ moments.basis.T
    bias = (noise - (whitened * moments.means).sum(axis=1)) / 2 - weight @ moments.centre
    matrix = image_weight * np.column_stack([weight, bias])
    if text is None:
        matrix[counts == 0] = 0
        matrix[counts == 0, -1] = ABSENT
    else:
        words = np.column_stack([text.zero_shot.weight, text.zero_shot.bias])
        matrix += text_weight * words
        # Text and image vectors lie too far apart to be averaged. So a scarce class borrows the logit of the
        # better known class whose text is nearest, plus the margin that the text gives it over that class.
        richer = counts[None, :] > 2 * counts[:, None]
        nearest = np.where(richer, text.vectors @ text.vectors.T, -np.inf).argmax(axis=1)
        lean = np.where(richer.any(axis=1), TEXT_WORTH / (TEXT_WORTH + counts), 0)[:, None]
        matrix = (1 - lean) * matrix + lean * (matrix[nearest] + words - words[nearest])
    return Head(matrix[:, :-1].astype(dtype), matrix[:, -1].astype(dtype))
