"""From a picture to the square of pixels that an encoder sees. Nothing here imports torch, so workers start fast."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image

from workbench.arrays import Pixels
from workbench.features import decoding, reading

VERSION = 1  # of this file and the decoder. Raise it with any change to the pixels that they give
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CLIP_MEAN, CLIP_STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
# A JPEG decoded at reduced size keeps this many pixels for each that the encoder sees, along each side.
OVERSAMPLING = 1.5
LONGEST_RATIO = 16


@dataclass(frozen=True)
class Preprocessing:
    mean: tuple[float, ...]
    std: tuple[float, ...]
    size: int = 224
    fit: Literal["crop", "pad", "squash"] = "crop"
    interpolation: str = "bicubic"
    exact: bool = False  # no reduced-size decoding, and Pillow does all resizing

    def __str__(self) -> str:
        return f"v{VERSION}: {self.fit} to {self.size} px, {self.interpolation}, mean {self.mean}, std {self.std}"


@dataclass(frozen=True)
class Batch:
    """The images that decoded, as pixels (n, side, side, 3), and the reason for each of the others, by hash."""

    hashes: list[str]
    pixels: Pixels
    undecodable: dict[str, str]
    unavailable: dict[str, str]


def square(image: Image.Image, recipe: Preprocessing) -> Image.Image:
    """The picture at the recipe's size."""
    size, (width, height) = recipe.size, image.size
    resample = Image.Resampling[recipe.interpolation.upper()]
    if recipe.fit == "squash":
        return image.resize((size, size), resample)
    if recipe.fit == "pad":
        inner = [max(1, round(size * side / max(width, height))) for side in image.size]
        canvas = Image.new("RGB", (size, size), tuple(round(255 * value) for value in recipe.mean))
        canvas.paste(image.resize(inner, resample), ((size - inner[0]) // 2, (size - inner[1]) // 2))
        return canvas
    if max(width, height) > LONGEST_RATIO * min(width, height):  # enlarging all of a thin strip could take gigabytes
        image = _centre(image, *(min(side, LONGEST_RATIO * min(width, height)) for side in image.size))
    # The arithmetic of torchvision's Resize and CenterCrop.
    resized = image.resize([int(size * side / min(width, height)) for side in image.size], resample)
    return _centre(resized, size, size)


def _centre(image: Image.Image, width: int, height: int) -> Image.Image:
    left, top = round((image.width - width) / 2), round((image.height - height) / 2)
    return image.crop((left, top, left + width, top + height))


def prepare(items: list[tuple[str, reading.Handle]], recipe: Preprocessing) -> Batch:
    """Read and decode (image_hash, handle) pairs. Small squares of one size are left for the device to enlarge."""
    hashes, pictures = [], []
    undecodable, unavailable = {}, {}
    may_wait = not recipe.exact and recipe.interpolation == "bicubic"
    for image_hash, handle in items:
        try:
            data = reading.read(handle, image_hash)
            image = decoding.decode(data, None if recipe.exact else round(OVERSAMPLING * recipe.size))
        except decoding.Undecodable as reason:
            undecodable[image_hash] = str(reason)
        except reading.Unavailable as reason:
            unavailable[image_hash] = str(reason)
        else:
            hashes.append(image_hash)
            pictures.append(image if may_wait and image.width == image.height < recipe.size else square(image, recipe))
    if len({picture.size for picture in pictures}) > 1:
        pictures = [square(picture, recipe) for picture in pictures]
    pixels = np.stack([np.asarray(picture) for picture in pictures]) if pictures else np.empty((0, 1, 1, 3), np.uint8)
    return Batch(hashes, pixels, undecodable, unavailable)
