"""Reports and comparisons lead with the cross-validated figure, say so, and leave the test figures their meaning."""

import re

import polars as pl
import pytest
from sklearn.metrics import balanced_accuracy_score, precision_score, recall_score

from tests.folds import add_drawn_dataset, add_folded_run
from tests.workbench.display.test_reports import Page
from workbench.wording import REFIT, percent

ALL = "all 230 labelled images, each scored by a head that never saw it"
WRONG = pl.col("label") != pl.col("predicted")


def balanced(answers):
    return balanced_accuracy_score(answers["label"], answers["predicted"])


def test_a_report_leads_with_all_images_and_keeps_the_test_figures(ws, cli, tmp_path):
    add_drawn_dataset(ws)
    answers = add_folded_run(ws, "a", refit=True)
    test, run = answers.filter(split="test"), ws.report("a", html=tmp_path / "page.html")
    for shown in (cli("report", "a").out, Page(tmp_path / "page.html").text):
        assert f"Balanced accuracy is {percent(balanced(answers))} (" in shown
        assert ALL in shown and shown.count(REFIT) == 1 and "steadier" not in shown
    assert percent(balanced(answers)) in repr(run)
    assert run.scores["balanced_accuracy"] == pytest.approx(balanced(test))
    classes = pl.DataFrame(cli("report", "a", "--format", "json").rows).sort("class")
    for column, rows in (("recall", test), ("all_recall", answers)):
        assert classes[column].to_list() == pytest.approx(recall_score(rows["label"], rows["predicted"], average=None))
    for split, rows in ((None, answers), ("test", test), ("validation", answers.filter(split="train"))):
        assert set(run.mistakes(split=split).rows["image_id"]) == set(rows.filter(WRONG)["image_id"])
        assert sum(cell["n"] for cell in run.confusion(split=split).data.values) == len(rows)


def test_the_leaderboard_never_ranks_test_scores_among_cross_validated_ones(ws, cli):
    add_drawn_dataset(ws)
    best = add_folded_run(ws, "toy/best", model="best")
    add_folded_run(ws, "lucky", skill=3)
    imported = add_folded_run(ws, "imported", skill=2, folded=False).filter(split="test")
    first, second = cli("report").out.split("On 46 test images:")
    assert ALL in first and re.search(rf"lucky .*\ntoy/best +{balanced(best):.4f}", first) and "imported" not in first
    assert re.search(rf"imported +{balanced(imported):.4f}", second)
    assert "The recommended run is toy/best." in second
    add_drawn_dataset(ws, sizes=(150, 60, 25))
    assert "recommended" not in cli("report").out


def test_compare_takes_all_images_when_both_runs_have_them(ws, cli):
    add_drawn_dataset(ws)
    a, b = add_folded_run(ws, "a"), add_folded_run(ws, "b", skill=3, seed=1)
    add_folded_run(ws, "plain", folded=False)
    fixed = a.filter((a["label"] != a["predicted"]) & (b["label"] == b["predicted"]))
    found = ws.compare("a", "b")
    assert found.split == "all" and f"fixes {len(fixed)} " in found.verdict and ALL in found.verdict
    assert found.scores["balanced_difference"] == pytest.approx(balanced(b) - balanced(a))
    assert set(found.fixed().rows["image_id"]) == set(fixed["image_id"])
    assert set(found.fixed(split="test").rows["image_id"]) == set(fixed.filter(split="test")["image_id"])
    [row] = cli("compare", "a", "b", "--split", "test", "--format", "json").rows
    assert (row["split"], row["n"]) == ("test", 46) and "cross-validated" not in row["verdict"]
    assert "Only a is cross-validated, so both are compared on the test images" in ws.compare("plain", "a").verdict
    cli("compare", "plain", "a", "--split", "all", fails="'plain' is not cross-validated")


def test_runs_that_differ_only_in_training_labels_still_compare(ws):
    add_drawn_dataset(ws)
    moved = add_folded_run(ws, "before").filter(split="train", label="class0").head(3)
    ws.add("toy", corrections=moved.select("image_id", action=pl.lit("relabel"), label=pl.lit("class1")))
    add_folded_run(ws, "after", seed=1)
    found = ws.compare("before", "after")
    assert (found.split, found.scores["n"]) == ("test", 46) and "on different images or labels" in found.verdict
    assert "227 cross-validated images that both runs have" in ws.compare("before", "after", shared=True).verdict


def test_the_page_of_a_comparison_has_every_class_and_examples_without_pixels(ws, cli, tmp_path):
    add_drawn_dataset(ws, sizes=[200] + [10] * 54)
    a, b = add_folded_run(ws, "a", skill=2), add_folded_run(ws, "</h1><script>", skill=3, seed=1)
    cli("compare", "a", "</h1><script>", "--html", tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert "B is better than A" in page.text and f"{percent(balanced(a))} → {percent(balanced(b))}" in page.text
    assert "script" not in page.tags and not {"src", "href"} & {name for name, _ in page.attributes}
    markup = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert set(re.findall(r"<tr><td>(class\d+)</td>", markup)) == set(a["label"])
    for part, (wrong, right) in zip(markup.split(" by B: ")[1:], ((a, b), (b, a)), strict=True):
        shown = pl.col("image_id").is_in(re.findall(r"<br>(image\d+)", part))
        assert len(wrong.filter(shown, WRONG)) == len(right.filter(shown, ~WRONG)) == 24
        assert wrong.filter(shown)["label"].n_unique() == 24


def test_a_class_with_good_recall_and_poor_precision_is_seen(ws, cli):
    add_drawn_dataset(ws, sizes=[20] * 30)
    answers = add_folded_run(ws, "a", skill=3, shift=[2.5] + [0] * 29)
    [precision] = precision_score(answers["label"], answers["predicted"], labels=["class0"], average=None)
    shown = cli("report", "a").out
    assert f"“class0” has {percent(precision)} precision" in shown
    assert re.search(rf"\nclass0 +16 +20 +{precision:.4f} +1.0000", shown)


@pytest.mark.parametrize(("classes", "top"), [(2, []), (3, ["2"]), (6, ["5"])])
def test_top_k_is_left_out_where_it_says_nothing(ws, cli, classes, top):
    add_drawn_dataset(ws, sizes=[20] * classes)
    add_folded_run(ws, "a")
    assert re.findall(r"Top-(\d)", cli("report", "a").out) == top
