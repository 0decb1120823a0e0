"""Distances from many unit vectors to a few thousand, in bounded memory."""

from collections.abc import Iterator

import numpy as np

from workbench.arrays import Floats

BLOCK = 2**22  # distances in memory at a time


def blocks(vectors: Floats, others: Floats) -> Iterator[tuple[slice, Floats]]:
    """Euclidean distances between unit vectors, for some rows of `vectors` at a time."""
    step = max(1, BLOCK // len(others))
    for first in range(0, len(vectors), step):
        block = vectors[first : first + step].astype(np.float32, copy=False) @ others.T
        block *= -2
        block += 2
        yield slice(first, first + step), np.sqrt(np.maximum(block, 0, out=block), out=block)
