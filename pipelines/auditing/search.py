"""The jobs that search a data set by text or by example."""

from pathlib import Path

import polars as pl

from workbench import hints, limits
from workbench.arrays import Floats
from workbench.audit import search
from workbench.errors import WorkbenchError
from workbench.features.encoders import Encoder
from workbench.pipelines.embedding.embed import embed
from workbench.pipelines.inference import classifier
from workbench.pipelines.inputs import loose_images
from workbench.store import Store, datasets, vectors
from workbench.tables import matching


def find(store: Store, dataset: str, encoder: Encoder, text: str | None, like: str | None, count: int) -> pl.DataFrame:
    limits.require_between("count", count, 1)
    if text is not None and like is None:
        return _by_text(store, dataset, encoder, text, count)
    if like is not None and text is None:
        return _by_image(store, dataset, encoder, like, count)
    raise WorkbenchError(f"Give either a text to search for, or {hints.option('like')} with an example image.")


def _by_text(store: Store, dataset: str, encoder: Encoder, text: str, count: int) -> pl.DataFrame:
    """The images that best match a description."""
    if not text.strip():
        raise WorkbenchError("The text to search for is empty.")
    if not encoder.has_text:
        raise WorkbenchError(
            f"{encoder.name} can't read text. Search with {hints.option('encoder', 'clip-b32')}, or by example."
        )
    encoder = encoder.text_part
    embed(store, dataset, encoder)
    from workbench.features import texts

    [query] = texts.embed(classifier.checked_encoder(store, encoder.name), [text])
    return _nearest(store, dataset, encoder, query, count)


def _by_image(store: Store, dataset: str, encoder: Encoder, example: str, count: int) -> pl.DataFrame:
    """The images most like an example: the id of an image of the data set, or else the path of a file."""
    with store.read() as reader:
        datasets.get(reader, dataset)
        own = reader.sql(
            "SELECT image_id, image_hash FROM images WHERE dataset = ? AND image_id IN (?, ?)",
            [dataset, example, matching.plain_path(example)],
        )
    if own.is_empty() and not Path(example).expanduser().is_file():
        raise WorkbenchError(f"{example!r} is neither the id of an image of {dataset!r} nor a file.")
    embed(store, dataset, encoder)
    if own.is_empty():
        return _nearest(store, dataset, encoder, _vector_of(store, dataset, encoder, Path(example)), count)
    with store.read() as reader:
        query = vectors.load(reader, dataset, encoder.name, own)[0, 0]
    return _nearest(store, dataset, encoder, query, count, without=own["image_id"][0])


def _vector_of(store: Store, dataset: str, encoder: Encoder, file: Path) -> Floats:
    image = loose_images.find([file])
    if not (reason := image["reason"][0]):
        encoder = classifier.checked_encoder(store, encoder.name)
        [batch] = classifier.cached_or_extracted(store, dataset, encoder, image)
        if batch.hashes:
            vector: Floats = batch.vectors[0, 0]
            return vector
        [reason] = (batch.undecodable | batch.unavailable).values()
    raise WorkbenchError(f"Can't search for {file}: {reason}.")


def _nearest(
    store: Store, dataset: str, encoder: Encoder, query: Floats, count: int, without: str | None = None
) -> pl.DataFrame:
    with store.read() as reader:
        return search.nearest(reader, dataset, encoder.name, query, count, without)
