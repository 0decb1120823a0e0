"""What is unlike the training vectors, on classes that vary along a few directions each, as real ones do."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from workbench.analysis import familiarity
from workbench.heads.matrix import unit

WIDTH, DIRECTIONS = 64, 5


def draw(counts, seed, first_class=0):
    random, parts = np.random.default_rng(seed), []
    for label, count in enumerate(counts, first_class):
        centre, *directions = unit(np.random.default_rng(label).normal(size=(1 + DIRECTIONS, WIDTH)))
        parts.append(centre + 0.2 * random.normal(size=(count, DIRECTIONS)) @ directions)
    return unit(np.vstack(parts)).astype(np.float32), np.repeat(np.arange(len(counts)), counts)


def flagged(reference, vectors):
    return familiarity.unfamiliar(reference.scores(vectors))


def test_junk_is_flagged_and_a_rare_class_no_more_than_a_common_one():
    rates, caught = [], []
    for seed in range(10):
        vectors, labels = draw([200, 100, 30, 5], seed)
        reference = familiarity.build(vectors, labels, np.arange(len(labels)))
        rates.append(flagged(reference, draw([200] * 4, 100 + seed)[0]).reshape(4, -1).mean(axis=1))
        caught.append(flagged(reference, draw([20] * 5, seed, first_class=50)[0]).mean())
    assert np.mean(rates, axis=0).max() < 0.05 and np.mean(rates) > 0.005
    assert min(caught) == 1


@pytest.mark.parametrize(("spread", "grouped"), [(0.002, False), (0.03, True)])
def test_near_copies_and_groups_do_not_vouch_for_each_other(spread, grouped):
    units, rates = np.repeat(np.arange(120), 3), []
    for seed in range(10):
        vectors, labels = draw([60, 60], seed)
        edits = unit(vectors[units] + np.random.default_rng(seed).normal(0, spread, (360, WIDTH)))
        reference = familiarity.build(edits, labels[units], units if grouped else np.arange(360))
        rates.append(flagged(reference, draw([500, 500], 100 + seed)[0]).mean())
    assert np.mean(rates) < 0.035


def test_classes_of_one_image_or_of_odds_and_ends_do_not_let_junk_in():
    vectors, labels = draw([60, 60, *[1] * 12], 0)
    labels[-4:] = labels[-4]
    reference = familiarity.build(vectors, labels, np.arange(len(labels)))
    assert flagged(reference, draw([10] * 20, 1, first_class=50)[0]).mean() > 0.95
    assert not flagged(reference, vectors).any()


def test_a_score_is_the_distance_beyond_the_nearest_radius_and_its_p_value_is_calibrated():
    vectors, labels = draw([300, 300], 0)
    reference = familiarity.build(vectors, labels, np.zeros(600, int))
    new = draw([1000, 1000], 1)[0]
    scores = reference.scores(new)
    np.testing.assert_allclose(scores, (cdist(new, vectors) - reference.radii).min(axis=1), atol=1e-4)
    assert (reference.p_values(scores) <= 0.1).mean() == pytest.approx(0.1, abs=0.04)


def test_too_few_vectors_flag_nothing():
    vectors, labels = draw([2, 2], 0)
    reference = familiarity.build(vectors, labels, np.arange(4))
    assert not reference.is_calibrated and not flagged(reference, -vectors).any()


def test_a_sample_is_bounded_and_keeps_rare_classes_whole():
    labels = np.repeat([0, 1, 2], [100_000, 5000, 7])
    assert sorted(np.bincount(labels[familiarity.sample(labels)])) == [7, 1020, 1021]


def test_no_radius_reaches_much_beyond_the_distance_between_random_images():
    vectors = unit(np.random.default_rng(0).normal(size=(12, 6)) + 0.8).astype(np.float32)
    reference = familiarity.build(vectors, np.repeat([0, 1, 2], [8, 2, 2]), np.arange(12))
    assert 0.75 < reference.radii.max() <= 1.05 * np.sqrt(np.mean(cdist(vectors, vectors) ** 2))
