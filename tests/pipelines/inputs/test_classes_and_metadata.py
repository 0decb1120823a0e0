import shutil

import datasets
import polars as pl
import pytest

from workbench import WorkbenchError
from workbench.pipelines import main_job


@pytest.fixture
def root(ws, image_folder):
    ws.add(folder := image_folder({"cat": 5, "kitten": 5, "dog": 5, "age>=9": 5}))
    return folder


def column(ws, name):
    return dict(ws.sql(f"SELECT image_id, {name} FROM images").rows())


def cells(ws):
    return {
        (image, key): value for image, key, value in ws.sql("SELECT image_id, key, value FROM image_metadata").rows()
    }


def test_classes_are_merged_and_dropped_for_later_images_too_and_restored_one_by_one(ws, cli, root, image_folder):
    splits = column(ws, "split")
    options = ["--rename-class", "Kitten=cat", "--rename-class", "age>=9=old", "--drop-class", "dog"]
    assert cli("add", root, *options).out == cli("add", root, *options).out
    assert ws.sql("SELECT step, action, class, renamed_to FROM class_rules ORDER BY ALL").rows() == [
        (1, "rename", "age>=9", "old"), (1, "rename", "kitten", "cat"), (2, "drop", "dog", None),
    ]  # fmt: skip
    assert column(ws, "split").items() < splits.items()
    added = ws.add(image_folder({"kitten": 1, "dog": 1}))
    assert added.classes == ["old", "cat"] and "6 images of dropped classes" in added.summary
    assert column(ws, "label")["kitten/5.png"] == "cat"
    assert "3 renamed or dropped classes" in cli("rm", "dataset", "images", fails="Nothing was removed").out

    (root / "kitten/5.png").unlink()
    (root / "dog/5.png").unlink()
    assert ws.add("images", restore_class="dog").classes == ["old", "cat", "dog"]
    assert ws.add("images", rename_class={"kitten": "kitten"}).classes == ["old", "cat", "dog", "kitten"]
    assert ws.add("images", restore_class=["age>=9"]).revision == 1


def test_two_classes_swap_once_and_renames_chain(ws, root):
    for _ in range(2):
        ws.add("images", rename_class={"cat": "dog", "dog": "cat"})
        assert [column(ws, "label")[path] for path in ("cat/0.png", "dog/0.png")] == ["dog", "cat"]
    ws.add("images", rename_class="kitten=young")
    assert "small" in ws.add("images", rename_class="young=small").classes
    assert "young" in ws.add("images", restore_class="young").classes


def test_corrections_use_either_name_and_outlast_the_rules(ws, root):
    ws.add("images", rename_class={"cat": "feline"}, drop_class="kitten")
    labels = {"kitten/0.png": "feline", "dog/0.png": "cat", "dog/1.png": "kitten", "cat/0.png": "feline"}
    added = ws.add("images", corrections=pl.DataFrame({"image_id": list(labels), "label": list(labels.values())}))
    assert [column(ws, "label").get(path) for path in labels] == ["feline", "feline", None, "feline"]
    assert "2 relabelled" in added.summary
    assert ws.add("images", restore_class=["cat", "kitten"]).classes == ["age>=9", "cat", "dog", "kitten"]
    assert [column(ws, "label")[path] for path in labels] == ["cat", "cat", "kitten", "cat"]


def test_bad_class_options_change_nothing(ws, root):
    for options, cause in [
        ({"rename_class": "dgo=hound"}, "Did you mean 'dog'"),
        ({"rename_class": "dog"}, "OLD=NEW"),
        ({"rename_class": "dog= "}, "needs a new name"),
        ({"rename_class": ["dog=a", "dog=b"]}, "two new names"),
        ({"drop_class": ["cat", "kitten", "dog", "age>=9"]}, "Every image"),
        ({"restore_class": "dog"}, "Unknown renamed or dropped class"),
        ({"classes": "a,b,a"}, "distinct"),
    ]:
        with pytest.raises(WorkbenchError, match=cause):
            ws.add("images", **options)
    assert ws.add("images").revision == 1 and ws.sql("FROM class_rules").is_empty()


def test_declared_classes_are_remembered_and_check_the_first_labels(ws, cli, image_folder, tmp_path):
    (tmp_path / "classes.csv").write_text("class\r\nrose\r\ndaisy \r\n\r\ntulip\r\n", encoding="utf-8-sig")
    assert "3 classes; 6 unlabelled" in cli("add", image_folder({".": 6}), "--classes", tmp_path / "classes.csv").out
    assert ws.add(image_folder({"Daisy": 2})).classes == ["rose", "Daisy", "tulip"]
    with pytest.raises(WorkbenchError, match="Did you mean 'rose'"):
        ws.add("images", corrections=pl.DataFrame({"image_id": ["0.png"], "label": ["rosy"]}))
    assert ws.add("images", classes=["lily"]).classes == ["lily", "Daisy"]
    assert ws.add("images", classes="none").classes == ["Daisy"]


def test_numbered_classes_are_named_by_renaming(ws, image_folder):
    with pytest.raises(WorkbenchError, match="0=cat"):
        ws.add(numbered := image_folder({"0": 2, "1": 2}), classes="cat,dog")
    assert ws.add(numbered, rename_class={0: "cat", 1: "dog"}).classes == ["cat", "dog"]


def test_metadata_adds_up_follows_its_files_and_makes_no_revision(ws, cli, root, tmp_path):
    text = "File Name;site;batch\ncat\\0.png;Oslo;007\ncat/1.png;Rome;\ndog/0.png;Bern;8\nfox/0.png;Kyiv;9\n"
    (tmp_path / "sites.csv").write_text(text)
    assert "'fox/0.png'" in cli("add", root, "--metadata", tmp_path / "sites.csv").err
    later = pl.DataFrame({"image_id": ["dog/0.png", "dog/1.png"], "batch": [None, 3]})
    assert ws.add("images", metadata=later).revision == 1
    kept = {("dog/0.png", "site"): "Bern", ("dog/1.png", "batch"): "3"}
    assert cells(ws) == kept | {
        ("cat/0.png", "site"): "Oslo",
        ("cat/0.png", "batch"): "007",
        ("cat/1.png", "site"): "Rome",
    }

    (root / "cat/1.png").rename(root / "cat/2.png")
    (root / "cat/0.png").rename(root / "cat/1.png")
    (root / "dog/0.png").write_bytes((root / "dog/0.png").read_bytes() + b"\0")
    ws.add(root)
    assert cells(ws) == kept | {
        ("cat/1.png", "site"): "Oslo",
        ("cat/1.png", "batch"): "007",
        ("cat/2.png", "site"): "Rome",
    }
    assert "5 metadata values" in cli("rm", "dataset", "images", fails="Nothing was removed").out
    ws.add("images", metadata="none")
    assert not cells(ws)


def test_bad_metadata_changes_nothing(ws, root):
    for table, cause in [
        ({"image_id": ["fox/0.png"], "site": ["a"]}, "None of the images"),
        ({"image_id": ["cat/0.png", "CAT/0.png"], "site": ["a", "b"]}, "disagrees"),
        ({"image_id": ["cat/0.png"]}, "at least one other"),
    ]:
        with pytest.raises(WorkbenchError, match=cause):
            ws.add("images", metadata=pl.DataFrame(table))
    assert not cells(ws)


def test_import_passes_over_what_a_limit_or_a_dropped_class_left_out(ws, root):
    everything = list(column(ws, "split"))
    ws.add(root, name="few", limit=12, drop_class="dog")
    run = ws.import_("few", pl.DataFrame({"image_id": everything, "predicted": "cat"}), name="r")
    assert run.scores["n"] == 3
    with pytest.raises(WorkbenchError, match=r"not in 'few': 'cat/99\.png'"):
        ws.add_run("s", "few", image_ids=[*everything, "cat/99.png"], predicted=["cat"] * 21)


def test_a_folder_of_the_same_name_replaces_a_data_set_only_if_it_is_the_same_moved(ws, root, image_folder, tmp_path):
    other = image_folder({"cat": 3}, "other/images")
    shutil.copy(root / "cat/0.png", other / "cat/shared.png")
    moved = shutil.copytree(root, tmp_path / "moved/images")
    (moved / "cat/1.png").unlink()
    for stranger in (other, moved):
        with pytest.raises(WorkbenchError, match="holds other images"):
            ws.add(stranger)
    shutil.rmtree(root)
    with pytest.raises(WorkbenchError, match="holds other images"):
        ws.add(other)
    assert ws.add(moved).revision == 2


def test_a_correction_of_an_unreadable_image_is_named(ws, cli, root, tmp_path):
    (root / "cat/0.png").write_text("broken")
    (tmp_path / "fixes.csv").write_text("image_id,label\ncat/0.png,dog\n")
    assert "not stored: 'cat/0.png'" in cli("add", "images", "--corrections", tmp_path / "fixes.csv").err


def test_metadata_may_name_a_file_without_its_folder_if_no_other_is_called_so(ws, root):
    (root / "cat/0.png").rename(root / "cat/tom.png")
    ws.add(root, metadata=pl.DataFrame({"image": ["tom", "1.png", "fox/tom.png"], "site": ["a", "b", "c"]}))
    assert cells(ws) == {("cat/tom.png", "site"): "a"}


def test_features_takes_the_class_options_and_asks_for_a_source_only_with_them(ws, cli, root, monkeypatch):
    def stop(store, name, *_):
        raise WorkbenchError(f"reached {name}")

    monkeypatch.setattr(main_job, "run", stop)
    monkeypatch.setattr(main_job, "add_default", lambda store, *_: stop(store, "the default"))
    cli("features", fails="reached the default")
    cli("features", "--drop-class", "dog", fails="--drop-class needs a source")
    cli("features", root, "--drop-class", "dog", "--rename-class", "kitten=cat", fails="reached images")
    assert set(column(ws, "label").values()) == {"age>=9", "cat"}


@pytest.mark.parametrize("stages", [[range(5)], [range(3), range(3, 5)], [(), range(5)]])
def test_rules_and_corrections_follow_renamed_class_folders(ws, root, tmp_path, stages):
    fix = pl.DataFrame({"image_id": ["cat/0.png"], "action": ["exclude"]})
    ws.add(root, rename_class="kitten=cat", drop_class="dog", corrections=fix)
    renamed = {"cat": "feline", "kitten": "young", "dog": "hound"}
    for stage in stages:
        for old, new in renamed.items():
            (root / new).mkdir(exist_ok=True)
            if not stage:
                (root / old).rename(tmp_path / old)
            for number in stage:
                ((root if (root / old).exists() else tmp_path) / old / f"{number}.png").rename(
                    root / new / f"{number}.png"
                )
        ws.add(root)
    assert ws.sql("SELECT label, count(*) FROM images GROUP BY ALL ORDER BY ALL").rows() == [
        ("age>=9", 5),
        ("feline", 9),
    ]


def test_a_dropped_class_that_is_filed_under_another_does_not_drop_that(ws, root):
    for number in range(3):
        (root / f"cat/{number}.png").unlink()
    ws.add(root, drop_class="dog")
    for file in list((root / "dog").iterdir()):
        file.rename(root / "cat" / f"dog-{file.name}")
    ws.add(root)
    assert list(column(ws, "label").values()).count("cat") == 7


def test_renaming_back_leaves_no_rule_and_no_class_is_called_unlabelled(ws, root):
    ws.add(root, rename_class="cat=pet")
    assert "renamed" not in ws.add(root, rename_class="pet=cat").summary
    with pytest.raises(WorkbenchError, match="means no label"):
        ws.add(root, rename_class="cat=Unlabelled")


@pytest.mark.parametrize(
    "text", ["image_id,file_name,site\n1,7.png,Malmo\u0308\n2,8.png,N/A", "name;site\n7;Malmö\n8;nan"]
)
def test_metadata_goes_by_the_column_that_names_images(ws, root, tmp_path, text):
    for old, new in [("cat/0", "cat/7"), ("dog/0", "dog/8")]:
        (root / f"{old}.png").rename(root / f"{new}.png")
    (tmp_path / "m.csv").write_text(text, encoding="utf-8")
    ws.add(root, metadata=tmp_path / "m.csv")
    assert {image: value for (image, key), value in cells(ws).items() if key == "site"} == {"cat/7.png": "Malmö"}
    (tmp_path / "m.csv").write_text("cat/1.png,Oslo\ncat/2.png,Oslo")
    with pytest.raises(WorkbenchError, match="needs a header"):
        ws.add(root, metadata=tmp_path / "m.csv")


def test_gaps_and_decimals_in_corrections_make_no_classes(ws, image_folder):
    fixes = pl.DataFrame({"image_id": [f"{n}.png" for n in range(4)], "label": ["0.0", "1.0", "nan", "#VALUE!"]})
    ws.add(image_folder({"cat": 4}) / "cat", name="d", corrections=fixes)
    assert column(ws, "label") == {"0.png": "0", "1.png": "1", "2.png": None, "3.png": None}


def test_a_list_names_its_class_numbers_and_takes_no_site_for_labels(ws, root, tmp_path):
    paths = [str(root / f"cat/{n}.png") for n in range(4)]
    listed = datasets.Dataset.from_dict({"path": paths, "label": [0, 1, -1, 1]})
    listed = listed.cast_column("label", datasets.ClassLabel(names=["c", "d"]))
    listed.to_parquet(tmp_path / "list.parquet")
    for name, given in [("object", listed), ("file", tmp_path / "list.parquet")]:
        assert ws.add(given, name=name).classes == ["c", "d"]
    assert ws.add(pl.DataFrame({"path": paths, "site": list("abab")}), name="sites").classes == []


def test_a_link_to_itself_is_no_parquet_file(ws, root):
    (root / "x.parquet").symlink_to("x.parquet")
    assert ws.add(root).revision == 1


def test_the_notes_on_splits_give_the_true_cause(ws, cli, image_folder, tmp_path):
    root = image_folder({"train/a": 2, "train/b": 2, "test/a": 1, "test/b": 1}, "split")
    shutil.copy(root / "train/a/0.png", root / "test/a/copy.png")
    ws.add(root)
    (tmp_path / "fixes.csv").write_text("image_id,action\ntest/a/copy.png,exclude\ntest/b/0.png,exclude")
    notes = cli("add", root, "--corrections", tmp_path / "fixes.csv").err
    assert "changed their split" not in notes and "'b'. Corrections excluded" in notes
