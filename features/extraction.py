"""Decoding in parallel, ahead of the encoder, with only a few batches in memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import groupby, islice
from typing import TYPE_CHECKING

import loky
import numpy as np
import polars as pl

from workbench.arrays import Floats
from workbench.features import reading
from workbench.features.encoders import Encoder
from workbench.features.measuring import Properties
from workbench.features.preprocessing import Batch, Preprocessing, prepare

if TYPE_CHECKING:
    from workbench.features.embedder import Embedder

PROCESSES_FROM = 2_000  # images. Fewer are decoded before processes would have started
JOINED_BATCHES = 4
JOINED_UP_TO = 64  # pixels along each side
MEASURE = "measure"  # an optional column of the rows to decode: true where the properties are wanted too


@dataclass(frozen=True)
class Extracted:
    """The vectors (views, images, d) of the images that decoded, and the reason for each of the others, by hash."""

    hashes: list[str]
    vectors: Floats
    undecodable: dict[str, str]
    unavailable: dict[str, str]
    properties: dict[str, Properties] = field(default_factory=dict)  # of the rows that were marked with MEASURE

    def __len__(self) -> int:
        return len(self.hashes) + len(self.undecodable) + len(self.unavailable)


@lru_cache(maxsize=1)
def load(encoder: Encoder) -> "Embedder":
    """The encoder on the best device. The last one used stays loaded."""
    from workbench.devices import best_device
    from workbench.features.embedder import Embedder

    return Embedder(encoder, best_device())


def extract(encoder: Encoder, images: pl.DataFrame, views: tuple[bool, ...] = (False,)) -> Iterator[Extracted]:
    """Embed the rows (image_hash, file, file_row), in order. Each image is decoded once for all its views."""
    from workbench.devices import best_device

    on_cpu = best_device().type == "cpu"
    with closing(Decoding(images, encoder.preprocessing, 32 if on_cpu else 256, overlap=not on_cpu)) as batches:
        load(encoder)
        collect: Callable[[], Extracted] | None = None
        # A batch begins before the last is collected, so CUDA has its next work queued.
        for batch in batches if on_cpu else joined(batches):
            earlier, collect = collect, _start(encoder, batch, views)
            if earlier:
                yield earlier()
        if collect:
            yield collect()


def joined(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Tiny images in larger batches. They decode so fast that a GPU would wait for Python to start each one."""
    for side, alike in groupby(batches, key=lambda batch: batch.pixels.shape[1]):
        if side > JOINED_UP_TO:
            yield from alike
            continue
        while group := list(islice(alike, JOINED_BATCHES)):
            yield Batch(
                [image_hash for batch in group for image_hash in batch.hashes],
                np.concatenate([batch.pixels for batch in group]),
                {image_hash: why for batch in group for image_hash, why in batch.undecodable.items()},
                {image_hash: why for batch in group for image_hash, why in batch.unavailable.items()},
                {image_hash: found for batch in group for image_hash, found in batch.properties.items()},
            )


def embed_batch(encoder: Encoder, batch: Batch, views: tuple[bool, ...]) -> Extracted:
    return _start(encoder, batch, views)()


def _start(encoder: Encoder, batch: Batch, views: tuple[bool, ...]) -> Callable[[], Extracted]:
    embedder = load(encoder)
    started = [embedder.start(batch.pixels, mirrored=view) for view in views] if batch.hashes else []
    return lambda: Extracted(
        batch.hashes,
        np.array([collect() for collect in started]),
        batch.undecodable,
        batch.unavailable,
        batch.properties,
    )


def to_measure(images: pl.DataFrame) -> Callable[[list[tuple[str, reading.Handle]]], set[str]]:
    """A function that picks, from a batch of these rows, the hashes that are marked with MEASURE."""
    marked = set(images.filter(MEASURE)["image_hash"].to_list()) if MEASURE in images.columns else set()
    return lambda items: {image_hash for image_hash, _ in items if image_hash in marked}


class Decoding:
    """Batches of pixels for the rows (image_hash, file, file_row), in order.

    With `overlap`, decoding starts at once and goes on while the model loads and computes. Without it, each round of
    batches is decoded on all cores while the model waits: on the same cores they would only slow each other.
    Without a recipe there is no model, and the batches hold only properties.
    """

    def __init__(self, images: pl.DataFrame, recipe: Preprocessing | None, batch_size: int, *, overlap: bool) -> None:
        self.workers = max(1, min(loky.cpu_count() - (overlap and recipe is not None), 16))
        self.overlap = overlap
        self.pool: Executor = (
            loky.get_reusable_executor(self.workers, timeout=30)
            if overlap and len(images) >= PROCESSES_FROM
            else ThreadPoolExecutor(self.workers)
        )
        items = zip(images["image_hash"], reading.fetch(images.select("file", "file_row").iter_rows()), strict=True)
        size = max(1, min(batch_size, -(-len(images) // self.workers)))
        batches, marked = iter(lambda: list(islice(items, size)), []), to_measure(images)
        self.jobs = (partial(prepare, batch, recipe, marked(batch)) for batch in batches)
        self.pending: deque[Future[Batch]] = deque()
        self._submit(2 * self.workers if overlap else 0)

    def __iter__(self) -> Iterator[Batch]:
        while True:
            if self.overlap:
                self._submit(1)
            elif not self.pending:
                self._submit(self.workers)
                wait(self.pending)
            if not self.pending:
                return
            yield self.pending.popleft().result()

    def close(self) -> None:
        for future in self.pending:
            future.cancel()
        if isinstance(self.pool, ThreadPoolExecutor):
            self.pool.shutdown()

    def _submit(self, count: int) -> None:
        self.pending.extend(self.pool.submit(job) for job in islice(self.jobs, count))
