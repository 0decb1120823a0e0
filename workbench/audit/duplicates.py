"""Exact and near duplicates.

No similarity threshold suits every encoder, or even every class: two different cat faces are closer than two copies of
a busy street. So a pair is judged by its *closeness*: its distance over that of either image's tenth neighbour.

An encoder and a small grey sketch of the pixels make up for each other. CLIP takes a resized or recompressed photo for
another one, which a sketch never does. A sketch is lost on a crop or a mirror image, which an encoder sees through.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
import torch

from workbench.arrays import Floats, Integers, Pixels
from workbench.audit import neighbours
from workbench.heads.matrix import unit

NEIGHBOURS = 10
# These come from looking at the pairs on either side of them, in CIFAR-10 and in photos, with three kinds of encoder.
SAME_SKETCH = 0.1  # closeness of sketches that needs no other sign
SAME_FEATURES = 0.5  # closeness of vectors, if the sketches bear it out:
CORRELATION_FROM, CORRELATION_TO = 0.65, 0.9  # what they must reach, from closeness 0 to SAME_FEATURES
SAME_FEATURES_ALONE = 0.25  # where a sketch is blank or missing
# An image's tenth neighbour may be a copy too, so its distance counts as at least this share of the mean distance.
SMALLEST_RADIUS = 0.1
SHIFT = 2  # pixels by which one sketch may be moved to fit the other
PAIRS_AT_A_TIME = 8192


@dataclass(frozen=True)
class Pairs:
    later: Integers
    earlier: Integers
    closeness: Floats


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
    by_sketch = close_pairs(_standardised(sketches[rows]), SAME_SKETCH, device)
    pairs = close_pairs(vectors, SAME_FEATURES, device)
    blocks = _blocks(len(pairs.later))
    fit = np.concatenate([correlation(sketches[pairs.later[b]], sketches[pairs.earlier[b]]) for b in blocks])
    needed = np.interp(pairs.closeness, (0, SAME_FEATURES), (CORRELATION_FROM, CORRELATION_TO))
    confirmed = np.where(
        drawn[pairs.later] & drawn[pairs.earlier], fit >= needed, pairs.closeness < SAME_FEATURES_ALONE
    )
    both = np.r_[np.c_[pairs.later, pairs.earlier][confirmed], rows[np.c_[by_sketch.later, by_sketch.earlier]]]
    later, earlier = np.unique(both, axis=0).T
    return later, earlier


def close_pairs(vectors: Floats, below: float, device: torch.device) -> Pairs:
    """Each pair of unit vectors whose closeness is below a limit, once. A vector brings in at most NEIGHBOURS pairs."""
    rows, similarities = neighbours.nearest(vectors, max(1, min(NEIGHBOURS, len(vectors) - 1)), device)
    mean_distance = 1 - np.square(vectors.sum(axis=0, dtype=np.float64) / max(1, len(vectors))).sum()
    radius = np.maximum(1 - similarities[:, -1], max(SMALLEST_RADIUS * mean_distance, 1e-4))
    closeness = (1 - similarities) / np.minimum(radius[:, None], radius[rows])
    own, place = np.nonzero((closeness < below) & (rows >= 0))
    pairs, first = np.unique(np.sort(np.c_[own, rows[own, place]]), axis=0, return_index=True)
    return Pairs(pairs[:, 1], pairs[:, 0], closeness[own, place][first])


def correlation(a: Pixels, b: Pixels) -> Floats:
    """How well each of the sketches `b` fits its partner in `a`, at best, when it is moved a little or mirrored."""
    side = a.shape[1] - 2 * SHIFT
    middle = _standardised(a[:, SHIFT:-SHIFT, SHIFT:-SHIFT])
    fits = [
        np.einsum("ij,ij->i", middle, _standardised(view[:, top : top + side, left : left + side]))
        for view in (b, b[:, :, ::-1])
        for top, left in np.ndindex(2 * SHIFT + 1, 2 * SHIFT + 1)
    ]
    best: Floats = np.max(fits, axis=0)
    return best


def _standardised(sketches: Pixels) -> Floats:
    """Vectors whose dot product is the correlation of the pixels, which ignores brightness and contrast."""
    flat = sketches.reshape(len(sketches), sketches.shape[1] * sketches.shape[2]).astype(np.float32)
    for block in _blocks(len(flat)):
        flat[block] = unit(flat[block] - flat[block].mean(axis=1, keepdims=True))
    return flat


def _blocks(count: int) -> list[slice]:
    return [slice(start, start + PAIRS_AT_A_TIME) for start in range(0, max(1, count), PAIRS_AT_A_TIME)]
