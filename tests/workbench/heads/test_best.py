import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.metrics import balanced_accuracy_score

from tests.synthetic import blobs
from workbench.heads import best, linear, solver
from workbench.heads.matrix import ClassVectors, Examples, unit
from workbench.sampling import remedies, validation

CPU, BALANCED = torch.device("cpu"), remedies.named("balanced-softmax")
CENTRES = np.eye(4, 32, dtype=np.float32)
TEXT = ClassVectors(CENTRES, 20.0)
NEW, NEW_LABELS = blobs([300] * 4, CENTRES, 0.35, seed=99)


def examples(x, y, **more):
    return Examples(x[None], y, validation.folds(y, np.arange(len(y)), np.zeros(len(y), bool), 0), 4, **more)


def score(head, x=NEW):
    return balanced_accuracy_score(NEW_LABELS, head.logits(x).argmax(axis=1))


def test_an_anchored_head_minimises_its_objective():
    x, y = blobs((12, 6, 3, 0), CENTRES[:, :6], 0.5, seed=0)
    anchors = np.random.default_rng(0).normal(size=(len(y), 4)).astype(np.float32)
    found = solver.Solver(x, y, 4, CPU, anchors).solve(np.ones((1, len(y)), np.float32), np.array([0.2]), None, 1e-8)

    def objective(flat):
        weight, bias = flat[:-4].reshape(4, -1), flat[-4:]
        logs = log_softmax(x @ weight.T + bias + anchors + np.log([12, 6, 3, solver.UNSEEN_MASS]), axis=1)
        return -logs[np.arange(len(y)), y].sum() + 0.1 * ((weight**2).sum() + solver.BIAS_PENALTY * (bias**2).sum())

    expected = minimize(objective, np.zeros(28)).x
    np.testing.assert_allclose(np.r_[found.weight.ravel(), found.bias.ravel()], expected, atol=0.02)


@pytest.mark.parametrize("counts", [(1, 1, 1, 1), (3, 2, 1, 0), (60, 20, 5, 0)])
def test_a_good_text_is_kept_however_few_the_labels(counts):
    fits = [best.fit(examples(*blobs(counts, CENTRES, 0.35, seed)), TEXT, BALANCED, CPU) for seed in range(5)]
    assert np.mean([score(each.head) for each in fits]) > score(TEXT.zero_shot) - 0.04


def test_a_misleading_text_is_ignored():
    train = examples(*blobs((30, 20, 10, 10), CENTRES, 0.35, seed=0))
    misled = best.fit(train, ClassVectors(np.roll(CENTRES, 1, axis=0), 20.0), BALANCED, CPU)
    assert misled.findings["text_anchor"] == 0
    assert score(misled.head) > score(linear.fit(train, [BALANCED], None, CPU)[0].head) - 0.02


def test_a_part_that_is_noise_is_left_out_and_the_vectors_stay_as_they_were():
    x, y = blobs((100, 60, 40, 30), CENTRES, 0.3, seed=0)
    noise = unit(np.random.default_rng(1).normal(size=(len(y), 48))).astype(np.float32)
    train = examples(np.hstack([noise, x]), y, widths=(48, 32))
    fitted = best.fit(train, None, BALANCED, CPU)
    assert fitted.findings["encoder_weights"] == [0, 1]
    assert not fitted.head.weight[:, :48].any()
    np.testing.assert_array_equal(train.vectors[0, :, 48:], x)


def test_the_scale_and_centre_of_a_part_change_nothing():
    x, y = blobs((40, 30, 20, 10), np.hstack([CENTRES, CENTRES]), 0.6, seed=0)
    other = np.hstack([x[:, :32] / 8 + 0.1, x[:, 32:]])
    for fit in (lambda e: best.fit(e, None, BALANCED, CPU), lambda e: linear.fit(e, [BALANCED], 10, CPU)[0]):
        a, b = (log_softmax(fit(examples(each, y, widths=(32, 32))).head.logits(each), axis=1) for each in (x, other))
        np.testing.assert_allclose(np.exp(a), np.exp(b), atol=0.03)


def test_without_text_a_class_without_images_is_never_predicted():
    fitted = best.fit(examples(*blobs((20, 20, 20, 0), CENTRES, 0.35, seed=0)), None, BALANCED, CPU)
    assert set(fitted.head.logits(NEW).argmax(axis=1)) == {0, 1, 2}
    assert fitted.prior[3] == 0
