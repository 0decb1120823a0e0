"""Words for a region of an embedding: the condition that its images match more than others of their classes do."""

import logging

import numpy as np
import polars as pl

from workbench.arrays import Floats, Integers, Mask
from workbench.errors import WorkbenchError
from workbench.features.encoders import Encoder
from workbench.store import Store, vectors

log = logging.getLogger("workbench")

# These stand by themselves in a prompt, and the others follow "a photo".
KINDS_OF_PICTURE = (
    "a sketch", "a line drawing", "a painting", "a cartoon", "a 3D render", "a screenshot", "a diagram", "a collage",
    "a scanned page", "a catalogue photo", "a selfie", "a close-up", "a silhouette", "a blank image", "an old photo",
    "a blurry or pixelated photo", "a grainy photo", "a dark photo", "an overexposed photo", "a faded photo",
    "a black and white photo", "a sepia photo", "an oversaturated photo", "a posterized photo", "a photo negative",
    "an embossed image", "an X-ray", "a thermal image", "a rotated photo", "an upside-down photo",
)  # fmt: skip
CIRCUMSTANCES = (
    "at night", "at sunset", "in bright sunlight", "in fog", "in rain", "in snow", "under water", "with a flash",
    "from above", "from below", "from behind", "from the side", "from far away", "indoors", "outdoors", "in a street",
    "in a forest", "on grass", "on water", "on sand", "in the sky", "on a bed", "on a table", "on a wooden floor",
    "on a carpet", "on a white background", "on a black background", "with a cluttered background", "with a person",
    "with a hand", "with many objects", "with text", "with a watermark", "with a frame", "with shadows",
    "with reflections", "with motion blur", "with stripes", "with a pattern", "with a red tint",
    "with a green tint", "with a blue tint", "with a yellow tint",
)  # fmt: skip
CONDITIONS = (*KINDS_OF_PICTURE, *CIRCUMSTANCES)
PROMPTS = (*KINDS_OF_PICTURE, *(f"a photo {circumstance}" for circumstance in CIRCUMSTANCES))
CLEAR = 1.0  # standard deviations by which a region must match a condition better than other images do


def stored(store: Store, encoder: Encoder) -> Floats | None:
    """The vectors (conditions, d), if the workspace has them."""
    rows = store.sql("SELECT text, vector FROM condition_embeddings WHERE encoder = ?", [encoder.name])
    rows = pl.DataFrame({"text": PROMPTS}).join(rows, on="text", maintain_order="left")
    return vectors.matrix(rows["vector"]) if len(rows) == len(PROMPTS) else None


def embedded(store: Store, encoder: Encoder) -> Floats | None:
    """The same, from the text tower if need be. None without one that can be loaded."""
    if not encoder.has_text:
        return None
    if (found := stored(store, encoder)) is not None:
        return found
    from workbench.features import texts
    from workbench.pipelines.inference import classifier

    try:
        found = texts.embed(classifier.checked_encoder(store, encoder.name), PROMPTS)
    except WorkbenchError as error:
        log.warning(f"Regions of the embedding get no words. {error}")
        return None
    if store.writable:
        with store.write() as transaction:
            rows = pl.DataFrame({"text": PROMPTS, "vector": found})
            transaction.replace("condition_embeddings", rows, encoder=encoder.name)
    return found


def condition_of(members: Mask, images: Floats, labels: Integers, conditions: Floats) -> str | None:
    """From the vectors of all images and of the conditions. None if no condition stands out."""
    distinctive = conditions - conditions.mean(axis=0)
    matches = images @ (distinctive / np.linalg.norm(distinctive, axis=1, keepdims=True)).T
    sums = np.zeros((labels.max() + 1, len(conditions)))
    np.add.at(sums, labels[~members], matches[~members])
    counts = np.bincount(labels[~members], minlength=len(sums))[:, None]
    matches = matches - np.where(counts > 0, sums / counts.clip(1), matches[~members].mean(axis=0))[labels]
    gains = matches[members].mean(axis=0)
    best = int(gains.argmax())
    return CONDITIONS[best] if gains[best] > CLEAR * matches[~members, best].std() else None
