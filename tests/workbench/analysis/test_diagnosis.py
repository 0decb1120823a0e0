"""Cases built to have each cause, and none."""

import numpy as np
import pytest

from tests.synthetic import add_dataset, add_random_run


def causes(ws, cli, remedy="balanced-softmax", **case):
    add_dataset(ws, **case)
    cli("fit", "toy", "--encoder", "resnet18", "--remedy", remedy, "--name", "r")
    return set(ws.sql("SELECT class, cause FROM diagnoses").rows())


@pytest.mark.parametrize("seed", range(2))
def test_the_prior(ws, cli, seed):
    centres = np.eye(6, 8)
    found = causes(ws, cli, "none", train=[3000] * 5 + [120], centres=centres, noise=0.28, seed=seed)
    assert found == {("class5", "prior")}
    assert "workbench correct r" in cli("report", "r").out


@pytest.mark.parametrize("seed", range(2))
def test_too_few_images(ws, cli, seed):
    found = causes(ws, cli, train=[500] * 7 + [40], centres=np.eye(8, 1000), noise=0.24, seed=seed)
    assert found == {("class7", "few images")}
    curve = ws.sql("SELECT avg(recall) FROM learning_curves GROUP BY fraction ORDER BY fraction").to_series()
    assert curve.is_sorted()


@pytest.mark.parametrize("seed", range(2))
def test_the_features(ws, cli, seed):
    centres = np.eye(4, 8)
    centres[3] = 0.8 * centres[2] + 0.2 * centres[3]
    found = causes(ws, cli, train=[2000] * 4, centres=centres, noise=0.2, seed=seed)
    assert found == {("class2", "features"), ("class3", "features")}
    assert ws.sql("SELECT confused_with FROM diagnoses ORDER BY class").to_series().to_list() == ["class3", "class2"]


def test_several_causes(ws, cli):
    centres = np.eye(3, 8)
    centres[2] = 0.7 * centres[1] + 0.3 * centres[2]
    found = causes(ws, cli, "none", train=[3000, 3000, 150], centres=centres, noise=0.25)
    assert found == {("class2", "prior"), ("class2", "features")}


def test_with_many_classes_the_weakest_get_a_curve(ws, cli):
    found = causes(ws, cli, train=[10] * 60, test=[1] * 60, noise=0.3)
    curved = set(ws.sql("FROM learning_curves")["class"])
    assert len(curved) == 25
    assert set() < {name for name, cause in found if cause == "few images"} <= curved


def test_no_weak_class(ws, cli):
    assert causes(ws, cli, train=[300, 100, 30], noise=0.1) == set()
    assert "No class is weak" in cli("report", "r").out


def test_classes_too_small_to_validate_are_named_and_flatter_no_score(ws, cli):
    add_dataset(ws, train=[100, 100, 100, 0], noise=0.1)
    cli("fit", "toy", "--encoder", "resnet18", "--imbalance", "keep:class2=0.01")
    assert ws.sql("SELECT class, cause FROM diagnoses").rows() == [("class2", "few images"), ("class3", "few images")]
    assert ws.sql("SELECT validation_balanced_accuracy FROM leaderboard").item() is None


def test_too_little_data_to_tell(ws, cli):
    found = causes(ws, cli, train=[4, 4, 4], centres=np.zeros((3, 16)))
    assert {cause for _, cause in found} == {"unclear"}


def test_a_run_without_validation_says_what_its_diagnosis_rests_on(ws, cli):
    add_dataset(ws)
    add_random_run(ws, "r")
    assert "from test predictions" in cli("report", "r").out
