import duckdb
import pytest
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

from tests.folds import add_drawn_dataset, add_folded_run
from workbench.wording import REFIT

ALL = "all 230 labelled images, each scored by a head that never saw it"


@pytest.fixture
def answers(ws):
    """Those of the recommended run. Others score higher, on validation too."""
    add_drawn_dataset(ws)
    add_folded_run(ws, "lucky", skill=3, seed=1)
    add_folded_run(ws, "imported", skill=2.5, seed=2, folded=False)
    return add_folded_run(ws, "toy/best", model="best", refit=True)


def test_pages_open_on_the_recommended_run_and_count_all_images(ws, answers, visit):
    pages = {page: visit(page) for page in ("overview", "classes", "imbalance", "compare")}
    for app in pages.values():
        assert ALL in app.words and REFIT in app.words and 'role="alert"' not in app.markup
    score = 100 * balanced_accuracy_score(answers["label"], answers["predicted"])
    assert f"“best” is the recommended run, with {score:.1f} %" in pages["overview"].words
    assert "It is clearly behind “lucky”" in pages["overview"].words
    assert pages["overview"].charted("Leaderboard")["run"].to_list() == ["lucky", "toy/best"]
    assert pages["overview"].charted("Runs that aren't cross-validated")["run"].to_list() == ["imported"]
    for page in ("classes", "imbalance"):
        counts = pages[page].charted("Confusion matrix")["n"].to_list()
        assert counts == confusion_matrix(answers["label"], answers["predicted"]).ravel().tolist()
    assert pages["compare"].query_params["b"] == "toy/best"
    with duckdb.connect(ws.store.replica, read_only=True) as replica:
        assert all(replica.sql(query).description for app in pages.values() for query in app.queries)


def test_a_stale_best_run_is_not_recommended(ws, answers, visit):
    add_drawn_dataset(ws, sizes=(150, 60, 25))
    add_folded_run(ws, "new", skill=1)
    assert visit("classes").query_params["run"] == "new"
    assert "recommended" not in visit("overview").words
    assert "both runs have in common" in visit("compare", a="toy/best", b="new").words
