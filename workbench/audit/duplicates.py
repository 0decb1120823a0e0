"""Exact and near duplicates.

No similarity threshold suits every encoder, or even every class: two different cat faces are closer than two copies of
a busy street. So a pair is judged by its *closeness*: its distance over that of either image's tenth neighbour.

An encoder and a small grey sketch of the pixels make up for each other. CLIP takes a resized or recompressed photo for
another one, which a sketch never does. A sketch is lost on a crop or a mirror image, which an encoder sees through. So
either may propose a pair, and the sketches must then agree once they are aligned: the less close, the better.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
import torch

from workbench.arrays import Floats, Integers, Pixels
from workbench.audit import alignment, neighbours
from workbench.heads.matrix import unit

NEIGHBOURS = 10
SAME_FEATURES_ALONE = 0.25  # closeness of vectors, where a sketch is blank or missing
# Distinct images of one scene or product may agree as well as copies do. Where a quarter of the images agree this well
# with their tenth neighbour, pixels prove little and only the closest pairs are proposed.
UNIFORM_FROM, UNIFORM_TO, UNIFORM_SAMPLE = 0.65, 0.8, 256
# An image's tenth neighbour may be a copy too, so its distance counts as at least this share of the mean distance.
SMALLEST_RADIUS = 0.1
PAIRS_AT_A_TIME = 8192


@dataclass(frozen=True)
class Route:
    """One way to propose pairs."""

    reach: float  # the closeness up to which it does
    uniform_reach: float  # the same in a uniform data set
    agreement: tuple[float, float]  # what the sketches need, at closeness 0 and at the reach


# From half of ciFAIR's pairs, and from copies planted among photos of clothes, flowers and solar cells.
BY_VECTORS = Route(0.8, 0.2, (0.75, 0.95))
BY_SKETCHES = Route(0.5, 0.025, (0.9, 1.0))


@dataclass(frozen=True)
class Pairs:
    later: Integers
    earlier: Integers
    closeness: Floats


@dataclass(frozen=True)
class Neighbourhoods:
    """Each vector's nearest rows and their closeness, (n, NEIGHBOURS)."""

    rows: Integers
    closeness: Floats

    def pairs(self, below: float) -> Pairs:
        """Each pair whose closeness is below a limit, once."""
        own, place = np.nonzero((self.closeness < below) & (self.rows >= 0))
        pairs, first = np.unique(np.sort(np.c_[own, self.rows[own, place]]), axis=0, return_index=True)
        return Pairs(pairs[:, 1], pairs[:, 0], self.closeness[own, place][first])


def originals(images: pl.DataFrame) -> pl.DataFrame:
    """One image for each content. Labelled training images come first, so a copy points to one if it can."""
    trains = pl.col("label").is_not_null() & (pl.col("split") != "test")
    return images.sort(~trains, maintain_order=True).unique("image_hash", keep="first", maintain_order=True)


def find(images: pl.DataFrame, vectors: Floats, sketches: Pixels, device: torch.device) -> pl.DataFrame:
    """image_id, copy_of, kind and similarity, given the vectors and sketches of `originals(images)`."""
    first = originals(images)
    exact = (
        images.join(first.select("image_hash", copy_of="image_id"), on="image_hash")
        .filter(pl.col("image_id") != pl.col("copy_of"))
        .select("image_id", "copy_of", kind=pl.lit("exact"), similarity=pl.lit(1, pl.Float32))
    )
    later, earlier = near(vectors, sketches, device)
    similarity = [np.einsum("ij,ij->i", vectors[later[b]], vectors[earlier[b]]) for b in _blocks(len(later))]
    ids = first["image_id"]
    similar = pl.DataFrame({"image_id": ids.gather(later), "copy_of": ids.gather(earlier)}).with_columns(
        kind=pl.lit("near"), similarity=np.concatenate(similarity).clip(max=1)
    )
    return pl.concat([exact, similar])


def near(vectors: Floats, sketches: Pixels, device: torch.device) -> tuple[Integers, Integers]:
    """The later and the earlier row of each pair of near copies, from vectors (n, d) and sketches (n, side, side)."""
    drawn = np.ptp(sketches, axis=(1, 2)) > 0
    rows = np.flatnonzero(drawn)
    by_vectors = neighbourhoods(vectors, device)
    by_sketches = neighbourhoods(_standardised(sketches[rows]), device)
    uniformity = _uniformity(by_vectors, sketches, rows)

    def confirmed(found: Neighbourhoods, route: Route, images: Integers) -> Integers:
        reach = route.reach + uniformity * (route.uniform_reach - route.reach)
        pairs = found.pairs(reach)
        both = images[np.c_[pairs.later, pairs.earlier]]
        agree = alignment.agreement(sketches, both) >= np.interp(pairs.closeness, (0, reach), route.agreement)
        return both[np.where(drawn[both].all(axis=1), agree, pairs.closeness < SAME_FEATURES_ALONE)]

    both = np.r_[confirmed(by_vectors, BY_VECTORS, np.arange(len(vectors))), confirmed(by_sketches, BY_SKETCHES, rows)]
    later, earlier = np.unique(both, axis=0).T
    return later, earlier


def neighbourhoods(vectors: Floats, device: torch.device) -> Neighbourhoods:
    """Those of unit vectors (n, d)."""
    rows, similarities = neighbours.nearest(vectors, max(1, min(NEIGHBOURS, len(vectors) - 1)), device)
    mean_distance = 1 - np.square(vectors.sum(axis=0, dtype=np.float64) / max(1, len(vectors))).sum()
    radius = np.maximum(1 - similarities[:, -1], max(SMALLEST_RADIUS * mean_distance, 1e-4))
    return Neighbourhoods(rows, (1 - similarities) / np.minimum(radius[:, None], radius[rows]))


def _uniformity(found: Neighbourhoods, sketches: Pixels, drawn: Integers) -> float:
    """From 0 to 1. A few images tell nothing, since their last neighbour is no tenth one."""
    if len(drawn) <= NEIGHBOURS:
        return 0
    sample = np.random.default_rng(0).permutation(drawn)[:UNIFORM_SAMPLE]
    usual = np.quantile(alignment.agreement(sketches, np.c_[sample, found.rows[sample, -1]]), 0.75)
    return float(np.interp(usual, (UNIFORM_FROM, UNIFORM_TO), (0, 1)))


def _standardised(sketches: Pixels) -> Floats:
    """Vectors whose dot product is the correlation of the pixels, which ignores brightness and contrast."""
    flat = sketches.reshape(len(sketches), sketches.shape[1] * sketches.shape[2]).astype(np.float32)
    for block in _blocks(len(flat)):
        flat[block] = unit(flat[block] - flat[block].mean(axis=1, keepdims=True))
    return flat


def _blocks(count: int) -> list[slice]:
    return [slice(start, start + PAIRS_AT_A_TIME) for start in range(0, max(1, count), PAIRS_AT_A_TIME)]
