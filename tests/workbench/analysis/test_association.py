import numpy as np
import pytest
from scipy import stats

from workbench.analysis import association


def lopsided(rng, size, count):
    weights = 0.6 ** np.arange(count)
    return rng.choice(count, size, p=weights / weights.sum())


@pytest.mark.parametrize("per_unit", [1, 8])
def test_unrelated_values_are_seldom_called_associated_even_in_groups(per_unit):
    rng, units = np.random.default_rng(0), np.arange(240) // per_unit
    trials = [(lopsided(rng, 240, 6)[units], lopsided(rng, 240, 8)[units]) for _ in range(300)]
    assert np.mean([association.is_associated(values, labels, units, 0.03) for values, labels in trials]) <= 0.05


def test_an_association_inside_a_few_large_groups_is_found():
    rng = np.random.default_rng(0)
    labels, units = rng.integers(0, 2, 300), np.arange(300) % 4
    assert association.is_associated(labels ^ (rng.random(300) < 0.25), labels, units, 0.001)


def test_a_key_alone_scores_what_it_would_on_new_images():
    rng = np.random.default_rng(0)
    labels, units = (rng.random(4000) < 0.1).astype(int), np.arange(4000)
    tied = association.strength(labels ^ (rng.random(4000) < 0.2), labels, units)
    assert tied == pytest.approx((0.8, 0.6), abs=0.05)
    assert association.strength(rng.integers(0, 400, 4000), labels, units) == pytest.approx((0.5, 0), abs=0.06)


def test_only_classes_with_a_tie_to_the_key_take_sides():
    tied, common = association.agreement(np.array([[90, 10], [10, 90], [52, 48]]))
    assert tied.tolist() == [True, True, False]
    assert common[:2].tolist() == [[True, False], [False, True]]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([[500, 100, 0], [0, 1, 300]], True),  # finer than the label, with one corrected image
        ([[50, 0], [40, 0], [0, 30]], True),  # coarser
        ([[950, 50], [5, 95]], False),
        ([[9990, 0], [5, 5]], False),  # a rare class counts as much
    ],
)
def test_restating(counts, expected):
    assert association.restates(np.array(counts)) == expected


def test_the_leaning_test_is_the_hypergeometric_one_for_a_single_class():
    agrees, right = np.arange(400) < 300, np.r_[np.arange(300) < 180, np.arange(100) < 48]
    exact = stats.fisher_exact([[180, 120], [48, 52]], alternative="greater").pvalue
    found = association.leaning_p_value(agrees, right, np.zeros(400, int), np.arange(400))
    assert found == pytest.approx(exact, rel=0.1)


def test_errors_that_follow_classes_or_groups_are_seldom_called_leaning():
    rng, units = np.random.default_rng(0), np.arange(600) // 6
    labels, alarms = units % 2, []
    for _ in range(300):
        agrees = rng.random(100)[units] < np.where(labels, 0.6, 0.9)  # the hard class disagrees more often
        right = rng.random(100)[units] < np.where(labels, 0.6, 0.95)
        alarms.append(association.leaning_p_value(agrees, right, labels, units) < 0.025)
    assert np.mean(alarms) <= 0.05
