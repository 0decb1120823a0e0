"""Remedies for imbalance, for heads and networks alike. Every method takes the training count of each class."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from workbench.arrays import Floats, Integers
from workbench.errors import unknown

DEFAULT = "balanced-softmax"
BETA = 0.999  # of the effective number of samples (Cui et al., 2019)
ABSENT = -1000.0  # added to the logit of a class without training images, which is then never predicted


@dataclass(frozen=True)
class Remedy:
    name: str
    emphasis: Callable[[Floats], Floats]  # how much one image counts, from the size of its class
    acts_on: Literal["loss", "sampling", "training logits", "final logits"] = "loss"

    def image_weights(self, counts: Integers) -> Floats:
        """The emphasis on one image of each class, by weight or by sampling. It averages 1 over the classes."""
        weights = np.where(counts > 0, self.emphasis(np.maximum(counts, 1).astype(np.float64)), 0)
        scaled: Floats = weights * (counts > 0).sum() / weights.sum()
        return scaled

    def loss_weights(self, counts: Integers) -> Floats:
        """Class weights for a loss that is divided by its batch's weight sum, as PyTorch's `weight=` is."""
        return self.image_weights(counts) if self.acts_on == "loss" else np.ones(len(counts))

    def sampling_rates(self, counts: Integers) -> Floats | None:
        """How often to draw an image of each class, with replacement. None means one plain pass per epoch."""
        return self.image_weights(counts) if self.acts_on == "sampling" else None

    def training_shift(self, counts: Integers) -> Floats:
        """Added to the logits in training only."""
        shift = log_prior(counts) if self.acts_on == "training logits" else 0
        return np.where(counts > 0, shift, ABSENT)

    def final_shift(self, counts: Integers) -> Floats:
        """Added to the logits of the trained model."""
        shift = -log_prior(counts) if self.acts_on == "final logits" else 0
        return np.where(counts > 0, shift, ABSENT)

    def prior(self, counts: Integers) -> Floats:
        """The class shares that the final logits assume."""
        mass = counts * self.image_weights(counts) if self.acts_on in ("loss", "sampling") else 1.0 * (counts > 0)
        shares: Floats = mass / mass.sum()
        return shares


REMEDIES = {
    remedy.name: remedy
    for remedy in (
        Remedy("none", np.ones_like),
        Remedy("balanced-sampling", np.reciprocal, "sampling"),
        Remedy("inverse", np.reciprocal),
        Remedy("inverse-sqrt", lambda n: n**-0.5),
        Remedy("effective-number", lambda n: (1 - BETA) / (1 - BETA**n)),
        Remedy("balanced-softmax", np.ones_like, "training logits"),
        Remedy("post-hoc", np.ones_like, "final logits"),
    )
}


def named(name: str) -> Remedy:
    if name not in REMEDIES:
        raise unknown("remedy", name, REMEDIES)
    return REMEDIES[name]


def log_prior(mass: Floats | Integers) -> Floats:
    """The logarithm of each class's share. An empty class gets the largest, so subtracting this never boosts it."""
    logs: Floats = np.log(np.where(mass > 0, mass, mass.max()) / mass.sum())
    return logs
