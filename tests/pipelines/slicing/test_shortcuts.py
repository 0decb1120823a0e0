import numpy as np
import polars as pl
import pytest
from PIL import Image
from polars.testing import assert_frame_equal

from workbench.errors import WorkbenchError
from workbench.pipelines.embedding import properties
from workbench.pipelines.slicing import shortcuts
from workbench.store import Store

N = 1200
RNG = np.random.default_rng(0)
LABELS = np.sort(RNG.random(N) < 0.3).astype(int)
SITES = LABELS ^ (RNG.random(N) < 0.2)
IDS = [f"image{row}" for row in range(N)]


def add(ws, predicted, **columns):
    """A data set of own vectors with these columns, every other image for testing, and the imported run `model`."""
    frame = pl.DataFrame(
        {"id": IDS, "label": np.array(["cat", "dog"])[LABELS], "split": ["train", "test"] * (N // 2)}
        | {"vector": np.random.default_rng(1).normal(size=(N, 4))}
        | columns
    )
    ws.add(frame, name="pets", vectors="mine")
    ws.add_run("model", "pets", image_ids=IDS[1::2], predicted=np.array(["cat", "dog"])[predicted[1::2]])


def verdicts(ws):
    return dict(shortcuts.find(ws.store, "model").shortcuts.select("key", "verdict").rows())


def test_a_run_that_follows_the_site_leans_on_it_and_on_nothing_else(ws):
    rng = np.random.default_rng(2)
    predicted = np.where(rng.random(N) < 0.5, SITES, LABELS)
    columns = {
        "site": np.array(["north", "south"])[SITES],
        "owner": LABELS ^ (rng.random(N) < 0.2),
        "noise": rng.integers(0, 4, N),
        "row": np.arange(N),
        "patient": [f"p{row // 6}" for row in range(N)],
        "score": LABELS + rng.random(N),
        "breed": 2 * LABELS + rng.integers(0, 2, N),
        "vet's note": pl.Series(["seen", None])[LABELS],
    }
    add(ws, predicted, **columns)
    restating = dict.fromkeys(("score", "breed", "vet's note"), "restates")
    assert verdicts(ws) == {"site": "leans", "owner": "unproven"} | restating

    row = ws.sql("FROM shortcuts").row(0, named=True)
    right, agrees, labels = (predicted == LABELS)[1::2], (SITES == LABELS)[1::2], LABELS[1::2]
    weights = [agrees[labels == c].var() * (labels == c).sum() for c in (0, 1)]
    expected = np.average([right[~agrees & (labels == c)].mean() for c in (0, 1)], weights=weights)
    assert (row["key"], row["agree_accuracy"], row["disagree_n"]) == ("site", 1, (~agrees).sum())
    assert row["disagree_accuracy_low"] < row["disagree_accuracy"] == pytest.approx(expected)
    report = shortcuts.find(ws.store, "model")
    assert "leans on “site”" in report.lead()
    assert "balance_by='site'" in report.sentences()[0].replace('"', "'")
    assert "restates the label" in report.sentences()[1]


def test_new_metadata_is_noticed_and_a_read_only_workspace_gets_the_same_answer(ws, monkeypatch):
    add(ws, SITES, noise=np.arange(N) % 3)
    report = shortcuts.find(ws.store, "model")
    assert (report.lead(), report.sentences()) == (
        None,
        ["No column or property clearly predicts the label, of 1 tried."],
    )
    ws.add("pets", metadata=pl.DataFrame({"image_id": IDS, "site": SITES}))
    with monkeypatch.context() as patch:
        patch.setattr(Store, "writable", False)
        unstored = shortcuts.find(ws.store, "model")
        assert "The run leans on it" in unstored.sentences()[0]
    assert ws.sql("FROM shortcuts").is_empty()
    assert_frame_equal(unstored.shortcuts, shortcuts.find(ws.store, "model").shortcuts)


def test_a_shortcut_of_the_training_images_is_found_though_the_test_images_reverse_it(ws):
    sites = np.where(np.arange(N) % 2, 1 - SITES, SITES)
    add(ws, sites, site=sites)
    assert verdicts(ws) == {"site": "leans"}
    ws.add("pets", rename_class={"cat": "kitten", "dog": "puppy"})
    assert verdicts(ws) == {"site": "leans"}


def test_a_measured_property_can_give_the_label_away(ws, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    for name, level in (("day", 150), ("night", 0)):
        (folder := tmp_path / "scenes" / name).mkdir(parents=True)
        for number in range(30):
            pixels = rng.integers(0, 60, (8, 8, 3), np.uint8) + np.uint8(level + number)
            Image.fromarray(pixels).save(folder / f"{number}.png")
    ws.add(tmp_path / "scenes")
    test = ws.sql("FROM images WHERE split = 'test'")
    ws.add_run("model", "scenes", image_ids=test["image_id"], predicted=test["label"])
    with monkeypatch.context() as patch:
        patch.setattr(Store, "writable", False)
        assert verdicts(ws) == {"brightness": "restates"}
    properties.of_dataset(ws.store, "scenes")
    assert "gives the label away" in shortcuts.find(ws.store, "model").sentences()[0]


def test_an_unknown_run_is_an_error(ws):
    with pytest.raises(WorkbenchError, match="Unknown run"):
        shortcuts.find(ws.store, "nobody")
