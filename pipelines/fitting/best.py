"""What the head `best` is given to choose from, and what it turns out to need."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from workbench import defaults, hints
from workbench.errors import WorkbenchError
from workbench.features import encoders
from workbench.features.encoders import Encoder
from workbench.pipelines.embedding import choice
from workbench.pipelines.fitting import prompts
from workbench.pipelines.fitting.head_requests import HeadRequest
from workbench.sampling import cross_validation, validation
from workbench.store import Reader, Store, runs

log = logging.getLogger("workbench")


def with_encoders(store: Store, request: HeadRequest, wanted: Sequence[Encoder] | None = None) -> HeadRequest:
    """With the wanted encoders, by default the usual ones, joined with all others whose vectors are there.

    Own vectors are mixed with no encoder's, since a new image has none and a new vector has no image.
    """
    wanted = choice.several(store, request.dataset, None, defaults.BEST_ENCODERS) if wanted is None else wanted
    parts = {part.name: part for encoder in wanted for part in encoder.parts}
    with store.read() as reader:
        images = _images(reader, request)
    kinds = {part.is_own for part in parts.values()}
    parts |= {other.name: other for other in choice.cached(store, request.dataset, images) if other.is_own in kinds}
    return replace(request, encoder=encoders.joined(choice.worth_joining(list(parts.values()))), is_open=True)


def with_what_is_there(store: Store, request: HeadRequest) -> HeadRequest:
    """With the classes' text if an encoder reads it, and with the mirrored views if all encoders have them."""
    if request.encoder.has_text and request.prompts is None:
        try:
            request = replace(request, prompts=prompts.named(store, request.dataset))
        except WorkbenchError as error:
            log.warning(f"{error} Until then, best does without the text.")
    if request.mirror != "none":
        return request
    with store.read() as reader:
        images, mirrorable = _images(reader, request), validation.pool(reader, request.dataset).dataset.mirrorable
    mirrored = {each.name for each in choice.cached(store, request.dataset, images, mirrored=True)}
    lacking = [part.name for part in request.encoder.parts if part.name not in mirrored]
    if mirrorable and 0 < len(lacking) < len(request.encoder.parts):
        log.info(
            f"Mirrored views are left out, since {lacking[0]} has none. {hints.option('mirror', 'both')} adds them."
        )
    return replace(request, mirror="both") if mirrorable and not lacking else request


def without_idle_parts(result: runs.Result, encoder: Encoder, widths: Sequence[int]) -> runs.Result:
    """Leave out the encoders that got no weight, so that `predict` and exports don't run them."""
    assert result.weights
    blocks = np.split(result.weights["weight"], np.cumsum(widths)[:-1], axis=1)
    used = [place for place, block in enumerate(blocks) if block.any()] or [0]
    shares = {part.name: share for part, share in zip(encoder.parts, result.findings["encoder_weights"], strict=True)}
    # Joined vectors are divided by the root of the number of their parts.
    weight = np.hstack([blocks[place] for place in used]) * np.float32(np.sqrt(len(used) / len(blocks)))
    return replace(
        result,
        weights={**result.weights, "weight": weight},
        findings={**result.findings, "encoder_weights": shares},
        encoder=encoders.joined([encoder.parts[place] for place in used]).name,
    )


def _images(reader: Reader, request: HeadRequest) -> pl.DataFrame:
    """Those that the fit needs a vector for."""
    if request.refit or cross_validation.is_due(reader, request.dataset):
        return cross_validation.labelled(reader, request.dataset).images
    pool = validation.pool(reader, request.dataset)
    pool.require_two_classes()
    kept = pool.images[pool.rows_kept(request.imbalance, request.seed)]
    return pl.concat([kept, validation.test_images(reader, request.dataset)])
