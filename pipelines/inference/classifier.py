"""A stored run with weights, applied to images."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from workbench.arrays import Floats
from workbench.errors import WorkbenchError
from workbench.features import encoders, extraction
from workbench.features.encoders import Encoder
from workbench.features.extraction import Extracted
from workbench.heads.matrix import Head
from workbench.pipelines.embedding import choice, misread
from workbench.pipelines.embedding.embed import Views, repair, views_of
from workbench.store import Store, runs, vectors
from workbench.store.runs import StoredRun


@dataclass(frozen=True)
class Classifier:
    store: Store
    run: StoredRun
    weights: dict[str, Any]

    @property
    def is_head(self) -> bool:
        return self.weights.keys() == {"weight", "bias"}

    @property
    def views(self) -> Views:
        """The views whose logits a head averages."""
        return views_of(mirror=self.run.config.get("mirror") in ("test", "both"))

    @cached_property
    def encoder(self) -> Encoder:
        """A head's encoder, once it is certain to be the one that the head was fitted on."""
        assert self.run.encoder
        return checked_encoder(self.store, self.run.encoder)

    def logits_of_vectors(self, found: Floats) -> Floats:
        """For unit vectors (n, d) that the user made with the run's encoder."""
        if not self.is_head:
            raise WorkbenchError(f"{self.run.name!r} is a network, which takes images and no vectors.")
        if (width := self.weights["weight"].shape[1]) != found.shape[1]:
            raise WorkbenchError(
                f"{self.run.name!r} takes {self.run.encoder} vectors of {width} dimensions, not {found.shape[1]}."
            )
        return Head(**self.weights).shifted(np.asarray(self.run.config.get("logit_shift", 0))).logits(found)

    def logits(self, images: pl.DataFrame) -> Iterator[Extracted]:
        """Batches for distinct rows (image_hash, file, file_row), whose `vectors` are logits (1, images, classes)."""
        if self.is_head:
            head = Head(**self.weights)
            batches = (
                replace(batch, vectors=head.logits(batch.vectors.mean(axis=0))[None]) if batch.hashes else batch
                for batch in cached_or_extracted(self.store, self.run.dataset, self.encoder, images, self.views)
            )
        else:
            from workbench.pipelines.networks import inference

            batches = (batch for batch in inference.predict(self.run, self.weights, images))
        shift = np.asarray(self.run.config.get("logit_shift", 0), np.float32)
        return (replace(batch, vectors=batch.vectors + shift) if batch.hashes else batch for batch in batches)


def load(store: Store, name: str) -> Classifier:
    with store.read() as reader:
        run = runs.get(reader, name)
    repair(store, run.dataset)
    with store.read() as reader:
        runs.note_if_stale(reader, run)
    return Classifier(store, run, runs.load_weights(store, run))


def checked_encoder(store: Store, name: str) -> Encoder:
    """The encoder of a name. Fails if its weights or preprocessing are no longer those of the stored vectors."""
    encoder = choice.named(store, name)
    with store.read() as reader:
        encoder = encoders.as_stored(reader, encoder)
    for identity in [part.identity() for part in encoder.parts]:
        with store.read() as reader:
            vectors.check_identity(reader, identity)
    return encoder


def cached_or_extracted(
    store: Store, dataset: str, encoder: Encoder, images: pl.DataFrame, views: Views = (False,)
) -> Iterator[Extracted]:
    """The vectors of distinct rows (image_hash, file, file_row): first the cached ones. Nothing is stored."""
    with store.read() as reader:
        lacking = pl.concat([vectors.lacking(reader, encoder.name, images, mirrored=view) for view in views])
        doubtful = misread.unchecked(reader, images)
    new = [*lacking["image_hash"], *misread.among(doubtful)]
    is_new = pl.col("image_hash").is_in(new)
    for block in images.filter(~is_new).iter_slices(vectors.ROWS_PER_READ):
        with store.read() as reader:
            found = vectors.load(reader, dataset, encoder.name, block, views)
        yield Extracted(block["image_hash"].to_list(), found, {}, {})
    if new and encoder.joins:
        for block in images.filter(is_new).iter_slices(vectors.ROWS_PER_READ):
            parts = [list(cached_or_extracted(store, dataset, part, block, views)) for part in encoder.parts]
            yield _side_by_side(parts)
        return
    if new and encoder.is_own:
        raise WorkbenchError(
            f"{encoder.name!r} names vectors that you supplied, so the workbench can't embed a new image for it. "
            "Give its vector instead, in a table or a NumPy file."
        )
    if new:
        yield from extraction.extract(encoder, images.filter(is_new), views)


def _side_by_side(parts: list[list[Extracted]]) -> Extracted:
    undecodable = {key: why for part in parts for batch in part for key, why in batch.undecodable.items()}
    unavailable = {key: why for part in parts for batch in part for key, why in batch.unavailable.items()}
    rows = [{key: batch.vectors[:, row] for batch in part for row, key in enumerate(batch.hashes)} for part in parts]
    hashes = [key for key in rows[0] if all(key in part for part in rows)]
    found = np.array([np.hstack([part[key] for part in rows]) for key in hashes]) / len(parts) ** 0.5
    return Extracted(hashes, found.swapaxes(0, 1) if hashes else found, undecodable, unavailable)
