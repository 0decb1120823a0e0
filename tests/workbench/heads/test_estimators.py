"""The heads as scikit-learn classifiers."""

from itertools import product

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from tests.synthetic import blobs
from workbench import WorkbenchError
from workbench.heads import GDA, LinearProbe, PromptHead, ZeroShot, solver

CENTRES = np.eye(3, 24)


def failed_checks(estimator):
    return {r["check_name"] for r in check_estimator(estimator, on_fail=None, on_skip=None) if r["status"] == "failed"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("head", [LinearProbe, GDA, PromptHead])
def test_trained_heads_pass_scikit_learns_checks(head):
    assert failed_checks(head()) == set()


@pytest.mark.filterwarnings("ignore")
def test_zero_shot_passes_each_check_whose_data_can_match_its_text():
    """The checks make up their own columns and labels, so each is tried with text of several shapes."""
    shapes = product([[0, 1], [0, 1, 2], [0, 1, 2, 3]], [1, 2, 3, 4, 5, 10])
    heads = (ZeroShot(np.random.default_rng(0).normal(size=(len(classes), d)), classes) for classes, d in shapes)
    assert set.intersection(*map(failed_checks, heads)) == {
        "check_classifiers_classes",  # fits one estimator to words and then to numbers
        "check_classifiers_train",  # fits one estimator to two classes and then to three
    }


@pytest.mark.parametrize("head", [LinearProbe, GDA])
@pytest.mark.parametrize("state", [None, np.random.RandomState(0), np.int64(3)], ids=["none", "state", "number"])
def test_settings_are_chosen_with_any_random_state(head, state):
    clean, noise = (
        head(random_state=state).fit(*blobs([80] * 3, CENTRES * signal, 0.1, seed=0)).findings_ for signal in (1, 0)
    )
    assert clean != noise


@pytest.mark.parametrize("head", [LinearProbe, GDA, PromptHead])
def test_equal_random_states_give_equal_heads(head):
    x, y = blobs([20] * 3, CENTRES, 0.5, seed=0)
    first, second = (head(random_state=np.random.RandomState(1)).fit(x, y).coef_ for _ in range(2))
    np.testing.assert_array_equal(first, second)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("c", [None, 100])
def test_a_solver_that_stops_early_warns(monkeypatch, c):
    x, y = blobs([40] * 3, CENTRES, 0.5, seed=0)
    LinearProbe(c).fit(x, y)
    monkeypatch.setattr(solver, "MAX_ITERATIONS", 1)
    with pytest.warns(ConvergenceWarning, match="limit of iterations"):
        LinearProbe(c).fit(x, y)


def test_zero_shot_takes_a_scale_and_refuses_labels_that_it_cannot_predict():
    head = ZeroShot(CENTRES, ["a", "b", "c"], logit_scale=20)
    np.testing.assert_allclose(head.fit(CENTRES).decision_function(CENTRES), 20 * np.eye(3))
    with pytest.raises(WorkbenchError, match="not in `classes`"):
        head.fit(CENTRES, [0, 1, 2])
