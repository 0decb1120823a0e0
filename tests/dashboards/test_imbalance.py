import json

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, recall_score

from tests import synthetic
from workbench.analysis import prior_scale, priors
from workbench.features import encoders
from workbench.pipelines.fitting.fit import fit
from workbench.pipelines.fitting.head_requests import HeadRequest
from workbench.store import runs

COUNTS = np.array([400, 20])


def logits_of(ws, run, split):
    rows = ws.sql("FROM predictions_of(?, split := ?)", [run, split])
    return (rows["label"] == "defect").to_numpy().astype(int), np.array(rows["logits"].to_list())


@pytest.mark.parametrize(("run", "start"), [("two: ok", 0), ("two: defect", 1)])
def test_the_slider_starts_at_the_runs_prior_and_moves_both_ways(run, start, awkward, visit):
    app = visit("imbalance", run=run)
    assert app.slider[0].value == start
    labels, logits = logits_of(awkward, run, "test")
    for setting in (0, 0.5, 1, 2):
        app.slider[0].set_value(setting).run()
        predicted = (logits - (setting - start) * np.log(COUNTS)).argmax(axis=1)
        recalls = recall_score(labels, predicted, average=None)
        assert app.charted("Recall and precision")["recall"].to_list() == pytest.approx(recalls)
        assert app.charted("Confusion matrix").filter(correct=True)["share"].to_list() == pytest.approx(recalls)


def test_a_saved_setting_records_who_chose_it(awkward, visit):
    labels, logits = logits_of(awkward, "two: ok", "validation")
    scores = {s: balanced_accuracy_score(labels, (logits - s * np.log(COUNTS)).argmax(axis=1)) for s in priors.GRID}
    app = visit("imbalance", run="two: ok")
    preferred = app.labelled("button", "Go to validation's choice").click().run().slider[0].value
    assert scores[preferred] == pytest.approx(max(scores.values()))
    assert f"validation prefers {preferred:g}" in app.words
    for setting, set_by in ((preferred, "validation"), (0.35, "hand")):
        app.slider[0].set_value(setting).run()
        shown = app.charted("Recall and precision")["balanced_accuracy"][0]
        app.labelled("button", "Save as a run").click().run()
        name = f"two: ok/balance-{setting:g}"
        saved = awkward.sql("FROM runs JOIN leaderboard USING (run) WHERE run = ?", [name]).row(0, named=True)
        assert json.loads(saved["config"])["correction"]["set_by"] == set_by
        assert saved["balanced_accuracy"] == pytest.approx(shown)
        assert visit("imbalance", run=name).slider[0].value == setting


@pytest.mark.parametrize("remedy", ["inverse-sqrt", "effective-number"])
def test_the_scale_leads_through_any_remedys_prior(remedy, ws):
    counts = np.array([1500, 300, 10])
    synthetic.add_dataset(ws, train=counts)
    name = fit(ws.store, HeadRequest("toy", "linear", encoders.resolve("resnet18"), remedy=remedy, c=10))
    with ws.store.read() as reader:
        run = runs.get(reader, name)
    for setting, shares in ((0, counts / counts.sum()), (prior_scale.own_setting(run), run.prior), (1, [1 / 3] * 3)):
        moved = run.prior * np.exp(prior_scale.shift(run, setting))
        assert moved / moved.sum() == pytest.approx(shares)


def test_a_new_imbalance_is_fitted_on_the_page(awkward, visit):
    app = visit("imbalance", dataset="two", balance="0.5")
    app.labelled("selectbox", "Imbalance").set_value("step:50")
    app.labelled("selectbox", "Remedy").set_value("inverse")
    app.labelled("button", "Fit a linear head").click().run()
    assert app.query_params["run"] == "two/resnet18/linear/step:50/inverse"
    assert app.slider[0].value == 1
    assert app.charted("Recall and precision")["train_count"].to_list() == [400, 8]
