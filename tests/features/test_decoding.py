import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from workbench import limits
from workbench.features import decoding, encoders, pictures, preprocessing

# Four flat quarters, so that any turn or flip shows, and lossy formats keep their centres.
COLOURS = np.array([[[200, 30, 30], [30, 200, 30]], [[30, 30, 200], [220, 220, 40]]], np.uint8)
PICTURE = Image.fromarray(COLOURS.repeat(32, axis=0).repeat(48, axis=1))


def saved(image, form, **options):
    image.save(file := io.BytesIO(), form, **options)
    return file.getvalue()


def assert_shows(data, expected=COLOURS):
    decoding.screen(data)
    image = decoding.decode(data)
    assert (image.mode, image.size) == ("RGB", PICTURE.size)
    np.testing.assert_allclose(np.asarray(image, int)[16::32, 24::48], np.broadcast_to(expected, (2, 2, 3)), atol=6)


@pytest.mark.parametrize("form", decoding.FORMATS)
def test_every_format(form):
    assert_shows(saved(PICTURE, form))


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_exif_orientation_is_applied_once(form):
    upright = np.asarray(PICTURE)
    across = upright.transpose(1, 0, 2)
    stored = [
        upright[:, ::-1],
        upright[::-1, ::-1],
        upright[::-1],
        across,
        across[::-1],
        across[::-1, ::-1],
        across[:, ::-1],
    ]
    for orientation, pixels in enumerate(stored, 2):
        exif = Image.Exif()
        exif[0x0112] = orientation
        assert_shows(saved(Image.fromarray(pixels), form, exif=exif.tobytes()))


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("exif", [b"Exif\0\0rubbish!", b"Exif\0\0II*\0\xff\xff\xff\x7f"])
def test_damaged_exif_does_not_cost_the_picture(form, exif):
    assert_shows(saved(PICTURE, form, exif=exif))


@pytest.mark.parametrize(("mode", "form"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("RGBA", "PNG"), ("YCbCr", "JPEG")])
def test_other_colour_modes(mode, form):
    assert_shows(saved(PICTURE.convert(mode), form))


def test_palette_and_greyscale():
    assert_shows(saved(PICTURE.quantize(4), "PNG"))
    grey = (COLOURS @ [0.299, 0.587, 0.114])[..., None]
    for mode in ("L", "LA"):
        assert_shows(saved(PICTURE.convert(mode), "PNG"), grey)


@pytest.mark.parametrize(("dtype", "white", "form"), [("<u2", 65535, "PNG"), (">u2", 65535, "TIFF"), ("f4", 1, "TIFF")])
def test_deep_greyscale_is_scaled_and_not_clipped(dtype, white, form):
    levels = (np.asarray(PICTURE)[..., 0] / 255 * white).astype(dtype)
    assert_shows(saved(Image.fromarray(levels), form), COLOURS[..., :1])


def test_transparency_shows_white():
    faint = PICTURE.copy()
    faint.putalpha(51)
    assert_shows(saved(faint, "PNG"), 0.2 * COLOURS + 0.8 * 255)
    palette, expected = PICTURE.quantize(4), COLOURS.copy()
    expected[0, 0] = 255
    for form in ("PNG", "GIF"):
        assert_shows(saved(palette, form, transparency=palette.getpixel((0, 0))), expected)


def test_an_animation_gives_its_first_frame():
    assert_shows(saved(PICTURE, "GIF", save_all=True, append_images=[PICTURE.rotate(180)]))


def test_bytes_after_a_jpeg_are_no_damage():
    assert_shows(saved(PICTURE, "JPEG") + b"a motion photo's video \xff\xda")


@pytest.mark.parametrize("form", decoding.FORMATS)
def test_a_truncated_file_is_found_before_it_is_embedded(form):
    data = saved(Image.fromarray(np.random.default_rng(0).integers(0, 255, (96, 96, 3), np.uint8)), form)
    with pytest.raises(decoding.Undecodable):
        decoding.screen(data[: len(data) * 2 // 3])


def test_each_unusable_file_has_its_reason(monkeypatch):
    damaged = bytearray(saved(PICTURE, "PNG"))
    damaged[50:70] = bytes(20)
    for data, reason in ((b"", "empty"), (b"<html>", "not an image"), (bytes(damaged), "broken")):
        with pytest.raises(decoding.Undecodable, match=reason):
            decoding.screen(data)
    monkeypatch.setattr(limits, "PIXELS", 1000)
    with pytest.raises(decoding.Undecodable, match="larger than the limit"):
        decoding.screen(saved(PICTURE, "PNG"))


def test_a_large_jpeg_shrinks_but_not_below_what_is_asked():
    data = saved(PICTURE.resize((2400, 1600)), "JPEG")
    assert decoding.decode(data, at_least=336).size == (600, 400)
    assert decoding.decode(data).size == (2400, 1600)


def test_a_padded_encoder_keeps_the_edges_that_a_crop_cuts():
    wide = Image.new("RGB", (900, 300))
    wide.paste("red", (0, 0, 90, 300))
    cropped, padded = (encoders.resolve(name).preprocessing for name in ("resnet18", "resnet18-padded"))
    assert np.asarray(preprocessing.square(wide, cropped)).max() == 0
    assert preprocessing.square(wide, padded).getpixel((5, 112)) == (255, 0, 0)


RAMP = np.linspace(0, 1, 60 * 50).reshape(60, 50)


def levels_of(data):
    decoding.screen(data)
    return np.asarray(decoding.decode(data), float)


def deep_png(levels):
    """Pillow writes no 16-bit file with several channels."""

    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    height, width, channels = levels.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in levels)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def deep_tiff(levels, dtype, *, deflate=False, planar=False, photometric=None):
    levels, order = np.atleast_3d(levels).astype(dtype), dtype[0]
    height, width, channels = levels.shape
    strips = [plane.tobytes() for plane in (levels.transpose(2, 0, 1) if planar else [levels])]
    strips = [zlib.compress(strip) if deflate else strip for strip in strips]
    sizes = list(map(len, strips))
    tags = {
        256: [width], 257: [height], 258: [8 * levels.itemsize] * channels, 259: [8 if deflate else 1],
        262: [(1 if channels == 1 else 2) if photometric is None else photometric],
        273: np.cumsum([8, *sizes[:-1]]), 277: [channels], 278: [height], 279: sizes, 284: [1 + planar],
        339: ["uif".index(dtype[1]) + 1] * channels,
    }  # fmt: skip
    body, entries = b"".join(strips), b""
    for tag, values in tags.items():
        entries += struct.pack(f"{order}HHII", tag, 4, len(values), 8 + len(body) if len(values) > 1 else values[0])
        body += struct.pack(f"{order}{len(values)}I", *values)
    start = struct.pack(f"{order}2sHI", b"II" if order == "<" else b"MM", 42, 8 + len(body))
    return start + body + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)


@pytest.mark.parametrize("deflate", [False, True])
@pytest.mark.parametrize(
    ("dtype", "black", "white"),
    [
        *[("<f4", *ends) for ends in [(300, 10_000), (-25, 0), (0, 1.02), (0, 100), (1e-9, 3e-9), (-1e38, 1e38)]],
        (">f4", 300, 10_000),
        ("<u2", 0, 4095),
        (">u2", 0, 16_383),
        ("<u2", 29_000, 31_000),
        ("<i2", -1024, 3071),
        (">i2", -1024, 3071),
        ("<i4", 0, 255),
        (">i4", -(10**9), 10**9),
        ("<u4", 0, 4 * 10**9),
    ],
)
def test_deep_levels_go_from_black_to_white(dtype, black, white, deflate):
    data = deep_tiff(black + RAMP * (white - black), dtype, deflate=deflate)
    np.testing.assert_allclose(levels_of(data)[..., 0], 255 * RAMP, atol=1)


@pytest.mark.parametrize("white", [1023, 4095, 16_383, 65_535])
def test_deep_colour_and_alpha(white):
    colour, opaque = np.dstack([RAMP, RAMP[::-1] / 2, RAMP[:, ::-1]]), np.full_like(RAMP, 65_535)
    files = [deep_png(colour * white), deep_png(np.dstack([colour * white, opaque]))]
    files += [deep_tiff(colour * white, dtype, deflate=deflate) for dtype in ("<u2", ">u2") for deflate in (0, 1)]
    files += [deep_tiff(colour * white, dtype, planar=True) for dtype in ("<u2", ">u2")]
    for data in files:
        np.testing.assert_allclose(levels_of(data), 255 * colour, atol=1)
    half_clear = deep_png(np.dstack([RAMP * white, opaque / 2]))
    np.testing.assert_allclose(levels_of(half_clear)[..., 0], 255 * (RAMP + 1) / 2, atol=2)


def test_a_hazy_16_bit_photograph_keeps_its_tones():
    colour = 0.5 + 0.3 * np.dstack([RAMP] * 3)
    np.testing.assert_allclose(levels_of(deep_png(colour * 65_535)), 255 * colour, atol=1)


def test_odd_levels_do_not_decide_the_scale():
    levels, expected = (300 + 3000 * RAMP).astype(np.float32), 255 * RAMP
    levels[9, :4], expected[9, :4] = (np.nan, np.inf, -np.inf, 65_535), (0, 255, 0, 255)
    levels[20:30], expected[20:30] = -999, 0
    levels[30:34], levels[34:38], expected[30:38] = -9999, np.finfo(np.float32).min, 0
    data = saved(Image.fromarray(levels), "TIFF", tiffinfo={pictures.GDAL_NO_DATA: "-999"})
    np.testing.assert_allclose(levels_of(data)[..., 0], expected, atol=1)
    np.testing.assert_allclose(
        levels_of(deep_tiff(4095 * RAMP, "<u2", photometric=0))[..., 0], 255 - 255 * RAMP, atol=1
    )


@pytest.mark.parametrize(
    ("level", "dtype", "shade"),
    [(0, "<u2", 0), (25_700, "<u2", 100), (0.2, "<f4", 51), (-5, "<f4", 0), (1e9, "<f4", 255), (np.nan, "<f4", 0)],
)
def test_a_constant_image_is_one_shade(level, dtype, shade):
    assert np.unique(levels_of(deep_tiff(np.full((4, 4), level), dtype))).tolist() == [shade]


@pytest.mark.parametrize("mode", ["I;16", "RGB;16"])
def test_10_bit_heic(mode):
    levels = (65_535 * (RAMP if mode == "I;16" else np.dstack([RAMP] * 3))).astype("<u2")
    pillow_heif.from_bytes(mode, RAMP.shape[::-1], levels.tobytes()).save(file := io.BytesIO(), quality=-1)
    assert pillow_heif.open_heif(file, convert_hdr_to_8bit=False).info["bit_depth"] == 10
    np.testing.assert_allclose(levels_of(file.getvalue())[..., 0], 255 * RAMP, atol=3)
