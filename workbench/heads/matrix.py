"""What heads take and give."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from workbench.arrays import Floats, Integers, Mask
from workbench.errors import WorkbenchError
from workbench.sampling.remedies import Remedy
from workbench.sampling.thinning import shuffled_ranks
from workbench.sampling.validation import ALWAYS_TRAINS

CLIP_SCALE = 100.0  # the temperature that CLIP was trained to
CHOOSING_LOGITS = 2 * 10**6  # settings are chosen on a sample of the images of about this size
SCALING_ROWS = 8192  # enough to measure a variance
NOT_CONVERGED = "The solver reached its limit of iterations before it converged, so the head may be short of its best."


@dataclass(frozen=True)
class Examples:
    """Training vectors (views, images, d), with each image's class position and validation fold."""

    vectors: Floats
    labels: Integers
    folds: Integers
    class_count: int
    scored_views: int = 1  # predictions average the logits of this many views
    widths: tuple[int, ...] = ()  # of the parts of joined vectors
    strata: Integers | None = None  # each image's value of a column. Every pair of class and value then counts equally
    anchors: Floats | None = None  # logits (images, classes) that are known beforehand, which a head only corrects

    @property
    def parts(self) -> list[slice]:
        ends = np.cumsum(self.widths or self.vectors.shape[2]).tolist()
        return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]

    @property
    def cells(self) -> Integers:
        """A number for each image's class or, with strata, for its pair of class and value."""
        return self.labels if self.strata is None else self.labels + self.class_count * self.strata

    @property
    def fold_numbers(self) -> list[int]:
        return [int(fold) for fold in np.unique(self.folds) if fold >= 0]

    @property
    def held_out(self) -> Integers:
        return np.flatnonzero(self.folds >= 0)

    def holding_out(self, kept: Mask) -> "Examples":
        """The same examples, with only these of the held-out images scored."""
        return replace(self, folds=np.where(kept, self.folds, ALWAYS_TRAINS))

    def counts(self, without_fold: int | None = None) -> Integers:
        labels = self.labels if without_fold is None else self.labels[self.folds != without_fold]
        return np.bincount(labels, minlength=self.class_count)

    def emphasis(self, remedy: Remedy, used: Mask) -> Floats:
        """How much each image counts in a fit on the `used` ones."""
        counts = np.bincount(self.cells[used], minlength=max(self.class_count, self.cells.max() + 1))
        by_cell = remedy.image_weights(counts) if self.strata is None else 1 / np.maximum(counts, 1)
        weights: Floats = by_cell[self.cells] * used
        return weights

    def scales(self) -> Floats:
        """For each dimension, the factor that gives every part the same variance, and all together a variance of 1."""
        sample, scales = self.vectors[0, :: -(-len(self.labels) // SCALING_ROWS)], np.empty(self.vectors.shape[2])
        for part in self.parts:
            scales[part] = 1 / np.sqrt(len(self.parts) * sample[:, part].var(axis=0).sum() or 1)
        return scales.astype(self.vectors.dtype)

    def scored(self, rows: Integers) -> Floats:
        """The mean of these images' views. A head is linear, so its logits are the mean of the views' logits."""
        mean: Floats = self.vectors[: self.scored_views, rows].mean(axis=0)
        return mean

    def out_of_fold(self, heads: "list[Head]") -> Floats:
        """Logits of the held-out images, each from the head that was trained without its fold."""
        rows = self.held_out
        logits = np.empty((len(rows), self.class_count), self.vectors.dtype)
        for fold, head in zip(self.fold_numbers, heads, strict=True):
            here = self.folds[rows] == fold
            logits[here] = head.logits(self.scored(rows[here]))
        return logits if self.anchors is None else logits + self.anchors[rows]


@dataclass(frozen=True)
class Head:
    weight: Floats  # (classes, d)
    bias: Floats  # (classes,)

    def logits(self, vectors: Floats) -> Floats:
        logits: Floats = vectors @ self.weight.T.astype(vectors.dtype, copy=False)
        logits += self.bias
        return logits

    def shifted(self, shift: Floats) -> "Head":
        return Head(self.weight, (self.bias + shift).astype(self.bias.dtype))


@dataclass(frozen=True)
class ClassVectors:
    """What the text says of each class: unit vectors (classes, d), and the encoder's logit scale."""

    vectors: Floats
    scale: float

    @property
    def zero_shot(self) -> Head:
        return Head(self.scale * self.vectors, np.zeros(len(self.vectors), self.vectors.dtype))


@dataclass(frozen=True)
class Fitted:
    head: Head
    train_counts: Integers
    prior: Floats
    validation_logits: Floats | None = None  # of `Examples.held_out`
    findings: Mapping[str, Any] = field(default_factory=dict)
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)


def converged(findings: Mapping[str, Any]) -> bool:
    return bool(findings.get("converged", True))


def require_valid_c(c: float | None) -> None:
    if c is not None and not 0 < c < np.inf:
        raise WorkbenchError(f"C must be a positive number, not {c}.")


def unit(vectors: Floats) -> Floats:
    scaled: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return scaled


def class_vectors(prompt_vectors: Floats, scale: float = CLIP_SCALE) -> ClassVectors:
    """From prompt vectors (templates, classes, d): normalise each, average, normalise."""
    return ClassVectors(unit(unit(prompt_vectors).mean(axis=0)), scale)


def balanced_loss(logits: Floats, labels: Integers, cells: Integers | None = None) -> float:
    """Cross-entropy, averaged within each class or cell and then over those. Smoother to choose on than accuracy."""
    cells = labels if cells is None else cells
    by_class = np.ascontiguousarray(logits.T)
    by_class = by_class - by_class.max(axis=0)
    own = by_class[labels, np.arange(len(labels))]
    losses = np.log(np.exp(by_class, out=by_class).sum(axis=0)) - own
    counts = np.bincount(cells)
    return float((np.bincount(cells, losses)[counts > 0] / counts[counts > 0]).mean())


def effective_count(labels: Integers) -> float:
    """How many images, in classes of one size, would give a balanced loss as precisely."""
    counts = np.unique(labels, return_counts=True)[1]
    return float(len(counts) / (1 / counts).mean())


def choosing_sample(examples: Examples, rows: Integers) -> Integers:
    """Enough of these rows, of every class, to choose settings on."""
    per_class = max(len(examples.fold_numbers), 1, CHOOSING_LOGITS // examples.class_count**2)
    kept: Integers = rows[shuffled_ranks(examples.labels[rows], seed=0) < per_class]
    return kept
