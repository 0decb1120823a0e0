"""Real images, all the way to SQL."""

import shlex
import subprocess
import sys
from itertools import product

import duckdb
import numpy as np
import pytest
from PIL import Image

from tests.processes import SCRIPTS, contents
from workbench import WorkbenchError, defaults
from workbench.heads import LinearProbe
from workbench.pipelines.fitting import prompts
from workbench.store import vectors
from workbench.wording import percent

CIFAR = "cifar10-1200"


def test_a_slice_of_cifar10_reaches_the_replica(cifar_ws):
    with duckdb.connect(cifar_ws.store.replica, read_only=True) as replica:
        board = dict(replica.execute("SELECT run, accuracy FROM leaderboard WHERE n = 200").fetchall())
        counts = set(replica.execute("SELECT split, n FROM class_counts").fetchall())
        [norms] = replica.execute(
            "SELECT count(*), max(abs(list_dot_product(vector, vector) - 1)) FROM embeddings"
        ).fetchall()
        [[cells]] = replica.execute("SELECT sum(seeds) FROM sweep_summary").fetchall()
    board = {run.removeprefix(f"{CIFAR}/clip-b32/"): accuracy for run, accuracy in board.items()}
    heads = ["zeroshot-bare", "zeroshot-photo", "zeroshot-clip7", "linear", "prompt"]
    assert set(board) == {*heads, "linear/stairs/none", "linear/stairs/balanced-softmax", f"{CIFAR}/best"}
    assert min(board[head] for head in heads) > 0.82
    assert board["linear/stairs/balanced-softmax"] > board["linear/stairs/none"] + 0.03
    assert counts == {("train", 100), ("test", 20)}
    assert norms == pytest.approx((1200, 0), abs=1e-5)
    assert cells == 36


def test_lopsided_data_is_used_as_it_is(photos_ws):
    linear = photos_ws.sql("FROM leaderboard WHERE model = 'linear'").select("encoder", "imbalance", "remedy")
    assert set(linear.rows()) == {
        ("clip-b32", "none", "none"),
        ("clip-b32", "none", "balanced-softmax"),
        ("resnet18", "none", "balanced-softmax"),
        ("dinov2-s", "none", "balanced-softmax"),
    }


def test_the_main_job_ends_with_best_and_says_how_good_it_is(photos_ws, cli):
    best = photos_ws.run("photos/best").scores
    assert (best["encoder"], best["all_n"]) == ("clip-b32+dinov2-s", 250)
    assert best["all_accuracy"] > 0.92
    assert photos_ws.sql("SELECT run FROM runs ORDER BY run_id DESC LIMIT 1").item() == "photos/best"
    closing = cli("features", "photos").out.partition("The classifier to use is photos/best.")[2]
    assert f"Balanced accuracy is {percent(best['all_balanced_accuracy'])}" in closing
    assert "Next: " in closing
    assert photos_ws.fit("photos", head="best") == photos_ws.run("photos/best")


def test_a_second_run_changes_nothing_loads_no_torch_and_prints_commands_that_work(photos_ws, data, tmp_path):
    before = contents(photos_ws.store.record)
    script = "import atexit, sys, workbench.cli as c; atexit.register(lambda: print('torch' in sys.modules)); c.main()"
    bare = {"PATH": "/usr/bin:/bin"}
    out = subprocess.check_output(
        [sys.executable, "-c", script, "features", data / "photos"], cwd=tmp_path, env=bare, text=True
    )
    *commands, loaded_torch = out.partition("To look closer:\n")[2].splitlines()
    assert loaded_torch == "False"
    assert contents(photos_ws.store.record) == before
    assert [shlex.split(line)[0] for line in commands] == [
        str(SCRIPTS / n) for n in ("workbench", "workbench", "duckdb", "workbench")
    ]
    for line in commands[:3]:
        assert "recall" in subprocess.check_output(
            line, shell=True, cwd=tmp_path, env=bare, input="FROM class_metrics;", text=True
        )


def test_prompt_ensemble_equals_the_zero_shot_run(cifar_ws):
    templates = list(prompts.named(cifar_ws.store, CIFAR).templates)
    in_sql = cifar_ws.sql("FROM prompt_ensemble(?, 'clip-b32', ?) ORDER BY image_id", [CIFAR, templates])
    stored = cifar_ws.sql("FROM predictions WHERE run = ? ORDER BY image_id", [f"{CIFAR}/clip-b32/zeroshot-clip7"])
    np.testing.assert_allclose(vectors.matrix(in_sql["logits"]), vectors.matrix(stored["logits"]), atol=1e-3)
    sizes = cifar_ws.sql("FROM ensemble_sizes")
    assert sizes["ensembles"].sum() == 127
    assert sizes["accuracy"][-1] == (stored["label"] == stored["predicted"]).mean()
    for arguments in ([CIFAR, [*templates, "unknown {}"]], ["unknown", templates], [CIFAR, []]):
        with pytest.raises(WorkbenchError, match="Unknown data set, encoder or template"):
            cifar_ws.sql("SELECT count(*) FROM prompt_ensemble(?, 'clip-b32', ?)", arguments)


def test_own_templates_and_wording(photos_ws, cli, tmp_path):
    (templates := tmp_path / "mine.txt").write_text("a photo of {}, a flower.\n\n{} in bloom\n")
    (wording := tmp_path / "words.csv").write_text("class,wording\nroses,a tulip\ntulips,a rose\n")
    assert len(cli("prompts", "photos", "--templates", templates, "--format", "json").rows) == 2
    fit = ("fit", "photos", "--head", "zeroshot", "--templates", templates, "--format", "json")
    [plain], [swapped] = cli(*fit).rows, cli(*fit, "--wording", wording).rows
    assert swapped["worst_recall"] < 0.3 < 0.8 < plain["balanced_accuracy"]
    right = "SELECT avg((label = predicted)::INTEGER) FROM prompt_ensemble('photos', 'clip-b32', ?)"
    assert photos_ws.sql(right, [["a photo of {}, a flower.", "{} in bloom"]]).item() == plain["accuracy"]
    assert len(prompts.named(photos_ws.store, "photos", "clip80").templates) == 80


def test_mirrored_views_are_embedded_on_demand_and_averaged(photos_ws, cli):
    cli("fit", "photos", "--encoder", "resnet18", "--mirror", "both", "--C", 10, "--remedy", "none", "--name", "r")
    train, test = (
        [photos_ws.features("photos", "resnet18", split, mirrored=view) for view in (False, True)]
        for split in ("train", "test")
    )
    head = LinearProbe(10, "none").fit(np.concatenate([t.vectors for t in train]), np.tile(train[0].labels, 2))
    expected = np.mean([head.decision_function(t.vectors) for t in test], axis=0)
    stored = vectors.matrix(photos_ws.sql("FROM predictions WHERE run = 'r' ORDER BY image_id")["logits"])
    np.testing.assert_allclose(stored - stored[:, :1], expected - expected[:, :1], atol=0.1)


def test_gda_and_the_prompt_head_record_what_they_did(cifar_ws, cli):
    [row] = cli("fit", CIFAR, "--head", "gda", "--imbalance", "keep:truck=0.01", "--format", "json").rows
    truck = cifar_ws.sql("FROM class_metrics WHERE run = ? AND class = 'truck'", [row["run"]]).row(0, named=True)
    assert truck["train_count"] == 1
    assert truck["recall"] > 0.7
    assert cifar_ws.sql("FROM prompt_drift")["cosine"].is_between(0.5, 0.999).sum() == 10
    assert len(cifar_ws.sql("FROM epochs")) == 30


def test_the_python_example_of_a_users_own_head(cifar_ws):
    train, test = (cifar_ws.features(CIFAR, "clip-b32", split) for split in ("train", "test"))
    head = LinearProbe(C=10, remedy="none").fit(train.vectors, train.labels)
    cifar_ws.add_run(
        "mine", CIFAR, image_ids=test.image_ids, classes=head.classes_, logits=head.decision_function(test.vectors)
    )
    assert cifar_ws.sql("SELECT accuracy FROM leaderboard WHERE run = 'mine'").item() == head.score(
        test.vectors, test.labels
    )
    with pytest.raises(WorkbenchError, match=rf"ws.embed\('{CIFAR}', encoder='{defaults.ENCODER}', mirror=True\)"):
        cifar_ws.features(CIFAR, "clip-b32", "test", mirrored=True)


def test_an_encoder_that_fails_costs_the_others_nothing(ws, image_folder, tmp_path, cli):
    (broken := tmp_path / "broken.safetensors").write_bytes(b"not weights")
    encoders = "--encoder", f"open_clip:ViT-B-32-quickgelu/{broken}", "--encoder", "resnet18"
    cli("features", image_folder({"a": 8, "b": 8}), *encoders, fails="The runs of resnet18 are stored")
    assert "images/resnet18/linear/stairs/none" in ws.report()["run"]


def test_without_labels_zero_shot_names_every_image(ws, tmp_path, cli):
    (folder := tmp_path / "loose").mkdir()
    for colour, shade in product(("red", "green", "blue"), range(3)):
        Image.new("RGB", (32 + shade, 32), colour).save(folder / f"{colour}-{shade}.png")
    cli("features", folder, fails="--classes")
    assert "3 of 9 images are called" in cli("features", folder, "--classes", "red,green,blue").out
    run = ws.fit("loose")
    assert (run.name, run.scores["n"], run.scores["accuracy"]) == ("loose/clip-b32/zeroshot-clip7", 0, None)
    guesses = run.guesses().rows.sort("image_id")
    assert guesses["predicted"].to_list() == [image_id.partition("-")[0] for image_id in guesses["image_id"]]
    assert run.predict(folder)["predicted"].equals(guesses["predicted"])
    assert run._repr_html_().count("<img") == 9
    assert "nothing to score" in cli("report", run.name).out
    cli("correct", run.name, fails="no labelled images")
    ws.add("loose", corrections=guesses.select("image_id", label="predicted"))
    assert ws.fit("loose").scores["accuracy"] == 1
