import numpy as np
import pytest
import torch

from tests.synthetic import blobs
from workbench.audit import label_errors
from workbench.heads import linear
from workbench.heads.matrix import Examples
from workbench.sampling import remedies, validation


def judge(x, labels, classes, test=None):
    folds = validation.folds(labels, np.arange(len(labels)), np.zeros(len(labels), bool), 0, holdout=False)
    test_vectors, test_labels = test or (x[:0], labels[:0])
    return label_errors.judge(Examples(x[None], labels, folds, classes), test_vectors, test_labels, torch.device("cpu"))


def test_planted_errors_come_first_with_their_true_class():
    x, truth = blobs([300, 100, 40], np.eye(3, 16), 0.2, seed=0)
    labels, planted = truth.copy(), [0, 1, 2, 300, 301, 400]
    labels[planted] = [1, 2, 2, 0, 2, 0]
    found = judge(x, labels, 3)
    assert sorted(np.argsort(found.margin)[:6]) == planted
    assert (found.rival[planted] == truth[planted]).all()


def test_the_list_leaves_out_narrow_margins_but_offers_a_third_where_no_label_seems_wrong():
    x, labels = blobs([1000, 1000], np.eye(2, 16), 0.5, seed=0)
    found = judge(x, labels, 2)
    listed = found.margin < label_errors.cut(found)
    assert found.chance.sum() < label_errors.FEWEST_LISTED
    assert listed.sum() == round((found.margin < 0).sum() / 3)


def test_a_rare_class_is_not_blamed_for_being_rare():
    x, labels = blobs([2000, 40], np.eye(2, 16), 0.6, seed=0)
    suspect = judge(x, labels, 2).margin < 0
    # The best rule for equal shares errs on 12 % of either class, and the best for these shares on 69 % of the rare.
    assert suspect[labels == 1].mean() < 0.3


def test_no_image_is_judged_by_a_head_that_learned_its_label(monkeypatch):
    """Each image has a dimension of its own, so a head says something of an image only if it trained on it."""
    monkeypatch.setattr(linear, "GRID", (1000.0,))  # a head that memorises
    margins = judge(np.eye(100, dtype=np.float32), np.arange(100) % 2, 2).margin
    assert abs(margins).max() < 0.5
    [memorised] = linear.fit(
        Examples(np.eye(100, dtype=np.float32)[None], np.arange(100) % 2, np.full(100, -1), 2),
        [remedies.named("none")],
        1000,
        torch.device("cpu"),
    )
    assert abs(np.diff(memorised.head.logits(np.eye(100, dtype=np.float32)))).min() > 4


def test_test_labels_change_no_other_verdict():
    x, labels = blobs([60, 60], np.eye(2, 16), 0.2, seed=0)
    test, test_labels = blobs([10, 10], np.eye(2, 16), 0.2, seed=1)
    right, flipped = (judge(x, labels, 2, (test, given)).margin for given in (test_labels, 1 - test_labels))
    assert (right[:120] == flipped[:120]).all()
    assert (right[120:] > 0).all()
    assert flipped[120:] == pytest.approx(-right[120:], abs=1e-4)


def test_a_class_that_no_head_can_know_is_not_judged():
    x, labels = blobs([30, 30, 1], np.eye(4, 16), 0.2, seed=0)
    margins = judge(x, labels, 4, blobs([1, 0, 0, 1], np.eye(4, 16), 0.2, seed=1)).margin
    assert np.flatnonzero(np.isnan(margins)).tolist() == [60, 62]
