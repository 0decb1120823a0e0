"""The vectors of `A+B` for images that aren't cached."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from workbench.features.encoders import Encoder
from workbench.features.extraction import Decoding, Extracted
from workbench.features.preprocessing import Preprocessing

if TYPE_CHECKING:
    from workbench.features.embedder import Embedder


def pixels_of(encoder: Encoder) -> Preprocessing:
    """Equal for encoders that see the same pixels. Only padding brings the mean into those."""
    recipe = encoder.preprocessing
    return replace(recipe, mean=recipe.mean if recipe.fit == "pad" else (), std=())


def share_pixels(encoder: Encoder) -> bool:
    return not encoder.is_own and len(set(map(pixels_of, encoder.parts))) == 1


def extract(encoder: Encoder, images: pl.DataFrame, views: tuple[bool, ...]) -> Iterator[Extracted]:
    """As `extraction.extract`, for parts that share their pixels: each image is decoded once."""
    embedders = _load(encoder)
    on_cpu = embedders[0].device.type == "cpu"
    with closing(
        Decoding(images, encoder.parts[0].preprocessing, 32 if on_cpu else 256, overlap=not on_cpu)
    ) as batches:
        for batch in batches:
            started = [
                [each.start(batch.pixels, mirrored=view) for each in embedders] for view in views if batch.hashes
            ]
            found = np.array([np.hstack([collect() for collect in view]) for view in started]) / math.sqrt(
                len(embedders)
            )
            yield Extracted(batch.hashes, found, batch.undecodable, batch.unavailable, batch.properties)


def side_by_side(parts: Sequence[Sequence[Extracted]]) -> Extracted:
    """One batch from each part's batches for the same images, which may come in any order."""
    batches = [batch for part in parts for batch in part]
    rows = [{key: batch.vectors[:, row] for batch in part for row, key in enumerate(batch.hashes)} for part in parts]
    hashes = [key for key in rows[0] if all(key in part for part in rows)]
    found = np.array([np.hstack([part[key] for part in rows]) for key in hashes]) / math.sqrt(len(parts))
    return Extracted(
        hashes,
        found.swapaxes(0, 1) if hashes else found,
        {key: why for batch in batches for key, why in batch.undecodable.items()},
        {key: why for batch in batches for key, why in batch.unavailable.items()},
        {key: measured for batch in batches for key, measured in batch.properties.items()},
    )


@lru_cache(maxsize=1)
def _load(encoder: Encoder) -> list["Embedder"]:
    from workbench.devices import best_device
    from workbench.features.embedder import Embedder

    return [Embedder(part, best_device()) for part in encoder.parts]
