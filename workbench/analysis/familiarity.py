"""Whether a vector is like those that a model was trained on.

A vector is familiar if it lies within the radius of some training vector. A class's radius covers the distances from
its images to their nearest peers, so a rare class gets a wider one. A common margin is calibrated on held-out images.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from workbench.arrays import Floats, Integers, Mask
from workbench.heads import distances
from workbench.sampling import thinning

FALSE_ALARMS = 0.02  # well below the 5 % to stay under, because a few hundred images set the margin only roughly
# A reference holds this many vectors, or ten for each of many classes, up to the limit.
SIZE, PER_CLASS, LARGEST = 2048, 10, 16_384
FEWEST_HELD_OUT = 5
COPY = 0.1  # of the mean squared distance within a class. Nearer images are taken for edits of one picture
POOLED_FREEDOM = 10  # how many of a class's images the pooled variance counts for
# A class of odds and ends would vouch for everything, so a radius ends this many deviations above the median distance,
WIDEST_CLASS = 2.5
NEVER_TOO_WIDE = 0.75  # though not below this: unrelated photos lie further apart in all the built-in encoders
FURTHEST = 1.03  # times the distance between two random training images. Junk lies just beyond that
NORMAL_IQR = 1.349  # in standard deviations
SMALLEST_RADIUS = 0.05  # half precision moves a vector by less
PREFIX = "familiarity."  # of a reference's arrays among a run's weights


@dataclass(frozen=True)
class Reference:
    """Unit vectors (n, d) of training images with their radii (n,), and the scores of held-out images, in order."""

    vectors: Floats
    radii: Floats
    held_out: Floats

    @property
    def is_calibrated(self) -> bool:
        """If there were too few images to hold out, every vector is familiar."""
        return len(self.held_out) > 0

    def scores(self, vectors: Floats) -> Floats:
        """How far each unit vector (n, d) lies outside the radii. Above 0, it is unfamiliar."""
        if not self.is_calibrated:
            return np.zeros(len(vectors), np.float32)
        beyond = [(block - self.radii).min(axis=1) for _, block in distances.blocks(vectors, self.vectors)]
        return np.concatenate([np.empty(0, np.float32), *beyond])

    def p_values(self, scores: Floats) -> Floats:
        """Conformal: the share of held-out images that score at least as high, counting the image itself."""
        higher = len(self.held_out) - np.searchsorted(self.held_out, scores)
        return (higher + 1) / (len(self.held_out) + 1)

    def as_weights(self) -> dict[str, Floats]:
        return {PREFIX + name: array for name, array in vars(self).items()}


ACCEPTING = Reference(np.empty((0, 0), np.float32), np.empty(0, np.float32), np.empty(0, np.float32))


def separate(weights: Mapping[str, Any]) -> tuple[dict[str, Any], Reference | None]:
    """A run's own weights, and the reference that is stored with them, if any."""
    own = {name: array for name, array in weights.items() if not name.startswith(PREFIX)}
    arrays = {name.removeprefix(PREFIX): array for name, array in weights.items() if name not in own}
    return own, Reference(**arrays) if arrays else None


def unfamiliar(scores: Floats) -> Mask:
    return scores > 0


def sample(labels: Integers, size: int | None = None) -> Integers:
    """The rows to build a reference from: the same number from each class, as far as it has them."""
    size = size or min(max(SIZE, PER_CLASS * len(np.unique(labels))), LARGEST)
    return np.sort(np.argsort(thinning.shuffled_ranks(labels, seed=0), kind="stable")[:size])


def build(vectors: Floats, labels: Integers, units: Integers) -> Reference:
    """From the unit vectors (n, d) of a `sample`. Each is held out in turn, with its unit and its near copies."""
    if len(vectors) < FEWEST_HELD_OUT:
        return ACCEPTING
    if (units == units[0]).all():  # one group holds nothing out
        units = np.arange(len(units))
    vectors, labels = vectors.astype(np.float32, copy=False), np.unique(labels, return_inverse=True)[1]
    classes = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
    typical = _typical_distance(vectors, classes, units)

    def nearest(rows: Integers, among: Integers, radii: Floats | float = 0) -> Floats:
        found = []
        for part, block in distances.blocks(vectors[rows], vectors[among]):
            block[(units[rows[part], None] == units[among]) | (block < math.sqrt(COPY) * typical)] = np.inf
            found.append((block - radii).min(axis=1))
        return np.concatenate(found)

    in_class = np.empty(len(labels), np.float32)
    for rows in classes:
        in_class[rows] = nearest(rows, rows)
    # Nothing like a class's only image is left when it is held out, so its distance says nothing of new images.
    has_peer, everything = np.isfinite(in_class), np.arange(len(labels))
    held = everything[has_peer] if has_peer.sum() >= FEWEST_HELD_OUT else everything
    held = held[sample(labels[held], SIZE)]
    overall = nearest(held, everything)
    if len(held := held[np.isfinite(overall)]) < FEWEST_HELD_OUT:
        return ACCEPTING
    overall = overall[np.isfinite(overall)]

    peers = [in_class[rows][has_peer[rows]] for rows in classes]
    lower, middle, upper = np.quantile(overall, [0.25, 0.5, 0.75])
    deviation = (upper - lower) / NORMAL_IQR
    widest = max(middle + WIDEST_CLASS * deviation, typical + deviation, NEVER_TOO_WIDE)
    radii = np.minimum([_expected_bound(each, typical, overall.var()) for each in peers], widest)[labels]
    scores = nearest(held, everything, radii)
    radii = radii + _margin(np.sort(scores[~_are_strays(scores, overall, vectors)]))
    # The margin is set by the common classes. It must not cut into a rare one that varies more.
    own = np.array([np.quantile(each, 1 - FALSE_ALARMS, method="higher") if len(each) else 0 for each in peers])
    radii = np.maximum(radii, np.clip(own, SMALLEST_RADIUS, widest)[labels])
    radii = np.minimum(radii, max(FURTHEST * _between_any(vectors), NEVER_TOO_WIDE)).astype(np.float32)
    return Reference(vectors, radii, np.sort(nearest(held, everything, radii)))


def _expected_bound(nearest: Floats, typical: float, pooled_variance: float) -> float:
    """Student's prediction bound for a class's distances. Few lean on a typical one and the pooled variance."""
    n = len(nearest)
    freedom = max(n - 1, 0) + POOLED_FREEDOM
    variance = ((n * nearest.var() if n else 0) + POOLED_FREEDOM * pooled_variance) / freedom
    mean = (nearest.sum() + typical) / (n + 1)
    return float(mean + stdtrit(freedom, 1 - FALSE_ALARMS) * math.sqrt(variance * (1 + 1 / (n + 1))))


def _are_strays(scores: Floats, nearest: Floats, vectors: Floats) -> Mask:
    """Junk among the training images, which would widen the margin to let in more of its kind.

    A stray scores above Tukey's fence, and its nearest image is further away than two random ones are from each other.
    """
    lower, upper = np.quantile(scores, [0.25, 0.75])
    strays: Mask = (scores > upper + 1.5 * (upper - lower)) & (nearest > _between_any(vectors))
    return strays


def _between_any(vectors: Floats) -> float:
    """The root mean square distance between two random ones of these unit vectors."""
    return math.sqrt(max(0, 2 - 2 * np.square(vectors.mean(axis=0)).sum()))


def _typical_distance(vectors: Floats, classes: Sequence[Integers], units: Integers) -> float:
    """The root mean square distance between two images of one class and different units, or 0 if there are none."""
    total = pairs = 0.0
    for rows in classes:
        for part, block in distances.blocks(vectors[rows], vectors[rows]):
            apart = block[units[rows[part], None] != units[rows]]
            total, pairs = total + np.square(apart).sum(dtype=np.float64) / len(rows), pairs + len(apart) / len(rows)
    return math.sqrt(total / pairs) if pairs else 0.0


def _margin(scores: Floats) -> float:
    """What a new score exceeds at the rate FALSE_ALARMS: a quantile of these sorted ones, or Student's bound."""
    n = len(scores)
    if (rank := math.ceil((1 - FALSE_ALARMS) * (n + 1))) <= n:
        return float(scores[rank - 1])
    # Too few for that quantile.
    bound = scores.mean() + stdtrit(n - 1, 1 - FALSE_ALARMS) * scores.std(ddof=1) * math.sqrt(1 + 1 / n)
    return float(max(scores.max(), bound))
