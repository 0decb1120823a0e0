import numpy as np
import pytest

from workbench.analysis import abstention


def calling_first(confidences):
    return np.log(np.c_[confidences, 1 - np.array(confidences)])


def test_a_case_worked_on_paper():
    # With e errors counted as e + √e + 1, precision down the list is 1/2, 2/3, 3/4, 4/5, 4/7, 5/8, 5/9.4 and 5/10.7.
    logits = calling_first([0.99, 0.95, 0.9, 0.85, 0.8, 0.75, 0.7, 0.65])
    labels, shares = np.array([0, 0, 0, 0, 1, 0, 1, 1]), np.array([5, 3]) / 8
    for wanted, floor in ((0.6, 0.75), (0.7, 0.85), (0.8, 0.85), (0.9, np.inf)):
        assert abstention.thresholds(logits, labels, shares, wanted) == pytest.approx([floor, np.inf])


def test_equal_confidences_stand_or_fall_together():
    labels = np.array([0] * 10 + [1] * 10)
    assert np.isinf(abstention.thresholds(calling_first([0.9] * 20), labels, np.array([0.5, 0.5]), 0.8)).all()


@pytest.mark.parametrize("shares", [(0.6, 0.3, 0.1), (0.1, 0.1, 0.8)])
def test_the_precision_holds_on_new_images_in_other_shares(shares):
    random = np.random.default_rng(0)

    def draw(count, chances):
        labels = random.choice(3, count, p=chances)
        return 2 * (random.normal(size=(count, 3)) + 2 * np.eye(3)[labels]), labels

    floors = abstention.thresholds(*draw(20_000, (0.6, 0.3, 0.1)), np.array(shares), 0.95)
    logits, labels = draw(100_000, shares)
    predicted, confidence = abstention.decide(logits)
    given = confidence >= floors[predicted]
    assert given.mean() > 0.5
    assert min((labels[given & (predicted == c)] == c).mean() for c in range(3)) > 0.94


def test_thresholds_from_few_images_are_seldom_too_lucky():
    # The lowest threshold that just passes on its own sample falls short about half of the time.
    random, precisions = np.random.default_rng(0), []

    def draw(count):
        labels = np.arange(count) % 3
        return 2 * (random.normal(size=(count, 3)) + 2 * np.eye(3)[labels]), labels

    logits, labels = draw(30_000)
    predicted, confidence = abstention.decide(logits)
    for _ in range(100):
        given = confidence >= abstention.thresholds(*draw(600), np.full(3, 1 / 3), 0.95)[predicted]
        precisions += [(labels[given & (predicted == c)] == c).mean() for c in np.unique(predicted[given])]
    assert len(precisions) > 270 and np.mean(np.array(precisions) < 0.95) < 0.25
