"""The one image decoder: bytes in, the RGB picture that a viewer shows out."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from workbench import limits

pillow_heif.register_heif_opener()
# Our own limit is checked on every image, and what Pillow says of odd metadata doesn't affect the picture.
warnings.filterwarnings("ignore", module=r"PIL\.")
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF")
EXTENSIONS = frozenset(
    f".{name}"
    for name in "png jpg jpeg jpe jfif webp tif tiff bmp gif avif heic heif".split()  # noqa: SIM905
)
BACKGROUND = "white"


class Undecodable(Exception):
    """The bytes are no usable image. The message is the reason."""


def decode(data: bytes, at_least: int | None = None) -> Image.Image:
    """The first frame, upright and in RGB. With `at_least`, a JPEG may shrink while both sides stay that long."""
    with _opened(data) as image:
        if at_least:
            image.draft(None, (at_least, at_least))
        image.load()
        with suppress(SyntaxError, ValueError, TypeError, struct.error):  # a viewer ignores damaged EXIF, too
            ImageOps.exif_transpose(image, in_place=True)
        return _to_rgb(image)


def screen(data: bytes) -> None:
    """Raise Undecodable for a file that is no image, too large or cut short, mostly without decoding it."""
    with _opened(data) as image:
        if image.format in ("JPEG", "MPO"):
            complete = data.rfind(b"\xff\xd9") > data.rfind(b"\xff\xda")  # the end marker follows the last scan
        elif complete := image.format == "PNG":
            try:
                image.verify()  # every chunk's checksum
            except (OSError, SyntaxError):
                complete = False
    if not complete:
        decode(data, at_least=1)


@contextmanager
def _opened(data: bytes) -> Iterator[Image.Image]:
    too_large = f"larger than the limit of {limits.PIXELS // 10**6} megapixels"
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        if image.width * image.height > limits.PIXELS:
            raise Undecodable(too_large)
        yield image
    except (Undecodable, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise Undecodable(too_large) from error
    except UnidentifiedImageError as error:
        raise Undecodable("not an image in a supported format" if data else "empty file") from error
    except Exception as error:  # Pillow's plug-ins raise many kinds
        raise Undecodable(f"broken or truncated image ({str(error).strip()})") from error


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _to_8_bits(image)
    elif image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        with suppress(ImageCms.PyCMSError):  # a viewer ignores a profile that it can't read, too
            managed = ImageCms.profileToProfile(
                image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB"
            )
            image = managed or image
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, BACKGROUND), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a 16-bit picture white."""
    levels = np.nan_to_num(np.asarray(image, np.float32))
    white = (1 if levels.max() <= 1 else 255) if image.mode == "F" else 65_535
    grey = (levels * (255 / white)).round().clip(0, 255).astype(np.uint8)
    if (clear := image.info.get("transparency")) is not None:
        grey[levels == clear] = 255
    return Image.fromarray(grey)
