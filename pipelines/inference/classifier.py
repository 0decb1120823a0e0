"""A stored run with weights, applied to images."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from workbench import progress
from workbench.analysis import familiarity
from workbench.analysis.familiarity import Reference
from workbench.arrays import Floats
from workbench.errors import WorkbenchError
from workbench.features import encoders, extraction
from workbench.features.encoders import Encoder
from workbench.features.extraction import Extracted
from workbench.heads.matrix import Head
from workbench.pipelines.embedding import choice, misread
from workbench.pipelines.embedding.embed import Views, repair, views_of
from workbench.pipelines.inference import joining, known_images
from workbench.store import Store, runs, vectors
from workbench.store.runs import StoredRun

log = logging.getLogger("workbench")
REREAD_IMAGES = 512  # each costs a forward pass, every time that the run is used
JOINED_AT_A_TIME = 4096  # images, whose parts' vectors wait for each other in memory


@dataclass(frozen=True)
class Classifier:
    store: Store
    run: StoredRun
    weights: dict[str, Any]
    stored_reference: Reference | None = None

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

    @property
    def shift(self) -> Floats:
        """What a correction adds to the logits."""
        return np.asarray(self.run.config.get("logit_shift", 0), np.float32)

    @cached_property
    def head(self) -> Head:
        return Head(**self.weights).shifted(self.shift)

    @cached_property
    def widths(self) -> tuple[int, ...]:
        """Of each part of a head's encoder."""
        assert self.run.encoder
        with self.store.read() as reader:
            return vectors.widths(reader, self.run.encoder)

    @cached_property
    def reference(self) -> Reference:
        """What is familiar to the run. A head's is built from cached vectors, and a network stores its own."""
        reference = self.stored_reference or (self._head_reference() if self.is_head else self._network_reference())
        if not reference.is_calibrated:
            log.warning(
                f"Too few training images of {self.run.name!r} are at hand to tell what is unlike them, "
                "so no image is marked unfamiliar."
            )
        return reference

    def unit_vectors(self, found: Floats) -> Floats:
        """For vectors (n, d) that the user made with the run's encoder. The parts of `A+B` may have any lengths."""
        if not self.is_head:
            raise WorkbenchError(f"{self.run.name!r} is a network, which takes images and no vectors.")
        if (width := self.weights["weight"].shape[1]) != found.shape[1]:
            raise WorkbenchError(
                f"{self.run.name!r} takes {self.run.encoder} vectors of {width} dimensions, not {found.shape[1]}."
            )
        if len(self.widths) == 1:
            return found
        parts = np.split(found, np.cumsum(self.widths)[:-1], axis=1)
        with np.errstate(invalid="ignore"):  # a part of zeros has no direction
            return np.hstack([part / np.linalg.norm(part, axis=1, keepdims=True) / len(parts) ** 0.5 for part in parts])

    def outputs(self, images: pl.DataFrame) -> Iterator[tuple[Extracted, Floats]]:
        """Batches of vectors for distinct rows (image_hash, file, file_row), each with its logits (images, classes)."""
        if self.is_head:
            for batch in cached_or_extracted(self.store, self.run.dataset, self.encoder, images, self.views):
                yield batch, self.head.logits(batch.vectors.mean(axis=0)) if batch.hashes else batch.vectors
        else:
            from workbench.pipelines.networks import inference

            for batch, logits in inference.predict(self.run, self.weights, images):
                yield batch, logits + self.shift

    def _head_reference(self) -> Reference:
        assert self.run.encoder
        with self.store.read() as reader:
            images, labels = known_images.sample(reader, self.run)
            [found] = vectors.load(reader, self.run.dataset, self.run.encoder, images)
        return familiarity.build(found, labels, images["unit"].to_numpy())

    def _network_reference(self) -> Reference:
        """For a network that was stored without one: from the files of some training images."""
        with self.store.read() as reader:
            images, labels = known_images.sample(reader, self.run, REREAD_IMAGES)
        found: dict[str, Floats] = {}
        with progress.bar("Reading training images", len(images)) as advance:
            for batch, _ in self.outputs(images) if len(images) else ():
                found |= dict(zip(batch.hashes, batch.vectors[0], strict=True)) if batch.hashes else {}
                advance(len(batch))
        if not found:
            return familiarity.ACCEPTING
        read = images["image_hash"].is_in(list(found)).to_numpy()
        features = np.array([found[key] for key in images["image_hash"].filter(read)])
        return familiarity.build(features, labels[read], images["unit"].to_numpy()[read])


def load(store: Store, name: str) -> Classifier:
    with store.read() as reader:
        run = runs.get(reader, name)
    repair(store, run.dataset)
    with store.read() as reader:
        runs.note_if_stale(reader, run)
    return Classifier(store, run, *familiarity.separate(runs.load_weights(store, run)))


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
    if not new:
        return
    if encoder.joins and joining.share_pixels(encoder):
        yield from joining.extract(encoder, images.filter(is_new), views)
    elif encoder.joins:
        for block in images.filter(is_new).iter_slices(JOINED_AT_A_TIME):
            parts = [list(cached_or_extracted(store, dataset, part, block, views)) for part in encoder.parts]
            yield joining.side_by_side(parts)
    elif encoder.is_own:
        raise WorkbenchError(
            f"{encoder.name!r} names vectors that you supplied, so the workbench can't embed a new image for it. "
            "Give its vector instead, in a table or a NumPy file."
        )
    else:
        yield from extraction.extract(encoder, images.filter(is_new), views)
