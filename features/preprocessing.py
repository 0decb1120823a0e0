"""From a picture to the square of pixels that an encoder sees. Nothing here imports torch, so workers start fast."""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from PIL import Image

from workbench.arrays import Pixels
from workbench.features import decoding, measuring, pictures, reading

VERSION = 1  # part of every encoder's identity. Raise it with a change to the pixels of ordinary images
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CLIP_MEAN, CLIP_STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
# A JPEG decoded at reduced size keeps this many pixels for each that the encoder sees, along each side.
OVERSAMPLING = 1.5


@dataclass(frozen=True)
class Preprocessing:
    mean: tuple[float, ...]
    std: tuple[float, ...]
    size: int = 224
    fit: Literal["crop", "pad", "squash"] = "crop"
    interpolation: str = "bicubic"
    exact: bool = False  # no reduced-size decoding, and Pillow does all resizing
    crop_pct: float = 1.0  # timm's: the share of each side of the fitted square that is kept

    @property
    def jpeg_at_least(self) -> int | None:
        return None if self.exact else round(OVERSAMPLING * self.size)

    def __str__(self) -> str:
        kept = "" if self.crop_pct == 1 else f" (the central {self.crop_pct})"
        return f"v{VERSION}: {self.fit} to {self.size} px{kept}, {self.interpolation}, mean {self.mean}, std {self.std}"


@dataclass(frozen=True)
class Batch:
    """The images that decoded, as pixels (n, side, side, 3), and the reason for each of the others, by hash."""

    hashes: list[str]
    pixels: Pixels
    undecodable: dict[str, str]
    unavailable: dict[str, str]
    properties: dict[str, measuring.Properties] = field(default_factory=dict)  # of those that were to be measured


def square(image: Image.Image, recipe: Preprocessing) -> Image.Image:
    """The picture at the recipe's size."""
    return pictures.square(image, recipe.size, recipe.fit, recipe.interpolation, recipe.mean, recipe.crop_pct)


def prepare(
    items: list[tuple[str, reading.Handle]], recipe: Preprocessing | None, measure: Container[str] = ()
) -> Batch:
    """Read and decode (image_hash, handle) pairs, and measure those whose hash is in `measure`.

    Small squares of one size are left for the device to enlarge. Without a recipe, no pixels are kept.
    """
    hashes, squares = [], []
    undecodable, unavailable, properties = {}, {}, {}
    at_least = recipe.jpeg_at_least if recipe else measuring.JPEG_AT_LEAST
    for image_hash, handle in items:
        try:
            data = reading.read(handle, image_hash)
            if image_hash in measure:
                image, properties[image_hash] = measuring.decode(data, at_least)
            else:
                image = decoding.decode(data, at_least)
        except decoding.Undecodable as reason:
            undecodable[image_hash] = str(reason)
        except reading.Unavailable as reason:
            unavailable[image_hash] = str(reason)
        else:
            hashes.append(image_hash)
            if recipe:
                squares.append(image if _may_wait(image, recipe) else square(image, recipe))
    if recipe and len({picture.size for picture in squares}) > 1:
        squares = [square(picture, recipe) for picture in squares]
    pixels = np.stack([np.asarray(picture) for picture in squares]) if squares else np.empty((0, 1, 1, 3), np.uint8)
    return Batch(hashes, pixels, undecodable, unavailable, properties)


def _may_wait(image: Image.Image, recipe: Preprocessing) -> bool:
    """Whether the device can enlarge the picture as Pillow would."""
    plain = not recipe.exact and recipe.interpolation == "bicubic" and recipe.crop_pct == 1
    return plain and image.width == image.height < recipe.size
