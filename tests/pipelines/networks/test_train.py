"""`workbench train`, as a user meets it."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest
import torch
from safetensors.torch import save_file

import workbench
from tests import synthetic
from workbench import WorkbenchError
from workbench.analysis import familiarity
from workbench.pipelines.networks import exporting, inference, loop, pixels, runner, scoring
from workbench.store import datasets, runs, vectors

QUICK = ("--model", "cnn-bn", "--size", 16, "--epochs", 3, "--batch-size", 8)


@pytest.fixture
def colours(cli, image_folder):
    folder = image_folder({"red": 30, "green": 20, "blue": 12}, "colours")
    cli("add", folder)
    return folder


def train(cli, *arguments, dataset="colours"):
    return cli("train", dataset, *arguments, "--format", "json").rows[0]


def logits(run, table="predictions"):
    return vectors.matrix(workbench.open().sql(f"SELECT logits FROM {table} WHERE run = ?", [run])["logits"])


def stored(name):
    store = workbench.open().store
    with store.read() as reader:
        run = runs.get(reader, name)
        return (
            run,
            familiarity.separate(runs.load_weights(store, run))[0],
            datasets.images(reader, run.dataset, ["test"]),
        )


def checkpoint_files():
    return sorted((workbench.open().store.folder / "checkpoints").glob("*"))


def interrupt_at(monkeypatch, epoch):
    real = loop.train_epoch

    def stopping(step, material, number, *rest):
        if number == epoch:
            monkeypatch.setattr(loop, "train_epoch", real)
            raise KeyboardInterrupt
        return real(step, material, number, *rest)

    monkeypatch.setattr(loop, "train_epoch", stopping)


def test_a_network_lands_in_the_heads_tables_and_is_not_trained_twice(cli, colours):
    row = train(cli, *QUICK)
    ws = workbench.open()
    assert row["run"] == "colours/cnn-bn/scratch/size=16,epochs=3,batch-size=8"
    assert (row["kind"], row["accuracy"], row["n"]) == ("network", 1, 12)
    assert ws.sql("SELECT epoch, kept FROM training_curves ORDER BY epoch").rows() == [
        (1, False),
        (2, False),
        (3, True),
    ]
    held_out = set(ws.sql("FROM validation_predictions")["image_id"])
    assert held_out < set(ws.sql("FROM images WHERE split = 'train'")["image_id"])
    assert ws.sql("FROM run_classes")["train_count"].sum() == 50 - len(held_out)
    assert len(ws.sql("FROM class_diagnoses")) == 3
    assert checkpoint_files() == []
    train(cli, *QUICK)
    assert len(ws.sql("FROM runs")) == 1


def test_the_seed_decides_the_result_and_streaming_does_not(cli, colours, monkeypatch):
    train(cli, *QUICK, "--name", "resident")
    train(cli, *QUICK, "--name", "other", "--seed", 1)
    monkeypatch.setattr(pixels, "RESIDENT_BYTES", 0)
    assert "Streaming" in cli("train", "colours", *QUICK, "--name", "streamed").err
    assert np.array_equal(logits("resident"), logits("streamed"))
    assert not np.allclose(logits("resident"), logits("other"))


def test_test_images_choose_nothing(cli, image_folder):
    folder = image_folder({"train/a": 15, "train/b": 15, "test/a": 4, "test/b": 4}, "colours")
    cli("add", folder)
    train(cli, *QUICK, "--patience", 1, "--name", "before")
    for old, new in (("a", "x"), ("b", "a"), ("x", "b")):
        (folder / "test" / old).rename(folder / "test" / new)
    cli("add", folder)
    train(cli, *QUICK, "--patience", 1, "--name", "after")
    before, after = stored("before")[1], stored("after")[1]
    assert all(np.array_equal(before[name], after[name]) for name in before)


def test_an_interrupted_run_resumes_to_the_same_result(cli, colours, monkeypatch):
    options = (*QUICK, "--optimizer", "sgd", "--patience", 3, "--remedy", "balanced-sampling")
    train(cli, *options, "--name", "whole")
    interrupt_at(monkeypatch, 3)
    cli("train", "colours", *options, "--name", "resumed", fails="same command resumes")
    assert "after epoch 2" in cli("train", "colours", *options, "--name", "resumed").err
    assert np.array_equal(logits("whole"), logits("resumed"))
    curves = workbench.open().sql("SELECT DISTINCT * EXCLUDE (run, seconds) FROM training_curves")
    assert len(curves) == 3
    assert checkpoint_files() == []


def test_a_killed_run_resumes_to_the_same_result(cli, colours):
    options = [*map(str, QUICK), "--epochs", "12"]
    command = [sys.executable, "-m", "workbench", "train", "colours", *options, "--name", "killed"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not any(path.suffix == ".safetensors" for path in checkpoint_files()):
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "Resuming" in cli("train", "colours", *options, "--name", "killed").err
    train(cli, *options, "--name", "whole")
    assert np.array_equal(logits("whole"), logits("killed"))


@pytest.mark.parametrize("change", ["damaged", "old", "new images"])
def test_a_checkpoint_that_is_of_no_use_goes(cli, colours, image_folder, monkeypatch, change):
    interrupt_at(monkeypatch, 2)
    cli("train", "colours", *QUICK, fails="")
    [saved] = [path for path in checkpoint_files() if path.suffix == ".safetensors"]
    if change == "damaged":
        saved.write_bytes(saved.read_bytes()[:-100])
        assert "starts again" in cli("train", "colours", *QUICK).err
    else:
        train(cli, *QUICK, "--seed", 1)
        assert saved.exists()
        if change == "old":
            os.utime(saved, (1, 1))
        else:
            cli("add", image_folder({"red": 1}, "colours"))
        train(cli, *QUICK, "--seed", 1)
    assert checkpoint_files() == []


def test_early_stopping_keeps_the_best_epoch(cli, data):
    cli("add", data / "cifar10", "--limit", 300, "--name", "few")
    options = ("--model", "cnn", "--size", 16, "--schedule", "constant", "--learning-rate", 0.01, "--no-crop")
    run = train(cli, *options, "--epochs", 60, "--patience", 3, dataset="few")
    ws = workbench.open()
    curve, [summary] = ws.sql("FROM training_curves ORDER BY epoch"), ws.sql("FROM training_summary").to_dicts()
    scores = curve["validation_balanced_accuracy"]
    assert summary["stopped_early"]
    assert len(curve) == scores.arg_max() + 1 + 3
    assert scores[summary["kept_epoch"] - 1] == scores.max() == pytest.approx(run["validation_balanced_accuracy"])
    labels = ws.sql("FROM validation_predictions")["label"].cast(pl.Enum(stored(run["run"])[0].classes)).to_physical()
    loss = torch.nn.functional.cross_entropy(
        torch.tensor(logits(run["run"], "validation_predictions")), torch.tensor(labels.to_list())
    )
    assert curve.filter("kept")["validation_loss"].item() == pytest.approx(loss.item(), rel=1e-4)


def test_divergence_is_reported_and_nothing_is_stored(cli, colours):
    cli("train", "colours", *QUICK, "--model", "cnn", "--optimizer", "sgd", "--learning-rate", 1e20, fails="diverged")
    assert workbench.open().sql("FROM runs").is_empty()
    assert checkpoint_files() == []


def test_a_mistake_is_named(cli, ws):
    synthetic.add_dataset(ws)
    for options, message in [
        (("--model", "resnet81"), "Did you mean 'resnet18'"),
        (("--optimizer", "adma"), "Did you mean 'adam'"),
        (("--schedule", "onecycle"), "Did you mean 'one-cycle'"),
        (("--remedy", "inverted"), "Unknown remedy"),
        (("--imbalance", "longtail"), "needs a ratio"),
        (("--epochs", 0), "at least 1"),
        (("--batch-size", 1), "at least 2"),
        (("--size", 100_000), "8 to 2048"),
        (("--learning-rate", "nan"), "above 0"),
        (("--seed", -1), "--seed"),
        (("--patience", 2, "--no-validation"), "need validation"),
    ]:
        cli("train", "toy", "--model", "cnn", *options, fails=message)


def test_no_memory_at_all_is_explained(cli, colours, monkeypatch):
    def exhausted(*arguments):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(torch.nn.Conv2d, "forward", exhausted)
    cli("train", "colours", *QUICK, fails="lower --size")


def test_digits_are_never_mirrored(cli):
    cli("add", "digits", "--limit", 200, "--name", "digits")
    run = train(cli, "--model", "cnn", "--size", 8, "--epochs", 1, dataset="digits")["run"]
    assert not stored(run)[0].config["mirror"]
    for option in ("--mirror", "--mirror-averaging"):
        cli("train", "digits", "--model", "cnn", option, fails="not of the same class")


def test_a_missing_image_is_named(cli, colours):
    (colours / "red" / "3.png").unlink()
    cli("train", "colours", *QUICK, fails="red/3.png")


def test_a_class_without_training_images_is_never_predicted(cli, image_folder):
    cli("add", image_folder({"train/a": 20, "train/b": 20, "test/a": 3, "test/b": 3, "test/c": 3}, "colours"))
    outcome = cli("train", "colours", *QUICK, "--smoothing", 0.1)
    assert "'c' had no training images" in outcome.err
    ws = workbench.open()
    assert set(ws.sql("FROM predictions")["predicted"]) == {"a", "b"}
    assert ws.sql("FROM epochs")["train_loss"].max() < 2


def test_stored_logits_come_back_from_the_weights_in_any_batch(cli, colours, tmp_path):
    name = train(cli, *QUICK, "--size", 32, "--remedy", "post-hoc", "--mirror-averaging")["run"]
    run, weights, images = stored(name)
    assert run.config["side"] == 24
    together = np.concatenate([found for _, found in inference.predict(run, weights, images)])
    [(_, alone)] = inference.predict(run, weights, images[5:6])
    assert np.allclose(together, logits(name), atol=1e-4)
    assert np.allclose(alone[0], together[5], atol=1e-4)

    cli("export", name, tmp_path)
    (tmp_path / "example.py").write_text(exporting.example(run) + "print(logits.tolist())")
    command = [sys.executable, "-I", tmp_path / "example.py", images["file"][5]]
    answer, numbers = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert answer.split("\t")[1] == run.classes[together[5].argmax()]
    assert np.allclose(json.loads(numbers), together[5], atol=1e-4)


def test_a_study_network_refuses_to_classify_new_images(cli, colours, tmp_path):
    row = 'name = "a"\nmodel = "resnet18-cifar"\npretrained = false\nsize = 8\nepochs = 1\nbatch_statistics = true'
    (tmp_path / "mine.toml").write_text(f"[[row]]\n{row}")
    [[name]] = [
        row["runs"] for row in cli("study", tmp_path / "mine.toml", "--dataset", "colours", "--format", "json").rows
    ]
    run, weights, images = stored(name)
    tracked = {key.removesuffix(".running_mean") for key in weights if key.endswith("running_mean")}
    assert tracked == {f"layer{n}.0.downsample.1" for n in (2, 3, 4)}
    with pytest.raises(WorkbenchError, match="depend on the images beside it"):
        next(inference.predict(run, weights, images))


def test_batch_statistics_never_come_from_one_class_folder(cli, image_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "STUDY_BATCH", 20)
    folder = image_folder({"train/a": 20, "train/b": 20, "test/a": 20, "test/b": 20})
    row = 'name = "a"\nmodel = "resnet18-cifar"\npretrained = false\nsize = 8\nepochs = 5\nbatch_statistics = true'
    (tmp_path / "mine.toml").write_text(f"[[row]]\n{row}\nlearning_rate = 0.01\ncrop = false")
    [found] = cli("study", tmp_path / "mine.toml", "--source", folder, "--format", "json").rows
    assert found["accuracy"] > 0.9
    assert workbench.open().sql("SELECT bool_and(label = predicted) FROM validation_predictions").item()


def test_a_shuffled_source_keeps_its_file_order_however_lopsided():
    labels = np.repeat([0, 1, 2], [900, 70, 30])
    assert runner._is_grouped(labels)
    assert not runner._is_grouped(np.random.default_rng(0).permutation(labels))


def test_only_the_classifier_may_be_missing_from_the_weights(cli, colours, tmp_path):
    import timm

    path, weights = tmp_path / "mine.safetensors", timm.create_model("test_resnet", num_classes=0).state_dict()
    bias = weights.pop("bn1.bias")
    for changed, message in [
        ({"bn1.bias": bias}, None),
        ({}, "lack 'bn1.bias'"),
        ({"bn1.bias": bias, "more": bias.clone()}, "has no 'more'"),
        ({"bn1.bias": bias[:3]}, "another model's"),
    ]:
        save_file(weights | changed, path)
        cli("train", "colours", "--model", f"timm:test_resnet/{path}", "--size", 16, "--epochs", 1, fails=message)
