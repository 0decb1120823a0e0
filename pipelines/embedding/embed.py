"""The job that pays for each image once."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import polars as pl

from workbench import hints, progress
from workbench.errors import WorkbenchError, examples
from workbench.features.encoders import Encoder, as_stored, resolve
from workbench.features.extraction import Extracted
from workbench.features.reading import VECTOR_ONLY
from workbench.pipelines.embedding import misread, properties
from workbench.pipelines.embedding.workers import HERE, Workers
from workbench.store import Reader, Store, datasets, vectors
from workbench.store.properties import save as save_properties

log = logging.getLogger("workbench")

# A chunk is stored after this long or this many images, which bounds both what a kill loses and memory.
CHUNK_SECONDS, CHUNK_IMAGES = 20, 16_384

Views = tuple[bool, ...]  # true for the mirrored one


def views_of(*, mirror: bool) -> Views:
    return (False, True) if mirror else (False,)


def embed(
    store: Store,
    dataset: str,
    encoder: Encoder,
    *,
    split_names: Sequence[str] = datasets.SPLITS,
    mirror: bool = False,
    workers: Workers = HERE,
) -> int:
    """Embed what a data set lacks, the test split first. Returns the number of vectors that it lacked."""
    with store.read() as reader:
        known = datasets.get(reader, dataset)
        images = datasets.images(reader, dataset, split_names)
    if mirror:
        datasets.require_mirrorable(known)
    images = images.sort(pl.col("split") != "test", maintain_order=True)
    return embed_images(store, dataset, encoder, images, views_of(mirror=mirror), workers)


def repair(store: Store, dataset: str) -> None:
    """Replace the vectors of images that format 1 decoded wrongly.

    That changes the data set's revision, so a job calls this before it looks for a result that is stored.
    """
    if (lost := misread.forget(store, dataset)).is_empty():
        return
    for (name, mirrored), images in lost.group_by("encoder", "mirrored", maintain_order=True):
        try:
            embed_images(store, dataset, resolve(name), images.with_columns(image_id="file"), (mirrored,))
        except WorkbenchError as error:  # this job may not need that encoder
            log.warning(f"The new {name} vectors are left to the next job that needs them. {error}")


def require_same_weights(reader: Reader, encoder: Encoder) -> None:
    """A local file can change under its name, so it is checked even when there is nothing to embed."""
    for part in encoder.parts:
        if part.weights.repository is None and not part.is_own:
            vectors.check_identity(reader, as_stored(reader, part).identity())


def embed_selected(
    store: Store,
    dataset: str,
    encoder: Encoder,
    select: Callable[[Reader], list[tuple[pl.DataFrame, Views]]],
    workers: Workers = HERE,
) -> None:
    """Embed the images that `select` picks. An image that is skipped on the way can change its pick, so ask again."""
    while True:
        with store.read() as reader:
            needs = select(reader)
        if not sum(embed_images(store, dataset, encoder, images, views, workers) for images, views in needs):
            return


def embed_images(
    store: Store,
    dataset: str,
    encoder: Encoder,
    images: pl.DataFrame,
    views: Views = (False,),
    workers: Workers = HERE,
) -> int:
    """Embed the rows of `images` that lack a vector. One that doesn't decode moves to `skipped_images`."""
    # The user's own vectors come first: if some are missing, that fails before any time is spent.
    parts = sorted(encoder.parts, key=lambda part: not part.is_own)
    return sum(_embed_part(store, dataset, part, images, views, workers) for part in parts)


def _embed_part(
    store: Store, dataset: str, encoder: Encoder, images: pl.DataFrame, views: Views, workers: Workers
) -> int:
    with store.read() as reader:
        lacking = {view: vectors.lacking(reader, encoder.name, images, mirrored=view) for view in views}
        require_same_weights(reader, encoder)
        encoder = as_stored(reader, encoder)
    if not (total := sum(map(len, lacking.values()))):
        return 0
    _require_pixels(dataset, encoder, lacking)
    identity = encoder.identity()
    with store.read() as reader:
        vectors.check_identity(reader, identity)
    store.require_writable()

    unavailable: dict[str, str] = {}
    with progress.bar(f"Embedding {dataset} with {encoder.name}", total) as advance:
        for wanted, rows in _by_views(lacking):
            with _Saver(store, identity, wanted) as saver:
                for batch in workers.extract(encoder, properties.marked(store, rows), wanted):
                    saver.add(batch)
                    unavailable |= batch.unavailable
                    advance(len(batch) * len(wanted))
    if unavailable:
        lost = images.filter(pl.col("image_hash").is_in(list(unavailable))).select("image_id", "image_hash").rows()
        raise WorkbenchError(
            f"Some images of {dataset!r} changed or went missing since it was added: "
            f"{examples([f'{image_id}: {unavailable[image_hash]}' for image_id, image_hash in lost])}. "
            f"The others are embedded. Put these back, or run {hints.call('add')} on the source again."
        )
    return total


def _require_pixels(dataset: str, encoder: Encoder, lacking: dict[bool, pl.DataFrame]) -> None:
    rows = pl.concat(lacking.values())
    if encoder.is_own:
        view = "mirrored " if len(lacking.get(True, ())) else ""
        raise WorkbenchError(
            f"{encoder.name!r} names vectors that you supplied, and these images of {dataset!r} have no {view}vector "
            f"there: {examples(rows['image_id'].unique(maintain_order=True).to_list())}."
        )
    if fileless := rows.filter(file=VECTOR_ONLY)["image_id"].unique(maintain_order=True).to_list():
        raise WorkbenchError(
            f"{encoder.name} needs image files, and these of {dataset!r} were added as vectors alone: "
            f"{examples(fileless)}. Name those vectors with {hints.option('encoder')}."
        )


def _by_views(lacking: dict[bool, pl.DataFrame]) -> Iterator[tuple[Views, pl.DataFrame]]:
    """The images grouped by the views that they lack, so that each is decoded once."""
    if len(lacking) == 2:
        both = lacking[False].join(lacking[True], on="image_hash", how="semi", maintain_order="left")
        if len(both):
            yield (False, True), both
        lacking = {
            v: rows.join(both, on="image_hash", how="anti", maintain_order="left") for v, rows in lacking.items()
        }
    yield from (((view,), rows) for view, rows in lacking.items() if len(rows))


class _Saver:
    """Stores batches in chunks, on a thread, while the next ones are computed. Ctrl-C still stores what is done."""

    def __init__(self, store: Store, identity: vectors.EncoderIdentity, views: Views) -> None:
        self.store, self.identity, self.views = store, identity, views
        self.batches: list[Extracted] = []
        self.since = time.monotonic()
        self.thread = ThreadPoolExecutor(1)
        self.saving: Future[None] | None = None

    def __enter__(self) -> "_Saver":
        return self

    def __exit__(self, *failure: object) -> None:
        with self.thread:
            self._flush()
            self._wait()

    def add(self, batch: Extracted) -> None:
        self.batches.append(batch)
        if time.monotonic() - self.since > CHUNK_SECONDS or sum(map(len, self.batches)) >= CHUNK_IMAGES:
            self._flush()

    def _flush(self) -> None:
        self._wait()
        self.saving = self.thread.submit(self._save, self.batches)
        self.batches, self.since = [], time.monotonic()

    def _wait(self) -> None:
        saving, self.saving = self.saving, None
        if saving:
            saving.result()

    def _save(self, batches: list[Extracted]) -> None:
        if hashes := [image_hash for batch in batches for image_hash in batch.hashes]:
            chunk = np.concatenate([batch.vectors for batch in batches if batch.hashes], axis=1)
            for view, mirrored in zip(chunk, self.views, strict=True):
                vectors.save(self.store, self.identity, hashes, view, mirrored=mirrored)
        save_properties(self.store, {key: found for batch in batches for key, found in batch.properties.items()})
        if undecodable := {image_hash: why for batch in batches for image_hash, why in batch.undecodable.items()}:
            datasets.skip(self.store, undecodable)
