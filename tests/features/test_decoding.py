import io

import numpy as np
import pytest
from PIL import Image

from workbench import limits
from workbench.features import decoding, encoders, preprocessing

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
