import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from workbench.features import encoders, extraction, measuring
from workbench.pipelines.embedding import properties
from workbench.pipelines.inputs import loose_images
from workbench.store import Store
from workbench.store.properties import KEYS


@pytest.fixture
def folder(ws, image_folder):
    ws.add(folder := image_folder({"a": 5, "b": 5}))
    return folder


@pytest.fixture
def measurements(monkeypatch):
    """Grows by one for each image that is measured."""
    calls, decode = [], measuring.decode
    monkeypatch.setattr(measuring, "decode", lambda *arguments: calls.append(1) or decode(*arguments))
    return calls


def test_what_a_data_set_lacks_is_measured_once_and_shared_by_content(ws, folder, measurements):
    found = properties.of_dataset(ws.store, "images")
    assert found.columns == ["dataset", "image_id", *KEYS, "width", "height"]
    assert_frame_equal(found, ws.sql("FROM image_properties"), check_row_order=False)
    ws.add(folder, name="again")
    assert len(properties.of_dataset(ws.store, "again")) == len(found) == len(measurements) == 10


def test_a_missing_file_has_no_row_until_it_is_back(ws, folder, tmp_path):
    file = min((folder / "a").iterdir())
    file.rename(tmp_path / "away")
    assert len(properties.of_dataset(ws.store, "images")) == 9
    (tmp_path / "away").rename(file)
    assert len(properties.of_dataset(ws.store, "images")) == 10


def test_own_vectors_have_none(ws):
    vectors = np.random.default_rng(0).normal(size=(20, 4))
    ws.add({"vectors": vectors, "labels": ["a", "b"] * 10}, name="own", vectors="mine")
    assert properties.of_dataset(ws.store, "own").schema == ws.sql("FROM image_properties").schema
    assert properties.of_dataset(ws.store, "own").is_empty()


def test_a_read_only_workspace_measures_and_stores_nothing(ws, folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Store, "writable", False)
        found = properties.of_dataset(ws.store, "images")
    assert ws.sql("FROM file_properties").is_empty()
    assert_frame_equal(found, properties.of_dataset(ws.store, "images"))


def test_loose_images_are_measured_in_the_pass_that_decodes_them(ws, folder, image_folder, measurements):
    properties.of_dataset(ws.store, "images")
    measurements.clear()
    images = properties.marked(ws.store, loose_images.find([folder, image_folder({"c": 3}, "new")]))
    batches = extraction.Decoding(images, encoders.resolve("resnet18").preprocessing, 4, overlap=False)
    found = {image_hash: each for batch in extraction.joined(batches) for image_hash, each in batch.properties.items()}
    table = properties.of_images(ws.store, images, found)
    assert (len(table), len(found), len(measurements)) == (13, 3, 3)
    assert_frame_equal(table, properties.of_images(ws.store, images))
    assert ws.sql("FROM file_properties").select(pl.len()).item() == 10


def test_embedding_measures_each_image_once_for_all_encoders_and_views(ws, folder, measurements, monkeypatch):
    monkeypatch.setattr(extraction, "load", lambda encoder: Averaging())
    ws.embed("images", encoder=["resnet18", "resnet18-padded"], mirror=True)
    assert len(ws.sql("FROM image_properties")) == len(measurements) == 10


class Averaging:
    def start(self, pixels, *, mirrored):
        return lambda: pixels.mean(axis=(1, 2), dtype=np.float32)
