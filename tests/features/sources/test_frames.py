import re
import shutil

import datasets
import pandas as pd
import polars as pl
import pytest
from PIL import Image

import workbench
from workbench.store import folder as store_folder

COUNTS = "SELECT label, count(*) FROM images WHERE dataset = ? GROUP BY ALL ORDER BY ALL"


@pytest.fixture
def files(image_folder):
    return sorted(image_folder({"cat": 6, "dog": 4}).glob("*/*.png"))


def labels(files):
    return [file.parent.name for file in files]


def as_dataset(files):
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=["dog", "cat"]))
    return datasets.Dataset.from_dict({"image": list(map(str, files)), "label": labels(files)}, features)


SOURCES = {
    "polars": lambda files: pl.DataFrame({"path": map(str, files), "label": labels(files)}),
    "paths in polars": lambda files: pl.DataFrame({"path": files, "label": labels(files)}),
    "bytes": lambda files: pl.DataFrame({"image": [file.read_bytes() for file in files], "label": labels(files)}),
    "pandas": lambda files: pd.DataFrame({"file": files, "class": pd.Categorical(labels(files))}),
    "pandas index": lambda files: pd.DataFrame({"path": files, "label": labels(files)}).set_index("path"),
    "pandas with bins": lambda files: pd.DataFrame(
        {"path": files, "label": labels(files), "age": pd.cut(range(10), 2), "month": pd.Period("2024-05")}
    ).set_index("path", drop=False),
    "pictures in pandas": lambda files: pd.DataFrame({"image": map(Image.open, files), "label": labels(files)}),
    "dataset of files": as_dataset,
    "shuffled dataset": lambda files: as_dataset(files).shuffle(0),
    "dataset of pictures": lambda files: datasets.Dataset.from_dict(
        {"image": [Image.open(file).copy() for file in files], "label": labels(files)}
    ),
    "dataset of paths": lambda files: datasets.Dataset.from_dict(
        {"path": list(map(str, files)), "label": labels(files)}
    ),
}


@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
def test_a_frame_gives_the_images_and_labels_of_its_files(ws, files, make):
    ws.add(files[0].parents[1])
    assert ws.add(make(files), name="frame").revision == 1
    assert ws.sql(COUNTS, ["frame"]).rows() == [("cat", 6), ("dog", 4)]
    grid = ws.images("frame", ws.sql("FROM images WHERE dataset = 'frame' AND label = 'dog'"))._repr_html_()
    dogs = ws.images("images", [f"dog/{number}.png" for number in range(4)])._repr_html_()
    assert sorted(re.findall(r'src="(.*?)"', grid)) == sorted(re.findall(r'src="(.*?)"', dogs)) != []
    assert ws.add(make(files), name="frame").revision == 1


def test_a_dataset_dict_supplies_splits_and_the_order_of_its_classes(ws, files):
    added = ws.add(
        datasets.DatasetDict(train=as_dataset(files[1:-1]), test=as_dataset([files[0], files[-1]])), name="d"
    )
    assert added.classes == ["dog", "cat"]
    assert ws.sql("SELECT image_id, label FROM images WHERE split = 'test'").rows() == [
        ("test/0", "cat"),
        ("test/1", "dog"),
    ]


def test_relative_paths_keep_their_folder(ws, files, monkeypatch, tmp_path):
    monkeypatch.chdir(files[0].parents[1])
    ws.add(pl.DataFrame({"path": [f"{f.parent.name}/{f.name}" for f in files], "label": labels(files)}), name="f")
    monkeypatch.chdir(tmp_path)
    ws.add("f", corrections=pl.DataFrame({"image_id": ["cat/0.png"], "label": ["dog"]}))
    assert ws.sql(COUNTS, ["f"]).rows() == [("cat", 5), ("dog", 5)]


def test_a_saved_frame_moves_with_its_workspace_and_goes_with_its_data_set(ws, files, tmp_path, monkeypatch):
    monkeypatch.setattr(store_folder, "ORPHAN_SECONDS", 0)
    ws.add(SOURCES["bytes"](files), name="f")
    moved = workbench.open(shutil.move(ws.store.root, tmp_path / "moved"))
    assert moved.embed("f", encoder="resnet18") == {"resnet18": 10}
    assert moved.add("f").revision == 1
    moved.rm("dataset", "f", yes=True)
    assert list(moved.store.frames.iterdir()) == []
