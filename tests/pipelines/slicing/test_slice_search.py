import itertools
import math

import numpy as np
import pytest
from scipy import stats

from benchmarks.slices import random_table, searched
from workbench.pipelines.slicing.evidence import Outcomes


def outcomes(labels, wrong):
    return Outcomes(np.array(labels), np.array(wrong, bool), np.arange(len(labels)), np.ones(len(labels), bool))


@pytest.mark.parametrize(("size", "inside", "mistakes", "caught"), [(100, 10, 20, 6), (20_000, 1_000, 2_000, 900)])
def test_evidence_in_one_class_is_the_hypergeometric_tail(size, inside, mistakes, caught):
    wrong = np.zeros(size, bool)
    wrong[:caught] = wrong[inside : inside + mistakes - caught] = True
    tail = np.logaddexp.reduce(stats.hypergeom.logpmf(np.arange(caught, inside + 1), size, mistakes, inside))
    assert outcomes([0] * size, wrong).evidence(np.arange(size) < inside) == pytest.approx(-tail)


def test_evidence_counts_the_shuffles_within_each_class():
    # Two of class 0's five images are wrong, three of class 1's six, and class 2's only one.
    labels, wrong = [0] * 5 + [1] * 6 + [2], [1, 1, 0, 0, 0, 1, 1, 0, 1, 0, 0, 1]
    members = np.isin(np.arange(12), [0, 1, 5, 6, 7, 11])
    shuffles = itertools.product(itertools.combinations(range(5), 2), itertools.combinations(range(5, 11), 3))
    as_bad = np.mean([members[[*first, *second]].sum() >= 4 for first, second in shuffles])
    assert outcomes(labels, wrong).evidence(members) == pytest.approx(-math.log(as_bad))


@pytest.mark.parametrize(("group", "alike"), [(1, 0), (5, 1), (20, 0.5)])
def test_random_columns_and_mistakes_seldom_give_a_slice(group, alike):
    alarms, size = 0, 600
    for trial in range(40):
        random = np.random.default_rng(trial)
        units, groups = np.arange(size) // group, size // group
        labels = (np.arange(groups) % 3)[units]
        table = {key: values[units] for key, values in random_table(random, groups, 6).items()}
        table |= {"row": np.arange(size), "follows the class": labels + random.normal(0, 0.3, size)}
        luck = np.where(random.random(size) < alike, random.random(groups)[units], random.random(size))
        vectors = (random.normal(size=(groups, 16))[units] + 3 * np.eye(3, 16)[labels]).astype(np.float32)
        alarms += bool(searched(table, labels, luck < np.array([0.03, 0.15, 0.5])[labels], vectors, units))
    assert alarms <= 2


@pytest.mark.parametrize(
    ("name", "weak"),
    [
        ("column3 = v0", lambda table, _: table["column3"] == "v0"),
        ("column3 = v0 and column4 = v1", lambda table, _: (table["column3"] == "v0") & (table["column4"] == "v1")),
        ("column1 = v0 in class 2", lambda table, labels: (table["column1"] == "v0") & (labels == 2)),
        ("age ≥ 83", lambda table, _: table["age"] >= 83),
        ("age = 41 to 47", lambda table, _: (table["age"] >= 41) & (table["age"] <= 47)),
    ],
)
def test_a_planted_slice_is_the_only_one(name, weak):
    random = np.random.default_rng(0)
    table, labels = random_table(random, 3_000, 8) | {"age": random.integers(18, 90, 3_000)}, np.arange(3_000) % 5
    members = weak(table, labels)
    [found] = searched(table, labels, random.random(3_000) < np.where(members, 0.6, 0.08))
    assert found.name == name and (found.members == members).all()


def test_a_second_failure_is_listed_and_a_column_that_repeats_the_first_is_not():
    random = np.random.default_rng(0)
    table, labels = random_table(random, 3_000, 8), np.arange(3_000) % 5
    table["copy"] = np.where(random.random(3_000) < 0.9, table["column3"], "v9")
    rates = 0.05 + 0.5 * (table["column3"] == "v0") + 0.3 * (table["column7"] == "v2")
    found = searched(table, labels, random.random(3_000) < rates)
    assert [each.name for each in found] == ["column3 = v0", "column7 = v2"]


@pytest.mark.parametrize("sites", [6, 30])
def test_a_weak_site_is_found_though_it_is_a_group(sites):
    units = np.arange(3_000) % sites
    wrong = np.random.default_rng(0).random(3_000) < np.where(units == 2, 0.55, 0.08)
    found = searched({"site": np.char.add("s", units.astype(str))}, np.arange(3_000) // 1_000, wrong, units=units)
    assert [each.name for each in found] == ["site = s2"]


def test_mislabelled_images_make_no_region():
    random = np.random.default_rng(0)
    looks, wrong = np.arange(2_000) % 4, random.random(2_000) < 0.1
    vectors = (random.normal(size=(2_000, 32)) + 6 * np.eye(4, 32)[looks]).astype(np.float32)
    assert searched({}, (looks + wrong) % 4, wrong, vectors) == []


@pytest.mark.parametrize("size", [1, 2, 12, 60])
@pytest.mark.parametrize("classes", [1, 2, 60])
def test_tiny_and_uniform_data_gives_nothing(size, classes):
    table = {"same": np.ones(size), "number": np.arange(size) / 7, "two": np.arange(size) % 2}
    for wrong in (np.ones(size, bool), np.arange(size) == 0):
        assert searched(table, np.arange(size) % classes, wrong, np.ones((size, 3), np.float32)) == []


def test_a_range_inside_a_scale_is_found_within_a_class():
    random = np.random.default_rng(0)
    table, labels = random_table(random, 10_000, 4) | {"age": random.integers(18, 90, 10_000)}, np.arange(10_000) % 5
    members = (table["age"] >= 40) & (table["age"] <= 55) & (labels == 2)
    found = searched(table, labels, random.random(10_000) < np.where(members, 0.45, 0.08))[0]
    assert (
        found.name.endswith("in class 2") and (found.members & members).sum() > 0.85 * (found.members | members).sum()
    )
