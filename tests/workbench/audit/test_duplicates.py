import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.neighbors import NearestNeighbors

from tests.synthetic import blobs
from workbench.audit import alignment, duplicates, neighbours
from workbench.heads.matrix import unit

CPU = torch.device("cpu")


def scattered(count, width=32):
    return blobs([count // 10] * 10, np.eye(10, width), 0.3, seed=0)[0]


def nudged(vectors, by=0.02):
    return unit(vectors + by * np.random.default_rng(1).standard_normal(vectors.shape, np.float32))


def pairs(vectors, sketches):
    return set(zip(*duplicates.near(vectors, sketches, CPU), strict=True))


def test_few_vectors_get_scikit_learns_neighbours(monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK", 10_000)
    x = scattered(500)
    distances, expected = NearestNeighbors(n_neighbors=5, metric="cosine").fit(x).kneighbors()
    rows, similarities = neighbours.nearest(x, 5, CPU)
    assert (rows == expected).all()
    assert similarities == pytest.approx(1 - distances, abs=1e-5)


def test_many_vectors_find_their_copies_without_comparing_all_pairs(monkeypatch):
    x = scattered(20_000)
    x[-200:] = nudged(x[:200])
    compared, product = [], neighbours.product
    monkeypatch.setattr(neighbours, "product", lambda a, b: compared.append(len(a) * len(b)) or product(a, b))
    found = duplicates.neighbourhoods(x, CPU).pairs(0.5)
    assert set(zip(found.later, found.earlier, strict=True)) >= {(19_800 + i, i) for i in range(200)}
    assert len(found.later) < 220
    assert sum(compared) < len(x) ** 2 / 5


@pytest.mark.parametrize("squeeze", [0, 3])
def test_either_sign_finds_a_copy_whatever_the_encoders_scale(squeeze):
    x, sketches = scattered(300), np.random.default_rng(0).integers(0, 200, (300, 16, 16), np.uint8)
    sketches[10] = sketches[0] + 40  # brightened, and the encoder misses it
    x[11], sketches[11] = nudged(x[1]), sketches[1, :, ::-1]
    x[12], sketches[12] = nudged(x[2]), np.roll(sketches[2], 2, axis=0)
    x[13] = nudged(x[3])  # a lookalike with other pixels
    x[14], sketches[14] = nudged(x[4]), 0  # unreadable
    sketches[20:23] = 255  # blank, and unlike each other
    assert pairs(unit(x + np.float32(squeeze / 32**0.5)), sketches) == {(10, 0), (11, 1), (12, 2), (14, 4)}


def scene(seed, box=(0, 0, 256, 256)):
    """The sketch of part of a random smooth picture."""
    picture = Image.fromarray(np.random.default_rng(seed).integers(0, 256, (8, 8), np.uint8)).resize((256, 256))
    return np.asarray(picture.resize((16, 16), Image.Resampling.BILINEAR, box))


@pytest.mark.parametrize("box", [(20, 10, 240, 230), (40, 30, 232, 222), (0, 25, 256, 230)])
def test_crops_agree_with_their_picture_whichever_comes_first_and_others_do_not(box):
    sketches = np.array([scene(seed) for seed in range(40)] + [scene(seed, box)[:, ::-1] // 2 for seed in range(40)])
    own = np.c_[np.arange(40), np.arange(40, 80)]
    assert np.quantile(alignment.agreement(sketches, np.r_[own, own[:, ::-1]]), 0.1) > 0.9
    assert alignment.agreement(sketches, np.c_[np.arange(39), np.arange(41, 80)]).max() < 0.75


def test_where_all_images_share_their_looks_only_a_true_copy_counts():
    """Like cells of one product: every pair's pixels agree, and some pairs' vectors happen to be close."""
    x, noise = scattered(300), np.random.default_rng(0).normal(0, 2, (300, 16, 16))
    x[100:150] = unit(x[:50] + 0.85 * unit(np.random.default_rng(1).standard_normal((50, 32), np.float32)))
    sketches = (scene(0) // 2 + 20 + noise).astype(np.uint8)
    x[299], sketches[299] = nudged(x[298]), sketches[298]
    assert len(duplicates.neighbourhoods(x, CPU).pairs(duplicates.BY_VECTORS.reach).later) > 45
    assert pairs(x, sketches) == {(299, 298)}


def test_a_burst_of_copies_is_found_and_costs_pairs_in_proportion():
    x, sketches = scattered(400), np.random.default_rng(0).integers(0, 200, (400, 16, 16), np.uint8)
    x[:100], sketches[:100] = nudged(x[[0] * 100], by=0.005), sketches[0]
    found = pairs(x, sketches)
    assert {row for pair in found for row in pair} == set(range(100))
    assert len(found) <= 2 * duplicates.NEIGHBOURS * 100


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_few_different_images_are_no_copies(count):
    sketches = np.random.default_rng(0).integers(0, 256, (count, 16, 16), np.uint8)
    assert pairs(scattered(10)[:count], sketches) == set()
