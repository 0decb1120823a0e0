import numpy as np
import polars as pl
import pytest

from tests.synthetic import blobs
from workbench.audit import outliers

SIZES = [500, 200, 100, 12, 12, 12]
USUAL = {"contrast": 0.1, "size": 300, "brightness": 0.5, "sharpness": 0.4}


def world(seed, junk=0):
    """Classes along the first axes, and a clump of junk along another."""
    return blobs([*SIZES, junk], np.eye(len(SIZES) + 1, 64), 0.12, seed=seed)


def reasons(labels, x=None, **properties):
    """By row. Without vectors, all images look the same."""
    count = len(labels)
    images = pl.DataFrame(
        {"image_hash": range(count), "label": pl.Series(labels, dtype=pl.String)} | USUAL | properties
    )
    found = outliers.find(images, np.full((count, 4), 0.5, np.float32) if x is None else x)
    return dict(found.select("image_hash", "reason").iter_rows())


@pytest.mark.parametrize("filed", ["anywhere", "in one class", "unlabelled", "nothing is labelled"])
def test_a_clump_of_junk_is_found_wherever_it_is_filed(filed):
    x, truth = world(0, junk=25)
    junk, labels = truth == len(SIZES), truth.copy()
    places = {"anywhere": np.random.default_rng(0).choice(truth[~junk], 25), "in one class": 1}
    labels[junk] = places.get(filed, outliers.UNLABELLED)
    if filed == "nothing is labelled":
        labels[:] = outliers.UNLABELLED
    flagged = outliers.strangeness(x, labels) > outliers.FAR
    assert flagged[junk].mean() > 0.9
    assert flagged[truth < 3].mean() < 0.03


def test_rare_classes_and_wrong_labels_are_not_strange():
    flagged = []
    for seed in range(10):
        x, labels = world(seed)
        labels[:20] = 1
        flagged.append(outliers.strangeness(x, labels) > outliers.FAR)
    rate = np.mean(flagged, axis=0)
    assert max(rate.mean(), rate[:20].mean(), rate[-36:].mean()) < 0.03


@pytest.mark.parametrize(
    ("reason", "name", "low"),
    [("blank", "contrast", 0.0), ("tiny", "size", 32), ("dark", "brightness", 0.05), ("blurred", "sharpness", 0.05)],
)
def test_a_flaw_counts_only_where_it_is_unusual(reason, name, low):
    labels = ["common"] * 90 + ["rare"] * 10

    def with_low(rows):
        return reasons(labels, **{name: [low if row in rows else USUAL[name] for row in range(100)]})

    assert with_low([0, 1, 99]) == dict.fromkeys([0, 1, 99], reason)
    assert with_low(range(100)) == with_low(range(40)) == {}
    assert with_low([0, *range(90, 100)]) == {0: reason}  # usual for its class


def test_a_bright_thing_on_black_is_not_dark():
    assert reasons(["a"] * 30, brightness=[0.1] + [0.5] * 29, contrast=[0.2] * 30) == {}


def test_an_image_that_is_only_smaller_than_large_ones_is_not_tiny():
    assert reasons(["a"] * 30, size=[400] + [4000] * 29) == {}


@pytest.mark.parametrize("count", [1, 2, 20, 21])
def test_few_images_without_properties_are_harmless(count):
    x, _ = blobs([count], np.eye(1, 16), 0.01, seed=0)
    unmeasured = {name: pl.Series([None] * count, dtype=pl.Float32) for name in USUAL}
    assert len(reasons([str(row) for row in range(count)], x, **unmeasured)) == 0
    assert len(reasons([None] * count, x, **unmeasured)) <= 1
