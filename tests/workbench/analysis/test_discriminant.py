import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from tests.synthetic import blobs
from workbench.analysis.diagnosis.discriminant import SHRINKAGE, Discriminant


def out_of_fold(vectors, labels):
    head = Discriminant(vectors, labels, np.arange(len(labels)) % 5, labels.max() + 1)
    return head.out_of_fold(np.ones((5, len(labels)), bool))


def test_it_agrees_with_scikit_learn():
    vectors, labels = blobs([200] * 3, np.eye(3, 12), 0.6, seed=0)
    vectors *= np.geomspace(0.3, 3, 12, dtype=np.float32)
    model = LinearDiscriminantAnalysis("lsqr", shrinkage=SHRINKAGE)
    expected = cross_val_predict(model, vectors, labels, cv=PredefinedSplit(np.arange(600) % 5))
    assert (out_of_fold(vectors, labels).argmax(axis=1) == expected).mean() > 0.99


def test_no_label_has_a_say_in_its_own_logits():
    vectors, labels = blobs([30] * 3, np.eye(3, 100), 0.3, seed=0)
    changed = np.where(np.arange(90) == 7, 2, labels)
    assert np.array_equal(out_of_fold(vectors, labels)[7], out_of_fold(vectors, changed)[7])


def test_a_small_class_is_not_shunned_for_its_noisy_mean():
    vectors, labels = blobs([500, 10], np.zeros((2, 500)), 1, seed=0)
    assert 0.3 < out_of_fold(vectors, labels).argmax(axis=1).mean() < 0.7


def test_identical_vectors_give_finite_logits():
    assert np.isfinite(out_of_fold(np.ones((20, 8), np.float32), np.arange(20) % 2)).all()
