"""`unfamiliar`, from `predict` and from exports, for each kind of run."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from PIL import Image
from safetensors.numpy import load_file

from tests import synthetic
from workbench.analysis import familiarity
from workbench.features import encoders
from workbench.pipelines.inference import answers, classifier
from workbench.store import vectors

CENTRES = np.eye(5, 32)
CLASSES = np.array(["ant", "bee", "cat", "dog", "eel"])


def draw(counts, seed):
    return synthetic.blobs(counts, CENTRES, 0.05, seed)


def add(ws, file, x, labels):
    np.savez(file, vector=x, label=CLASSES[labels], id=[f"v{row}" for row in range(len(x))])
    ws.add(file, name="d", vectors="mine")


def example(folder, *arguments):
    printed = subprocess.check_output([sys.executable, folder / "example.py", *arguments], text=True)
    return [line.split("\t") for line in printed.splitlines()]


def agrees(lines, found):
    assert [line[1] for line in lines] == found["best_guess"].to_list()
    assert [line[-1] == "unfamiliar" for line in lines] == found["unfamiliar"].to_list()


@pytest.fixture
def own(ws, tmp_path):
    add(ws, tmp_path / "d.npz", *draw([150, 100, 60], 0))
    return ws


def test_min_precision_abstains_on_what_does_not_belong(own, tmp_path, cli):
    run = own.correct(own.fit("d", remedy="none"), strength=1)
    new, labels = draw([100, 100, 100, 30], 1)
    new[labels == 3] += 0.6 * CENTRES[0]  # the head is sure that these are ants
    np.save(tmp_path / "new.npy", new)
    plain, careful = run.predict(new), run.predict(new, min_precision=0.9)
    assert plain["unfamiliar"][300:].all() and plain["unfamiliar"][:300].mean() < 0.05
    assert not plain["predicted"].has_nulls() and not careful.filter("unfamiliar")["predicted"].count()
    assert set(careful.filter("unfamiliar")["note"]) == {"abstained: unlike the training images"}
    assert careful["predicted"].count() > 250
    assert "unfamiliar" in cli("predict", run.name, tmp_path / "new.npy").out
    assert run.predict(np.stack([0 * new[0], new[-1]]))["unfamiliar"].to_list() == [False, True]
    own.export(run, tmp_path / "out")
    agrees(example(tmp_path / "out", tmp_path / "new.npy"), plain)


def test_it_writes_nothing(own, monkeypatch):
    run = own.fit("d")
    monkeypatch.setattr("workbench.store.Store.write", lambda store: pytest.fail("predict wrote"))
    assert run.predict(draw([0, 0, 0, 5], 1)[0])["unfamiliar"].all()


def test_a_stale_run_knows_the_images_of_its_own_time(own, tmp_path):
    run, (x, labels) = own.fit("d"), draw([150, 100, 60], 0)
    later = draw([0, 0, 0, 40], 2)[0]
    add(own, tmp_path / "d.npz", np.vstack([x[:250], later]), np.r_[labels[:250], [0] * 40])  # no cats, and new ants
    new = draw([0, 0, 50, 50], 3)[0]
    stale, fresh = run.predict(new)["unfamiliar"], own.fit("d", name="fresh").predict(new)["unfamiliar"]
    assert stale[:50].mean() < 0.1 and stale[50:].all()
    assert fresh[:50].all() and fresh[50:].mean() < 0.1


def test_joined_vectors_of_your_own_may_have_any_lengths(own, tmp_path):
    hashes = own.sql("SELECT image_hash FROM images ORDER BY position")["image_hash"].to_list()
    more = synthetic.blobs([150, 100, 60], np.eye(3, 8), 0.05, 5)[0]
    vectors.save(own.store, encoders.own("more").identity(), hashes, more, mirrored=False)
    run = own.fit("d", encoder="mine+more")
    test = own.features("d", "mine+more", "test")
    given = np.vstack([test.vectors, -test.vectors[:3]]) * np.repeat([7, 0.1], [32, 8])
    found = run.predict(given)
    stored = own.sql("FROM predictions WHERE run = ?", [run.name])
    np.testing.assert_allclose(found["confidence"][:-3], stored["confidence"], atol=1e-5)
    assert found["unfamiliar"][-3:].all() and found["unfamiliar"][:-3].mean() < 0.15
    np.save(tmp_path / "new.npy", given)
    own.export(run, tmp_path / "out")
    agrees(example(tmp_path / "out", tmp_path / "new.npy"), found)


def test_an_export_holds_a_bounded_sample(ws, tmp_path):
    add(ws, tmp_path / "d.npz", *draw([3000, 500], 0))
    ws.export(ws.fit("d", C=1), tmp_path / "out")
    assert load_file(tmp_path / "out/familiar.safetensors")["vectors"].shape == (familiarity.SIZE, 32)


@pytest.fixture
def paths(ws, image_folder, tmp_path):
    """Six new images like those of the data set `images`, and then a chequerboard."""
    ws.add(image_folder({"a": 30, "b": 20}))
    Image.fromarray(np.uint8(np.indices((24, 24)).sum(axis=0) // 4 % 2 * 255)).save(tmp_path / "junk.png")
    return [*sorted(image_folder({"a": 3, "b": 3}, root="new").glob("*/*")), tmp_path / "junk.png"]


def tiny_encoder(tmp_path, model):
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    save_file(timm.create_model(model).state_dict(), weights := tmp_path / f"{model}+1.safetensors")
    return f"timm:{model}/{weights}"


@pytest.mark.parametrize(("second", "inputs"), [("-fp32", ["images"]), ("-padded-fp32", ["images", "images_2"])])
def test_a_join_predicts_new_images_and_exports(ws, paths, tmp_path, monkeypatch, second, inputs):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    encoder = f"{tiny_encoder(tmp_path, 'test_vit')}-fp32+{tiny_encoder(tmp_path, 'test_convnext')}{second}"
    run = ws.correct(ws.fit("images", encoder=encoder, mirror="test", remedy="none"), strength=1)
    found = run.predict(paths)
    assert found["unfamiliar"][-1] and found["unfamiliar"].sum() <= 2
    for folder in (tmp_path / "torch", tmp_path / "onnx"):
        ws.export(run, folder, onnx=folder.name == "onnx")
        agrees(lines := example(folder, *paths), found)
        assert [float(line[2]) for line in lines] == pytest.approx(found["confidence"].to_list(), abs=2e-3)
    assert [each.name for each in onnxruntime.InferenceSession(tmp_path / "onnx/model.onnx").get_inputs()] == inputs
    assert str(tmp_path) not in json.dumps(json.loads((tmp_path / "torch/model.json").read_text())["parts"])


def test_a_join_of_an_encoder_and_your_own_vectors_exports(ws, paths, tmp_path):
    images = ws.sql("FROM images ORDER BY position")
    mine = draw([30, 20], 0)[0]
    vectors.save(ws.store, encoders.own("mine").identity(), images["image_hash"].to_list(), mine, mirrored=False)
    run = ws.fit("images", encoder=f"mine+{tiny_encoder(tmp_path, 'test_vit')}-fp32")
    np.save(tmp_path / "mine.npy", mine[28:32])
    ws.export(run, tmp_path / "out")
    known = images["file"][28:32]
    agrees(example(tmp_path / "out", tmp_path / "mine.npy", *known), run.predict(known.to_list()))


def test_a_network_carries_its_reference_and_an_older_one_reads_its_training_images(ws, paths, tmp_path):
    run = ws.train("images", model="cnn", epochs=3)
    found = run.predict(paths)
    assert found["unfamiliar"][-1] and found["unfamiliar"].sum() <= 2
    for folder in (tmp_path / "torch", tmp_path / "onnx"):
        ws.export(run, folder, onnx=folder.name == "onnx")
        agrees(example(folder, *paths), found)

    stored = classifier.load(ws.store, run.name)
    older = classifier.Classifier(ws.store, stored.run, stored.weights)
    np.testing.assert_allclose(answers.of(older, paths).scores, answers.of(stored, paths).scores, atol=1e-3)
    (tmp_path / "images").rename(tmp_path / "moved")
    assert run.predict(paths)["unfamiliar"].equals(found["unfamiliar"])
    assert not classifier.Classifier(ws.store, stored.run, stored.weights).reference.is_calibrated


def test_with_too_few_images_nothing_is_unfamiliar_and_it_says_so(ws, image_folder, tmp_path, cli):
    ws.add(root := image_folder({"a": 2, "b": 2}))
    run = ws.train("images", model="cnn", epochs=1)
    outcome = cli("predict", run.name, root, "--format", "json")
    assert "no image is marked" in outcome.err and not pl.DataFrame(outcome.rows)["unfamiliar"].any()
    for folder in (tmp_path / "torch", tmp_path / "onnx"):
        ws.export(run, folder, onnx=folder.name == "onnx")
        agrees(example(folder, root / "a/0.png"), run.predict(root / "a/0.png"))
