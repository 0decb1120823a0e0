import numpy as np
import polars as pl
import pytest

from tests import synthetic
from workbench import WorkbenchError
from workbench.sampling import validation
from workbench.store import runs

VALIDATION = [0.50, 0.60, 0.55, 0.65, 0.62, 0.61, 0.64]
BALANCED = [0.40, 0.50, 0.45, 0.58, 0.52, 0.51, 0.54]
RATES = [0.1, 0.1, 0.1, 0.05, 0.05, 0.025, 0.025]


def add_network(ws, name, classes, mistakes):
    """A plateau run that kept epoch 4, and calls `count` images of each class `label` `called`."""
    with ws.store.read() as reader:
        test = validation.test_images(reader, "toy")
    predicted = validation.positions(test["label"], classes)
    for label, called, count in mistakes:
        predicted[40 * label : 40 * label + count] = called
    epochs = pl.DataFrame({"learning_rate": RATES, "validation_accuracy": VALIDATION}).with_row_index("epoch", 1)
    tables = {
        "epochs": epochs.with_columns(train_loss=1 / pl.col("epoch"), train_accuracy=0.5 + 0.06 * pl.col("epoch")),
        "network_epochs": epochs.select(
            "epoch", validation_balanced_accuracy=pl.Series(BALANCED), seconds=1, kept=pl.col("epoch") == 4
        ),
    }
    plan = runs.Plan(name, "toy", 1, "network", name, settings={"epochs": 20, "schedule": "plateau"})
    runs.save(ws.store, [runs.Result(plan, classes, runs.Scored(test, np.eye(3)[predicted]), 7, tables=tables)])


def test_the_page_shows_the_stop_the_drops_and_the_shared_pair(ws, visit):
    classes = synthetic.add_dataset(ws)
    add_network(ws, "*one*", classes, [(0, 1, 9), (2, 1, 3)])
    add_network(ws, "it's <b>two", classes, [(1, 0, 4), (2, 0, 8)])
    app = visit("training", run="*one*", **{"with": "it's <b>two"})
    assert "stopped early, after 7 epochs, and kept epoch 4" in app.words
    assert "a gap of +9.00 points" in app.words
    stops, drops, pairs = (table.value for table in app.dataframe)
    assert list(stops["run"]) == ["*one*", "it's <b>two"]
    assert list(drops["epoch"]) == [4, 6, 4, 6]
    assert list(drops["gain_points"]) == pytest.approx([8, 0, 8, 0])
    assert pairs.to_numpy().tolist() == [["class0", "class1", 2, "4–9"]]
    assert "The dotted curve is balanced accuracy" in app.words
    for names in (["*one*", "nope"], ["nope"]):
        with pytest.raises(WorkbenchError, match="Unknown run 'nope'"):
            ws.sql("FROM shared_hard_pairs(?)", [names])
    assert all(len(ws.sql(sql)) for sql in app.queries)


def test_the_page_shows_a_study_and_survives_the_loss_of_its_file(ws, visit, cli, tmp_path):
    synthetic.add_dataset(ws)
    assert "No network has been trained" in visit("training").words
    path = tmp_path / "mine.toml"
    path.write_text('title = "<i>Mine"\n[[row]]\nname = "a"\nhead = "linear"\nencoder = "resnet18"\npublished = 12.3')
    [row] = cli("study", path, "--dataset", "toy", "--format", "json").rows
    app = visit("training")
    assert "Study: &lt;i&gt;Mine (mine.toml)" in app.markup
    assert app.dataframe[0].value[["ours", "published"]].to_numpy().tolist() == [
        [f"{100 * row['accuracy']:.2f}", "12.3"]
    ]
    path.unlink()
    assert "its file is no longer at" in visit("training").words
