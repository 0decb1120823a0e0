import numpy as np
import pytest
import torch
from sklearn.neighbors import NearestNeighbors

from tests.synthetic import blobs
from workbench.audit import duplicates, neighbours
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
    found = duplicates.close_pairs(x, duplicates.SAME_FEATURES, CPU)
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
