import io
import json

import numpy as np
import polars as pl
import pytest
from PIL import Image
from scipy import stats
from sklearn.metrics import balanced_accuracy_score

from tests import folds, synthetic
from tests.sliced import add_failing_run, add_sliced
from workbench import WorkbenchError
from workbench.analysis.slices import SliceChanges, SliceReport
from workbench.features import encoders, texts
from workbench.pipelines.slicing import finding, naming, slices
from workbench.store import Store, vectors

SITE_B = pl.col("site") == "B"
FIRST_60 = pl.int_range(pl.len()) < 60


def test_a_weak_slice_has_its_scores_and_images(ws, cli):
    table = add_failing_run(ws, "run", add_sliced(ws), SITE_B)
    out = cli("slices", "run").out
    [row] = ws.sql("FROM weak_slices").to_dicts()
    inside = table.with_columns(recall=pl.col("right").mean().over("label")).filter(SITE_B)
    interval = stats.binomtest(inside["right"].sum(), len(inside)).proportion_ci(method="wilson")
    assert (row["run"], row["rank"], row["slice"], row["n"]) == ("run", 1, "site = B", len(inside))
    assert [row[key] for key in ("accuracy", "expected_accuracy", "accuracy_low", "accuracy_high")] == pytest.approx(
        [inside["right"].mean(), inside["recall"].mean(), *interval]
    )
    assert set(ws.sql("FROM slice_images")["image_id"]) == set(inside["image_id"])
    assert "“site = B” is weak" in out and "predicts the label" in out
    assert json.loads(cli("slices", "run", "--format", "json").out)[0]["slice"] == "site = B"
    assert "The weakest slice is “site = B”" in SliceReport("run", ws.sql).lead()
    found = ws.slices("run")
    assert found.images().rows.equals(found.images("site = B").rows) and len(found.images()) == len(inside)
    assert "site = B" in found._repr_html_() and "site = B" in repr(found)
    with pytest.raises(WorkbenchError, match="Unknown slice 2"):
        found.images(2)


def test_slice_metrics_match_scikit_learn_and_put_numbers_and_dates_in_ranges(ws, cli):
    table = add_failing_run(ws, "run", add_sliced(ws), SITE_B)
    for row in ws.slices("run", by="site").to_dicts():
        own = table.filter(site=row["value"])
        assert (row["n"], row["accuracy"]) == (len(own), pytest.approx(own["right"].mean()))
        assert row["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(own["label"], own["predicted"]))
        assert row["balanced_accuracy_low"] < row["balanced_accuracy"] < row["balanced_accuracy_high"]
    for key, read in (("age", int), ("day", str)):
        rows = ws.sql("FROM slice_metrics('run', ?, split := 'test')", [key])
        ranges = [tuple(map(read, value.split(" to "))) for value in rows["value"]]
        assert len(ranges) == 5 and ranges == sorted(ranges)
        assert rows["n"].to_list() == [sum(low <= value <= high for value in table[key]) for low, high in ranges]
    assert len(ws.slices("run", by="patient_id")) == 40
    assert cli("slices", "run", "--by", "site").out.count("\n") == 7
    cli("slices", "run", "--by", "sit", fails="Did you mean 'site'?")
    cli("slices", "run", "--hold-out", fails="--by site")
    with pytest.raises(WorkbenchError, match="has a value for 'sit'"):
        ws.sql("FROM slice_metrics('run', 'sit')")


def test_stored_slices_follow_the_metadata(ws):
    table = add_failing_run(ws, "run", add_sliced(ws), SITE_B)
    ws.slices("run")
    ws.add("toy", metadata=table.select("image_id", pl.col("site").replace("B", None)))
    assert ws.sql("SELECT slice FROM weak_slices").rows() == [("site is empty",)]
    assert ws.slices("run", by="site")["value"].to_list() == ["A", "C", "D", None]
    ws.add("toy", metadata="none")
    assert ws.sql("FROM weak_slices").is_empty() and ws.sql("FROM slice_images").is_empty()


def test_a_region_of_own_vectors_gets_a_plain_name_also_when_read_only(ws, monkeypatch):
    table = add_failing_run(ws, "run", add_sliced(ws, shifted=60), FIRST_60)
    with monkeypatch.context() as patch:
        patch.setattr(Store, "writable", False)
        found = ws.slices("run")
        assert found.weak["slice"].to_list() == ["region 1"]
        assert set(found.images().rows["image_id"]) == set(table["image_id"][:60])
    assert ws.sql("FROM slice_searches").is_empty()
    assert ws.slices("run").weak.equals(found.weak)


def test_a_region_is_named_by_the_text_tower_which_is_loaded_once_and_only_for_a_region(ws, monkeypatch):
    table = add_sliced(ws, shifted=60)
    add_failing_run(ws, "by site", table, SITE_B)
    for seed, name in enumerate(["first", "second"]):
        add_failing_run(ws, name, table, FIRST_60, seed)
    hashes = ws.sql("SELECT image_hash FROM images ORDER BY position")["image_hash"].to_list()
    own = ws.features("toy", encoder="own", split="test").vectors
    vectors.save(ws.store, encoders.resolve("clip-b32").identity(), hashes, own, mirrored=False)
    words, loads = np.random.default_rng(0).normal(size=(len(naming.PROMPTS), 24)).astype(np.float32), []
    words[naming.CONDITIONS.index("at night"), 10:14] = 9
    monkeypatch.setattr(texts, "embed", lambda *_: loads.append(1) or words)
    ws.slices("by site")
    slices.find_if_quick(ws.store, "first")
    assert not loads and not SliceReport("first", ws.sql).searched
    ws.slices("first")
    slices.find_if_quick(ws.store, "second")
    assert ws.sql("SELECT slice FROM weak_slices WHERE kind = 'region'").rows() == [("region 1: at night",)] * 2
    assert loads == [1]


def test_dark_files_are_a_slice_without_any_column(ws, tmp_path):
    random, files = np.random.default_rng(0), []
    for number in range(300):
        level = random.uniform(5, 25) if number < 30 else random.uniform(80, 200)
        Image.fromarray((level + random.integers(0, 30, (8, 8, 3))).astype(np.uint8)).save(file := io.BytesIO(), "PNG")
        files.append(file.getvalue())
    table = pl.DataFrame({"image": files, "label": ["ant", "bee", "cat"] * 100, "split": "test"})
    ws.add(table, name="toy")
    ids = ws.sql("SELECT image_id, label FROM images ORDER BY position")
    add_failing_run(ws, "run", ids, pl.int_range(pl.len()) < 30, rate=0.7)
    found = ws.slices("run")
    assert found.weak["slice"].str.starts_with("brightness ≤").to_list() == [True]
    assert set(found.images().rows["image_id"]) == set(ids["image_id"][:30])
    assert ws.slices("run", by="brightness")["n"].sum() == 300


def test_copies_of_one_mistake_are_no_slice(ws):
    vectors_ = np.random.default_rng(0).normal(size=(300, 8)).astype(np.float32)
    vectors_[:20] = vectors_[0]
    table = pl.DataFrame({"image_id": [f"image{i}" for i in range(300)], "label": ["ant"] * 100 + ["bee", "cat"] * 100})
    batches = table.select("image_id", batch=pl.format("b{}", pl.int_range(300) // 20))
    ws.add(
        table.with_columns(vector=pl.Series(vectors_), split=pl.lit("test")),
        name="toy",
        vectors="own",
        metadata=batches,
    )
    add_failing_run(ws, "run", table, pl.int_range(pl.len()) < 20, rate=1)
    assert ws.slices("run").weak.is_empty()


def test_a_cross_validated_run_is_searched_on_all_images(ws):
    folds.add_drawn_dataset(ws)
    scored = folds.add_folded_run(ws, "run", skill=2)
    right = pl.col("label") == pl.col("predicted")
    ws.add("toy", metadata=scored.select("image_id", fate=pl.when(right).then(pl.lit("good")).otherwise(pl.lit("bad"))))
    assert ws.slices("run").weak.select("slice", "n", "accuracy").rows() == [
        ("fate = bad", len(scored.filter(~right)), 0)
    ]
    assert ws.slices("run", by="fate")["n"].sum() == len(scored)
    assert ws.sql("FROM slice_metrics('run', 'fate', split := 'test')")["n"].sum() == len(scored.filter(split="test"))


def test_a_second_search_is_read_back_and_a_flawless_run_says_so(ws, monkeypatch):
    synthetic.add_dataset(ws)
    synthetic.add_random_run(ws, "run", skill=50)
    assert "makes no mistake" in ws.slices("run").finding
    monkeypatch.delattr(finding, "_search")
    assert ws.slices("run").weak.is_empty()


def test_the_change_by_slice_is_the_paired_test_on_its_images(ws):
    table = add_sliced(ws)
    a, b = add_failing_run(ws, "a", table, SITE_B), add_failing_run(ws, "b", table, FIRST_60 & ~FIRST_60, seed=1)
    ws.slices("a")
    rows = ws.sql("FROM compare_slices('a', 'b')")
    assert rows.select("slice", "weak_in", "clear").row(0) == ("site = B", "a", True)
    for site in "BC":
        [row] = rows.filter(slice=f"site = {site}").to_dicts()
        before, after = (each.filter(site=site)["right"] for each in (a, b))
        fixed, broken = (after & ~before).sum(), (before & ~after).sum()
        assert (row["n"], row["fixed"], row["broken"]) == (len(before), fixed, broken)
        assert row["low"] < row["difference"] == pytest.approx(after.mean() - before.mean())
        assert row["p_value"] == pytest.approx(stats.binomtest(fixed, fixed + broken).pvalue)
    assert "clearly worse on none" in SliceChanges("a", "b", ws.sql).summary()
