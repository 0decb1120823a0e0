"""Tiny grey copies of images, which tell whether two files show the same pixels."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import loky
import polars as pl
from PIL import Image

from workbench.features import decoding, reading

SIDE = 16
BATCH_SIZE = 64


def draw(images: pl.DataFrame) -> Iterator[list[bytes | None]]:
    """In batches, SIDE × SIDE grey levels for each row (image_hash, file, file_row), or None if it can't be read."""
    items = zip(images["image_hash"], reading.fetch(images.select("file", "file_row").iter_rows()), strict=True)
    batches = iter(lambda: list(islice(items, BATCH_SIZE)), [])
    # A table's rows are small images as a rule, whose decoding holds the interpreter's lock.
    workers = min(loky.cpu_count(), 16) if images["file_row"].has_nulls() else 1
    with ThreadPoolExecutor(workers) as pool:
        while turn := list(islice(batches, workers)):
            yield from pool.map(lambda batch: [_sketch(*item) for item in batch], turn)


def _sketch(image_hash: str, handle: reading.Handle) -> bytes | None:
    try:
        image = decoding.decode(reading.read(handle, image_hash), at_least=4 * SIDE)
    except (reading.Unavailable, decoding.Undecodable):
        return None
    return image.convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR).tobytes()
