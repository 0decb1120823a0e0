"""`predict` and `export`, which must both give the stored predictions."""

import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image
from scipy.special import softmax

from tests import synthetic
from workbench.store import vectors

PLAIN = "photos/clip-b32/linear/none"
WITHOUT_THIS_PROJECT = """
import os, runpy, sys
sys.modules.update(dict.fromkeys(["workbench", "features", "pipelines", "dashboards"]))
sys.argv = sys.argv[1:]
sys.path.insert(0, os.path.dirname(sys.argv[0]))  # as python does for a script
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def stored(ws, data, run, step=1):
    rows = ws.sql("FROM predictions WHERE run = ? ORDER BY image_id", [run]).gather_every(step)
    return rows, [data / "photos" / image_id for image_id in rows["image_id"]]


def predict(cli, *arguments):
    return cli("predict", *arguments, "--format", "json").rows


def run_example(cli, run, folder, paths):
    cli("export", run, folder)
    command = [sys.executable, "-c", WITHOUT_THIS_PROJECT, folder / "example.py", *paths]
    done = subprocess.run(command, cwd=folder.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [line.split("\t") for line in done.stdout.splitlines()]


def test_every_head_gives_its_stored_predictions_and_writes_nothing(photos_ws, data, cli, monkeypatch):
    cli("correct", PLAIN, "--strength", 1)
    monkeypatch.setattr("workbench.store.Store.require_writable", lambda store: pytest.fail("predict wrote"))
    for run in photos_ws.sql("SELECT run FROM leaderboard")["run"]:
        rows, paths = stored(photos_ws, data, run)
        found = predict(cli, run, *paths)
        assert [row["predicted"] for row in found] == rows["predicted"].to_list()
        assert [row["confidence"] for row in found] == pytest.approx(rows["confidence"].to_list(), abs=1e-4)


def test_a_messy_folder_of_new_images(photos_ws, data, tmp_path, cli):
    rows, [path, *_] = stored(photos_ws, data, PLAIN)
    (tmp_path / "new/deep").mkdir(parents=True)
    Image.open(path).save(tmp_path / "new/deep/a.PNG")
    shutil.copyfile(tmp_path / "new/deep/a.PNG", tmp_path / "new/copy.png")
    (tmp_path / "new/broken.jpg").write_bytes(path.read_bytes()[:2000])
    (tmp_path / "new/._copy.png").write_text("clutter")
    broken, *others = predict(cli, PLAIN, tmp_path / "new")
    assert broken["predicted"] is None and "truncated" in broken["note"]
    assert [row["predicted"] for row in others] == [rows["predicted"][0]] * 2
    cli("predict", PLAIN, tmp_path / "new/broken.jpg", fails="None of the images can be read")
    cli("predict", PLAIN, tmp_path / "nowhere", fails="no file or folder")


def test_a_prior_follows_bayes_rule(photos_ws, data, tmp_path, cli):
    rows, paths = stored(photos_ws, data, PLAIN)
    classes, counts = photos_ws.sql("SELECT class, train_count FROM run_classes WHERE run = ?", [PLAIN])
    (tmp_path / "shares.csv").write_text("".join(f"{name},{10**i}\n" for i, name in enumerate(classes)))
    for prior, mass in (("uniform", np.ones(5)), (tmp_path / "shares.csv", 10.0 ** np.arange(5))):
        expected = softmax(vectors.matrix(rows["logits"]) + np.log(mass / counts.to_numpy()), axis=1)
        found = predict(cli, PLAIN, *paths, "--prior", prior)
        assert [row["predicted"] for row in found] == classes.gather(expected.argmax(axis=1)).to_list()
        assert [row["confidence"] for row in found] == pytest.approx(expected.max(axis=1), abs=1e-4)
    cli("predict", PLAIN, *paths, "--prior", "unifrom", fails="Did you mean 'uniform'")


def test_it_abstains_where_validation_cannot_show_the_precision(photos_ws, data, cli):
    _, paths = stored(photos_ws, data, PLAIN)
    outcome = cli("predict", PLAIN, *paths, "--min-precision", 0.95, "--format", "json")
    given = [row for row in outcome.rows if row["predicted"]]
    assert "'tulips'" in outcome.err  # eight training images can't show 95 %
    assert 20 < len(given) < len(paths) and "tulips" not in {row["predicted"] for row in given}
    assert np.mean([f"/{row['predicted']}/" in row["path"] for row in given]) > 0.9
    assert all(row["best_guess"] and "abstained" in row["note"] for row in outcome.rows if row not in given)
    cli("predict", PLAIN, *paths, "--min-precision", 95, fails="such as 0.95")


def test_other_encoder_weights_and_runs_without_weights_are_refused(photos_ws, data, tmp_path, cli, monkeypatch):
    synthetic.add_random_run(photos_ws, "imported", "photos")
    monkeypatch.setattr("workbench.features.weights.Weights.hash", lambda weights: "other")
    for run, message in ((PLAIN, "other weights"), ("imported", "no weights")):
        cli("predict", run, data / "photos/tulips", fails=message)
        cli("export", run, tmp_path / "out", fails=message)
    assert not (tmp_path / "out").exists()


def test_export_overwrites_nothing(photos_ws, tmp_path, cli):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/example.py").write_text("mine")
    cli("export", PLAIN, tmp_path / "out", fails="already has 'example.py'")
    assert [(file.name, file.read_text()) for file in (tmp_path / "out").iterdir()] == [("example.py", "mine")]


@pytest.mark.parametrize("options", [(), ("--encoder", "resnet18", "--mirror", "test")])
def test_an_exported_head_runs_without_this_project(photos_ws, data, tmp_path, cli, options):
    cli("fit", "photos", "--remedy", "none", "--name", "plain", *options)
    cli("correct", "plain", "--strength", 1, "--name", "corrected")
    rows, paths = stored(photos_ws, data, "corrected", step=4)
    lines = run_example(cli, "corrected", tmp_path / "out", paths)
    assert [line[1] for line in lines] == rows["predicted"].to_list()
    # The example computes in float32, and the stored vectors may come from half precision.
    assert [float(line[2]) for line in lines] == pytest.approx(rows["confidence"].to_list(), abs=0.04)
    found = predict(cli, "corrected", *paths)
    assert [row["confidence"] for row in found] == pytest.approx(rows["confidence"].to_list(), abs=1e-4)
    assert json.loads((tmp_path / "out/model.json").read_text())["train_counts"] == [88, 56, 32, 16, 8]


def test_a_corrected_network_predicts_and_exports(ws, image_folder, tmp_path, cli):
    root = image_folder({"a": 40, "b": 20, "c": 10})
    cli("add", root)
    cli("train", "images", "--model", "cnn", "--epochs", 3, "--remedy", "none", "--name", "net")
    cli("correct", "net", "--strength", 1, "--name", "corrected")
    rows = ws.sql("FROM predictions WHERE run = 'corrected'")
    paths = [root / image_id for image_id in rows["image_id"]]
    found = predict(cli, "corrected", *paths)
    assert [row["predicted"] for row in found] == rows["predicted"].to_list()
    assert [row["confidence"] for row in found] == pytest.approx(rows["confidence"].to_list(), abs=0.01)
    assert [line[1] for line in run_example(cli, "corrected", tmp_path / "out", paths)] == rows["predicted"].to_list()


def test_an_export_that_fails_half_way_can_be_repeated(photos_ws, tmp_path, monkeypatch):
    write = Path.write_bytes

    def full_at_the_script(path, data):
        write(path, data[:10])
        if path.name == "example.py":
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", full_at_the_script)
        photos_ws.export("photos/clip-b32/linear", tmp_path / "out")
    files = photos_ws.export("photos/clip-b32/linear", tmp_path / "out")
    assert set((tmp_path / "out").iterdir()) == set(files)


def test_a_stale_run_says_so_wherever_it_is_used(photos_ws, data, tmp_path, cli):
    image_id = photos_ws.sql("SELECT min(image_id) FROM images WHERE split = 'train'").item()
    photos_ws.add("photos", corrections=pl.DataFrame({"image_id": [image_id], "action": ["exclude"]}))
    run = "photos/clip-b32/linear"
    for arguments in (
        ("predict", run, data / "photos" / image_id),
        ("export", run, tmp_path / "out"),
        ("compare", run, run),
    ):
        assert f"{run!r} is stale" in cli(*arguments).err
