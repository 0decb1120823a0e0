"""Cases built to have each cause, and none."""

import shlex

import numpy as np
import polars as pl
import pytest

from tests.synthetic import add_dataset, add_random_run, add_vectors, blobs
from workbench.analysis import diagnosis
from workbench.analysis.diagnosis import next_steps

FIRST = "FROM diagnoses WHERE rank = 1"


def first_causes(ws, **options):
    ws.fit("toy", encoder="resnet18", name="r", **options)
    return dict(ws.sql(FIRST).select("class", "cause").rows())


def causes(ws, remedy="balanced-softmax", **case):
    add_dataset(ws, **case)
    return first_causes(ws, remedy=remedy)


def add_own(ws, found, labels):
    ws.add(pl.DataFrame({"vector": found, "label": [f"class{label}" for label in labels]}), name="toy", vectors="own")


def add_relabelled(ws, relabel, counts=(150, 150, 150, 150)):
    """Classes that are easy to tell apart, whose labels `relabel` changes. The test split is drawn."""
    found, labels = blobs(counts, np.eye(len(counts), 32), 0.15, seed=0)
    labels = relabel(labels, np.random.default_rng(0).random(len(labels)))
    add_own(ws, found, labels)


@pytest.mark.parametrize("seed", range(2))
def test_the_prior(ws, cli, seed):
    found = causes(ws, "none", train=[3000] * 5 + [120], centres=np.eye(6, 8), noise=0.28, seed=seed)
    assert found == {"class5": "prior"}
    assert ws.sql(FIRST)["command"].item() == "workbench correct r"
    assert "workbench correct r" in cli("report", "r").out


@pytest.mark.parametrize("seed", range(2))
def test_too_few_images(ws, seed):
    found = causes(ws, train=[500] * 7 + [40], centres=np.eye(8, 1000), noise=0.24, seed=seed)
    assert found == {"class7": "few images"}
    curve = ws.sql("SELECT avg(recall) FROM learning_curves GROUP BY fraction ORDER BY fraction").to_series()
    assert len(curve) == 3
    assert curve.is_sorted()


@pytest.mark.parametrize("seed", range(2))
def test_the_features(ws, seed):
    centres = np.eye(4, 8)
    centres[3] = 0.8 * centres[2] + 0.2 * centres[3]
    causes(ws, train=[2000] * 4, centres=centres, noise=0.2, seed=seed)
    assert ws.sql("SELECT class, cause, confused_with, command FROM diagnoses ORDER BY class").rows() == [
        ("class2", "features", "class3", "workbench fit toy --head best"),
        ("class3", "features", "class2", "workbench fit toy --head best"),
    ]


def test_a_class_split_at_random_has_features_first_and_labels_second(ws):
    add_relabelled(ws, lambda labels, chance: np.where((labels == 3) & (chance < 0.5), 4, labels))
    ws.fit("toy")
    found = ws.sql("SELECT class, cause, certainty, split FROM diagnoses ORDER BY class, rank").rows()
    expected = [("features", "likely", "all"), ("labels", "possible", "all")]  # swapping half the labels looks the same
    assert found == [(name, *cause) for name in ("class3", "class4") for cause in expected]


def test_wrong_labels_are_found_without_an_audit_in_the_class_that_gains_them_and_the_one_that_loses_them(ws):
    add_relabelled(ws, lambda labels, chance: np.where((labels == 0) & (chance < 0.3), 1, labels))
    run = ws.fit("toy")
    assert ws.sql(f"SELECT class, weakness, cause, command {FIRST} ORDER BY class").rows() == [
        ("class0", "precision", "labels", "workbench audit toy"),
        ("class1", "recall", "labels", "workbench audit toy"),
    ]
    assert set(run.diagnosis["class"]) == {"class0", "class1"}


def test_labels_flipped_one_way_to_a_lookalike_are_no_reason_to_merge(ws):
    found, labels = blobs([300, 40, 100], np.eye(3, 16), 0.42, seed=0)
    add_own(ws, found, np.where((labels == 0) & (np.arange(len(labels)) % 5 == 0), 1, labels))
    rows = ws.fit("toy").diagnosis.filter(pl.col("class") == "class1")
    assert rows["cause"][0] == "labels"
    assert not rows["explanation"].str.contains("merge").any()


def test_suspects_among_a_few_misses_do_not_explain_many_false_alarms(ws):
    found, labels = blobs([950, 40], np.eye(2, 8), 0.55, seed=0)
    labels[np.flatnonzero(labels == 0)[:12]] = 1  # like defects that don't show
    add_own(ws, found, labels)
    ws.fit("toy")
    assert ws.sql(f"SELECT weakness, cause {FIRST} AND class = 'class1'").row(0) == ("precision", "features")


def test_an_import_has_its_labels_judged_on_cached_vectors(ws):
    add_relabelled(ws, lambda labels, chance: np.where((labels == 0) & (chance < 0.4), 1, labels))
    test = ws.features("toy", "own", "test")
    classes = [f"class{position}" for position in range(4)]
    ws.add_run("r", "toy", image_ids=test.image_ids, classes=classes, logits=test.vectors[:, :4])
    assert ws.sql(f"SELECT cause, split {FIRST} AND class = 'class1'").row(0) == ("labels", "test")


@pytest.mark.parametrize("everywhere", [True, False])
def test_a_class_that_is_poor_only_on_test_has_shifted(ws, cli, everywhere):
    centres = np.eye(4, 16)
    moved = 0.25 * centres if everywhere else centres * np.array([[1], [1], [1], [0.1]])
    splits = {"train": blobs([100] * 4, centres, 0.15, 0), "test": blobs([40] * 4, moved, 0.15, 1)}
    add_vectors(ws, "toy", list("abcd"), splits)
    found = first_causes(ws)
    assert set(found.values()) == {"shift"}
    shifted = ws.sql(f"{FIRST} AND weakness = 'test recall'")
    assert len(shifted) > 1 if everywhere else shifted["class"].to_list() == ["d"]
    assert (shifted["recall"] > 0.9).all()


def test_a_rare_class_with_good_recall_and_poor_precision_is_weak(ws):
    causes(ws, train=[1000, 1000, 18], centres=np.eye(3, 4), noise=0.33, seed=1)
    row = ws.sql(f"{FIRST} AND class = 'class2'").row(0, named=True)
    assert (row["weakness"], row["cause"]) == ("precision", "few images")
    assert row["precision"] < 0.5


def test_of_several_causes_the_likeliest_comes_first(ws):
    centres = np.eye(3, 8)
    centres[2] = 0.7 * centres[1] + 0.3 * centres[2]
    causes(ws, "none", train=[3000, 3000, 150], centres=centres, noise=0.25)
    assert ws.sql("FROM diagnoses").select("class", "rank", "cause").rows() == [
        ("class2", 1, "prior"),
        ("class2", 2, "features"),
    ]
    assert ws.run("r").diagnosis["cause"].to_list() == ["prior", "features"]


def test_an_operating_point_is_no_fault_of_the_prior(ws):
    causes(ws, train=[1000, 300], test=[100, 100], centres=np.eye(2, 4), noise=0.45)
    run = ws.correct("r", recall={"class1": 0.99})
    found = ws.sql("FROM diagnoses WHERE run = ?", [run.name])
    assert set(found["cause"]) == {"features"}
    assert found["explanation"].str.contains("on purpose").all()


def test_what_a_threshold_costs_is_no_lack_of_images(ws):
    causes(ws, train=[40] * 3, centres=np.eye(3, 200), noise=0.3)
    run = ws.correct("r", costs={"class0": 100_000})
    found = ws.sql(f"{FIRST} AND run = ? AND weakness = 'recall'", [run.name])
    assert len(found) == 2
    assert found["explanation"].str.contains("on purpose").all()


def test_with_many_classes_the_weakest_get_a_curve(ws):
    found = causes(ws, train=[10] * 60, test=[1] * 60, noise=0.3)
    assert len(set(ws.sql("FROM learning_curves")["class"])) == 25
    assert len(found) > 25
    assert set(found.values()) == {"few images"}


def test_no_weak_class(ws, cli):
    assert causes(ws, train=[300, 100, 30], noise=0.1) == {}
    assert "No class is weak" in cli("report", "r").out


def test_classes_too_small_to_validate_are_named_and_flatter_no_score(ws, cli):
    add_dataset(ws, train=[100, 100, 100, 0], noise=0.1)
    cli("fit", "toy", "--encoder", "resnet18", "--imbalance", "keep:class2=0.01")
    assert ws.sql("SELECT class, cause FROM diagnoses").rows() == [("class2", "few images"), ("class3", "few images")]
    assert ws.sql("SELECT validation_balanced_accuracy FROM leaderboard").item() is None


def test_too_little_data_to_tell(ws):
    assert set(causes(ws, train=[4, 4, 4], centres=np.zeros((3, 16))).values()) == {"unclear"}
    assert not ws.sql("FROM diagnoses")["next_step"].has_nulls()


def test_a_run_without_validation_says_what_its_diagnosis_rests_on(ws, cli):
    add_dataset(ws)
    add_random_run(ws, "r")
    assert "from test predictions" in cli("report", "r").out


def test_a_diagnosis_by_the_earlier_method_shows_until_it_is_made_again(ws):
    causes(ws, "none", train=[300, 300, 15], centres=np.eye(3, 8))
    made = ws.sql("FROM diagnoses")
    with ws.store.write() as transaction:
        transaction.delete("diagnosis_details", "true", [])
    earlier = ws.sql("FROM diagnoses")
    assert (len(earlier), earlier["certainty"].count()) == (len(made), 0)
    ws.report("r")
    assert ws.sql("FROM diagnoses").equals(made)
    assert not diagnosis.diagnose(ws.store, "r")


@pytest.mark.parametrize("name", ["it's $(mine)", "-dashed"])
def test_the_command_works_as_it_stands(ws, cli, name):
    add_dataset(ws, train=[300, 300, 15], centres=np.eye(3, 8))
    ws.fit("toy", encoder="resnet18", remedy="none", name=name)
    row = ws.sql("FROM diagnoses WHERE cause = 'prior'").row(0, named=True)
    assert next_steps.invocation(row) == ("correct", [name], {})
    assert shlex.split(row["command"]) == ["workbench", "correct", *["--"] * name.startswith("-"), name]


def test_the_command_follows_a_run_that_gives_up_its_name(ws):
    for seed in range(2):
        add_dataset(ws, train=[300, 300, 15], centres=np.eye(3, 8), seed=seed)
        ws.fit("toy", encoder="resnet18", remedy="none")
    commands = dict(ws.sql("SELECT run, command FROM diagnoses WHERE cause = 'prior'").rows())
    assert any(name.endswith("@1") for name in commands)
    assert commands == {name: f"workbench correct {name}" for name in commands}
