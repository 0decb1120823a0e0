"""A verdict, its interval and its p-value agree, and are seldom wrong."""

import re

import duckdb
import numpy as np
import polars as pl
import pytest
from scipy import stats

from tests.synthetic import add_dataset
from workbench.store import schema

LOPSIDED = [200, 100, 50, 20, 10, 5, 2, 1]


@pytest.fixture(scope="module")
def paired():
    """`paired_difference_of` for classes of these sizes."""
    with duckdb.connect() as connection:
        schema.install(connection, schema.definitions())

        def result(sizes, fixed, broken):
            connection.register("strata", pl.DataFrame({"n": sizes, "fixed": fixed, "broken": broken}))
            [(difference, low, high, p_value)] = connection.execute("FROM paired_difference_of('strata')").fetchall()
            assert (p_value < 0.05) == (low > 0 or high < 0)
            assert low <= difference <= high
            return difference, low, high, p_value

        yield result


def share_called(paired, sizes, fixing, breaking, trials):
    """How often two runs are told apart, if an image of each class is fixed and broken with these chances."""
    random = np.random.default_rng(0)
    fixed = random.binomial(sizes, fixing, (trials, len(sizes)))
    broken = random.binomial(sizes - fixed, np.divide(breaking, np.subtract(1, fixing)))
    return np.mean([paired(sizes, *counts)[3] < 0.05 for counts in zip(fixed, broken, strict=True)])


@pytest.mark.parametrize("changed", [1, 5, 6, 9, 17, 44, 1001, 40_000])
def test_the_interval_turns_where_the_exact_test_does(paired, changed):
    edge = int(stats.binom.ppf(0.025, changed, 0.5))
    for broken in {0, max(0, edge - 1), edge, changed // 2, changed - edge, changed}:
        for n in (changed, 50 * changed):
            p_value = paired([n], [changed - broken], [broken])[3]
            assert p_value == pytest.approx(stats.binomtest(broken, changed).pvalue, rel=1e-6)


def test_with_classes_of_one_size_balanced_accuracy_is_accuracy(paired):
    assert paired([50] * 3, [9, 0, 4], [1, 2, 0]) == pytest.approx(paired([150], [13], [3]))


@pytest.mark.parametrize("fixed", [[5, 0, 0], [0, 0, 5], [2, 2, 1]])
def test_five_images_are_too_few_wherever_they_are(paired, fixed):
    assert paired([250, 55, 5], fixed, [0, 0, 0])[3] > 0.0624


@pytest.mark.parametrize(
    ("sizes", "fixing", "breaking"),
    [
        ([1] * 100, 0.15, 0.15),
        ([100, 10, 2, 1] * 5, 0.15, 0.15),
        (LOPSIDED, 0.05, 0.05),
        ([300, 300, 2], [0, 0, 0.2], [0.1, 0.1, 0]),  # the rare class gains what the others lose, mostly unseen
    ],
)
def test_equally_good_runs_are_rarely_told_apart_however_small_the_classes(paired, sizes, fixing, breaking):
    assert share_called(paired, sizes, fixing, breaking, 150) <= 0.05


@pytest.mark.parametrize(("sizes", "fixing"), [([100] * 3, 0.14), ([200, 50, 20, 10], 0.3), ([2] * 200, 0.14)])
def test_a_better_run_is_usually_found(paired, sizes, fixing):
    assert share_called(paired, sizes, fixing, 0.04, 40) > 0.85


@pytest.mark.parametrize(
    ("fixed", "broken", "finding"),
    [([0, 5], [0, 0], "can't tell"), ([2, 19], [28, 0], "is better"), ([40, 0], [0, 3], "can't tell")],
)
def test_the_verdict_quotes_the_p_value_of_its_own_interval(ws, cli, fixed, broken, finding):
    classes = add_dataset(ws, train=[2, 2], test=[280, 30])
    test = ws.sql("FROM images WHERE split = 'test' ORDER BY position")
    labels, rank = np.repeat([0, 1], [280, 30]), np.r_[:280, :30]
    only_a_errs = rank < np.take(fixed, labels)
    only_b_errs = ~only_a_errs & (rank < np.add(fixed, broken)[labels])
    for name, wrong in (("a", only_a_errs), ("b", only_b_errs)):
        logits = np.eye(2)[labels ^ wrong]
        ws.add_run(name, "toy", image_ids=test["image_id"], classes=classes, logits=logits)
    found = ws.compare("a", "b")
    assert finding in found.verdict
    assert ("classes with few test images" in found.verdict) == (fixed == [40, 0])
    [quoted] = re.findall(r"\bp [=<] ([\d.]+\d)", found.verdict)
    assert float(quoted) == pytest.approx(found.scores["balanced_p_value"], abs=0.001)
    assert (float(quoted) < 0.05) == (finding == "is better") == (found.scores["balanced_difference_low"] > 0)
    assert found.verdict in " ".join(cli("compare", "a", "b").out.split())
