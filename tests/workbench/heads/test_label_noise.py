import numpy as np
import pytest

from workbench.heads import label_noise
from workbench.sampling.remedies import ABSENT


def world(sizes, separation, wrong_share, seed, temperature=1.0, lookalike=False):
    """The best possible logits for Gaussian classes, their labels, and which of those were changed."""
    random, count = np.random.default_rng(seed), len(sizes)
    truth = np.repeat(np.arange(count), sizes)
    x = separation * np.eye(count)[truth] + random.standard_normal((len(truth), count))
    wrong = random.random(len(truth)) < wrong_share
    runner_up = np.where(np.eye(count, dtype=bool)[truth], -np.inf, x).argmax(axis=1)
    other = runner_up if lookalike else (truth + random.integers(1, count, len(truth))) % count
    return separation * x / temperature, np.where(wrong, other, truth), wrong


@pytest.mark.parametrize(
    ("classes", "temperature", "lookalike"), [(2, 1, False), (6, 2, False), (6, 0.5, True), (60, 1, False)]
)
def test_wrong_labels_are_counted_and_listed_whatever_the_temperature(classes, temperature, lookalike):
    logits, labels, wrong = world([3000 // classes] * classes, 4, 0.1, 0, temperature, lookalike)
    found = label_noise.estimate(logits, labels)
    assert found.chance.sum() == pytest.approx(wrong.sum(), rel=0.2)
    assert 2 * (found.suspect & wrong).sum() / (found.suspect.sum() + wrong.sum()) > 0.85


@pytest.mark.parametrize("sizes", [[400] * 5, [1500, 300, 100, 30, 10]])
def test_hard_images_are_seldom_taken_for_wrong_labels(sizes):
    found = [label_noise.estimate(*world(sizes, 2.5, 0, seed)[:2]) for seed in range(5)]
    losing = np.mean([(each.margin < 0).mean() for each in found])
    assert losing > 0.05
    assert np.mean([each.suspect.mean() for each in found]) < losing / 5
    assert np.mean([each.chance.mean() for each in found]) < 0.015


def test_one_glaring_error_among_few_images_is_suspect():
    logits, labels, _ = world([15, 15], 4, 0, 0)
    labels[0] = 1
    found = label_noise.estimate(logits, labels)
    assert np.flatnonzero(found.suspect).tolist() == [0]
    assert (found.rival[0], found.margin[0]) == (0, pytest.approx(logits[0, 1] - logits[0, 0], abs=0.1))


def test_a_class_that_the_head_does_not_know_is_not_judged():
    logits, labels, _ = world([20, 20, 1], 4, 0, 0)
    logits[:, 2] = ABSENT
    found = label_noise.estimate(logits, labels)
    assert np.isnan(found.margin[-1]) and found.chance[-1] == 0 and not found.suspect.any()
    assert not label_noise.estimate(logits[:0], labels[:0], np.ones(3, int)).suspect.any()


def test_two_overlapping_classes_are_not_taken_for_wrong_labels_under_an_overconfident_head():
    for seed in range(5):
        found = label_noise.estimate(*world([1000, 1000], 2, 0, seed, temperature=0.3)[:2])
        assert found.chance.sum() < (found.margin < 0).sum() / 5
