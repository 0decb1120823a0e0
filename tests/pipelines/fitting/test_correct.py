import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from tests.folds import add_drawn_dataset
from tests.synthetic import add_dataset, add_random_run
from workbench import WorkbenchError
from workbench.analysis import priors
from workbench.store import runs


@pytest.fixture
def head(ws):
    add_drawn_dataset(ws, sizes=(500, 120, 15))
    return ws.fit("toy", remedy="none", name="head")


def metrics(ws, run, name, split="all"):
    return ws.sql("FROM run_class_metrics(?, split := ?) WHERE class = ?", [run, split, name]).row(0, named=True)


def test_a_recall_is_reached_explained_and_carried_into_predict_and_export(ws, head, cli, tmp_path):
    said = cli("correct", "head", "--recall", "Class1=95%").err
    run = ws.run("head/recall-class1-0.95")
    old, new = (metrics(ws, each, "class1") for each in (head, run))
    assert old["recall"] < 0.9 and new["recall"] >= 0.95 and new["support"] == 120
    assert metrics(ws, run, "class1", "validation")["recall"] > 0.95
    assert (
        f"finds {new['correct']} of 120" in said and f"{new['predicted_count'] - new['correct']} false alarms" in said
    )
    assert "of “class0” from" in said and "Too few" not in said
    [row] = ws.sql("FROM operating_points").to_dicts()
    assert row["shown"] >= row["target"] == 0.95 and row["explanation"] in said

    test = ws.features("toy", "own", "test")
    stored = dict(ws.sql("SELECT image_id, predicted FROM predictions_of(?)", [run]).rows())
    assert run.predict(test.vectors)["best_guess"].to_list() == [stored[each] for each in test.image_ids]
    ws.export(run, tmp_path / "out")
    assert json.loads((tmp_path / "out/model.json").read_text())["logit_shift"] == run.config["logit_shift"]
    for other_prior in (
        lambda: run.predict(test.vectors, prior="uniform"),
        lambda: ws.correct(run),
        lambda: ws.correct(run, balance=1),
    ):
        with pytest.raises(WorkbenchError, match="would undo"):
            other_prior()
    assert ws.correct(head, recall={"class1": 0.95}) == run


def test_abstaining_says_what_recall_is_left(ws, head, caplog):
    run = ws.correct(head, recall="class1=0.95")
    run.predict(ws.features("toy", "own", "test").vectors, min_precision=0.9)
    assert "The target holds only for best_guess" in caplog.text


def test_too_few_images_are_said_with_how_many_it_takes(ws, head, caplog):
    ws.correct(head, recall="class2=0.95")
    assert "the class has 12 in validation, which show only at least 82.5" in caplog.text and "takes 45" in caplog.text
    assert ws.sql("SELECT images_needed FROM operating_points").item() == 45


def test_a_precision_says_which_shares_it_assumes(ws, head, caplog):
    usual = ws.correct(head, precision="class1=0.8")
    assert "18.9\xa0% of the images (the data set's class shares)" in caplog.text
    assert metrics(ws, usual, "class1")["precision"] >= 0.8
    even = ws.correct(head, precision="class1=0.8", prior={"class0": 1, "class1": 1, "class2": 0})
    assert "At 50.0\xa0% (the class shares that you gave), precision would be" in caplog.text
    assert metrics(ws, even, "class1")["recall"] > metrics(ws, usual, "class1")["recall"] + 0.1


def test_costs_fall_on_held_out_images(ws, head, cli, tmp_path):
    (tmp_path / "costs.csv").write_text("class,cost\nclass1,20\n")
    said = cli("correct", "head", "--costs", tmp_path / "costs.csv").err
    query = "SELECT sum(n * if(label = 'class1', 20, 1)) / 635 FROM all_confusion WHERE run = ? AND label <> predicted"
    before, after = (ws.sql(query, [run]).item() for run in ("head", "head/costs"))
    assert after < 0.7 * before and f"costs {after:.3g} on average" in said and "isn't listed costs 1" in said
    assert ws.correct(head, costs=pl.DataFrame({"class": ["class1"], "cost": [20]})).name == "head/costs"


@pytest.mark.parametrize(
    "ways",
    [[{}, {"prior": "train"}], [{"recall": "class1=0.9"}], [{"precision": "class1=0.7"}], [{"costs": {"class1": 9}}]],
)
def test_each_fold_chooses_on_its_own_validation_alone(ws, head, ways):
    """With the other predictions taken away, a fold in the test split's place gets the same logits."""
    with ws.store.read() as reader:
        stored = runs.get(reader, "head")
        fold = priors.stored_folds(reader, stored)[2]
    scored = replace(fold.scored, images=fold.scored.images.with_columns(image_hash="image_id"))
    plan = runs.Plan("alone", "toy", stored.revision, "head", "linear")
    result = runs.Result(plan, stored.classes, scored, 0, fold.validation, stored.train_counts, stored.prior)
    whole, [alone] = head, runs.save(ws.store, [result])
    for way in ways:
        whole, alone = ws.correct(whole, **way), ws.correct(alone, **way)
    query = "SELECT logits FROM predictions_of(?, split := ?) WHERE list_contains(?, image_id) ORDER BY image_id"
    ids = scored.images["image_id"].to_list()
    found = [ws.sql(query, [run, split, ids])["logits"].to_list() for run, split in ((whole, "all"), (alone, "test"))]
    np.testing.assert_allclose(*found, atol=1e-4)


def test_what_cannot_be_chosen_is_refused(ws, cli):
    add_dataset(ws)
    add_random_run(ws, "imported")
    cli("correct", "imported", "--recall", "class0=0.9", fails="no validation predictions")
    train = ws.sql("FROM images WHERE label <> 'class2' OR split = 'test'")
    logits = np.tile([1.0, 0, 0], (len(train), 1))
    ws.add_run(
        "blind",
        "toy",
        image_ids=train["image_id"],
        classes=["class0", "class1", "class2"],
        logits=logits,
        out_of_fold=True,
    )
    for options, cause in {
        "--precision class1=0.9": "No threshold gives",
        "--recall class2=0.9": "too few images",
        "--recall class9=0.9": "Unknown class",
        "--recall 0.9": "a class and a target",
        "--recall class1=95": "fraction",
        "--recall class1=1": "No number of images",
        "--recall class1=0.9 --recall class0=0.9": "takes one class",
        "--recall class1=0.9 --precision class1=0.9": "don't go together",
        "--costs nowhere.csv": "nowhere.csv",
    }.items():
        cli("correct", "blind", *options.split(), fails=cause)
    with pytest.raises(WorkbenchError, match="cheaper"):
        ws.correct("blind", costs={("class0", "class0"): 5})
    assert ws.sql("FROM runs")["run"].to_list() == ["imported", "blind"]
    assert ws.correct("blind", costs={"class1": 9}).classes.filter(pl.col("class") == "class1")["recall"].item() == 1
