import subprocess
import sys

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.synthetic import blobs
from workbench import WorkbenchError
from workbench.tables import vector_tables

CLASSES = np.array(["ant", "bee", "cat"])
UNIT, NUMBERS = blobs((60, 40, 20), np.eye(3, 16), 0.25, seed=0)
X = UNIT * np.linspace(0.5, 900, 120, dtype=np.float32)[:, None]
COLUMNS = {"id": [f"row-{n}" for n in range(120)], "label": CLASSES[NUMBERS].tolist(), "site": ["north", "south"] * 60}


def saved(path, write):
    write(path)
    return path


def wide():
    return pl.DataFrame(COLUMNS).hstack(pl.DataFrame(X, [f"f{n}" for n in range(16)]))


def as_dataset():
    return datasets.Dataset.from_dict(COLUMNS | {"embedding": X}).class_encode_column("label")


FORMS = {
    "parquet": lambda tmp: saved(tmp / "v.parquet", pl.DataFrame(COLUMNS | {"emb": X.tolist()}).write_parquet),
    "npz": lambda tmp: saved(
        tmp / "v.npz", lambda p: np.savez(p, X=X, y=NUMBERS, classes=CLASSES, ids=COLUMNS["id"], site=COLUMNS["site"])
    ),
    "csv of dimensions": lambda tmp: saved(tmp / "v.csv", wide().write_csv),
    "json lines": lambda tmp: saved(tmp / "v.jsonl", pl.DataFrame(COLUMNS | {"vector": X.tolist()}).write_ndjson),
    "arrays": lambda tmp: COLUMNS | {"vectors": X.astype(np.float64)},
    "polars": lambda tmp: pl.DataFrame(COLUMNS | {"vector": X}),
    "pandas": lambda tmp: pd.DataFrame(COLUMNS | {"vector": list(X)}),
    "dataset": lambda tmp: as_dataset(),
}


def stored(ws, dataset="d", encoder="mine"):
    query = "FROM images JOIN embeddings USING (image_hash) WHERE dataset = ? AND encoder = ? ORDER BY position"
    return ws.sql(query, [dataset, encoder])


@pytest.fixture
def own(ws):
    ws.add(COLUMNS | {"vectors": X}, name="d", vectors="mine")
    return ws


@pytest.mark.parametrize("make", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_data_set(ws, tmp_path, make):
    assert ws.add(make(tmp_path), name="d", vectors="mine").classes == CLASSES.tolist()
    rows = stored(ws)
    assert (rows["image_id"].to_list(), rows["label"].to_list()) == (COLUMNS["id"], COLUMNS["label"])
    np.testing.assert_allclose(np.array(rows["vector"].to_list()), UNIT, atol=1e-6)
    assert ws.sql("SELECT key, count(*) FROM image_metadata GROUP BY ALL").rows() == [("site", 120)]
    assert ws.add("d").revision == 1


def test_the_jobs_work_on_them_by_default(ws, tmp_path, cli, caplog):
    board = cli("features", FORMS["npz"](tmp_path), "--vectors", "mine", "--format", "json").rows
    assert {row["encoder"] for row in board} == {"mine"}
    assert ws.fit("v", head="gda").scores["accuracy"] > 0.9
    assert ws.sweep("v", imbalance="shots:5", remedy="none", repeats=1)["encoder"].to_list() == ["mine"]
    ws.add("v", corrections=pl.DataFrame({"image_id": ["row-0"], "label": ["cat"]}))
    assert "missing" not in cli("audit", "v").err
    assert ws.audit("v").suspects.select("image_id", "suggested").row(0) == ("row-0", "ant")
    assert ws.search("v", like="row-70", count=3)["label"].to_list() == ["bee"] * 3
    cli("fit", "v", "--encoder", "resnet18", fails="were added as vectors alone")
    cli("train", "v", "--model", "cnn", fails="has only vectors")


def test_predict_and_export_give_the_stored_predictions(own, tmp_path, cli):
    run = own.correct(own.fit("d", remedy="none"), strength=1)
    test = own.sql("FROM predictions WHERE run = ?", [run.name])
    rows = [COLUMNS["id"].index(image_id) for image_id in test["image_id"]]
    np.save(tmp_path / "new.npy", X[rows])
    for given in (X[rows], tmp_path / "new.npy", pl.DataFrame({"id": test["image_id"], "vector": X[rows]})):
        found = run.predict(given)
        assert found["predicted"].equals(test["predicted"])
        np.testing.assert_allclose(found["confidence"], test["confidence"], atol=1e-5)
    assert found["path"].equals(test["image_id"])
    assert run.predict(np.stack([0 * X[0], X[0]]))["predicted"].to_list() == [None, "ant"]
    with pytest.raises(WorkbenchError, match="16 dimensions, not 8"):
        run.predict(X[:, :8])
    own.export(run, tmp_path / "out")
    printed = subprocess.check_output([sys.executable, tmp_path / "out/example.py", tmp_path / "new.npy"], text=True)
    assert [line.split()[1] for line in printed.splitlines()] == test["predicted"].to_list()


def test_vectors_that_are_computed_again_change_nothing_and_another_models_are_refused(own):
    own.add("d", corrections=pl.DataFrame({"image_id": ["row-0"], "action": ["exclude"]}))
    assert own.add(COLUMNS | {"vectors": X.astype(np.float16)}, name="d", vectors="mine").revision == 2
    for other, problem in ((X[:, ::-1], "differ from the new ones"), (X[:, :8], "16 dimensions, not 8")):
        with pytest.raises(WorkbenchError, match=problem):
            own.add(COLUMNS | {"vectors": other}, name="d", vectors="mine")
    own.rm("encoder", "mine", yes=True)
    own.add("d")
    assert len(stored(own)) == 119


def test_a_second_models_vectors_join_the_same_images(own):
    assert own.add({"ids": COLUMNS["id"][::-1], "X": X[::-1, :8]}, name="d", vectors="half").revision == 1
    assert own.compare(own.fit("d"), own.fit("d", encoder="half")).scores["n"] == 120
    assert np.corrcoef(stored(own, encoder="half")["vector"][0], X[0, :8])[0, 1] > 0.999


def test_with_paths_the_images_show_and_other_encoders_work(ws, image_folder):
    folder = image_folder({"a": 5, "b": 5})
    paths = sorted(file.relative_to(folder).as_posix() for file in folder.glob("*/*"))
    pl.DataFrame({"path": paths, "label": [path[0] for path in paths], "vector": X[:10]}).write_parquet(
        folder / "v.parquet"
    )
    ws.add(folder / "v.parquet", vectors="mine")
    assert ws.images("v", paths)._repr_html_().count("<img") == 10
    assert ws.fit("v").predict(folder / paths[0])["predicted"].count() == 1
    assert ws.embed("v", encoder="resnet18") == {"resnet18": 10}


def test_a_vector_without_a_direction_is_skipped(ws):
    vectors = [None, [0.0] * 16, [float("nan")] * 16, [float("inf")] * 16, *X[4:].tolist()]
    ws.add(pl.DataFrame(COLUMNS | {"vector": vectors}), name="d", vectors="mine")
    assert ws.sql("SELECT image_id FROM skipped_images ORDER BY ALL")["image_id"].to_list() == COLUMNS["id"][:4]


@pytest.mark.parametrize(
    ("given", "name", "problem"),
    [
        (pl.DataFrame({"vector": [[1.0, 2.0], [1.0]]}), "mine", "equally many numbers"),
        (pl.DataFrame({"id": ["a", "a"], "vector": X[:2]}), "mine", "more than once"),
        (pl.DataFrame({"a": X[:2], "b": X[:2]}), "mine", "several columns of vectors"),
        (pl.DataFrame(COLUMNS), "mine", "has no vectors"),
        ({"X": X, "y": NUMBERS[:5]}, "mine", "one row per image"),
        (X, "clip-b32", "can't be called"),
        ({"X": [[1.0, 2.0], [1.0]]}, "mine", "differ in length"),
        ({"X": X[:2], "y": [[1, 0, 1], [0, 1, 0]]}, "mine", "several labels"),
        ({"X": X[:2], "y": [[0.1, 0.9], [0.8, 0.2]]}, "mine", "holds scores"),
        (pl.DataFrame({"vector": X[:2], "label": [["a", "b"], ["a"]]}), "mine", "several labels"),
    ],
)
def test_bad_input_stores_nothing(ws, given, name, problem):
    with pytest.raises(WorkbenchError, match=problem):
        ws.add(given, name="d", vectors=name)
    assert ws.sql("SELECT dataset FROM datasets UNION SELECT encoder FROM encoders").is_empty()


def unit(given):
    return vector_tables.read(given).vectors


def test_numbered_columns_go_by_their_numbers_and_printed_arrays_are_lists(tmp_path):
    for heading in ("f{}", "{}", "resnet50_{}", "emb[{}]"):
        frame = pl.DataFrame(X, [heading.format(n) for n in range(16)])
        np.testing.assert_allclose(unit(frame.select(sorted(frame.columns))), UNIT, atol=1e-6)
    pd.DataFrame({"embedding": list(X)}).to_csv(tmp_path / "v.csv")
    np.testing.assert_allclose(unit(tmp_path / "v.csv"), UNIT, atol=1e-6)


def test_a_column_of_lists_beside_numbered_columns():
    scores = pl.DataFrame(np.ones((120, 10)), [f"prob_{n}" for n in range(10)])
    np.testing.assert_allclose(unit(scores.with_columns(emb=X)), UNIT, atol=1e-6)
    np.testing.assert_allclose(unit(wide().with_columns(box=X[:, :4])), UNIT, atol=1e-6)
    with pytest.raises(WorkbenchError, match="'z' or in the columns 'prob_0' to 'prob_9'"):
        unit(scores.with_columns(z=X))


@pytest.mark.parametrize(
    "given",
    [
        {"X": X, "y": NUMBERS[:, None], "classes": CLASSES},
        {"X": X, "Y": np.eye(3)[NUMBERS], "classes": CLASSES},
        {"X": X[:, None], "y": NUMBERS.astype(float), "target_names": CLASSES},
        {"X": pd.Series(list(X)), "classes": CLASSES[NUMBERS]},
        pl.DataFrame({"vector": X, "label": [[label] for label in COLUMNS["label"]]}),
    ],
)
def test_labels_of_any_shape(given):
    assert vector_tables.read(given).table.texts("label").to_list() == COLUMNS["label"]


def test_a_pandas_index_of_names_gives_the_ids(tmp_path):
    frame = pd.DataFrame(X, index=COLUMNS["id"]).rename(columns=str).assign(label=NUMBERS)
    for given in (frame, saved(tmp_path / "v.csv", frame.to_csv), saved(tmp_path / "v.parquet", frame.to_parquet)):
        assert vector_tables.read(given).ids.to_list() == COLUMNS["id"]


def test_metadata_in_a_dict_is_kept_and_is_no_label(ws, caplog):
    days = np.arange(120).astype("datetime64[D]")
    assert (
        ws.add({"vectors": X, "metadata": {"site": COLUMNS["site"], "date": days}}, name="d", vectors="m").classes == []
    )
    kept = ws.sql("SELECT key, value FROM image_metadata WHERE image_id = '1' ORDER BY ALL")
    assert kept.rows() == [("date", "1970-01-02"), ("site", "south")]
    with caplog.at_level("INFO", "workbench"):
        ws.add(pl.DataFrame(COLUMNS | {"vector": X, "tags": [["a", "b"]] * 120}), name="e", vectors="m")
    assert "several values in a cell: 'tags'" in caplog.text


def test_one_vector_is_predicted(own):
    run = own.fit("d", head="gda")
    assert run.predict(X[0])["predicted"].to_list() == run.predict(X[:2].tolist())["predicted"].to_list()[:1] == ["ant"]
