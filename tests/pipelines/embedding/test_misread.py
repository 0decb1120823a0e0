"""What format 1 stored for deep images is replaced, and nothing else."""

import numpy as np
import polars as pl
import pytest
from PIL import Image

import workbench
from workbench.features import decoding, pictures
from workbench.pipelines.embedding import misread
from workbench.store.folder import Folder

ENCODER = "resnet18-fp32"
DEEP = ["a/float.tif", "b/twelve.png"]


def stored(ws):
    query = "SELECT image_id, mirrored, vector, chunk FROM embeddings JOIN images USING (image_hash)"
    return {(image_id, mirrored): rest for image_id, mirrored, *rest in ws.sql(query).rows()}


def stale(ws):
    return ws.sql("SELECT stale FROM run_scores ORDER BY stale")["stale"].to_list()


@pytest.fixture
def folder(image_folder):
    folder = image_folder({"a": 3, "b": 3})
    levels = np.random.default_rng(0).integers(0, 256, (24, 24))
    for name, array in {
        "a/reference.png": levels.astype(np.uint8),
        "a/float.tif": (300 + 38 * levels).astype(np.float32),
        "b/twelve.png": (16 * levels).astype(np.uint16),
        "b/sixteen.png": (257 * levels).astype(np.uint16),
    }.items():
        Image.fromarray(array).save(folder / name)
    return folder


@pytest.fixture
def old(ws, folder, monkeypatch):
    """A workspace as the migration leaves it."""
    with monkeypatch.context() as patch:
        patch.setattr(pictures, "shown", lambda image, *others: misread._as_format_1(image))
        ws.add(folder)
        ws.embed("images", encoder=ENCODER, mirror=True)
        ws.fit("images", encoder=ENCODER, name="before")
    with ws.store.write() as transaction:
        transaction.insert("unchecked_images", transaction.sql("SELECT image_hash, 1 AS chunk FROM images"))
        transaction.insert("sketches", transaction.sql("SELECT dataset, image_hash, 'x'::BLOB AS pixels FROM images"))
    return workbench.open()


def test_only_the_wrong_vectors_and_sketches_are_made_again(old, folder, monkeypatch):
    before = stored(old)
    old.embed("images", encoder=ENCODER, split="test")
    after = stored(old)
    assert {key for key in before if before[key] != after[key]} == {(name, m) for name in DEEP for m in (False, True)}
    for name in DEEP:
        assert np.dot(before[name, False][0], after["a/reference.png", False][0]) < 0.9
        np.testing.assert_allclose(after[name, False][0], after["a/reference.png", False][0], atol=1e-5)
    assert old.sql("SELECT image_id FROM images ANTI JOIN sketches USING (image_hash) ORDER BY 1").rows() == [
        (name,) for name in DEEP
    ]
    old.add(folder)
    old.fit("images", encoder=ENCODER)
    assert stale(old) == [False, True]
    monkeypatch.setattr(decoding, "opened", None)
    assert old.embed("images", encoder=ENCODER) == {ENCODER: 0}
    assert old.sql("FROM unchecked_images").is_empty()


def test_a_source_that_is_offline_is_checked_when_it_is_back(old, folder):
    before, away = stored(old), folder.rename(folder.with_name("away"))
    old.fit("images", encoder=ENCODER, seed=1)
    assert (stored(old), stale(old)) == (before, [False, False])
    away.rename(folder)
    old.embed("images", encoder=ENCODER)
    assert stored(old)[DEEP[0], False] != before[DEEP[0], False]
    assert stale(old) == [True, True]


def test_runs_stay_current_if_no_picture_was_lost(old, folder):
    with old.store.write() as transaction:
        where = "image_hash IN (SELECT image_hash FROM images WHERE list_contains(?, image_id))"
        transaction.delete("unchecked_images", where, [DEEP])
    before = stored(old)
    old.embed("images", encoder=ENCODER)
    assert (stored(old), stale(old)) == (before, [False])
    assert old.sql("FROM unchecked_images").is_empty()


@pytest.mark.parametrize("writable", [True, False])
def test_predict_takes_no_wrong_vector(old, folder, monkeypatch, caplog, writable):
    monkeypatch.setattr(Folder, "writable", writable)
    found = workbench.open().run("before").predict([folder / name for name in (*DEEP, "a/reference.png")])
    assert found.select(pl.col("confidence").max() - pl.col("confidence").min()).item() < 1e-4
    assert ("is stale" in caplog.text) == writable


def test_a_repeated_fit_is_a_new_run(old):
    old.fit("images", encoder=ENCODER, name="before", replace=True)
    assert stale(old) == [False]
    assert old.sql("SELECT revision FROM runs").item() == 2


def test_features_are_never_the_wrong_ones(old):
    found = [old.features("images", ENCODER, split) for split in ("train", "test")]
    vectors = {name: vector for each in found for name, vector in zip(each.image_ids, each.vectors, strict=True)}
    np.testing.assert_allclose(vectors[DEEP[0]], vectors["a/reference.png"], atol=1e-5)
