import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import softmax
from sklearn.metrics import accuracy_score

from tests.synthetic import add_dataset
from workbench import WorkbenchError

CLASSES = ["NA", "café", "007"]
IDS = [f"test/{n}" for n in range(12)]
LABELS = np.repeat(CLASSES, 4).tolist()
LOGITS = np.random.default_rng(0).normal(size=(12, 3)) + 1.5 * np.eye(3).repeat(4, axis=0)
PROBABILITIES = softmax(LOGITS, axis=1)
PREDICTED = [CLASSES[position] for position in LOGITS.argmax(axis=1)]


@pytest.fixture(autouse=True)
def toy(ws, tmp_path, monkeypatch):
    add_dataset(ws, train=(20, 10, 5), test=(4, 4, 4), classes=CLASSES)
    monkeypatch.chdir(tmp_path)


def table(scores=PROBABILITIES, names=CLASSES):
    return pl.DataFrame({"image_id": IDS}).hstack(pl.DataFrame(scores, names))


def assert_stored(ws, *, hard=False):
    rows = ws.sql("FROM predictions WHERE run = 'r' ORDER BY image_id[6:]::INTEGER")
    assert rows.select("image_id", "label", "predicted").rows() == list(zip(IDS, LABELS, PREDICTED, strict=True))
    if not hard:
        np.testing.assert_allclose(softmax(np.array(rows["logits"].to_list()), axis=1), PROBABILITIES, atol=1e-6)


FILES = {
    "logits": table(LOGITS),
    "log-probabilities": table(np.log(PROBABILITIES)),
    "per cent": table(100 * PROBABILITIES),
    "shuffled rows and columns": table().reverse().select("007", "image_id", "NA", "café"),
    "retyped classes": table(names=["na", "CAFE\u0301", "7"]),
    "prefixed classes": table(names=[f"prob_{name}" for name in CLASSES]),
    "Windows paths": table().with_columns("C:\\Data\\" + pl.col("image_id").str.replace("test/", "Test\\")),
    "extra columns": table().with_row_index("").with_columns(label=pl.Series(LABELS), confidence=0.5, note=pl.lit("x")),
    "a row of totals": pl.concat([table(), table().sum().with_columns(image_id=pl.lit("Total"))]),
    "ids as the index": table().rename({"image_id": ""}),
}


@pytest.mark.parametrize("form", FILES)
def test_scores_are_matched_by_id_and_class(ws, cli, form):
    FILES[form].write_csv("p.csv", separator=";", decimal_comma=True)
    [scores] = cli("import", "toy", "p.csv", "--name", "r", "--format", "json").rows
    assert scores["accuracy"] == pytest.approx(accuracy_score(LABELS, PREDICTED))
    assert_stored(ws)


def test_other_formats_give_the_same_run(ws, cli, tmp_path):
    table().write_excel("p.xlsx")
    nested = table().select("image_id", probabilities=pl.struct(CLASSES))
    nested.write_parquet("p.parquet")
    nested.write_ndjson("p.jsonl")
    np.savez("p.npz", image_ids=IDS[::-1], classes=CLASSES[::-1], logits=LOGITS[::-1, ::-1])
    for name in ("p.xlsx", "p.parquet", "p.jsonl", "p.npz"):
        cli("import", "toy", name, "--name", "r", "--replace")
        assert_stored(ws)


@pytest.mark.parametrize("columns", [{"label": PREDICTED}, {"label": LABELS, "Predicted Class": PREDICTED}])
def test_hard_labels(ws, cli, columns):
    pl.DataFrame({"id": IDS} | columns).write_csv("p.csv")
    cli("import", "toy", "p.csv", "--name", "r")
    assert_stored(ws, hard=True)


def test_order_is_used_only_when_the_user_says_so(ws, cli, tmp_path):
    np.save("p.npy", PROBABILITIES[:, ::-1])
    cli("import", "toy", "p.npy", "--name", "r", fails="--in-order")
    cli("import", "toy", "p.npy", "--name", "r", "--in-order", fails="--classes")
    cli("import", "toy", "p.npy", "--name", "r", "--in-order", "--classes", "007,café,NA")
    assert_stored(ws)

    (tmp_path / "classes.txt").write_text("\n".join(CLASSES), encoding="utf-8")
    table(names=["0", "1", "2"]).write_csv("numbered.csv")
    pl.DataFrame({"image_id": IDS, "logits": [json.dumps(row) for row in LOGITS.tolist()]}).write_csv("lists.csv")
    pl.DataFrame({"image_id": IDS, "predicted": LOGITS.argmax(axis=1)}).write_csv("positions.csv")
    for name, order in (("numbered.csv", "dataset"), ("lists.csv", "classes.txt"), ("positions.csv", "dataset")):
        cli("import", "toy", name, "--name", "r", "--replace", fails="--classes")
        cli("import", "toy", name, "--name", "r", "--replace", "--classes", order)
        assert_stored(ws, hard=name == "positions.csv")


def spoilt(column, value):
    return table().with_columns(pl.when(image_id="test/3").then(pl.lit(value)).otherwise(column).alias(column))


REFUSED = {
    "have no prediction: 'test/0'": table()[1:],
    "are repeated: 'test/2'": pl.concat([table(), table()[2]]),
    "not in 'toy': 'test/99'": spoilt("image_id", "test/99"),
    "have no image_id: 5": spoilt("image_id", None),
    "no number: 'test/3'": spoilt("NA", float("nan")),
    "empty or no number: 'test/3'": spoilt("café", None),
    "don't sum to 1: 'test/3'": spoilt("NA", 7.0),
    "not classes of the data set: 'dog'": table().with_columns(dog=0.0),
    "no column for these classes: '007'": table(LOGITS).drop("007"),
    "--scores logits": table(PROBABILITIES / 2),
    "predicted classes are not in 'toy': 'dog'": table().select("image_id", predicted=pl.lit("dog")),
    "needs a column called 'predicted'": table().select("image_id", true_label=pl.Series(LABELS)),
    "Call the model's column": table().select("image_id", label=pl.Series(LABELS), resnet=pl.Series(PREDICTED)),
    "never matched by order": table(names=["out0", "out1", "out2"]).with_columns(label=pl.Series(LABELS)),
    "no rows": table().clear(),
    "another true label": table().with_columns(true_label=pl.Series(LABELS[::-1])),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_bad_predictions_are_refused_with_examples_and_nothing_is_stored(ws, cli, cause):
    REFUSED[cause].write_csv("p.csv")
    cli("import", "toy", "p.csv", "--name", "r", fails=cause)
    assert ws.sql("FROM runs").is_empty()


def test_numpy_objects_are_never_unpickled(cli):
    np.savez("p.npz", image_ids=np.array(IDS, dtype=object), predicted=PREDICTED)
    cli("import", "toy", "p.npz", "--name", "r", fails="never unpickled")


def test_training_counts_give_the_prior_and_the_run_is_diagnosed(ws, cli, tmp_path):
    table().write_csv("p.csv")
    (tmp_path / "counts.csv").write_text("7;1.000\nNA;6.000\nCafé;3.000\n", encoding="utf-8")
    query = "SELECT train_count, prior FROM run_classes ORDER BY position"
    cli("import", "toy", "p.csv", "--name", "r", "--train-counts", "counts.csv")
    assert ws.sql(query).rows() == [(6000, 0.6), (3000, 0.3), (1000, 0.1)]
    assert set(ws.sql("FROM class_diagnoses")["class"]) == set(CLASSES)
    cli("import", "toy", "p.csv", "--name", "r", "--train-counts", "dataset", fails="--replace")
    cli("import", "toy", "p.csv", "--name", "r", "--train-counts", "dataset", "--replace")
    assert ws.sql(query)["train_count"].to_list() == [20, 10, 5]


def test_predictions_for_training_images_choose_nothing_unless_they_are_out_of_fold(ws, cli):
    pl.DataFrame({"image_id": [*IDS, "train/0"], "predicted": [*PREDICTED, "NA"]}).write_csv("p.csv")
    assert "--out-of-fold" in cli("import", "toy", "p.csv", "--name", "r").err
    assert ws.sql("FROM validation_predictions").is_empty()
    cli("import", "toy", "p.csv", "--name", "r", "--out-of-fold", "--replace")
    assert ws.sql("FROM validation_predictions")["image_id"].to_list() == ["train/0"]


def test_add_run_keeps_validation_rows_and_needs_to_be_told_of_out_of_fold_ones(ws, cli, image_folder):
    cli("add", image_folder({"train/a": 1, "val/a": 1, "test/a": 1}))
    ids = ["test/a/0.png", "train/a/0.png", "val/a/0.png"]
    for options, kept in (({}, ids[2:]), ({"out_of_fold": True}, ids[1:])):
        ws.add_run("r", "images", image_ids=ids, predicted=["a"] * 3, replace=True, **options)
        assert sorted(ws.sql("FROM validation_predictions")["image_id"]) == kept


def test_numeric_class_names_are_never_taken_for_positions(ws, cli):
    add_dataset(ws, "grades", train=(2, 2, 2), test=(1, 1, 1), classes=["1", "2", "3"])
    query = "SELECT predicted FROM predictions ORDER BY image_id"
    np.savez("names.npz", image_ids=IDS[:3], classes=["1", "2", "3"], predicted=["1", "2", "2"])
    np.savez("either.npz", image_ids=IDS[:3], classes=[1, 2, 3], predicted=[1, 2, 2])
    np.savez("positions.npz", image_ids=IDS[:3], classes=[1, 2, 3], predicted=[0, 1, 1])
    for file in ("names.npz", "positions.npz"):
        cli("import", "grades", file, "--name", "r", "--replace")
        assert ws.sql(query)["predicted"].to_list() == ["1", "2", "2"]
    cli("import", "grades", "either.npz", "--name", "other", fails="names or positions")
    pl.DataFrame({"image_id": IDS[:3], "predicted": [1, 2, 2]}).write_csv("p.csv")
    cli("import", "grades", "p.csv", "--name", "other", "--classes", "dataset", fails="names or positions")


def test_pandas_objects_are_matched_by_their_names(ws):
    scores = pd.DataFrame(LOGITS, columns=CLASSES)
    counts = pd.Series(["007"] * 3 + ["café"] * 2 + ["NA"]).value_counts()
    ws.add_run("r", "toy", image_ids=IDS, classes=CLASSES, logits=scores, train_counts=counts)
    assert ws.sql("FROM run_classes ORDER BY position")["train_count"].to_list() == [1, 2, 3]
    with pytest.raises(WorkbenchError, match="another order"):
        ws.add_run("other", "toy", image_ids=IDS, classes=CLASSES, logits=scores[CLASSES[::-1]])


def test_add_run_matches_by_name_too(ws):
    ws.add_run("r", "toy", image_ids=IDS[::-1], classes=CLASSES[::-1], probabilities=PROBABILITIES[::-1, ::-1])
    assert_stored(ws)
    for arguments, cause in (
        ({"logits": LOGITS}, "never matched by order"),
        ({"logits": LOGITS[:, :2], "classes": CLASSES}, "shape"),
        ({"logits": [["x"] * 3] * 12, "classes": CLASSES}, "must be numbers"),
        ({"logits": LOGITS, "classes": ["NA", "na", "007"]}, "repeated: 'NA'"),
        ({"predicted": [None, *PREDICTED[1:]]}, "empty prediction: 'test/0'"),
        ({"predicted": PREDICTED, "train_counts": {"NA": 3}}, "no training count"),
        ({"predicted": PREDICTED, "train_counts": [0.5, 0.3, 0.2]}, "whole number"),
    ):
        with pytest.raises(WorkbenchError, match=cause):
            ws.add_run("other", "toy", image_ids=IDS, **arguments)


def test_a_real_file_scores_what_its_authors_report(cli, data):
    cli("add", data / "cifar10")
    file = data / "predictions" / "cifar10-test-probabilities.csv"
    [scores] = cli("import", "cifar10", file, "--name", "theirs", "--format", "json").rows
    assert (scores["n"], scores["accuracy"]) == (10_000, pytest.approx(0.9294))
