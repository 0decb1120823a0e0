import datetime
import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageFilter, ImageOps, ImageStat

from workbench.features import decoding, measuring

TAGS = ExifTags.Base


def blocks(width, height, seed=0):
    """Coloured rectangles with hard edges, eight or so to a side."""
    colours = np.random.default_rng(seed).integers(0, 256, (7, 9, 3), np.uint8)
    return Image.fromarray(colours).resize((width, height), Image.Resampling.NEAREST)


def file_of(picture, kind="PNG", **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def measured(picture, kind="PNG", **options):
    return measuring.decode(file_of(picture, kind, **options))[1]


@pytest.mark.parametrize(("size", "within"), [((32, 32), 1e-5), ((640, 480), 0.02)])
def test_brightness_and_contrast_are_the_mean_and_deviation_of_the_grey_levels(size, within):
    picture = blocks(*size)
    found, expected = measured(picture), ImageStat.Stat(picture.convert("L"))
    assert found.brightness == pytest.approx(expected.mean[0] / 255, abs=within)
    assert found.contrast == pytest.approx(expected.stddev[0] / 255, abs=within)


def test_sharpness_tells_blur_whatever_the_size_brightness_and_contrast():
    sharp, blurred = [], []
    for side in (32, 100, 500, 1400):
        picture = blocks(side + side // 3, side, side)
        for found, shown in (
            (sharp, picture),
            (blurred, picture.filter(ImageFilter.GaussianBlur(max(1.2, side / 120)))),
        ):
            for gain, lift in ((1, 0), (0.15, 0), (0.2, 200)):
                found.append(measured(shown.point([round(gain * v + lift) for v in range(256)] * 3), "BMP").sharpness)
    assert min(sharp) > 1.5 * max(blurred)


@pytest.mark.parametrize("size", [(1, 1), (3, 2), (1, 900), (5000, 2), (300, 300)])
def test_a_blank_picture_of_any_size_has_no_contrast_and_no_sharpness(size):
    assert measured(Image.new("RGB", size, "white")) == (*size, 1, 0, 0, True, None, None)


@pytest.mark.parametrize("side", [90, 671, 672, 1400])
def test_the_figures_do_not_depend_on_how_far_a_jpeg_shrinks(side):
    data = file_of(blocks(side + 50, side), "JPEG")
    results = {at_least: measuring.decode(data, at_least) for at_least in (None, 48, 336, 576)}
    assert len({found for _, found in results.values()}) == 1
    assert results[48][1][:2] == (side + 50, side)
    assert all(picture == decoding.decode(data, at_least) for at_least, (picture, _) in results.items())


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_greyscale_is_a_matter_of_the_pixels_and_not_of_the_mode(kind):
    grey = ImageOps.grayscale(picture := blocks(64, 48))
    assert [measured(each, kind).greyscale for each in (grey, grey.convert("RGB"), picture)] == [True, True, False]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF"])
def test_exif_gives_the_camera_the_day_and_the_upright_size_and_no_location(kind):
    exif = Image.Exif()
    exif.update(
        {TAGS.Make: "Apple", TAGS.Model: "iPhone 8 ", TAGS.Orientation: 6, TAGS.DateTime: "2024:01:01 10:00:00"}
    )
    exif[ExifTags.IFD.Exif] = {TAGS.DateTimeOriginal: "2021:03:04 05:06:07"}
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (48.0, 51.0, 29.0), ExifTags.GPS.GPSLatitudeRef: "N"}
    found = measured(blocks(96, 64), kind, exif=exif.tobytes())
    assert (found.width, found.height, found.camera, found.date) == (
        64,
        96,
        "Apple iPhone 8",
        datetime.date(2021, 3, 4),
    )
    assert found == measured(blocks(96, 64), kind, exif=_without_location(exif).tobytes())


def _without_location(exif):
    del exif[ExifTags.IFD.GPSInfo]
    return exif


def test_a_make_is_not_repeated_and_an_unset_clock_gives_no_date():
    exif = Image.Exif()
    exif.update({TAGS.Make: "NIKON CORPORATION", TAGS.Model: "NIKON D70\0\0", TAGS.DateTime: "0000:00:00 00:00:00"})
    assert measured(blocks(40, 40), "JPEG", exif=exif)[-2:] == ("NIKON D70", None)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_broken_exif_is_no_error():
    exif = Image.Exif()
    exif.update({TAGS.Make: "Canon", TAGS.Model: "EOS", ExifTags.IFD.Exif: {TAGS.DateTimeOriginal: "2021:03:04 05:06"}})
    rng, picture = np.random.default_rng(0), blocks(40, 40)
    expected = measured(picture, "JPEG")
    for _ in range(200):
        damaged = np.frombuffer(exif.tobytes(), np.uint8).copy()
        damaged[rng.integers(6, len(damaged), 4)] = rng.integers(0, 256, 4)
        found = measured(picture, "JPEG", exif=damaged[: rng.integers(20, 2 * len(damaged))].tobytes())
        assert found.brightness == pytest.approx(expected.brightness, abs=0.01)
        assert found.camera is None or found.camera.isprintable()
