"""The properties of images: stored, measured while they were embedded, or else measured now."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import polars as pl

from workbench import progress
from workbench.features.extraction import MEASURE, Decoding
from workbench.features.reading import VECTOR_ONLY
from workbench.store import Reader, Store, datasets, properties
from workbench.store.properties import Measured

BATCH_IMAGES, CHUNK_IMAGES = 64, 16_384  # a chunk is what a kill can lose


def marked(store: Store, images: pl.DataFrame) -> pl.DataFrame:
    """`images` with the column that has those without stored properties measured when they are decoded."""
    with store.read() as reader:
        return images.with_columns(properties.are_lacking(reader, images).alias(MEASURE))


def of_dataset(store: Store, dataset: str) -> pl.DataFrame:
    """A data set's rows of `image_properties`, after measuring what it lacks. A read-only workspace stores nothing.

    An image without a file that can be read has no row.
    """
    with store.read() as reader:
        datasets.get(reader, dataset)
        images = datasets.images(reader, dataset).filter(pl.col("file") != VECTOR_ONLY)
    unstored: dict[str, tuple[object, ...]] = {}
    for chunk in _measure(store, images, f"Measuring {dataset}"):
        if store.writable:
            properties.save(store, chunk)
        else:
            unstored.update(chunk)
    with store.read() as reader:
        found = properties.load(reader, images, unstored)
    named = images.select(pl.lit(dataset).alias("dataset"), "image_id", "image_hash")
    return named.join(found, on="image_hash", maintain_order="left").drop("image_hash")


@contextmanager
def reader_with(store: Store, measured: pl.DataFrame | None) -> Iterator[Reader]:
    """A reader whose views see the rows from `of_dataset`, which a read-only workspace couldn't store."""
    with store.read() as reader:
        if measured is not None and not store.writable:
            reader.connection.register("image_properties", measured)
        yield reader


def of_images(store: Store, images: pl.DataFrame, found: Measured | None = None) -> pl.DataFrame:
    """image_hash and the properties of the rows (image_hash, file, file_row) that can be read. Nothing is stored.

    `found` holds those that were measured on the way to their vectors.
    """
    unstored = dict(found or {})
    for chunk in _measure(store, images.filter(~pl.col("image_hash").is_in(list(unstored))), "Measuring images"):
        unstored.update(chunk)
    with store.read() as reader:
        return properties.load(reader, images, unstored)


def _measure(store: Store, images: pl.DataFrame, title: str) -> Iterator[Measured]:
    """In chunks, the properties that aren't stored."""
    lacking = marked(store, images).filter(MEASURE).unique("image_hash", keep="first", maintain_order=True)
    if lacking.is_empty():
        return
    chunk = {}
    with (
        closing(Decoding(lacking, None, BATCH_IMAGES, overlap=True)) as batches,
        progress.bar(title, len(lacking)) as advance,
    ):
        for batch in batches:
            chunk.update(batch.properties)
            advance(len(batch.hashes) + len(batch.undecodable) + len(batch.unavailable))
            if len(chunk) >= CHUNK_IMAGES:
                yield chunk
                chunk = {}
    yield chunk
