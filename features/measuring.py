"""An image's properties, measured from its file: brightness, contrast, sharpness, size, colour, camera and date.

The picture is read along a few rows and columns, so the cost hardly grows with its size.
"""

import datetime
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from workbench.arrays import Floats
from workbench.features import decoding, pictures

SIDE = 224  # lines are reduced to the scale of a picture with this shorter side, at which the encoders see it
JPEG_AT_LEAST = 336  # a JPEG is measured as the built-in encoders decode it
LINES = 32  # rows, and as many columns
EDGE = 4  # pixels. An edge that is this wide has no sharpness left
GREY_WITHIN = 2  # levels between a pixel's channels, as lossy formats leave them in a grey picture
LONGEST_CAMERA = 80  # characters


class Properties(NamedTuple):
    width: int
    height: int
    brightness: float
    contrast: float
    sharpness: float
    greyscale: bool
    camera: str | None
    date: datetime.date | None


def decode(data: bytes, at_least: int | None = JPEG_AT_LEAST) -> tuple[Image.Image, Properties]:
    """The picture that `decoding.decode` gives, and properties that don't depend on `at_least`."""
    with decoding.opened(data) as image:
        width, height = image.size
        shrinks = image.format in ("JPEG", "MPO")
        picture = pictures.shown(image, data, at_least)
    if shrinks and _reduction(min(width, height), at_least) != _reduction(min(width, height), JPEG_AT_LEAST):
        return picture, decode(data)[1]
    if (picture.width - picture.height) * (width - height) < 0:  # it was turned upright
        width, height = height, width
    return picture, Properties(width, height, *_levels(picture), _is_grey(picture), *_exif(image))


def _reduction(side: int, at_least: int | None) -> int:
    """The factor by which Pillow's `draft` shrinks a JPEG of that shorter side."""
    return next((factor for factor in (8, 4, 2) if at_least and side // at_least >= factor), 1)


def _levels(picture: Image.Image) -> tuple[float, float, float]:
    """Brightness, contrast and sharpness.

    Sharpness compares the change from one pixel to the next with the change over EDGE pixels. Their ratio is 1 at a
    step and 1 / EDGE on a slope, however dark or faint. Fourth powers let the strongest edges decide, and not noise.
    """
    rows, columns = _lines(picture)
    levels = np.concatenate([rows.ravel(), columns.ravel()])
    mean = float(levels.mean())
    levels -= mean
    near, far = (_fourth_powers(rows, step) + _fourth_powers(columns, step) for step in (1, EDGE))
    ratio = (near / far) ** 0.25 if far else float(near > 0)
    sharpness = min(max((EDGE * ratio - 1) / (EDGE - 1), 0.0), 1.0)
    return mean / 255, float(np.square(levels).mean()) ** 0.5 / 255, sharpness


def _lines(picture: Image.Image) -> tuple[Floats, Floats]:
    """The grey levels (length, lines) along evenly spaced rows, and along columns."""
    width, height = picture.size
    scale = min(1, SIDE / min(width, height))
    rows = picture.resize((width, min(height, LINES)), Image.Resampling.NEAREST).convert("L")
    columns = picture.resize((min(width, LINES), height), Image.Resampling.NEAREST).convert("L")
    if scale < 1:
        rows = rows.resize((round(width * scale), rows.height), Image.Resampling.BILINEAR)
        columns = columns.resize((columns.width, round(height * scale)), Image.Resampling.BILINEAR)
    return np.asarray(rows).T.astype(np.float32, order="C"), np.asarray(columns).astype(np.float32)


def _fourth_powers(lines: Floats, step: int) -> float:
    return float(np.square(np.square(lines[step:] - lines[:-step])).sum())


def _is_grey(picture: Image.Image) -> bool:
    pixels = np.asarray(picture.resize((LINES, LINES), Image.Resampling.NEAREST)).astype(np.int16)
    return all(np.abs(pixels[..., channel] - pixels[..., 1]).max() <= GREY_WITHIN for channel in (0, 2))


def _exif(image: Image.Image) -> tuple[str | None, datetime.date | None]:
    """The camera and the day. No other tag is read, so a location is never seen."""
    camera, stamps = None, []
    with suppress(Exception):  # damaged EXIF raises many kinds, and a viewer ignores them all
        if exif := image.getexif():
            make, model = _text(exif.get(ExifTags.Base.Make)), _text(exif.get(ExifTags.Base.Model))
            names_make = model.lower().startswith(make.lower().partition(" ")[0])  # NIKON CORPORATION, NIKON D70
            camera = (model if names_make else f"{make} {model}")[:LONGEST_CAMERA].strip() or None
            stamps = [exif.get(ExifTags.Base.DateTime)]  # of the last change, for want of better
            stamps.insert(0, exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal))
    return camera, next(filter(None, map(_day, stamps)), None)


def _text(value: object) -> str:
    text = value.decode("latin-1") if isinstance(value, bytes) else value if isinstance(value, str) else ""
    return " ".join("".join(filter(str.isprintable, text.partition("\0")[0])).split())


def _day(stamp: object) -> datetime.date | None:
    if found := re.match(r"(\d{4})\D(\d\d)\D(\d\d)", _text(stamp)):
        with suppress(ValueError):  # a camera whose clock was never set writes zeros
            return datetime.date(*map(int, found.groups()))
    return None
