import json

import numpy as np
import pytest
import torch

from tests.processes import contents
from tests.synthetic import add_dataset, add_vectors, blobs
from workbench import devices
from workbench.heads import LinearProbe, solver
from workbench.store import vectors

FIT = ("fit", "toy", "--encoder", "resnet18")
SWEEP = ("sweep", "toy", "--encoder", "resnet18", "--format", "json")


def test_default_names_pass_to_the_newest_run_and_old_ones_go_stale(ws, cli):
    add_dataset(ws)
    cli(*FIT)
    before = contents(ws.store.record)
    cli(*FIT)
    assert contents(ws.store.record) == before
    add_dataset(ws, test=[40, 40, 41])
    cli(*FIT)
    expected = [("toy/resnet18/linear", 121, False), ("toy/resnet18/linear@1", 120, True)]
    assert ws.sql("SELECT run, n, stale FROM leaderboard").rows() == expected
    assert ws.sql("SELECT run, count(*) FROM predictions GROUP BY run ORDER BY run").rows() == [e[:2] for e in expected]


def test_a_given_name_is_overwritten_only_with_replace(ws, cli):
    add_dataset(ws)
    cli(*FIT, "--name", "toy/resnet18/linear", "--seed", 5)
    cli(*FIT, "--name", "toy/resnet18/linear", "--seed", 5)
    cli(*FIT, "--name", "toy/resnet18/linear", "--seed", 6, fails="--replace")
    cli(*FIT, "--name", "toy/resnet18/linear", "--seed", 6, "--replace")
    cli(*FIT)
    assert ws.sql("SELECT run, seed FROM runs ORDER BY run").rows() == [
        ("toy/resnet18/linear", 6),
        ("toy/resnet18/linear@1", 0),
    ]


@pytest.mark.parametrize("head", [("linear",), ("gda",), ("prompt", "--start", "random")])
def test_test_labels_choose_nothing(ws, cli, head):
    train, (x, y) = (blobs([90, 40, 20], np.eye(3, 16), 0.5, seed) for seed in (0, 1))
    for name, labels in (("true", y), ("shuffled", y[::-1])):
        add_vectors(ws, name, ["a", "b", "c"], {"train": train, "test": (x, labels)})
        cli("fit", name, "--encoder", "resnet18", "--head", *head, "--name", name)
    first, second = (ws.sql("FROM predictions_of(?) ORDER BY image_id", [name]) for name in ("true", "shuffled"))
    assert first["logits"].equals(second["logits"])
    assert not first["label"].equals(second["label"])


def test_work_on_vectors_that_do_not_fit_the_gpu_goes_on_with_the_cpu(ws, cli, monkeypatch):
    def cramped(tensor, target, *others, to=torch.Tensor.to, **options):
        if target == torch.device("meta"):
            raise torch.OutOfMemoryError
        return to(tensor, target, *others, **options)

    add_dataset(ws, noise=0.1)
    monkeypatch.setattr(devices, "best_device", lambda: torch.device("meta"))
    monkeypatch.setattr(torch.Tensor, "to", cramped)
    for command in (FIT, ("audit", "toy")):
        assert "Going on with the CPU" in cli(*command).err
    assert ws.sql("SELECT accuracy FROM leaderboard").item() == 1
    assert ws.sql("SELECT count(*) FROM label_margins WHERE margin > 0").item() == 300
    train = ws.features("toy", "resnet18", "train")
    assert LinearProbe().fit(train.vectors, train.labels).score(train.vectors, train.labels) == 1


@pytest.mark.parametrize("command", [FIT, (*SWEEP, "--imbalance", "none", "--remedy", "none", "--repeats", 1)])
def test_a_head_that_did_not_converge_says_so(ws, cli, monkeypatch, command):
    add_dataset(ws)
    assert "converged" not in cli(*command, "--C", 10).err
    monkeypatch.setattr(solver, "MAX_ITERATIONS", 1)
    assert "before it converged" in cli(*command, "--C", 100).err
    assert ws.sql("SELECT config ->> 'converged' FROM runs ORDER BY run_id").to_series().to_list() == [None, "false"]


def test_imbalance_thins_validation_too(ws, cli):
    add_dataset(ws, train=[100] * 5)
    cli(*FIT, "--imbalance", "stairs")
    assert ws.sql("FROM run_classes ORDER BY position")["train_count"].to_list() == [100, 50, 25, 10, 2]
    assert ws.sql("FROM validation_class_metrics ORDER BY class")["support"].to_list() == [100, 50, 25, 10, 2]


@pytest.mark.parametrize("head", [("linear",), ("gda",), ("prompt", "--start", "random")])
def test_classes_with_one_training_image_none_or_no_test_image(ws, cli, head):
    add_dataset(ws, train=[50, 50, 1, 0], test=[20, 0, 20, 20], noise=0.1)
    assert "'class3' had no training images" in cli(*FIT, "--head", *head, "--name", "r").err
    assert np.isfinite(vectors.matrix(ws.sql("FROM predictions")["logits"])).all()
    recall = ws.sql("FROM class_metrics ORDER BY position")["recall"].to_list()
    assert (recall[1], recall[3]) == (None, 0)
    assert ws.sql("FROM with_prior('r', 2) WHERE predicted = 'class3'").is_empty()
    assert "nan" not in cli("report", "r").out.lower().split()


def test_a_sweep_stores_each_cell_once_and_off_the_leaderboard(ws, cli):
    add_dataset(ws, train=[300] * 5)
    cli(*SWEEP, "--imbalance", "stairs", "--remedy", "none", "--repeats", 1)
    summary = {row["remedy"]: row for row in cli(*SWEEP, "--imbalance", "stairs", "--repeats", 2).rows}
    assert ws.sql("SELECT count(*) FROM runs").item() == 14
    assert ws.sql("FROM leaderboard").is_empty()
    cells = ws.sql("FROM sweep_cells WHERE remedy = 'none'")["balanced_accuracy"]
    assert (summary["none"]["balanced_accuracy"], summary["none"]["balanced_accuracy_sd"]) == pytest.approx(
        (cells.mean(), cells.std())
    )
    assert summary["balanced-softmax"]["few_recall"] > summary["none"]["few_recall"] + 0.1
    assert summary["none"]["many_recall"] > summary["none"]["medium_recall"] > summary["none"]["few_recall"]
    assert summary["inverse"]["accuracy"] == summary["balanced-sampling"]["accuracy"]

    [single] = cli(*FIT, "--imbalance", "stairs", "--remedy", "inverse-sqrt", "--seed", 1, "--format", "json").rows
    both = ws.sql("FROM runs WHERE remedy = 'inverse-sqrt' AND seed = 1")
    assert len({json.loads(config)["C"] for config in both["config"]}) == 1
    assert ws.sql("SELECT fixed + broken FROM compare(?, ?)", both["run"].to_list()).item() <= 1
    assert single["kind"] == "head"


def test_sweep_cells_of_many_classes_keep_no_logits(ws, cli):
    add_dataset(ws, train=[3] * 101, test=[1] * 101, noise=0.05)
    [row] = cli(*SWEEP, "--imbalance", "none", "--remedy", "none", "--repeats", 1, "--C", 10).rows
    assert row["accuracy"] > 0.9
    assert ws.sql("SELECT count(logits), count(confidence) FROM predictions").row(0) == (0, 101)
