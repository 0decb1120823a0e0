import itertools

import numpy as np
import pytest
from scipy import special, stats

from workbench.analysis.operating_points import costs, thresholds


def sample(random, counts, apart=2.0):
    """Logits that are calibrated for equal shares."""
    labels = np.repeat(np.arange(len(counts)), counts)
    return apart * (apart * np.eye(len(counts))[labels] + random.normal(size=(len(labels), len(counts)))), labels


def flagged(margin, apart=2.0):
    """The true share of each of two classes whose margin for class 1 lies above this one."""
    return stats.norm.sf(margin, [-(apart**2), apart**2], apart * np.sqrt(2))


@pytest.mark.parametrize("defects", [45, 200])
def test_a_recall_holds_nine_times_in_ten_and_wastes_little(defects):
    random = np.random.default_rng(0)
    found = [thresholds.for_recall(*sample(random, [800, defects]), 1, 0.95) for _ in range(300)]
    recalls = np.array([flagged(each.margin)[1] for each in found])
    assert all(each.shown >= 0.95 and each.images_needed is None for each in found)
    assert 0.87 <= (recalls >= 0.95).mean() <= 0.98


def test_too_few_images_say_how_many_it_takes_and_reach_the_recall_on_average():
    random = np.random.default_rng(0)
    found = [thresholds.for_recall(*sample(random, [200, 8]), 1, 0.95) for _ in range(300)]
    assert found[0].shown == pytest.approx(0.1 ** (1 / 8)) and found[0].images_needed == 45
    recalls = [flagged(each.margin)[1] for each in found]
    assert np.mean(recalls) + 2 * stats.sem(recalls) >= 0.95  # the lowest of eight would give 8/9
    assert thresholds.for_recall(*sample(random, [200, 44]), 1, 0.95).images_needed == 45
    assert thresholds.for_recall(*sample(random, [200, 1]), 1, 0.95).measured == 1


@pytest.mark.parametrize("share", [0.05, 0.2, 0.5])
def test_a_precision_holds_in_the_shares_that_are_given(share):
    random, shares = np.random.default_rng(0), np.array([1 - share, share])
    found = [thresholds.for_precision(*sample(random, [800, 200]), 1, 0.8, shares) for _ in range(300)]
    called = np.array([flagged(each.margin) for each in found]) * shares
    precisions = called[:, 1] / called.sum(axis=1)
    assert (precisions >= 0.8).mean() >= 0.87 and np.median(precisions) < 0.93


def test_a_gap_between_the_classes_is_cut_in_the_middle_and_ties_stay_together():
    labels, shares = np.repeat([0, 1], 100), np.full(2, 0.5)
    logits = np.c_[np.zeros(200), np.r_[np.linspace(-9, -2, 100), np.linspace(4, 9, 100)]]
    assert thresholds.for_recall(logits, labels, 1, 0.8).margin == 1
    assert thresholds.for_precision(logits, labels, 1, 0.8, shares).margin == 1
    logits[:, 1] = np.repeat([0, 2, 2, 4], [70, 30, 30, 70])
    assert thresholds.for_recall(logits, labels, 1, 0.8).margin == 1
    assert thresholds.for_precision(logits, labels, 1, 0.8, shares).margin == 3


def mean_cost(logits, labels, matrix, shares):
    return np.bincount(labels, matrix[labels, logits.argmax(axis=1)]) / np.bincount(labels) @ shares


@pytest.mark.parametrize("scale", [0.2, 1, 5])
def test_miss_costs_give_bayes_rule_however_sure_the_logits_are(scale):
    logits, labels = sample(np.random.default_rng(0), [3000, 1000, 1000], apart=1.5)
    shares, misses, prior = np.array([0.9, 0.07, 0.03]), np.array([1, 5, 60]), np.array([0.5, 0.3, 0.2])
    shift = costs.best_shift(scale * (logits + np.log(prior)), labels, prior, shares, misses[:, None] * (1 - np.eye(3)))
    expected = np.log(shares * misses / prior)
    assert shift / scale == pytest.approx(expected - expected.min(), abs=0.2)


def test_a_full_matrix_gets_the_best_shift_of_a_grid():
    random, shares = np.random.default_rng(0), np.array([0.6, 0.3, 0.1])
    matrix = np.array([[0, 1, 12.0], [2, 0, 1], [40, 1, 0]])
    shift = costs.best_shift(*sample(random, [600, 300, 100], 1.2), np.full(3, 1 / 3), shares, matrix)
    logits, labels = sample(random, [5000] * 3, 1.2)
    grid = [
        mean_cost(logits + np.r_[0, each], labels, matrix, shares)
        for each in itertools.product(np.arange(-4, 4, 0.5), repeat=2)
    ]
    by_rows = mean_cost(logits + np.log(shares * matrix.sum(axis=1)), labels, matrix, shares)
    bayes = (special.softmax(logits + np.log(shares), axis=1) @ -matrix, labels, matrix, shares)
    assert mean_cost(*bayes) <= mean_cost(logits + shift, labels, matrix, shares) <= 1.03 * min(grid) < 0.8 * by_rows
