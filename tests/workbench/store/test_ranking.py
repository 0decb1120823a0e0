import numpy as np
import pytest
from scipy import special
from sklearn import metrics

from tests.synthetic import add_dataset, add_random_run
from workbench import WorkbenchError
from workbench.analysis.ranking import RankingReport


def assert_as_scikit_learn(ws, run, labels, scores, split="test"):
    rows = ws.sql("FROM ranking_metrics(?, split := ?)", [run, split])
    assert rows.columns == ["class", "auroc", "average_precision"] and len(rows) == scores.shape[1]
    for position, (name, auroc, average_precision) in enumerate(rows.iter_rows()):
        truth, score = labels == position, scores[:, position]
        assert auroc == pytest.approx(metrics.roc_auc_score(truth, score), abs=1e-12)
        assert average_precision == pytest.approx(metrics.average_precision_score(truth, score), abs=1e-12)
        precision, recall, _ = metrics.precision_recall_curve(truth, score)
        curve = ws.sql("FROM precision_recall(?, ?, split := ?)", [run, name, split])
        assert curve.columns == ["threshold", "precision", "recall"]
        np.testing.assert_allclose(curve.drop("threshold").to_numpy().T, [precision[:-1], recall[:-1]])


def add_scores(ws, name, classes, **scores):
    [found] = scores.values()
    ws.add_run(name, "toy", image_ids=[f"test/{i}" for i in range(len(found))], classes=classes, **scores)


def test_ranking_equals_scikit_learns(ws):
    add_dataset(ws, test=[70, 40, 10])
    labels, logits = add_random_run(ws, "r")
    probabilities = special.softmax(logits.astype(float), axis=1)
    assert_as_scikit_learn(ws, "r", labels, probabilities)
    thresholds = ws.sql("FROM precision_recall('r', 'class2')")["threshold"]
    np.testing.assert_allclose(thresholds, np.sort(probabilities[:, 2]), rtol=1e-9)
    assert ws.sql("FROM ranking_metrics('r', classes := ['class1'])").rows() == [
        ws.sql("FROM ranking_metrics('r')").row(1)
    ]


def test_equal_probabilities_are_ties(ws):
    classes, random, labels = add_dataset(ws), np.random.default_rng(0), np.repeat([0, 1, 2], 40)
    votes = np.array([random.multinomial(10, 0.2 + 0.4 * np.eye(3)[label]) for label in labels]) / 10
    add_scores(ws, "votes", classes, probabilities=votes)
    assert_as_scikit_learn(ws, "votes", labels, votes)
    whole = (random.integers(0, 3, (120, 3)) + np.eye(3)[labels]).astype(float)
    add_scores(ws, "whole", classes, logits=whole)
    assert_as_scikit_learn(ws, "whole", labels, special.softmax(whole, axis=1).round(12))


def test_probabilities_that_round_to_one_still_rank(ws):
    classes, labels = add_dataset(ws, train=[60, 60]), np.repeat([0, 1], 40)
    margins = 1000 * (np.random.default_rng(0).normal(size=80) + labels)
    add_scores(ws, "sure", classes, logits=np.c_[np.zeros(80), margins])
    assert_as_scikit_learn(ws, "sure", labels, np.c_[-margins, margins])


def test_other_splits_and_what_has_no_ranking(ws):
    add_dataset(ws, test=[40, 40, 0])
    ws.fit("toy", encoder="resnet18", name="head")
    rows = ws.sql("FROM predictions_of('head', split := 'validation')")
    labels, logits = rows["label"].str.slice(5).cast(int).to_numpy(), np.array(rows["logits"].to_list())
    assert_as_scikit_learn(ws, "head", labels, special.softmax(logits, axis=1), "validation")
    assert ws.sql("FROM ranking_metrics('head')").row(2) == ("class2", None, None)
    ws.add_run("hard", "toy", image_ids=[f"test/{i}" for i in range(80)], predicted=["class0"] * 80)
    assert ws.sql("FROM ranking_metrics('hard')")["auroc"].to_list() == [None] * 3
    assert RankingReport("hard", ws.sql).classes.is_empty()
    for query, cause in (
        ("precision_recall('head', 'cat')", "no class 'cat'"),
        ("ranking_metrics('x')", "Unknown run"),
    ):
        with pytest.raises(WorkbenchError, match=cause):
            ws.sql(f"FROM {query}")


def test_the_report_draws_the_weakest_classes_and_where_the_run_stands(ws):
    add_dataset(ws, test=[900, 400, 10])
    add_random_run(ws, "r")
    report = RankingReport("r", ws.sql)
    assert report.drawn == ["class2", "class1", "class0"] and report.operating_point() is None
    rows = report.rows("curves", classes=["class0"])
    assert 150 < len(rows) <= 202 and rows["recall"].max() == 1
    own = ws.sql("""SELECT "precision", recall FROM class_metrics WHERE class = 'class0'""")
    assert rows.filter("own").select(own.columns).rows() == own.rows()
