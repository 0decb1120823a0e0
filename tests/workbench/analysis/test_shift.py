import numpy as np
import polars as pl
import pytest
from scipy.stats import fisher_exact

from workbench.analysis.diagnosis import shift


def counts(test_correct, test_support, validation_correct, validation_support):
    return pl.DataFrame(locals()).with_columns(pl.int_range(pl.len()).cast(pl.String).alias("class"))


def test_one_class_is_tested_as_fisher_would():
    found = shift.find(counts([4, 50], [20, 50], [45, 40], [50, 50]), drawn=False)
    expected = fisher_exact([[4, 16], [45, 5]], alternative="less").pvalue
    assert found.p_values["0"] == pytest.approx(2 * expected)
    assert found.drops["0"] == pytest.approx(0.7)


def test_other_class_shares_are_no_shift():
    assert shift.find(counts([90, 500], [100, 1000], [900, 50], [1000, 100]), drawn=False) is None


@pytest.mark.parametrize(("drop", "least", "most"), [(0, 0, 0.05), (0.25, 0.95, 1)])
def test_small_classes_show_a_shift_together_and_seldom_one_that_is_not_there(drop, least, most):
    rng, tested, found = np.random.default_rng(0), np.geomspace(40, 2, 17).astype(int), []
    for recalls in rng.uniform(0.4, 0.95, (200, 17)):
        table = counts(rng.binomial(tested, recalls - drop), tested, rng.binomial(4 * tested, recalls), 4 * tested)
        found.append(shift.find(table, drawn=False) is not None)
    assert least <= np.mean(found) <= most
