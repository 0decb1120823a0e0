"""Every labelled image gets one prediction, in which its own label had no say."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from tests.folds import add_drawn_dataset
from tests.synthetic import add_dataset
from workbench import WorkbenchError
from workbench.pipelines.fitting import experiments
from workbench.pipelines.fitting.head_requests import HeadRequest
from workbench.sampling import cross_validation
from workbench.store import runs
from workbench.wording import percent


def add_rows(ws, labels, vectors, name="toy", encoder="own", **columns):
    rows = {"image_id": [f"image{i}" for i in range(len(labels))], "label": [f"class{i}" for i in labels]}
    ws.add(pl.DataFrame(rows | columns | {"vector": vectors.astype(np.float32)}), name=name, vectors=encoder)


@pytest.mark.parametrize("head", ["linear", "gda", "best"])
def test_each_image_is_scored_once_and_the_test_split_is_a_fold(ws, head):
    add_drawn_dataset(ws, sizes=(60, 30, 10, 1))
    run = ws.fit("toy", head=head)
    scored = ws.sql("FROM predictions_of(?, split := 'all')", [run])
    assert sorted(scored["image_id"]) == sorted(ws.sql("FROM images")["image_id"])
    assert len(ws.sql("FROM predictions").join(scored, on=["image_id", "confidence"])) == 20
    assert ws.sql("SELECT sum(n)::INTEGER FROM all_confusion").item() == 101
    assert set(ws.sql("SELECT count(*) AS n FROM fold_predictions WHERE label = 'class2' GROUP BY fold")["n"]) == {2}
    assert ws.sql("FROM fold_predictions JOIN fold_validation_predictions USING (fold, image_id)").is_empty()


@pytest.mark.parametrize("head", ["linear", "gda", "best"])
def test_labels_have_no_say_in_their_own_fold(ws, head):
    add_drawn_dataset(ws, sizes=(40, 30, 10))
    request = HeadRequest.of(ws.store, stored(ws, ws.fit("toy", head=head)))
    experiment = experiments.prepare(ws.store, request)
    _, trains, scored = next(cross_validation.other_folds(experiment.everything))
    labels = experiment.everything.labels.copy()
    labels[scored] = (labels[scored] + 1) % 3
    relabelled = replace(experiment, everything=replace(experiment.everything, labels=labels))
    kept = ws.sql("FROM fold_predictions WHERE fold = 1")["logits"].to_list()
    np.testing.assert_allclose(relabelled.trial(trains, scored).test.logits, kept, atol=1e-4)


def stored(ws, run):
    with ws.store.read() as reader:
        return runs.get(reader, run.name)


def test_a_group_stays_in_one_fold_so_it_cannot_vouch_for_itself(ws):
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 4)
    vectors = random.normal(size=(60, 64))[groups] + 0.05 * random.normal(size=(240, 64))
    add_rows(ws, random.integers(0, 2, 60)[groups], vectors, group=groups.astype(str))
    assert ws.fit("toy").scores["all_balanced_accuracy"] < 0.68
    spread = "SELECT count(DISTINCT fold) AS n FROM fold_predictions JOIN images USING (image_id) GROUP BY unit"
    assert set(ws.sql(spread)["n"]) == {1}


def test_a_supplied_or_large_test_split_needs_no_folds(ws):
    add_dataset(ws, "supplied")
    add_drawn_dataset(ws, "large", sizes=(500, 500))
    add_drawn_dataset(ws, "small", sizes=(500, 490))
    for run in (ws.fit("supplied", encoder="resnet18"), ws.fit("large")):
        with pytest.raises(WorkbenchError, match="not cross-validated"):
            ws.sql("FROM predictions_of(?, split := 'all')", [run])
    assert ws.fit("small").scores["all_n"] == 990


def test_a_run_that_was_stored_without_folds_gains_them_and_stays_the_same(ws, monkeypatch):
    add_drawn_dataset(ws)
    with monkeypatch.context() as earlier:
        earlier.setattr(cross_validation, "ENOUGH_TEST_IMAGES", 0)
        first = ws.fit("toy", name="mine")
    before = ws.sql("FROM predictions")
    assert first.scores["all_n"] is None
    assert ws.fit("toy", name="mine") == first
    assert first.scores["all_n"] == 230
    assert ws.sql("FROM predictions").equals(before)


def test_a_refit_learns_from_the_test_images_and_keeps_the_held_out_scores(ws):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(60, 200))
    add_rows(ws, np.arange(60) % 2, vectors)
    plain, refit = (ws.fit("toy", C=1000, refit=each) for each in (False, True))
    assert refit.name == f"{plain.name}/refit"
    assert refit.scores["all_accuracy"] == plain.scores["all_accuracy"] < 0.7
    right = [
        (run.predict(vectors)["predicted"] == pl.Series(["class0", "class1"] * 30)).sum() for run in (plain, refit)
    ]
    assert right[0] < right[1] == 60


@pytest.mark.parametrize("options", [{}, {"head": "best"}])
def test_balancing_by_site_lifts_the_images_that_break_the_pattern(ws, options):
    random = np.random.default_rng(0)
    labels = np.arange(800) % 2
    sites = np.where(random.random(800) < 0.93, labels, 1 - labels)
    vectors = random.normal(size=(800, 8)) + np.column_stack([1.6 * labels - 0.8, 4 * sites - 2, np.zeros((800, 6))])
    add_rows(ws, labels, vectors, site=sites.astype(str))
    odd = [f"image{i}" for i in np.flatnonzero(sites != labels)]
    query = "SELECT avg((label = predicted)::INTEGER) FROM predictions_of(?, split := 'all') WHERE image_id IN ?"
    plain, balanced = (ws.fit("toy", balance_by=key, **options) for key in (None, "site"))
    assert ws.sql(query, [balanced, odd]).item() > ws.sql(query, [plain, odd]).item() + 0.2
    with pytest.raises(WorkbenchError, match="Unknown key 'sight'"):
        ws.fit("toy", balance_by="sight", **options)


def test_best_keeps_only_the_encoders_that_help(ws):
    random = np.random.default_rng(0)
    labels = np.arange(300) % 3
    good = random.normal(size=(300, 8)) + 4 * np.eye(3, 8)[labels]
    add_rows(ws, labels, good, encoder="good")
    ws.add(
        pl.DataFrame({"image_id": [f"image{i}" for i in range(300)], "vector": random.normal(size=(300, 12))}),
        name="toy",
        vectors="noise",
    )
    run = ws.fit("toy", head="best")
    assert (run.name, run.scores["encoder"]) == ("toy/best", "good")
    assert run.config["encoder_weights"] == {"good": 1, "noise": 0}
    tested = ws.sql("FROM predictions")
    rows = [int(name.removeprefix("image")) for name in tested["image_id"]]
    np.testing.assert_allclose(run.predict(good[rows])["confidence"], tested["confidence"], atol=1e-4)
    assert ws.fit("toy", head="best") == run


def test_the_name_best_stays_with_the_run_that_chose_for_itself(ws):
    add_drawn_dataset(ws)
    first = ws.fit("toy", head="best")
    assert (ws.fit("toy", head="best", encoder="own").name, first.name) == ("toy/own/best", "toy/best")
    ws.add("toy", drop_class="class2")
    second = ws.fit("toy", head="best")
    ws.add("toy", restore_class="class2")
    assert ws.fit("toy", head="best") == first != second
    assert ws.sql("SELECT run FROM leaderboard WHERE recommended").item() == first.name == "toy/best"


def test_a_class_that_no_fold_can_learn_is_explained(ws, cli):
    labels = np.repeat([0, 1, 2], [40, 30, 1])
    add_rows(ws, labels, np.eye(3, 8)[labels] + 0.01 * np.random.default_rng(0).normal(size=(71, 8)))
    said = cli("report", ws.fit("toy").name).out
    assert (
        f"accuracy is {percent(2 / 3)}" in said and "no recall for “class2”" in said and f"average {percent(1)}" in said
    )


def test_images_that_a_model_picked_train_in_every_fold_and_are_never_scored(ws):
    labels = np.arange(120) % 2
    vectors = (np.random.default_rng(0).normal(size=(120, 8)) + 2 * np.eye(2, 8)[labels]).astype(np.float32)
    rows = pl.DataFrame({"image_id": list(map(str, range(120))), "label": labels.astype(str), "vector": vectors})
    ws.add(rows.with_columns(pl.when(pl.int_range(120) < 80).then("label")), name="toy", vectors="own")
    picked = ws.suggest(ws.fit("toy"), "1", count=10)["image_id"].to_list()
    ws.add(rows, name="toy", vectors="own")
    scored = ws.sql("FROM predictions_of(?, split := 'all')", [ws.fit("toy")])["image_id"]
    assert set(rows["image_id"]) - set(scored) == set(picked)
    trained = "SELECT count(*) FROM fold_validation_predictions WHERE list_contains(?, image_id)"
    assert ws.sql(trained, [picked]).item() == 4 * 10
