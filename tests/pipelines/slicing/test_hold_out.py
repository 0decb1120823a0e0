import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression

from workbench.errors import WorkbenchError
from workbench.heads.matrix import unit
from workbench.pipelines.fitting.experiments import Experiment
from workbench.pipelines.slicing.hold_out import hold_out
from workbench.store import Store

N = 360
LABELS, SITES = np.arange(N) % 2, np.arange(N) // 120
NAMES = np.array(["cat", "dog", "owl"])


def vectors(labels):
    """The third site shows the classes along other directions than the first two."""
    x = np.random.default_rng(0).normal(0, 0.25, (N, 8))
    x[np.arange(N), labels + 3 * (SITES == 2)] += 1
    return unit(x.astype(np.float32))


def add(ws, labels=LABELS, **columns):
    rows = {"id": list(map(str, range(N))), "label": NAMES[labels], "site": np.array(list("abc"))[SITES]}
    ws.add(pl.DataFrame(rows | {"vector": vectors(labels)} | columns), name="pets", vectors="mine")
    return ws.fit("pets", head="linear", C=1, remedy="none").name


@pytest.fixture
def trials(monkeypatch):
    """The images that each fit trains on and scores."""
    made, trial = [], Experiment.trial

    def recorded(self, trains, scored):
        made.append((self.everything.images[trains], self.everything.images[scored]))
        return trial(self, trains, scored)

    monkeypatch.setattr(Experiment, "trial", recorded)
    return made


def test_each_site_is_scored_by_a_head_that_never_saw_it(ws, trials, monkeypatch):
    run = add(ws)
    with monkeypatch.context() as patch:
        patch.setattr(Store, "writable", False)
        unstored = hold_out(ws.store, run, "site").scores
    report, x = hold_out(ws.store, run, "site"), vectors(LABELS)
    assert_frame_equal(report.scores, unstored)
    scores = ws.sql("FROM hold_out_scores ORDER BY value")
    for site, accuracy in enumerate(scores["accuracy"]):
        peer = LogisticRegression(C=1).fit(x[site != SITES], LABELS[site != SITES])
        assert accuracy == pytest.approx(peer.score(x[site == SITES], LABELS[site == SITES]), abs=0.03)
    own = ws.sql("FROM slice_metrics(?, 'site', split := 'all') ORDER BY value", [run])
    assert scores["accuracy_in_training"].to_list() == pytest.approx(own["accuracy"].to_list())
    assert scores["clear"].to_list() == [False, False, True]
    assert "clearly worse on 1 of 3 values" in report.sentences()[0]
    trials.clear()
    assert_frame_equal(hold_out(ws.store, run, "site").scores, unstored)
    assert not trials


def test_groups_leave_with_the_value_and_a_class_of_one_site_is_left_unscored(ws, trials):
    labels = np.where(np.arange(N) < 20, 2, LABELS)
    groups = np.where(np.arange(N) % 120 >= 100, np.arange(N) % 120, np.arange(N) + 1000)  # 20 span the sites
    run = add(ws, labels, group=groups, split=np.where(np.arange(N) % 5, "train", "test"))
    trials.clear()
    report = hold_out(ws.store, run, "site")
    for trains, scored in trials[:3]:
        assert len(trains) == 200
        assert not set(trains["unit"]) & set(scored["unit"])
    row = report.scores.filter(value="a").row(0, named=True)
    assert (row["n"], row["unscored"], row["unscored_classes"]) == (100, 20, ["owl"])
    assert report.scores["accuracy_in_training"].min() > 0.9  # the run has no folds, so they were fitted
    assert "“owl”" in report.sentences()[1]


def test_a_value_that_is_a_group_has_no_score_in_training(ws):
    report = hold_out(ws.store, add(ws, group=np.arange(N) // 60, batch=np.arange(N) // 60), "batch")
    assert report.scores["n"].to_list() == [60] * 6
    assert report.scores["accuracy_in_training"].is_null().all()
    assert "no score in training" in report.sentences()[1]


def test_many_values_and_numbers_are_bounded_and_useless_keys_are_refused(ws, caplog):
    columns = {"age": np.arange(N) / 7, "owner": [f"o{row // 12}" for row in range(N)], "kind": LABELS}
    run = add(ws, **columns, tag=[f"t{row}" for row in range(N)])
    assert [len(hold_out(ws.store, run, key).scores) for key in ("age", "owner")] == [5, 20]
    assert "The 20 commonest" in caplog.text
    for key, message in (("tag", "has 5 labelled images"), ("kind", "can be held out"), ("sight", "Unknown key")):
        with pytest.raises(WorkbenchError, match=message):
            hold_out(ws.store, run, key)


def test_a_run_that_cannot_be_fitted_again_is_refused(ws):
    run = add(ws, np.where(np.arange(N) % 5, 0, 1))
    test = ws.sql("FROM images WHERE split = 'test'")
    imported = ws.add_run("theirs", "pets", image_ids=test["image_id"], predicted=test["label"])
    with pytest.raises(WorkbenchError, match="is no head"):
        hold_out(ws.store, imported, "site")
    with pytest.raises(WorkbenchError, match=f"the run that it corrects, '{run}'"):
        hold_out(ws.store, ws.correct(run, strength=1).name, "site")


@pytest.mark.parametrize(
    "options", [{"head": "linear", "C": 1, "balance_by": "site"}, {"head": "best"}, {"head": "gda"}]
)
def test_other_heads_are_fitted_again_with_their_settings(ws, options):
    add(ws)
    scores = hold_out(ws.store, ws.fit("pets", **options).name, "site").scores
    assert scores.filter("clear")["value"].to_list() == ["c"]
    assert scores["accuracy_in_training"].min() > 0.9


def test_a_large_value_is_not_called_worse_for_leaving_few_images_to_train_on(ws):
    random = np.random.default_rng(0)
    labels = np.arange(600) % 3
    x = (random.normal(size=(600, 200)) + 2.2 * np.eye(3, 200)[labels]).astype(np.float32)
    ws.add(pl.DataFrame({"label": NAMES[labels], "site": ["a"] * 510 + ["b"] * 90, "vector": x}), name="d", vectors="v")
    run = ws.fit("d", C=1)
    large = hold_out(ws.store, run.name, "site").scores.filter(value="a").row(0, named=True)
    assert large["accuracy"] < run.scores["all_accuracy"] - 0.08
    assert not large["clear"]
