"""What heads take and give."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from workbench.arrays import Floats, Integers, Mask
from workbench.errors import WorkbenchError
from workbench.sampling.validation import ALWAYS_TRAINS

CLIP_SCALE = 100.0  # the temperature that CLIP was trained to
NOT_CONVERGED = "The solver reached its limit of iterations before it converged, so the head may be short of its best."


@dataclass(frozen=True)
class Examples:
    """Training vectors (views, images, d), with each image's class position and validation fold."""

    vectors: Floats
    labels: Integers
    folds: Integers
    class_count: int
    scored_views: int = 1  # predictions average the logits of this many views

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
        return logits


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


def balanced_loss(logits: Floats, labels: Integers) -> float:
    """Cross-entropy, averaged within each class and then over the classes. Smoother to choose on than accuracy."""
    by_class = np.ascontiguousarray(logits.T)
    by_class = by_class - by_class.max(axis=0)
    own = by_class[labels, np.arange(len(labels))]
    losses = np.log(np.exp(by_class, out=by_class).sum(axis=0)) - own
    counts = np.bincount(labels)
    return float((np.bincount(labels, losses)[counts > 0] / counts[counts > 0]).mean())
