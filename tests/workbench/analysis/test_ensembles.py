import itertools

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from tests.synthetic import blobs
from workbench import WorkbenchError
from workbench.analysis import ensembles
from workbench.heads.matrix import unit
from workbench.store import prompts


def case(templates, seed=0):
    centres = np.eye(5, 12)
    text = unit(centres + np.random.default_rng(seed).normal(0, 0.4, (templates, 5, 12))).astype(np.float32)
    wanted = prompts.make("set", [f"{i} {{}}" for i in range(templates)], list("abcde"))
    return wanted, text, blobs((90, 50, 30, 20, 10), centres, 0.4, seed), blobs([40] * 5, centres, 0.4, seed + 99)


def score(text, members, x, y):
    return balanced_accuracy_score(y, (x @ unit(text[members].mean(axis=0)).T).argmax(axis=1)) if members else 1 / 5


@pytest.mark.parametrize("seed", range(3))
def test_every_subset_and_shapley_value_equals_brute_force(seed):
    wanted, text, train, test = case(4, seed)
    found = ensembles.analyse(wanted, ensembles.EnsembleScorer(text, *train), ensembles.EnsembleScorer(text, *test))
    assert len(found["ensemble_scores"]) == 15
    for row in found["ensemble_scores"].iter_rows(named=True):
        assert row["balanced_accuracy"] == pytest.approx(score(text, [int(t[0]) for t in row["templates"]], *test))
    shapley = np.zeros(4)
    for order in map(list, itertools.permutations(range(4))):
        shapley[order] += np.diff([score(text, order[:size], *train) for size in range(5)]) / 24
    np.testing.assert_allclose(found["template_contributions"]["contribution"], shapley, atol=1e-9)


def test_sampled_contributions_are_near_the_exact_ones(monkeypatch):
    wanted, text, train, _ = case(9)
    scorer = ensembles.EnsembleScorer(text, *train)
    exact = ensembles.analyse(wanted, scorer, scorer)["template_contributions"]["contribution"]
    monkeypatch.setattr(ensembles, "EXHAUSTIVE_UP_TO", 3)
    sampled = ensembles.analyse(wanted, scorer, scorer)["template_contributions"]["contribution"]
    np.testing.assert_allclose(sampled, exact, atol=0.015)
    assert sampled.sum() == pytest.approx(exact.sum())


def test_test_labels_choose_no_template():
    wanted, text, train, (x, y) = case(6)
    first, second = (
        ensembles.analyse(wanted, ensembles.EnsembleScorer(text, *train), ensembles.EnsembleScorer(text, x, labels))[
            "greedy_ensembles"
        ]
        for labels in (y, y[::-1])
    )
    assert first.select("template", "chosen").equals(second.select("template", "chosen"))
    assert not first["accuracy"].equals(second["accuracy"])
    assert first["train_balanced_accuracy"][0] == pytest.approx(max(score(text, [t], *train) for t in range(6)))


def test_wording_and_underscores():
    made = prompts.make("set", ["a {0} {}"], ["n02099601", "sea_lion"], {"n02099601": "golden retriever"})
    assert made.texts(made.templates[0]) == ["a {0} golden retriever", "a {0} sea lion"]


@pytest.mark.parametrize(
    ("templates", "wording", "cause"),
    [
        (["a photo"], {}, "needs {}"),
        ([" "], {}, "no template"),
        (["{}"], {"cat": "Dog"}, "all read as"),
        (["{}"], {"cta": "x"}, "Did you mean 'cat'"),
    ],
)
def test_bad_prompts_are_refused(templates, wording, cause):
    with pytest.raises(WorkbenchError, match=cause):
        prompts.make("set", templates, ["cat", "dog"], wording)
