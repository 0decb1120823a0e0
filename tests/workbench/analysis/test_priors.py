import json

import numpy as np
import pytest
from scipy import special

from tests.synthetic import add_dataset, add_random_run
from workbench import WorkbenchError
from workbench.analysis import priors
from workbench.store import vectors


def logits_of(ws, relation):
    return vectors.matrix(ws.sql(f"FROM {relation} ORDER BY split_part(image_id, '/', 2)::INTEGER")["logits"])


def test_with_prior_subtracts_the_log_prior(ws):
    classes = add_dataset(ws)
    _, logits = add_random_run(ws, "r", train_counts=[900, 90, 10])
    expected = logits - 0.7 * np.log([0.9, 0.09, 0.01])
    rows = ws.sql("FROM with_prior('r', 0.7) ORDER BY split_part(image_id, '/', 2)::INTEGER")
    np.testing.assert_allclose(vectors.matrix(rows["logits"]), expected, atol=1e-5)
    assert rows["predicted"].to_list() == [classes[i] for i in expected.argmax(axis=1)]
    np.testing.assert_allclose(rows["confidence"], special.softmax(expected, axis=1).max(axis=1), atol=1e-5)


def test_a_saved_correction_equals_the_macro_and_is_not_corrected_twice(ws):
    add_dataset(ws)
    add_random_run(ws, "r", train_counts=[900, 90, 10])
    saved = ws.correct("r", strength=1, name="fixed")
    expected = special.softmax(logits_of(ws, "with_prior('r', 1)"), axis=1)
    for relation in ("predictions_of('fixed')", "with_prior('fixed', 1)"):
        np.testing.assert_allclose(special.softmax(logits_of(ws, relation), axis=1), expected, atol=1e-5)
    assert ws.sql("SELECT n FROM compare('r', 'fixed')").item() == 120
    assert json.loads(ws.sql("FROM runs WHERE run = 'fixed'")["config"][0])["correction"]["set_by"] == "hand"
    with pytest.raises(WorkbenchError, match="already assumes"):
        ws.correct(saved, strength=1)


@pytest.mark.parametrize("target", ["uniform", "estimate", {"class0": 1, "class1": 1, "class2": 98}])
def test_a_class_without_training_images_is_never_boosted(ws, target):
    add_dataset(ws)
    _, logits = add_random_run(ws, "r", train_counts=[90, 10, 0])
    ws.correct("r", prior=target, strength=1, name="fixed")
    for relation in ("predictions_of('fixed')", "with_prior('r', 2)"):
        moved = (logits_of(ws, relation) - logits)[0]
        assert moved[2] <= moved.min() + 1e-5 < moved.max()


def test_correction_needs_counts_and_logits(ws):
    add_dataset(ws)
    add_random_run(ws, "r")
    ws.add_run(
        "hard", "toy", image_ids=[f"test/{i}" for i in range(120)], predicted=["class0"] * 120, train_counts="dataset"
    )
    for run, cause in (("r", "no training counts"), ("hard", "no logits")):
        with pytest.raises(WorkbenchError, match=cause):
            ws.sql("FROM with_prior(?, 1)", [run])
        with pytest.raises(WorkbenchError, match=cause):
            ws.correct(run)


def test_em_recovers_the_shares_of_unlabelled_images():
    random, assumed, true = np.random.default_rng(0), np.array([0.7, 0.2, 0.1]), [0.1, 0.3, 0.6]
    points = 1.5 * np.eye(3)[random.choice(3, 20_000, p=true)] + random.normal(size=(20_000, 3))
    bayes_logits = 1.5 * points + np.log(assumed)
    assert priors.estimate_shares(bayes_logits, assumed) == pytest.approx(true, abs=0.02)


def test_validation_chooses_the_strength_and_the_correction_helps(ws, cli):
    add_dataset(ws, train=[1500, 150, 30], test=[300] * 3, noise=0.6)
    cli("fit", "toy", "--encoder", "resnet18", "--remedy", "none", "--name", "plain")
    cli("correct", "plain", "--name", "fixed")
    correction = json.loads(ws.sql("FROM runs WHERE run = 'fixed'")["config"][0])["correction"]
    assert correction["set_by"] == "validation"
    assert 0.5 <= correction["strength"] <= 1.6
    cli("correct", "fixed", fails="already corrected")
    assert cli("compare", "plain", "fixed", "--format", "json").rows[0]["balanced_difference_low"] > 0
