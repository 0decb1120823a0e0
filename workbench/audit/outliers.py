"""Images that don't belong: blank, tiny, dark or blurred ones, and those unlike any class.

Each is judged against the data set and against its own class, so what is usual there is never a reason.
"""

import numpy as np
import polars as pl
from scipy.special import ndtri

from workbench.arrays import Floats, Integers
from workbench.heads import distances
from workbench.sampling import thinning

UNLABELLED = -1
REFERENCES, FEWEST_A_CLASS = 2560, 20  # images that stand for the data set, shared evenly among its classes
CORE = 0.8  # the share of a class that may vouch for other images
# Similar images vouch for each other only if they are more than this share of their class, or of the data set.
CLUMP_OF_CLASS, CLUMP_OF_ALL = 0.25, 0.05
NEIGHBOURS = 5
# Standard deviations. From junk planted in four data sets: nearly all of it lies beyond, and 1 to 3 % of the rest.
FAR = 2.5
FEWEST_IMAGES, FEWEST_IN_CLASS = 20, 5  # that can show what is usual
SMALLEST_SPREAD = 0.05  # of a logarithm: distances within 5 % of each other are alike

# reason: (property, the value that it must be under however the others look). In order of precedence.
FLAWS = {
    "blank": (pl.col("contrast"), 0.01),  # two or three grey levels
    "tiny": (pl.col("size"), 112),  # half of what the encoders see
    "dark": (pl.col("brightness") + 2 * pl.col("contrast"), 0.4),  # the highlights: a flower on black is not dark
    "blurred": (pl.col("sharpness"), 0.2),
}
SHARE_OF_USUAL = 0.5  # and this share of the data set's lower quartile, and of its class's median
WORST_SCORE = 100.0  # which a property of 0 gets


def find(images: pl.DataFrame, vectors: Floats) -> pl.DataFrame:
    """image_hash, reason and score, for distinct images with their `label`, their properties and unit vectors (n, d).

    A score is a multiple of the limit, so it is above 1. A property may be null.
    """
    labels = (images["label"].rank("dense").cast(pl.Int64) - 1).fill_null(UNLABELLED).to_numpy()
    scores = {reason: _shortfall(*flaw) for reason, flaw in FLAWS.items()}
    scored = images.select("image_hash", **scores).with_columns(unfamiliar=strangeness(vectors, labels) / FAR)
    reasons = [*FLAWS, "unfamiliar"]
    return scored.select(
        "image_hash",
        reason=pl.coalesce(pl.when(pl.col(reason) > 1).then(pl.lit(reason)) for reason in reasons),
        score=pl.max_horizontal(reasons).cast(pl.Float32),
    ).drop_nulls("reason")


def _shortfall(value: pl.Expr, ceiling: float) -> pl.Expr:
    """A property's limit over its value."""
    in_class = pl.when(pl.col("label").is_not_null(), value.count() >= FEWEST_IN_CLASS).then(value.median())
    usual = pl.min_horizontal(value.quantile(0.25, "higher"), in_class.over("label"))
    limit = pl.min_horizontal(SHARE_OF_USUAL * usual, ceiling)
    return pl.when(value < limit).then((limit / value).clip(upper_bound=WORST_SCORE))


def strangeness(vectors: Floats, labels: Integers) -> Floats:
    """How far each unit vector is from the cores of all classes, in standard deviations above what is usual.

    Plain nearest neighbours would miss a clump of junk, whose members are near each other, and blame rare classes.
    """
    if len(vectors) < FEWEST_IMAGES:
        return np.zeros(len(vectors))
    chords = _nearest(vectors, _cores(vectors, labels), NEIGHBOURS).mean(axis=1)
    # As log tan(angle), which spreads out both the nearly equal and the nearly unrelated.
    far = np.log(np.tan(np.clip(2 * np.arcsin(chords.clip(max=2) / 2), 0.01, 1.54)))
    in_class = pl.DataFrame({"far": far, "label": labels}).select(pl.col("far").median().over("label"))["far"]
    far -= np.where(labels == UNLABELLED, np.median(far), np.maximum(in_class.to_numpy(), np.median(far)))
    middle, upper = np.quantile(far, [0.5, CORE])
    _, group, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    doubt = np.sqrt(np.pi / 2 / sizes)[group]  # the standard error of a class's median
    deviations: Floats = (far - middle) / max((upper - middle) / ndtri(CORE), SMALLEST_SPREAD) - doubt
    return deviations


def _cores(vectors: Floats, labels: Integers) -> Integers:
    """A sample of each class, without the images that lie furthest from the bulk of it.

    Unlabelled images may be of any class or of none, so a sample of the whole data set stands for them.
    """
    shuffled = np.argsort(thinning.shuffled_ranks(np.zeros_like(labels), seed=0))
    by_label = shuffled[np.argsort(labels[shuffled], kind="stable")]
    groups = np.split(by_label, np.flatnonzero(np.diff(labels[by_label])) + 1)
    cores = []
    for group in groups:
        members = shuffled if labels[group[0]] == UNLABELLED else group
        sample = members[: max(FEWEST_A_CLASS, REFERENCES // len(groups))]
        clump = len(sample) * min(CLUMP_OF_CLASS, CLUMP_OF_ALL * len(labels) / len(members))
        reach = _nearest(vectors[sample], np.arange(len(sample)), max(1, round(clump))).max(axis=1)
        cores.append(sample[reach <= np.quantile(reach, CORE)])
    return np.unique(np.concatenate(cores))


def _nearest(vectors: Floats, among: Integers, count: int) -> Floats:
    """The distances (n, count) from each vector to the nearest of the rows `among`, other than itself."""
    found, rows = np.empty((len(vectors), count), np.float32), np.arange(len(vectors))
    for part, block in distances.blocks(vectors, vectors[among]):
        block[rows[part, None] == among] = 2  # as far as unit vectors can be
        found[part] = np.partition(block, count - 1, axis=1)[:, :count]
    return found
