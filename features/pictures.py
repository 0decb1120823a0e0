"""From an image file to the picture that a viewer shows, and from that to the square that a model sees.

Exports hold a copy of this file, so it needs NumPy and Pillow alone (and pillow-heif, to read HEIC).
"""

import io
import math
import struct
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageFile, ImageOps

with suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener()

BACKGROUND = "white"
LONGEST_RATIO = 16
# The levels that by convention are white. Deep grey levels that span half of such a scale are shown on it. Colour
# needs a quarter, as a hazy photograph has; 14-bit data has just under that.
WHITES, GREY_SPAN, COLOUR_SPAN = (1, 255, 65_535), 1 / 2, 1 / 4
# A level is stray, as a hot pixel is, if it lies this many times the span of the central levels beyond them.
STRAY, CENTRAL = 3, (0.001, 0.999)
NO_DATA = (-9999, -32768, float(np.finfo(np.float32).min))  # by convention, also where no tag says so
BITS_PER_SAMPLE, PHOTOMETRIC, SAMPLE_FORMAT, GDAL_NO_DATA = 258, 262, 339, 42113  # TIFF tags


def model_input(path: str | Path, recipe: Mapping[str, Any]) -> NDArray[np.float32]:
    """A file's normalised pixels (3, size, size), by the `preprocessing` of an exported head's model.json."""
    settings = {name: recipe[name] for name in ("size", "fit", "interpolation", "mean", "crop_pct")}
    pixels = np.asarray(square(read(path, recipe["jpeg_at_least"]), **settings))
    return np.ascontiguousarray(((pixels / 255 - recipe["mean"]) / recipe["std"]).transpose(2, 0, 1), np.float32)


def read(path: str | Path, at_least: int | None = None) -> Image.Image:
    """A file's picture, as `shown` gives it."""
    data = Path(path).read_bytes()
    return shown(Image.open(io.BytesIO(data)), data, at_least)


def shown(image: ImageFile.ImageFile, data: bytes, at_least: int | None = None) -> Image.Image:
    """The first frame, upright and in 8-bit RGB, of an image that was just opened from `data`.

    With `at_least`, a JPEG may shrink while both sides stay that long.
    """
    if at_least:
        image.draft(None, (at_least, at_least))
    picture = _to_8_bits(image, data) if is_deep(image) else upright(image)
    if picture.mode == "CMYK" and (profile := picture.info.get("icc_profile")):
        with suppress(ImageCms.PyCMSError):  # a viewer ignores a profile that it can't read, too
            srgb = ImageCms.createProfile("sRGB")
            picture = ImageCms.profileToProfile(picture, io.BytesIO(profile), srgb, outputMode="RGB") or picture
    return flatten(picture)


def upright(image: Image.Image) -> Image.Image:
    image.load()
    with suppress(SyntaxError, ValueError, TypeError, struct.error):  # a viewer ignores damaged EXIF, too
        ImageOps.exif_transpose(image, in_place=True)
    return image


def flatten(image: Image.Image) -> Image.Image:
    """In RGB, with the background showing through."""
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, BACKGROUND), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def is_deep(image: ImageFile.ImageFile) -> bool:
    """Whether a file that was just opened gives more than 8 bits a level. Colour HEIC and AVIF arrive in 8."""
    if image.mode.startswith(("I", "F")):
        return True
    if image.format == "PNG":
        return any(";16" in str(tile.args) for tile in image.tile)
    return image.mode != "CMYK" and max(getattr(image, "tag_v2", {}).get(BITS_PER_SAMPLE, [8])) > 8


def _to_8_bits(image: ImageFile.ImageFile, data: bytes) -> Image.Image:
    """Pillow itself clips grey levels at 255, and keeps only the high byte of a colour's."""
    if len(image.getbands()) == 1:
        return _grey_to_8_bits(image)
    grey = image.tile[0].args == "LA;16B"
    high = np.asarray(upright(_unpacking(image)))
    darkest, brightest = _extent(high[..., :3])
    if brightest - darkest > 255 * (GREY_SPAN if grey else COLOUR_SPAN):
        return image
    low = np.asarray(upright(_unpacking(Image.open(io.BytesIO(data)), low_bytes=True)))
    levels = high[..., :3].astype(np.uint16) * 256 + (low[..., 1:2] if grey else low[..., :3])
    return Image.fromarray(np.dstack([_scaled(levels, levels), high[..., 3:]]))


def _grey_to_8_bits(image: ImageFile.ImageFile) -> Image.Image:
    tags = getattr(image, "tag_v2", {})
    levels = np.asarray(upright(_unpacking(image)))
    if image.mode == "I" and tags.get(SAMPLE_FORMAT, (1,))[0] == 1:  # Pillow reads unsigned integers as signed
        levels = levels.view(np.uint32)
    clear = levels == image.info.get("transparency", np.nan)
    missing = np.isnan(levels) | np.isin(levels, NO_DATA)
    with suppress(KeyError, ValueError), np.errstate(over="ignore"):
        missing |= levels == float(tags[GDAL_NO_DATA])
    grey = _scaled(levels, levels[np.isfinite(levels) & ~missing & ~clear])
    if tags.get(PHOTOMETRIC) == 0:  # white is zero
        grey = 255 - grey
    grey[missing], grey[clear] = 0, 255
    return Image.fromarray(grey)


def _unpacking(image: ImageFile.ImageFile, *, low_bytes: bool = False) -> ImageFile.ImageFile:
    """Set the layout that Pillow unpacks a deep file by. In the opposite byte order, it keeps a colour's low bytes."""
    for index, tile in enumerate(image.tile):
        layout, *rest = tile.args if isinstance(tile.args, tuple) else (tile.args,)
        if tile.codec_name == "libtiff":  # has already put the bytes in this machine's order
            layout = layout.replace("BS", "NS").replace("BF", "NF")
        elif layout in ("R", "G", "B", "A"):  # a plane of its own, which Pillow would take for 8-bit
            layout += ";16B" if image.tag_v2.prefix == b"MM" else ";16L"  # type: ignore[attr-defined]
        if low_bytes:
            bands, order = layout[:-1], layout[-1].replace("N", sys.byteorder[0].upper())
            layout = "RGBA" if bands == "LA;16" else bands + ("B" if order == "L" else "L")
        image.tile[index] = tile._replace(args=(layout, *rest))
    return image


def _scaled(levels: NDArray[Any], measured: NDArray[Any]) -> NDArray[np.uint8]:
    """Bytes, on a conventional scale if the measured levels fill one, or else from the darkest to the brightest."""
    darkest, brightest = _extent(measured) if measured.size else (0, 0)
    black, white = 0.0, float(next((white for white in WHITES if brightest <= white), WHITES[-1]))
    fills = darkest >= black and brightest <= white and brightest - darkest > GREY_SPAN * white
    if darkest < brightest and not fills:
        black, white = darkest, brightest
    with np.errstate(over="ignore"):
        scaled = (levels.astype(np.promote_types(levels.dtype, np.float32)) - black) * (255 / (white - black))
    return np.asarray(np.nan_to_num(scaled, copy=False).clip(0, 255, out=scaled).round(out=scaled), np.uint8)


def _extent(levels: NDArray[Any]) -> tuple[float, float]:
    """The lowest and the highest level that is not stray."""
    low, high = np.quantile(levels, CENTRAL, method="nearest").astype(float)
    if reach := STRAY * (high - low):
        levels = levels[(levels >= low - reach) & (levels <= high + reach)]
    return float(levels.min()), float(levels.max())


def square(
    image: Image.Image,
    size: int,
    fit: str = "crop",
    interpolation: str = "bicubic",
    mean: Sequence[float] = (0, 0, 0),
    crop_pct: float = 1.0,
) -> Image.Image:
    """The picture fitted to a square of `size / crop_pct`, and of that the centre. `pad` fills with the mean colour."""
    outer, (width, height) = math.floor(size / crop_pct), image.size
    resample = Image.Resampling[interpolation.upper()]
    if fit == "squash":
        resized = image.resize((outer, outer), resample)
    elif fit == "pad":
        inner = [max(1, round(outer * side / max(width, height))) for side in image.size]
        resized = Image.new("RGB", (outer, outer), tuple(round(255 * value) for value in mean))
        resized.paste(image.resize(inner, resample), ((outer - inner[0]) // 2, (outer - inner[1]) // 2))
    else:
        if max(width, height) > LONGEST_RATIO * min(width, height):  # enlarging all of a thin strip takes gigabytes
            image = _centre(image, *(min(side, LONGEST_RATIO * min(width, height)) for side in image.size))
        # The arithmetic of torchvision's Resize and CenterCrop.
        resized = image.resize([int(outer * side / min(width, height)) for side in image.size], resample)
    return _centre(resized, size, size)


def _centre(image: Image.Image, width: int, height: int) -> Image.Image:
    spare = image.width - width, image.height - height
    left, top = (round(each / 2) if each > 0 else int(each / 2) for each in spare)
    return image.crop((left, top, left + width, top + height))
