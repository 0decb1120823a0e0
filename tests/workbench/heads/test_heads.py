import math

import numpy as np
import pytest
import torch
from scipy.special import log_softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score

from tests.synthetic import blobs
from workbench.devices import best_device
from workbench.heads import GDA, LinearProbe, PromptHead, ZeroShot, linear, prompt
from workbench.heads.matrix import Examples, unit
from workbench.sampling import remedies

CENTRES = np.eye(4, 24)


@pytest.mark.parametrize("counts", [(300, 100, 30, 8), (200, 20), (4, 3, 3)])
@pytest.mark.parametrize("remedy", ["none", "inverse", "inverse-sqrt"])
def test_linear_probe_equals_logistic_regression(counts, remedy):
    x, y = blobs(counts, CENTRES, 0.5, seed=0)
    weights = (np.array(counts, float) ** {"none": 0, "inverse": -1, "inverse-sqrt": -0.5}[remedy])[y]
    theirs = LogisticRegression(C=10, tol=1e-9, max_iter=5000).fit(x.astype(float), y, weights / weights.mean())
    ours = LinearProbe(C=10, remedy=remedy).fit(x, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=0.1)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=0.05)
    np.testing.assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=0.02)


def test_balanced_softmax_minimises_its_own_loss():
    x, y = blobs((300, 60, 10), CENTRES, 0.5, seed=0)
    head = LinearProbe(C=10, remedy="balanced-softmax").fit(x, y)
    residual = np.exp(log_softmax(head.decision_function(x) + np.log([300, 60, 10]), axis=1)) - np.eye(3)[y]
    assert abs(residual.T @ x + head.coef_ / 10).max() < 0.05
    assert abs(residual.sum(axis=0)).max() < 0.1


@pytest.mark.parametrize("c", [10, 1e5])
def test_held_out_labels_leave_no_trace_in_their_folds_head(c):
    x, y = blobs((10, 10, 10), np.eye(3, 64), 0.5, seed=0)
    folds = np.arange(30) % 5
    logits = [
        linear.fit(Examples(x[None], labels, folds, 3), [remedies.named("none")], c, best_device())[0].validation_logits
        for labels in (y, np.where(folds == 0, (y + 1) % 3, y))
    ]
    np.testing.assert_allclose(logits[0][folds == 0], logits[1][folds == 0], atol=0.05)
    assert abs(logits[0] - logits[1]).max() > 0.3


@pytest.mark.parametrize("one_fold_from", [0, linear.ONE_FOLD_FROM])
def test_the_penalty_follows_the_data(monkeypatch, one_fold_from):
    monkeypatch.setattr(linear, "ONE_FOLD_FROM", one_fold_from)
    clean, noise = (LinearProbe().fit(*blobs((80, 80, 80), CENTRES * signal, 0.1, seed=0)).C_ for signal in (1, 0))
    assert clean >= 100
    assert noise <= 1


@pytest.mark.parametrize("remedy", ["none", "inverse-sqrt", "balanced-softmax"])
def test_the_prompt_head_equals_autograd_and_adamw(remedy):
    x, y = blobs((120, 60, 20), CENTRES, 0.5, seed=0)
    text = unit(CENTRES[:3] + np.random.default_rng(1).normal(0, 0.3, (3, 24))).astype(np.float32)
    rule, counts = remedies.named(remedy), np.bincount(y)
    shift, weights = (torch.tensor(v).float() for v in (rule.training_shift(counts), rule.loss_weights(counts)))
    vectors, log_scale = torch.tensor(text, requires_grad=True), torch.tensor(math.log(100), requires_grad=True)
    optimiser = torch.optim.AdamW([{"params": [vectors]}, {"params": [log_scale], "weight_decay": 0}], 1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 60)
    for _ in range(60):  # one batch holds every row
        logits = log_scale.exp() * torch.tensor(x) @ torch.nn.functional.normalize(vectors).T
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(logits + shift, torch.tensor(y), weights).backward()
        optimiser.step()
        schedule.step()
        log_scale.data.clamp_(max=math.log(100))
    expected = (log_scale.exp() * torch.nn.functional.normalize(vectors)).detach().numpy()
    assert abs(expected - 100 * text).max() > 1
    np.testing.assert_allclose(PromptHead(text, remedy=remedy, epochs=60).fit(x, y).coef_, expected, atol=0.02)


def test_gda_agrees_with_linear_discriminant_analysis():
    mix = np.random.default_rng(0).normal(size=(24, 24)).astype(np.float32) + 4 * np.eye(24, dtype=np.float32)
    (x, y), (x_test, _) = (blobs([1500] * 3, CENTRES, 0.5, seed) for seed in (0, 1))
    theirs = LinearDiscriminantAnalysis().fit(x @ mix, y).predict(x_test @ mix)
    assert (GDA().fit(x @ mix, y).predict(x_test @ mix) == theirs).mean() > 0.95


def test_gda_knows_a_class_from_its_text_alone():
    centres = CENTRES[:3].copy()
    centres[2] += centres[1]
    (x, y), (x_test, y_test) = blobs((100, 100), centres, 0.15, seed=0), blobs([100] * 3, centres, 0.15, seed=1)
    head = GDA(unit(centres), classes=[0, 1, 2]).fit(x, y)
    assert recall_score(y_test, head.predict(x_test), average=None).min() > 0.8
    assert 2 not in GDA(classes=[0, 1, 2]).fit(x, y).predict(x_test)


@pytest.mark.parametrize("counts", [[1] * 6, [2] * 6, [8] * 6, [40, 40, 40, 1, 1, 1], [150, 80, 30, 12, 6, 3]], ids=str)
@pytest.mark.parametrize("text_noise", [0.05, 0.3, 10], ids=["good text", "fair text", "useless text"])
def test_gda_with_text_is_about_as_good_as_its_better_part(counts, text_noise):
    """As in CLIP, most of a text vector is common to all classes, and its cosines to an image differ by hundredths."""
    centres, scores = np.eye(6, 64) + 2 * np.eye(1, 64, 62), []
    for seed in range(12):
        text = unit(np.eye(6, 64) + np.random.default_rng(seed).normal(0, text_noise, (6, 64)))
        text = unit(text + 5 * np.eye(1, 64, 63))
        train, test = blobs(counts, centres, 0.3, 100 + seed), blobs([60] * 6, centres, 0.3, 200 + seed)
        scores.append([head.fit(*train).score(*test) for head in (GDA(text), GDA(), ZeroShot(text, range(6)))])
    blend, *parts = np.mean(scores, axis=0)
    assert blend > max(parts) - 0.03


def test_a_rare_class_with_a_useless_name_is_learned_from_its_images():
    centres = np.eye(4, 64) + 2 * np.eye(1, 64, 62)
    text = unit(np.eye(5, 64)[[0, 1, 2, 4]] + 5 * np.eye(1, 64, 63))
    train, test = blobs([100, 100, 100, 2], centres, 0.1, 0), blobs([60] * 4, centres, 0.1, 1)
    assert GDA(text).fit(*train).score(*test) > GDA().fit(*train).score(*test) - 0.03


def test_a_misleading_text_takes_no_known_class_away():
    text = unit(CENTRES[:3] + np.array([[0], [0], [3]]) * CENTRES[0] + np.array([[1], [0], [0]]) * CENTRES[3])
    (x, y), (x_test, y_test) = blobs((100, 100), CENTRES, 0.15, seed=0), blobs([100] * 2, CENTRES, 0.15, seed=1)
    assert (x_test[:100] @ text.T).argmax(axis=1).mean() > 1.9  # by the text alone, the first class is the third
    assert GDA(text, classes=[0, 1, 2]).fit(x, y).score(x_test, y_test) > 0.85


def test_zero_shot_normalises_averages_and_normalises():
    templates = np.array([[[2.0, 0], [0, 1], [-1, 0]], [[0, 1], [0, 5], [-1, 0]]])
    head = ZeroShot(templates, ["a", "b", "c"]).fit(np.eye(2))
    np.testing.assert_allclose(head.coef_, [[100 / 2**0.5] * 2, [0, 100], [-100, 0]], atol=1e-4)


@pytest.mark.parametrize("head", [LinearProbe, GDA, PromptHead])
@pytest.mark.parametrize("counts", [(30, 30, 1), (1, 1), (20, 20)])
@pytest.mark.parametrize("constant", [slice(5, 6), slice(None)], ids=["one constant feature", "all constant"])
def test_degenerate_data_gives_finite_answers(head, counts, constant):
    x, y = blobs(counts, CENTRES, 0.05, seed=0)
    x[:, constant] = 0.2
    fitted = head().fit(x, y)
    assert np.isfinite(fitted.decision_function(x)).all()
    if constant.start and head is not PromptHead:  # 30 steps from a random start learn little
        assert fitted.score(x, y) > 0.95


def test_the_prompt_head_weighs_each_pair_of_class_and_stratum_equally():
    random = np.random.default_rng(0)
    labels = np.arange(800) % 2
    sites = np.where(random.random(800) < 0.93, labels, 1 - labels)
    x = unit(random.normal(size=(800, 4)) + np.column_stack([1.6 * labels - 0.8, 4 * sites - 2, np.zeros((800, 2))]))
    x, odd, right = x.astype(np.float32), sites != labels, []
    for strata in (None, sites):
        train = Examples(x[None], labels, np.full(800, -1), 2, strata=strata)
        settings = prompt.Hyperparameters(epochs=60, learning_rate=0.05)
        head = prompt.fit(train, None, remedies.named("none"), settings, 0, best_device()).head
        right.append((head.logits(x[odd]).argmax(axis=1) == labels[odd]).mean())
    assert right[1] > right[0] + 0.2
