"""A linear discriminant in closed form, for questions that take dozens of cross-validated fits."""

import numpy as np

from workbench.arrays import Floats, Integers, Mask
from workbench.sampling.remedies import ABSENT

COMPONENTS = 64  # the covariance is estimated along this many principal axes, and is a sphere in the others
SHRINKAGE = 0.5  # toward a sphere, along those axes
AXES_ROWS = 4096  # enough to find them


class Discriminant:
    """Fits on vectors (images, d), each with a class position and the fold that holds it out."""

    def __init__(self, vectors: Floats, labels: Integers, folds: Integers, class_count: int) -> None:
        self.labels, self.folds, self.class_count = labels, folds, class_count
        self.fold_numbers = np.unique(folds[folds >= 0]).tolist()
        self._vectors = vectors - vectors.mean(axis=0)
        self._axes = _principal_axes(self._vectors[:: -(-len(vectors) // AXES_ROWS)])
        self._along = self._vectors @ self._axes
        self._squares = np.einsum("ij,ij->i", self._vectors, self._vectors, dtype=np.float64)

    def out_of_fold(self, trains: Mask) -> Floats:
        """Logits under equal class shares. Row i of `trains` (folds, images) says what fold i may learn from."""
        logits = np.full((len(self.labels), self.class_count), ABSENT, np.float32)
        for fold, allowed in zip(self.fold_numbers, trains, strict=True):
            held = self.folds == fold
            weight, bias = self._fit(allowed & ~held)
            logits[held] = self._vectors[held] @ weight.T + bias
        return logits

    def _fit(self, trains: Mask) -> tuple[Floats, Floats]:
        members = (self.labels == np.arange(self.class_count)[:, None]) & trains
        counts = members.sum(axis=1)
        means = members.astype(np.float32) @ self._vectors / np.maximum(counts, 1)[:, None].astype(np.float32)
        along, (width, components) = means @ self._axes, self._axes.shape
        residuals = self._along[trains] - along[self.labels[trains]]
        freedom = max(1, counts.sum() - np.count_nonzero(counts))
        covariance = (residuals.T @ residuals).astype(np.float64) / freedom
        total = (self._squares[trains].sum() - counts @ np.square(means).sum(axis=1)) / freedom
        sphere = max(np.trace(covariance) / components, 1e-6 * self._squares.mean(), 1e-30)
        inverse = np.linalg.inv((1 - SHRINKAGE) * covariance + SHRINKAGE * sphere * np.eye(components))
        elsewhere = max(0, total - np.trace(covariance))
        rest = (1 - SHRINKAGE) * elsewhere / max(1, width - components) + SHRINKAGE * sphere
        weight = means / rest + (along @ inverse - along / rest) @ self._axes.T
        # A mean of few images lies too far out by trace(inverse · covariance) / count, which would count against it.
        excess = (np.sum(inverse * covariance) + elsewhere / rest) / np.maximum(counts, 1)
        bias = np.where(counts > 0, (excess - np.sum(weight * means, axis=1)) / 2, ABSENT)
        return (weight * (counts > 0)[:, None]).astype(np.float32), bias


def _principal_axes(centred: Floats) -> Floats:
    """An orthonormal basis (d, components) of about the leading components, by subspace iteration. No label enters."""
    width = centred.shape[1]
    axes: Floats = np.random.default_rng(0).standard_normal((width, min(COMPONENTS, width)), np.float32)
    for _ in range(3):
        axes = np.linalg.qr(centred.T @ (centred @ axes)).Q
    return axes
