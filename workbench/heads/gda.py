"""Gaussian discriminant analysis: class means and one shrunk covariance, in closed form, blended with the text."""

import math
from dataclasses import dataclass
from itertools import product as combinations

import numpy as np
import torch

from workbench.arrays import Floats, Integers
from workbench.devices import product
from workbench.heads.matrix import ClassVectors, Examples, Fitted, Head, balanced_loss, choosing_sample, effective_count
from workbench.sampling.remedies import ABSENT, Remedy, log_prior

SHRINKAGES = (0.01, 0.1, 0.3, 0.6, 0.9)  # toward a sphere of the same total variance
IMAGE_WEIGHTS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.35, 0.6, 1.0)  # of the Gaussian logits, which are overconfident
TEMPERINGS = (0.0, 0.1, 0.3, 1.0)  # of the zero-shot logits alone
TEXT_SHARES = (0.0, 0.3, 1.0)  # of the tempered zero-shot logits, beside the Gaussian ones
# The rest were tuned on small and lopsided subsets of real photos, with fitting and with misleading texts.
LEAST_SIGNAL = 0.05  # the spread between classes that is assumed at least, as a share of that within one
USUAL_SPREAD = 5.0  # image weight × dimensions. It falls to 1 beside a text that explains every label
IMAGE_PULL, TEXT_PULL = 0.5, 4.0  # toward the usual weights, in nats, so that a few held-out images don't decide alone
UNJUDGED_PULL = 8.0  # more, for the share of classes that have no held-out image
TEXT_WORTH = 8.0  # in images of a class, of a text that explains every label
BY_CHANCE = 0.2  # a text that explains less of the labels loses its weight in proportion


@dataclass(frozen=True)
class _Moments:
    counts: Integers
    means: Floats  # (classes, d), around `centre` and in the eigenbasis
    centre: Floats
    variances: Floats
    basis: Floats


@dataclass(frozen=True)
class WeighedText:
    """Class vectors, and how far the training labels bear them out."""

    classes: ClassVectors
    weight: float  # at which the zero-shot logits alone fit the labels
    explained: float  # the share of chance's loss that they then remove

    @property
    def worth(self) -> float:
        """As many images as tell as much about a class."""
        return TEXT_WORTH * self.explained**2


def fit(examples: Examples, class_vectors: ClassVectors | None, remedy: Remedy, device: torch.device) -> Fitted:
    """`class_vectors` is None for an encoder without a text tower."""
    *by_fold, whole = _moments(examples, device)
    text = weigh(class_vectors, examples) if class_vectors else None
    usual_image = min(1, USUAL_SPREAD ** (1 - text.explained if text else 1) / examples.vectors.shape[2])
    usual = usual_image, text.weight if text else 0.0
    setting = _choose(examples, by_fold, text, *usual) if by_fold else (max(SHRINKAGES), *usual)

    def prior(n: Integers) -> Floats:
        """A class that is known from its text alone counts as one image."""
        return remedy.prior(n if text is None else np.maximum(n, 1))

    def final(moments: _Moments) -> Head:
        return _head(moments, text, *setting).shifted(log_prior(prior(moments.counts)))

    logits = examples.out_of_fold([final(moments) for moments in by_fold]) if by_fold else None
    findings = dict(zip(("shrinkage", "image_weight", "text_weight"), setting, strict=True))
    findings |= {"text_worth": text.worth} if text else {}
    return Fitted(final(whole), whole.counts, prior(whole.counts), logits, findings)


def weigh(class_vectors: ClassVectors, examples: Examples) -> WeighedText:
    """The text never trained, so every image can judge it, even the only one of its class."""
    rows = choosing_sample(examples, np.arange(len(examples.labels)))
    logits, labels = class_vectors.zero_shot.logits(examples.scored(rows)), examples.labels[rows]
    losses = np.array([balanced_loss(tempering * logits, labels) for tempering in TEMPERINGS])
    likelihoods = np.exp(effective_count(labels) * (losses.min() - losses))
    explained = float(1 - losses.min() / losses[0])
    weight = float(np.average(TEMPERINGS, weights=likelihoods)) * min(1, explained / BY_CHANCE)
    return WeighedText(class_vectors, weight, explained)


def _choose(
    examples: Examples, by_fold: list[_Moments], text: WeighedText | None, usual_image: float, usual_text: float
) -> tuple[float, float, float]:
    """The shrinkage, image weight and text weight that the held-out images make most probable."""
    sample = examples.holding_out(
        np.isin(np.arange(len(examples.labels)), choosing_sample(examples, examples.held_out))
    )
    labels, moments_of = sample.labels[sample.held_out], dict(zip(examples.fold_numbers, by_fold, strict=True))
    costs, images = {}, effective_count(labels)
    # A large image weight drowns the classes that rely on their text, which held-out images of others can't show.
    unjudged = 1 - len(np.unique(labels)) / examples.class_count
    image_pull = IMAGE_PULL + UNJUDGED_PULL * unjudged * (text.explained if text else 0)
    for shrinkage in SHRINKAGES:
        # The logits are an affine function of the two weights, so three of them give all the others.
        base, seen, read = (
            sample.out_of_fold([_head(moments_of[fold], text, shrinkage, *weights) for fold in sample.fold_numbers])
            for weights in ((0, 0), (1, 0), (0, 1))
        )
        for a, b in combinations(IMAGE_WEIGHTS, sorted({share * usual_text for share in TEXT_SHARES})):
            loss = balanced_loss(seen * a + read * b + base * (1 - a - b), labels)
            pull = image_pull * math.log(a / usual_image) ** 2 + TEXT_PULL * (b - usual_text) ** 2
            costs[shrinkage, a, b] = images * loss + pull
    return min(costs, key=costs.__getitem__)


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
        # With one image per class there is no spread within classes, and the total spread stands in.
        freedom = _freedom(counts)
        variances, basis = np.linalg.eigh((scatter - totals.T @ means) / freedom if freedom else scatter / counts.sum())
        results.append(_Moments(counts, means @ basis, centre, np.maximum(variances, 0), basis))
    return results


def _freedom(counts: Integers) -> int:
    return int(np.maximum(counts - 1, 0).sum())


def _gaussian(moments: _Moments, shrinkage: float) -> Floats:
    """Weights and bias (classes, d + 1) of the Gaussian logits."""
    counts, freedom = moments.counts, _freedom(moments.counts)
    variances = (1 - shrinkage) * moments.variances + shrinkage * max(moments.variances.mean(), 1e-10)
    within = max((moments.variances / variances).sum(), 1e-10)  # the squared distance of an image from its class's mean
    lengths, kept = (moments.means**2 / variances).sum(axis=1), np.ones(len(counts))
    if freedom:
        # A mean of few images is mostly noise, and keeps only the share of its length that is signal (James and Stein).
        # New images lie further out than those that the covariance was fitted to, by their leverage.
        noise = within / (1 - (1 - shrinkage) * within / freedom) / np.maximum(counts, 1)
        signal = max(np.average(lengths - noise, weights=counts), LEAST_SIGNAL * np.max(noise * counts))
        kept = signal / (signal + noise)
    weight = (kept[:, None] * moments.means / variances) @ moments.basis.T
    matrix: Floats = np.column_stack([weight, -(kept**2) * lengths / 2 - weight @ moments.centre])
    # The total spread fills few dimensions, and the usual image weight is meant for all.
    return matrix if freedom else matrix * (len(variances) / within)


def _head(
    moments: _Moments, text: WeighedText | None, shrinkage: float, image_weight: float, text_weight: float
) -> Head:
    counts, dtype = moments.counts, moments.centre.dtype
    matrix = image_weight * _gaussian(moments, shrinkage)
    matrix[counts == 0] = 0
    if text is None:
        matrix[counts == 0, -1] = ABSENT
    else:
        # A poor text mostly favours one class whatever the image, so it loses what it says of the average image.
        words, average = text.classes.zero_shot, moments.centre + moments.basis @ moments.means[counts > 0].mean(axis=0)
        matrix += text_weight * np.column_stack([words.weight, (text.explained - 1) * words.logits(average)])
        matrix = _leaning(matrix, moments, text)
    return Head(matrix[:, :-1].astype(dtype), matrix[:, -1].astype(dtype))


def _leaning(matrix: Floats, moments: _Moments, text: WeighedText) -> Floats:
    """Weights and bias (classes, d + 1), in which the classes with fewer images than their text is worth rely on it.

    Text and image vectors lie too far apart to be averaged. So a scarce class borrows the logit of the better known
    class whose text is nearest, plus the margin that the text gives it over that class.
    """
    counts, vectors = moments.counts, text.classes.vectors
    scarce = np.flatnonzero(2 * counts < counts.max())
    richer = counts > 2 * counts[scarce, None]
    nearest = np.where(richer, vectors[scarce] @ vectors.T, -np.inf).argmax(axis=1)
    margin = text.classes.scale * (vectors[scarce] - vectors[nearest])
    # A text may fit the other class's images better than their own does. Those within a deviation stay theirs.
    turned = margin @ moments.basis
    mean = (turned * moments.means[nearest]).sum(axis=1) + margin @ moments.centre
    overlap = np.maximum(0, mean + np.sqrt(turned**2 @ moments.variances))
    borrowed = matrix[nearest] + np.column_stack([margin, -overlap])
    # The large classes earn the text its worth. A scarce one may still be named badly, which its own images show.
    own = np.column_stack([moments.centre + moments.means[scarce] @ moments.basis.T, np.ones(len(scarce))])
    lead = (own * borrowed).sum(axis=1) - np.where(richer, own @ matrix.T, -np.inf).max(axis=1)
    fits = (lead > 0) | (counts[scarce] == 0)
    lean = (fits / (1 + (counts[scarce] / max(text.worth, 1e-6)) ** 3))[:, None]
    leaning = matrix.copy()
    leaning[scarce] = (1 - lean) * matrix[scarce] + lean * borrowed
    return leaning
