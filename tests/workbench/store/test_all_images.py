"""The split 'all' in SQL, and the interval of balanced accuracy."""

import duckdb
import numpy as np
import polars as pl
import pytest
from scipy import special, stats
from sklearn import metrics

from tests.folds import add_drawn_dataset, add_folded_run
from workbench import WorkbenchError
from workbench.store import schema


@pytest.fixture(scope="module")
def intervals():
    """The interval for each row of `correct`, in classes of these sizes."""
    with duckdb.connect() as connection:
        schema.install(connection, schema.definitions())

        def result(correct, sizes):
            run, label = (axis.ravel() for axis in np.indices(np.shape(correct)))
            cells = pl.DataFrame({"run": run, "label": label.astype(str)})
            right = cells.with_columns(predicted="label", n=np.ravel(correct))
            wrong = cells.with_columns(predicted=pl.lit("other"), n=np.subtract(sizes, correct).ravel())
            connection.register("counts", pl.concat([right, wrong]).filter(pl.col("n") > 0))
            query = "SELECT balanced_accuracy_low, balanced_accuracy_high FROM scores_of('counts') ORDER BY run"
            return np.array(connection.execute(query).fetchall()).T

        yield result


@pytest.mark.parametrize(("correct", "size"), [([0], 3), ([40] * 5, 50), ([10] * 3, 10), ([1] * 28 + [0] * 2, 1)])
def test_classes_that_are_alike_have_wilsons_corrected_interval(intervals, correct, size):
    wilson = stats.binomtest(sum(correct), size * len(correct)).proportion_ci(method="wilsoncc")
    assert intervals([correct], size).ravel() == pytest.approx(tuple(wilson), abs=0.002)


@pytest.mark.parametrize(
    ("sizes", "recalls"),
    [
        ([1] * 40, [0.9] * 40),
        ([300, 10], [0.97, 0.85]),
        ([400, 150, 40, 15], [0.9, 0.8, 0.5, 0.3]),
        ([200, 100, 50, 20, 10, 5, 2, 1], [0.99] * 7 + [0.7]),
        ([100] * 16 + [1], [0.95] * 16 + [0.7]),
        ([100, 10, 5, 2] * 4, [0.99] * 16),
        ([100, 10, 5, 2] * 4, [1 / 16] * 16),
        ([500] * 10, np.linspace(0.5, 0.99, 10)),
    ],
)
def test_the_interval_covers_and_is_not_needlessly_wide(intervals, sizes, recalls):
    sizes, recalls = np.array(sizes), np.array(recalls)
    low, high = intervals(np.random.default_rng(0).binomial(sizes, recalls, (1000, len(sizes))), sizes)
    assert np.mean((low <= recalls.mean()) & (recalls.mean() <= high)) >= 0.92
    spread = np.sqrt(np.sum(recalls * (1 - recalls) / sizes)) / len(sizes)
    one_image = 1 / (len(sizes) * sizes.min())
    assert np.mean(high - low) <= 1.15 * 3.92 * spread + 1.5 * one_image


def test_all_is_every_labelled_image_once_and_test_keeps_its_meaning(ws):
    add_drawn_dataset(ws)
    answers = add_folded_run(ws, "a")
    add_folded_run(ws, "plain", folded=False)
    board = ws.sql("FROM leaderboard WHERE run = 'a'").row(0, named=True)
    for prefix, split, rows in (("", "test", answers.filter(split="test")), ("all_", "all", answers)):
        truth, guess = rows["label"], rows["predicted"]
        assert board[f"{prefix}n"] == len(rows)
        assert board[f"{prefix}balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(truth, guess))
        classes = ws.sql(f"FROM {prefix}class_metrics WHERE run = 'a' ORDER BY class")
        np.testing.assert_allclose(classes["precision"], metrics.precision_score(truth, guess, average=None))
        assert ws.sql("FROM run_class_metrics('a', split := ?) ORDER BY class", [split]).equals(classes)
        assert ws.sql("SELECT sum(n) FROM run_confusion('a', split := ?)", [split]).item() == len(rows)
    assert ws.sql("SELECT run, split, n FROM leading_scores ORDER BY run").rows() == [
        ("a", "all", 230),
        ("plain", "test", 46),
    ]
    assert ws.sql("SELECT DISTINCT run FROM all_class_metrics").item() == "a"


@pytest.mark.parametrize(
    "call",
    [
        "count(*) FROM with_prior($run, 1, split := 'all')",
        "count(*) FROM with_shift($run, [0, 1, 0], split := 'all')",
        "sum(n) FROM calibration($run, split := 'all')",
        "n FROM top_k($run, 2, split := 'all')",
        "n FROM compare('a', $run, split := 'all')",
        "sum(support) FROM compare_classes('a', $run, split := 'all')",
        "sum(n) FROM run_confusion($run, split := 'all')",
        "sum(support) FROM run_class_metrics($run, split := 'all')",
    ],
)
def test_macros_take_all_and_refuse_it_for_a_run_without_folds(ws, call):
    add_drawn_dataset(ws)
    add_folded_run(ws, "a")
    add_folded_run(ws, "plain", folded=False)
    assert ws.sql(f"SELECT {call}", {"run": "a"}).item() == 230
    with pytest.raises(WorkbenchError, match="not cross-validated"):
        ws.sql(f"SELECT {call}", {"run": "plain"})


def test_only_the_balanced_comparison_allows_for_the_folds_shared_training_images(ws):
    add_drawn_dataset(ws, sizes=(100, 100))
    add_folded_run(ws, "a", skill=1)
    add_folded_run(ws, "b", skill=1.5, seed=1)
    row = ws.sql("FROM compare('a', 'b', split := 'all')").row(0, named=True)
    less, more = sorted([row["fixed"], row["broken"]])
    assert row["p_value"] == pytest.approx(stats.binomtest(less, less + more).pvalue)
    assert row["balanced_difference"] == pytest.approx(row["difference"])
    assert row["balanced_p_value"] == pytest.approx(2 * special.betainc(0.8 * more, 0.8 * less + 1, 0.5))


@pytest.mark.parametrize("wanted", [[], ["image3", "image200"]])
def test_paired_can_be_joined_to_a_few_images(ws, wanted):
    add_drawn_dataset(ws)
    add_folded_run(ws, "a")
    add_folded_run(ws, "b", seed=1)
    few = pl.DataFrame({"image_id": wanted}, schema={"image_id": pl.String})
    query = "FROM paired('a', 'b', split := 'all') JOIN (FROM few LIMIT 2) USING (image_id)"
    assert set(ws.sql(query, few=few)["image_id"]) == set(wanted)
    assert ws.compare("a", "b").slices.is_empty()


def test_with_prior_undoes_the_shift_that_each_fold_chose(ws):
    add_drawn_dataset(ws)
    runs = [ws.fit("toy", remedy="none").name]
    runs.append(ws.correct(runs[0], recall={"class2": 0.7}).name)
    query = "SELECT logits FROM with_prior(?, 1, split := 'all') ORDER BY image_id"
    before, after = (special.softmax(ws.sql(query, [run])["logits"].to_list(), axis=1) for run in runs)
    np.testing.assert_allclose(after, before, atol=1e-4)
