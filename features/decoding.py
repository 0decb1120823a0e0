"""The one image decoder: bytes in, the RGB picture that a viewer shows out."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image, ImageFile, UnidentifiedImageError

from workbench import limits
from workbench.features import pictures

# Our own limit is checked on every image, and what Pillow says of odd metadata doesn't affect the picture.
warnings.filterwarnings("ignore", module=r"PIL\.")
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF")
EXTENSIONS = frozenset(
    f".{name}"
    for name in "png jpg jpeg jpe jfif webp tif tiff bmp gif avif heic heif".split()  # noqa: SIM905
)


class Undecodable(Exception):
    """The bytes are no usable image. The message is the reason."""


def decode(data: bytes, at_least: int | None = None) -> Image.Image:
    """The first frame, upright and in RGB. With `at_least`, a JPEG may shrink while both sides stay that long."""
    with opened(data) as image:
        return pictures.shown(image, data, at_least)


def screen(data: bytes) -> None:
    """Raise Undecodable for a file that is no image, too large or cut short, mostly without decoding it."""
    with opened(data) as image:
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
def opened(data: bytes) -> Iterator[ImageFile.ImageFile]:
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
