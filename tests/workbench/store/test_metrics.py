"""SQL against scikit-learn and SciPy, on seeded random runs."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

from tests.synthetic import add_dataset, add_random_run
from workbench import WorkbenchError
from workbench.analysis.comparison import verdict

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("seed", range(8))
def test_metrics_equal_scikit_learns_with_absent_and_never_predicted_classes(ws, seed):
    random = np.random.default_rng(seed)
    size = int(random.integers(3, 9))
    support = random.integers(1, 30, size) * (np.arange(size) != 0)
    classes = add_dataset(ws, train=[2] * size, test=support.tolist())
    truth = np.repeat(classes, support)
    offered = [name for i, name in enumerate(classes) if i != 1 and (i != 0 or seed % 2)]
    guess = np.where(
        (random.random(len(truth)) < 0.5) & (truth != classes[1]), truth, random.choice(offered, len(truth))
    )
    ws.add_run("r", "toy", image_ids=[f"test/{i}" for i in range(len(truth))], predicted=guess)

    ours = ws.sql("FROM class_metrics ORDER BY position")
    expected = metrics.precision_recall_fscore_support(truth, guess, labels=classes, zero_division=np.nan)
    for column, values in zip(("precision", "recall", "f1", "support"), expected, strict=True):
        np.testing.assert_allclose(ours[column].to_numpy(), values)
        assert not ours[column].cast(float).is_nan().any()
    board = ws.sql("FROM leaderboard").row(0, named=True)
    assert board["accuracy"] == pytest.approx(metrics.accuracy_score(truth, guess))
    assert board["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(truth, guess))
    assert board["macro_f1"] == pytest.approx(metrics.f1_score(truth, guess, average="macro"))
    assert (board["worst_class"], board["worst_recall"]) == (classes[1], 0)
    wilson = stats.binomtest(int((truth == guess).sum()), len(truth)).proportion_ci(method="wilson")
    assert (board["accuracy_low"], board["accuracy_high"]) == pytest.approx(tuple(wilson))

    matrix = metrics.confusion_matrix(truth, guess, labels=classes)
    cells = {(classes[i], classes[j], matrix[i, j]) for i, j in zip(*matrix.nonzero(), strict=True)}
    assert set(ws.sql("SELECT label, predicted, n FROM confusion").rows()) == cells
    assert ws.sql("SELECT max(errors) FROM hardest_pairs").item() == np.triu(matrix + matrix.T, 1).max()
    shares = ws.sql("FROM class_shares ORDER BY class")["predicted_share"]
    np.testing.assert_allclose(shares, matrix.sum(axis=0) / matrix.sum())


def test_calibration_and_top_k_equal_scikit_learns(ws):
    add_dataset(ws, train=[2] * 6)
    labels, logits = add_random_run(ws, "r")
    confidence, right = special.softmax(logits, axis=1).max(axis=1), logits.argmax(axis=1) == labels
    accuracy, mean_confidence = calibration_curve(right, confidence, n_bins=15)
    bins = ws.sql("FROM calibration('r')")
    np.testing.assert_allclose(bins["accuracy"], accuracy)
    np.testing.assert_allclose(bins["confidence"], mean_confidence, rtol=1e-5)
    ece = np.average(abs(accuracy - mean_confidence), weights=bins["n"])
    assert ws.sql("FROM calibration_error('r')").item() == pytest.approx(ece, abs=1e-6)
    for k in (1, 3):
        expected = metrics.top_k_accuracy_score(labels, logits, k=k)
        assert ws.sql("SELECT accuracy FROM top_k('r', ?)", [k]).item() == pytest.approx(expected)


@pytest.mark.parametrize("skill", [1.5, 2.5])
def test_compare_equals_the_exact_test_and_a_bootstrap(ws, skill):
    add_dataset(ws, train=[2] * 3, test=[900, 300, 200])
    labels, first = add_random_run(ws, "a")
    _, second = add_random_run(ws, "b", skill=skill, seed=1)
    gains = (second.argmax(axis=1) == labels).astype(int) - (first.argmax(axis=1) == labels)
    row = ws.sql("FROM compare('a', 'b')").row(0, named=True)
    assert (row["n"], row["fixed"], row["broken"]) == (1400, (gains > 0).sum(), (gains < 0).sum())
    assert row["p_value"] == pytest.approx(stats.binomtest(row["fixed"], row["fixed"] + row["broken"]).pvalue, rel=1e-6)
    for name, strata in (("difference", [gains]), ("balanced_difference", [gains[labels == c] for c in range(3)])):
        draws = np.mean([np.random.default_rng(i).choice(s, (4000, len(s))).mean(1) for i, s in enumerate(strata)], 0)
        assert row[name] == pytest.approx(np.mean([s.mean() for s in strata]))
        assert [row[f"{name}_low"], row[f"{name}_high"]] == pytest.approx(np.quantile(draws, [0.025, 0.975]), abs=0.003)
    words = str(verdict("a", "b", row))
    assert ("b is better than a" if skill > 1.5 else "can't tell") in words
    assert "training randomness" in words


def test_a_run_equals_itself(ws):
    add_dataset(ws)
    add_random_run(ws, "a")
    assert ws.sql("SELECT fixed, broken, p_value, difference FROM compare('a', 'a')").row(0) == (0, 0, 1, 0)


def test_runs_on_different_images_are_never_compared_silently(ws):
    add_dataset(ws)
    add_random_run(ws, "old")
    add_dataset(ws, "other", seed=1)  # the same ids and labels, but other content
    add_random_run(ws, "foreign", "other")
    add_dataset(ws, test=[40, 40, 50])
    add_random_run(ws, "new")
    for call in ("compare('old', 'new')", "compare('old', 'foreign')", "compare('old', 'foreign', shared := true)"):
        with pytest.raises(WorkbenchError, match="different images"):
            ws.sql(f"FROM {call}")
    assert ws.sql("SELECT n FROM compare('old', 'new', shared := true)").item() == 120
    with pytest.raises(WorkbenchError, match="no validation image"):
        ws.sql("FROM compare('old', 'old', split := 'validation')")


@pytest.mark.parametrize(
    "call",
    [
        "compare('a', 'x')",
        "compare('x', 'x')",
        "with_prior('x', 1)",
        "calibration('x')",
        "top_k('x', 1)",
        "predictions_of('x')",
    ],
)
def test_macros_refuse_an_unknown_run(ws, call):
    add_dataset(ws)
    add_random_run(ws, "a")
    with pytest.raises(WorkbenchError, match="Unknown run 'x'"):
        ws.sql(f"FROM {call}")


def test_macros_refuse_an_unknown_split(ws):
    add_dataset(ws)
    add_random_run(ws, "a")
    with pytest.raises(WorkbenchError, match="split must be"):
        ws.sql("FROM predictions_of('a', split := 'train')")
