import os
import shlex
import subprocess
import sys

import duckdb
import numpy as np
import polars as pl
import pytest
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

from tests import synthetic
from tests.dashboards.workspaces import DATASET, HOSTILE
from workbench.dashboards import navigation
from workbench.features import encoders
from workbench.pipelines.fitting.fit import fit
from workbench.pipelines.fitting.head_requests import HeadRequest
from workbench.pipelines.inputs import thumbnails
from workbench.store import datasets, runs

PAGES = ["overview", "classes", "imbalance", "compare", "prompts", "sql"]


@pytest.mark.parametrize("page", PAGES)
def test_a_page_with_nothing_to_show_gives_the_command(page, visit, tmp_path, request):
    def command():
        return shlex.split(visit(page).code[0].value)[1:]

    assert command() == ["features", "--workspace", str(tmp_path / "workspace")]
    assert not (tmp_path / "workspace").exists()
    ws = request.getfixturevalue("ws")
    assert command()[0] == "features"
    synthetic.add_dataset(ws, "my images")
    expected = {"prompts": ["prompts", "my images"], "sql": ["features", "--workspace"]}.get(page, ["fit", "my images"])
    assert command()[:2] == expected


@pytest.mark.parametrize("dataset", ["two", "many", DATASET])
def test_every_query_runs_unchanged_in_the_replica(dataset, awkward, visit):
    queries = []
    for page in PAGES[:4]:
        app = visit(page, dataset=dataset)
        assert 'class="finding' in app.markup and "callout problem" not in app.markup
        assert len(app.queries) >= len(app.get("vega_lite_chart")) > 0
        assert "<img src=/stray" not in app.markup and "<b>$1" not in app.markup
        assert not [element for element in [*app.markdown, *app.caption] if "stray" in element.value]
        queries += app.queries
    with duckdb.connect(awkward.store.replica, read_only=True) as replica:
        for query in queries:
            assert len(replica.sql(query).fetchall()) == len(awkward.sql(query))


def test_the_finding_and_the_matrix_match_scikit_learn(ws, visit):
    classes = synthetic.add_dataset(ws, train=(5,) * 4, classes=HOSTILE[:4])
    labels, logits = synthetic.add_random_run(ws, "guess", skill=1)
    counts = confusion_matrix(labels, logits.argmax(axis=1))
    app = visit("classes")
    assert app.charted("Confusion matrix")["n"].to_list() == counts.ravel().tolist()
    np.fill_diagonal(counts, 0)
    leading = [(classes[i], classes[j]) for i, j in np.argwhere(counts == counts.max())]
    assert any(f"{counts.max()} of 40 “{a}” images are called “{b}”" in app.words for a, b in leading)
    assert f"{100 * balanced_accuracy_score(labels, logits.argmax(axis=1)):.1f} % balanced" in visit("overview").words


def test_grouping_a_thousand_classes_hides_no_error(awkward, visit):
    answers = awkward.sql("FROM predictions WHERE run = 'weak'").with_columns(
        right=pl.col("label") == pl.col("predicted")
    )
    cells = visit("classes", run="weak").charted("Confusion matrix")
    assert cells["label"].n_unique() == 13
    assert cells.filter(correct=False)["n"].sum() == (~answers["right"]).sum()
    assert cells["n"].sum() == len(answers)
    assert not answers.filter(label=cells["label"][0])["right"].any()
    rest = cells.filter(label="(other classes)", predicted="(another class)")["n"].item()
    assert (
        f" {rest:,} images " in visit("classes", run="weak", label="(other classes)", predicted="(another class)").words
    )


def test_filters_narrow_the_leaderboard(awkward, visit):
    assert visit("overview", dataset="two", remedy="none").charted("Leaderboard")["run"].to_list() == ["two: ok"]
    assert "No run matches" in visit("overview", dataset="two", search="%").words


def test_compare_counts_what_is_fixed_and_broken(ws, visit):
    synthetic.add_dataset(ws, train=(2,) * 20, test=(10,) * 20)
    (labels, a), (_, b) = (synthetic.add_random_run(ws, name, skill=s, seed=s) for name, s in {"a": 1, "b": 3}.items())
    a, b = a.argmax(axis=1) == labels, b.argmax(axis=1) == labels
    app = visit("compare", a="a", b="b")
    assert "B is better than A" in app.words
    assert f"{(b & ~a).sum()} images fixed by B" in app.words and f"{(a & ~b).sum()} images broken by B" in app.words
    changes = app.charted("Fixed and broken by class")
    assert (len(changes), changes["fixed"].sum(), changes["broken"].sum()) == (16, (b & ~a).sum(), (a & ~b).sum())
    assert "the same run" in visit("compare", a="a", b="a").words


def test_a_link_keeps_its_run_when_a_newer_one_takes_the_name(ws, visit):
    request = HeadRequest("toy", "linear", encoders.resolve("resnet18"), c=10)
    synthetic.add_dataset(ws)
    name = fit(ws.store, request)
    before = visit("classes")
    synthetic.add_dataset(ws, seed=1, noise=0.8)
    assert fit(ws.store, request) == name
    after = visit("classes", **before.query_params)
    assert after.charted("Confusion matrix").equals(before.charted("Confusion matrix"))
    assert "The data set has changed" in after.words
    assert "The data set has changed" not in visit("classes", run=name).words


def test_a_link_to_a_removed_run_says_so(awkward, visit):
    app = visit("classes", dataset="two", run="gone", run_id="x", page="-1", label="nothing")
    assert "gone" in app.toast[0].value and app.query_params["run"] != "gone"
    assert "replaced" in visit("classes", run="weak", run_id="999").toast[0].value


def test_a_run_with_only_class_names_is_shown(ws, visit):
    synthetic.add_dataset(ws, train=(9, 3, 3))
    test = ws.sql("FROM images WHERE split = 'test'")
    ws.add_run("oracle", "toy", image_ids=test["image_id"], predicted=test["label"], train_counts="dataset")
    assert "All 120 test images are right" in visit("classes").words
    assert "no logits" in visit("imbalance").words
    assert "Most confident first" not in visit("classes").words
    synthetic.add_random_run(ws, "scored", train_counts="dataset")
    assert visit("imbalance").query_params["run"] == "scored"


def test_a_class_that_validation_lacks_is_pointed_out(ws, visit):
    classes = synthetic.add_dataset(ws, train=(60, 40, 20))
    thin = HeadRequest(
        "toy", "linear", encoders.resolve("resnet18"), imbalance=f"keep:{classes[2]}=0.05", remedy="none"
    )
    name = fit(ws.store, thin)
    assert f"Validation has no image of “{classes[2]}”" in visit("imbalance", run=name).words
    assert f'<div class="cards"><section><h3>{classes[2]}</h3>' in visit("classes", run=name).markup
    synthetic.add_dataset(ws, train=(60, 40, 20), seed=1, noise=0.8)
    assert "The data set has changed" in visit("imbalance", run=name).words


def test_images_that_changed_or_went_are_not_shown(ws, cli, visit, image_folder, monkeypatch):
    monkeypatch.setattr(thumbnails, "_kept", {})  # other tests in this process may have shown the same pixels
    folder = image_folder({"train/a": 1, "train/b": 1, "test/a": 3}, root="changing")
    cli("add", folder)
    ids = [f"test/a/{number}.png" for number in range(3)]
    ws.add_run("r", "changing", image_ids=ids, classes=["a", "b"], logits=[[0, 1], [0, 3], [0, 2]])
    (folder / ids[1]).write_bytes((folder / ids[0]).read_bytes())
    (folder / ids[2]).unlink()
    app = visit("classes")
    assert app.markup.count("<img ") == 1
    assert "2 can't be shown" in app.words and "test/a/1.png: changed since it was added" in app.words


def test_looking_at_results_imports_no_torch(photos_ws):
    script = f"""
import sys
from streamlit.testing.v1 import AppTest
from streamlit.util import calc_hash
for page in {PAGES}:
    app = AppTest.from_string("from workbench.dashboards import navigation; navigation.show()", default_timeout=60)
    app._page_hash = calc_hash(page)
    assert not app.run().exception and (app.get("vega_lite_chart") or app.dataframe), page
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ)


@pytest.mark.parametrize("page", [title.lower() for title in navigation.TITLES])
def test_every_page_opens_on_vectors_alone_and_without_labels(ws, visit, page):
    found, labels = synthetic.blobs((30, 20, 10), np.eye(3, 16), 0.5, seed=0)
    ws.add({"vectors": found, "labels": labels}, name="own", vectors="mine")
    ws.correct(ws.fit("own", remedy="none", C=10), strength=1)
    ws.add(found, name="bare", vectors="mine", classes=["a", "b"])
    with ws.store.read() as reader:
        answers = runs.Scored(datasets.images(reader, "bare"), found[:, :2])
    plan = runs.Plan("guess", "bare", 1, "head", "zeroshot", "mine")
    runs.save(ws.store, [runs.Result(plan, ["a", "b"], None, 0, unlabelled=answers)])
    if page == "data":
        ws.audit("own")
    for dataset in ("own", "bare"):
        shown = visit(page, dataset=dataset)
        assert 'role="alert"' not in shown.markup
    if page in ("overview", "classes"):
        assert "of 60 images are called" in shown.words
