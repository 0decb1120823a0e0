"""The jobs that search a data set by text or by example."""

from pathlib import Path

import polars as pl

from features.encoders import Encoder
from pipelines import classifier, loose_images
from pipelines.embed import embed
from workbench import WorkbenchError, Workspace, datasets, matching, search, vectors
from workbench.arrays import Floats


def by_text(workspace: Workspace, dataset: str, encoder: Encoder, text: str, count: int) -> pl.DataFrame:
    """The images that best match a description."""
    if not text.strip():
        raise WorkbenchError("The text to search for is empty.")
    if not encoder.has_text:
        raise WorkbenchError(f"{encoder.name} can't read text. Search with --encoder clip-b32, or by example.")
    embed(workspace, dataset, encoder)
    from features import texts

    [query] = texts.embed(classifier.checked_encoder(workspace, encoder.name), [text])
    return _nearest(workspace, dataset, encoder, query, count)


def by_image(workspace: Workspace, dataset: str, encoder: Encoder, example: str, count: int) -> pl.DataFrame:
    """The images most like an example: the id of an image of the data set, or else the path of a file."""
    with workspace.store.read() as reader:
        datasets.get(reader, dataset)
        own = reader.sql(
            "SELECT image_id, image_hash FROM images WHERE dataset = ? AND image_id IN (?, ?)",
            [dataset, example, matching.plain_path(example)],
        )
    if own.is_empty() and not Path(example).expanduser().is_file():
        raise WorkbenchError(f"{example!r} is neither the id of an image of {dataset!r} nor a file.")
    embed(workspace, dataset, encoder)
    if own.is_empty():
        return _nearest(workspace, dataset, encoder, _vector_of(workspace, dataset, encoder, Path(example)), count)
    with workspace.store.read() as reader:
        query = vectors.load(reader, dataset, encoder.name, own)[0, 0]
    return _nearest(workspace, dataset, encoder, query, count, without=own["image_id"][0])


def _vector_of(workspace: Workspace, dataset: str, encoder: Encoder, file: Path) -> Floats:
    image = loose_images.find([file])
    if not (reason := image["reason"][0]):
        encoder = classifier.checked_encoder(workspace, encoder.name)
        [batch] = classifier.cached_or_extracted(workspace, dataset, encoder, image)
        if batch.hashes:
            vector: Floats = batch.vectors[0, 0]
            return vector
        [reason] = (batch.undecodable | batch.unavailable).values()
    raise WorkbenchError(f"Can't search for {file}: {reason}.")


def _nearest(
    workspace: Workspace, dataset: str, encoder: Encoder, query: Floats, count: int, without: str | None = None
) -> pl.DataFrame:
    with workspace.store.read() as reader:
        return search.nearest(reader, dataset, encoder.name, query, count, without)
