import json
import os

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from workbench import WorkbenchError
from workbench.features import inventory, sources
from workbench.features.sources import frames


def listed(path, label_column=None):
    rows = sources.locate(str(path), sources.ReadOptions(label_column)).listing().entries
    return {image_id: (split, label) for image_id, split, label in rows.select("image_id", "split", "label").rows()}


LAYOUTS = {
    "class folders": {"cat/1.JPG": (None, "cat"), "dog/2020/may/1.Heic": (None, "dog"), "loose.png": (None, None)},
    "splits in any case": {
        "Train/cat/1.jpg": ("train", "cat"),
        "Train/dog/1.jpg": ("train", "dog"),
        "VAL/dog/1.jpg": ("validation", "dog"),
        "test/dog/deeper/1.jpg": ("test", "dog"),
        "test/2.jpg": ("test", None),
        "unlabelled/1.jpg": (None, None),
    },
    "classes called like splits": {
        "train/1.jpg": (None, "train"),
        "test_tube/1.jpg": (None, "test_tube"),
        "car/1.jpg": (None, "car"),
    },
    "splits without classes": {"train/cat.1.jpg": ("train", None), "test/1.jpg": ("test", None)},
    "a folder that stands in for a class": {
        "train/cat/1.jpg": ("train", "cat"),
        "test/unknown/1.jpg": ("test", None),
    },
    "a class called unknown": {"train/unknown/1.jpg": ("train", "unknown"), "test/unknown/1.jpg": ("test", "unknown")},
    "one split": {"train/1.jpg": ("train", None)},
    "splits wrapped in their own names": {"train/train/1.jpg": ("train", None), "test/test/1.jpg": ("test", None)},
    "a numbered split": {"train/1.jpg": ("train", None), "test1/1.jpg": ("test", None)},
    "splits with a filler": {"TrainImages/1.jpg": ("train", None), "test_set/1.jpg": ("test", None)},
    "an unlabelled split's wrapper": {"train/cat/images/1.jpg": ("train", "cat"), "test/images/1.jpg": ("test", None)},
    "a folder that only holds images": {"images/1.jpg": (None, None)},
    "one class": {"cat/1.jpg": (None, "cat")},
    "splits with one more word": {
        "seg_train/seg_train/cat/1.jpg": ("train", "cat"),
        "seg_test/cat/1.jpg": ("test", "cat"),
    },
    "nested classes with a split's word": {
        "test_tube/2024/1.jpg": (None, "test_tube"),
        "toy_train/2024/1.jpg": (None, "toy_train"),
    },
    "a nested class called train": {"train/steam/1.jpg": (None, "train"), "car/1.jpg": (None, "car")},
    "a class called train in a split": {"train/train/1.jpg": ("train", "train"), "test/car/1.jpg": ("test", "car")},
    "an archive's wrapper": {"all/v2/cat/1.jpg": (None, "cat"), "all/v2/dog/1.jpg": (None, "dog")},
    "wrappers in splits": {"train/train/cat/1.jpg": ("train", "cat"), "test/images/cat/1.jpg": ("test", "cat")},
    "splits in classes": {"cat/train/1.jpg": ("train", "cat"), "dog/Test/1.jpg": ("test", "dog")},
    "odd names": {"007/1.jpg": (None, "007"), "7/1.jpg": (None, "7"), 'it\'s "x"/1.jpg': (None, 'it\'s "x"')},
    "one class in two cases": {
        "train/cat/1.jpg": ("train", "cat"),
        "train/cat/2.jpg": ("train", "cat"),
        "test/Cat/1.jpg": ("test", "cat"),
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_folder_layouts(tree, layout):
    assert listed(tree(*LAYOUTS[layout])) == LAYOUTS[layout]


def test_two_splits_names_are_never_classes(tree):
    with pytest.raises(WorkbenchError, match="split folders 'test', 'train' there are images in 'samples'"):
        listed(tree("train/1.jpg", "test/1.jpg", "samples/1.jpg"))


@pytest.mark.parametrize(
    ("folders", "declared", "expected"),
    [
        (["DCIM/100CANON"], ["cat", "dog"], []),
        (["batch0", "batch1"], ["cat", "dog"], []),
        (["Cat"], ["cat", "dog"], ["Cat"]),
        (["inbox"], [], ["inbox"]),
        (["cat", "dog"], ["bird"], ["cat", "dog"]),
    ],
)
def test_folders_that_only_hold_the_images_yield_to_named_classes(tree, folders, declared, expected):
    root = tree(*(f"{folder}/1.jpg" for folder in folders))
    listing = sources.locate(str(root)).listing().given_classes(declared)
    assert listing.classes == listing.entries["label"].drop_nulls().to_list() == expected


def test_no_label_column_leaves_batches_unlabelled(tree):
    assert set(listed(tree("batch0/1.jpg", "batch1/1.jpg"), "none").values()) == {(None, None)}


def test_clutter_empty_folders_and_link_loops_are_ignored(tree):
    clutter = [".DS_Store", "cat/._1.jpg", "__MACOSX/cat/1.jpg", "cat/Thumbs.db", "cat/.ipynb_checkpoints/1.jpg"]
    root = tree("cat/1.jpg", "10/1.jpg", "9/1.jpg", "cat/notes.txt", *clutter)
    (root / "empty").mkdir()
    (root / "cat" / "loop").symlink_to(root)
    listing = sources.locate(str(root)).listing()
    assert (len(listing.entries), listing.classes, listing.skipped) == (3, ["9", "10", "cat"], [])


def test_accents_match_in_either_unicode_form(tree):
    root = tree("train/caf\u00e9/1.jpg", "test/cafe\u0301/1.jpg")
    assert listed(root) == {"train/café/1.jpg": ("train", "café"), "test/café/1.jpg": ("test", "café")}


def test_a_name_that_is_not_utf8_is_skipped(tree):
    listing = sources.locate(str(tree("cat/1.jpg", os.fsdecode(b"cat/\xe9.jpg")))).listing()
    assert [image_id for image_id, _ in listing.skipped] == ["cat/\\xe9.jpg"]


def test_unclear_and_missing_sources_are_refused(tree, tmp_path):
    root = tree("train/cat/1.jpg", "test/cat/1.jpg", "extra/1.jpg")
    (tmp_path / "empty").mkdir()
    for path, cause in (
        (root, "'extra'"),
        (tmp_path / "sorce", "Did you mean .*source"),
        (tmp_path / "empty", "no images"),
        (root / "extra" / "1.jpg", "not a table"),
        ("nowhere/labels.csv", "Unknown source"),
    ):
        with pytest.raises(WorkbenchError, match=cause):
            listed(path)


def write_list(root, text):
    (root / "list.csv").write_text(text, encoding="utf-8")
    return root / "list.csv"


@pytest.mark.parametrize("column", ["group", "set"])
def test_the_column_chosen_for_labels_is_nothing_else(tree, column):
    path = write_list(tree("1.jpg", "2.jpg"), f"path,{column}\n1.jpg,cat\n2.jpg,dog\n")
    rows = sources.locate(str(path), sources.ReadOptions(column)).listing().entries
    assert rows.select("label", "group", "split").rows() == [("cat", None, None), ("dog", None, None)]


def test_labels_that_mean_the_same_or_nothing_or_are_unclear(tree):
    root = tree("1.jpg", "2.jpg", "3.jpg", "4.jpg")
    path = write_list(root, "path,label\n1.jpg,1.0\n2.jpg,1\n3.jpg,Unlabeled\n4.jpg,\0\n")
    assert [label for _, label in listed(path).values()] == ["1", "1", None, None]
    (root / "list.jsonl").write_text('{"path": "1.jpg", "label": ["cat", "dog"]}')
    path = write_list(root, "path,Label,label\n1.jpg,cat,dog\n")
    for file, cause in ((root / "list.jsonl", "list of labels"), (path, "'Label', 'label'")):
        with pytest.raises(WorkbenchError, match=cause):
            listed(file)
    assert listed(path, "label") == {"1.jpg": (None, "dog")}


def test_a_list_as_people_type_it(tree):
    root = tree("a/1.jpg", "a/2.JPG", "a/cafe\u0301.jpg", "4.jpg", "5.jpg", "unlisted.jpg")
    path = write_list(
        root,
        "File Name;Class;Split;Group;Notes\n"
        "a\\1.jpg;big cat;Train;p1;\n./a/2.jpg;Big Cat;VAL;p1;blurred\na/café.jpg;NA;test;;\n"
        f"{root}/4.jpg;;;;\n5.jpg;big cat;;;\n5.jpg;big cat;;;\ngone.jpg;dog;;;\n",
    )
    listing = sources.locate(str(path)).listing()
    assert listing.entries.select("image_id", "split", "label", "group", "file").rows() == [
        ("4.jpg", None, None, None, f"{root}/4.jpg"),
        ("5.jpg", None, "big cat", None, f"{root}/5.jpg"),
        ("a/1.jpg", "train", "big cat", "p1", f"{root}/a/1.jpg"),
        ("a/2.jpg", "validation", "big cat", "p1", f"{root}/a/2.JPG"),
        ("a/café.jpg", "test", "NA", None, f"{root}/a/cafe\u0301.jpg"),
    ]
    assert (listing.classes, [image_id for image_id, _ in listing.skipped]) == (["big cat", "NA"], ["gone.jpg"])


@pytest.mark.parametrize(
    "paths", [("007", "008"), ("007.jpg", "008.png"), ("D:\\old\\pics\\007.jpg", "D:\\old\\pics\\008.png")]
)
def test_a_list_finds_its_images_by_name_or_from_another_place(tree, paths):
    root = tree("pics/007.jpg", "pics/008.png")
    rows = sources.locate(str(write_list(root, "id,breed\n{},1.0\n{},2.0\n".format(*paths)))).listing().entries
    assert rows.select("file", "label").rows() == [(f"{root}/pics/007.jpg", "1"), (f"{root}/pics/008.png", "2")]


def test_a_missing_image_is_not_replaced_by_a_namesake(tree):
    assert list(listed(write_list(tree("1.jpg", "other/2.jpg"), "path,label\n1.jpg,a\n2.jpg,b\n"))) == ["1.jpg"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,label\n1.jpg,cat\n./1.jpg,dog\n", "more than once"),
        ("path,label,split\n1.jpg,cat,tset\n", "'tset'. Did you mean 'test'"),
        ("path,label\n2.jpg,cat\n", "None of the images"),
        ("path,label\n,cat\n", "no path: 2"),
        ("picture,label\nsunset,cat\n", "column called 'path'"),
        ("path,genus,species\n1.jpg,a,b\n", "label_column"),
    ],
)
def test_an_unclear_list_is_refused(tree, text, cause):
    with pytest.raises(WorkbenchError, match=cause):
        listed(write_list(tree("1.jpg"), text))


def parquet(path, names=None, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.table({"photo": [{"bytes": b"x", "path": None}] * len(next(iter(columns.values())))} | columns)
    features = {column: {"_type": "ClassLabel", "names": classes} for column, classes in (names or {}).items()}
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})}), path)


def test_the_hub_layout_with_other_column_and_split_names(tmp_path):
    root, names = tmp_path / "set", {"species": ["wren", "owl"]}
    parquet(root / "data/train_small-00000-of-00002.parquet", names, species=[1])
    parquet(root / "data/train_small-00001-of-00002.parquet", names, species=[0, -1])
    parquet(root / "data/eval-00000-of-00001.parquet", names, species=[0])
    parquet(root / "data/test-00000-of-00001.parquet", {"species": ["owl", "wren"]}, species=[0])
    parquet(root / "data/test_blurred-00000-of-00001.parquet", names, species=[0])
    assert listed(root) == {
        "train_small/0": ("train", "owl"),
        "train_small/1": ("train", "wren"),
        "train_small/2": ("train", None),
        "eval/0": ("validation", "wren"),
        "test/0": ("test", "owl"),
    }


def test_one_parquet_file_with_a_split_column_and_a_choice_of_labels(tmp_path):
    parquet(file := tmp_path / "birds.parquet", genus=["a", "b"], species=["x", "y"], split=["train", "Test"])
    with pytest.raises(WorkbenchError, match="'genus', 'species'"):
        listed(file)
    assert list(listed(file, "species").values()) == [("train", "x"), ("test", "y")]
    assert list(listed(file, "none").values()) == [("train", None), ("test", None)]


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ([0.0, 1.0, float("nan")], ["0", "1", None]),
        ([0.5, float("nan"), None], ["0.5", None, None]),
        ([-1, 1, None], ["-1", "1", None]),
        (["0", "NA", "None"], ["0", None, None]),
        (["True", "null", "#N/A"], ["True", None, None]),
        (["EU", "NA", "None"], ["EU", "NA", "None"]),
        (["cat", "nan", "<NA>"], ["cat", None, None]),
    ],
)
def test_a_missing_label_is_no_class_in_any_kind_of_table(tree, cells, labels):
    root = tree("0.jpg", "1.jpg", "2.jpg")
    rows = pl.DataFrame({"path": ["0.jpg", "1.jpg", "2.jpg"], "label": cells})
    rows.write_csv(root / "list.csv")
    rows.write_parquet(root / "list.parquet")
    (root / "list.json").write_text(json.dumps(rows.to_dicts()))
    parquet(root / "images.parquet", label=cells)
    for name in ("list.csv", "list.parquet", "list.json", "images.parquet"):
        assert [label for _, label in listed(root / name).values()] == labels, name
    saved = frames.save(rows.with_columns(path=f"{root}/" + pl.col("path")).to_pandas(), root / "saved")
    assert frames.source(saved, sources.ReadOptions()).listing().entries["label"].to_list() == labels


def test_a_split_column_with_other_values_is_read(tmp_path):
    parquet(file := tmp_path / "all.parquet", label=list("abc"), split=["train", "test_seen", "query"])
    assert [split for split, _ in listed(file).values()] == ["train", "test", "train"]
    parquet(tmp_path / "set/train.parquet", label=list("ab"), split=["A", "test"])
    parquet(tmp_path / "set/test.parquet", label=list("ab"), split=["B", "train"])
    assert [split for split, _ in listed(tmp_path / "set").values()] == ["test", "test", "train", "train"]


@pytest.mark.parametrize(
    "text",
    [
        "my 1.jpg,big cat\n2.jpg,dog\n3.jpg,dog\n",
        "my 1.jpg big cat\n2.jpg dog\n3.jpg   dog\n",
        '"my 1.jpg" "big cat"\n2.jpg dog\n3.jpg dog\n',
        "path label\nmy 1.jpg big cat\n2.jpg dog\n3.jpg dog\n",
        "Labels of my photos\n\nmy 1.jpg\tbig cat\t3\n2.jpg\tdog\t4\n3.jpg\tdog\t4\n",
        "big cat;my 1.jpg\ndog;2.jpg\ndog;3.jpg\n",
        "1,my 1.jpg,big cat\n2,2.jpg,dog\n3,3.jpg,dog\n",
        "my 1,big cat\n2,dog\n3,dog\n",
        "Bild;Tier\nmy 1.jpg;big cat\n2.jpg;dog\n3.jpg;dog\n",
        "id,photo,label\n3,my 1.jpg,big cat\n1,2.jpg,dog\n2,3.jpg,dog\n",
        "image,big cat,dog\nmy 1.png,1.0,0.0\n2.png,0.0,1.0\n3.png,0.0,1.0\n",
        "image,site,big cat,dog\nmy 1.jpg,a,1,\n2.jpg,a,,1\n3.jpg,b,,1\n",
        "image,labels\nmy 1.jpg,['big cat']\n2.jpg,['dog']\n3.jpg,['dog']\n",
        "url,label\nhttps://host/my%201.jpg?key=1,big cat\nhttps://host/2.jpg?key=2,dog\nhttps://host/3.jpg,dog\n",
    ],
)
def test_lists_of_many_shapes_say_the_same(tree, text):
    root = tree("2.jpg", "3.jpg", "my 1.jpg")
    for source in (write_list(root, text), root):
        rows = sources.locate(str(source)).listing().entries.sort("file")
        assert rows.select(pl.col("file").str.strip_prefix(f"{root}/"), "label").rows() == [
            ("2.jpg", "dog"),
            ("3.jpg", "dog"),
            ("my 1.jpg", "big cat"),
        ]


def test_namesakes_are_told_apart_by_their_split(tree):
    root = tree("train/0.jpg", "test/0.jpg", tables={"train.csv": "id,label\n0,cat\n"})
    assert sources.locate(str(root / "train.csv")).listing().entries["file"].to_list() == [f"{root}/train/0.jpg"]
    path = write_list(root, "file,split,label\n0.jpg,train,cat\n0.jpg,test,dog\n")
    assert listed(path) == {"train/0.jpg": ("train", "cat"), "test/0.jpg": ("test", "dog")}


@pytest.mark.parametrize(
    ("heading", "cells", "are_several"),
    [
        ("label", ["scab", "rust", "mild", "scab rust", "rust mild"], True),
        ("label", ["Mass", "Hernia|Mass"], True),
        ("label", ["0", "16", "16, 0"], True),
        ("label", ["['cat', 'dog']"], True),
        ("tags", ["clear primary", "haze primary", "cloudy"], True),
        ("label", ["apple", "pie", "apple pie"], False),
        ("labels", ["golden retriever", "labrador retriever", "tench, Tinca tinca"], False),
        ("label", ["Animal|Cat", "Animal|Dog"], False),
    ],
)
def test_several_labels_in_a_cell_are_told_from_names_of_several_words(tree, heading, cells, are_several):
    root = tree(*(files := [f"{number}.jpg" for number in range(len(cells))]))
    pl.DataFrame({"path": files, heading: cells}).write_csv(root / "list.csv")
    if are_several:
        with pytest.raises(WorkbenchError, match="several labels for an image"):
            listed(root / "list.csv")
    else:
        assert [label for _, label in listed(root / "list.csv").values()] == cells


def test_images_beside_a_list_are_counted_and_can_be_taken_in(tree, caplog):
    path = write_list(tree("a/1.jpg", "a/2.jpg", "b/3.jpg"), "path,label\n./a/1.jpg,cat\n")
    assert list(listed(path)) == ["a/1.jpg"]
    assert "doesn't name 2 of the images" in caplog.text and "unlisted=True" in caplog.text
    source = sources.locate(str(path), options := sources.ReadOptions(unlisted=True))
    rows = source.listing().entries.select("image_id", "label").rows()
    assert rows == [("a/1.jpg", "cat"), ("a/2.jpg", None), ("b/3.jpg", None)]
    tree("b/4.jpg")
    assert sources.locate(str(path), options).stamp != source.stamp


def test_other_columns_become_metadata_in_every_kind_of_source(tree, tmp_path):
    root = tree("0.jpg", "1.jpg")
    columns = {"label": ["a", "b"], "site": ["NA", ""], "depth": [float("nan"), 2.5]}
    pl.DataFrame({"path": ["0.jpg", "1.jpg"]} | columns).write_csv(root / "list.csv")
    parquet(tmp_path / "rows.parquet", {"site": ["NA"]}, **columns | {"site": [0, -1]})
    saved = frames.save(pl.DataFrame({"path": [f"{root}/0.jpg", f"{root}/1.jpg"]} | columns), tmp_path / "saved")
    located = [sources.locate(str(path)) for path in (root, root / "list.csv", tmp_path / "rows.parquet")]
    for source in (*located, frames.source(saved, sources.ReadOptions())):
        first, second = source.listing().entries["image_id"]
        assert source.listing().metadata.rows() == [(first, "site", "NA"), (second, "depth", "2.5")]
    write_list(root, (root / "list.csv").read_text().replace("site", "place"))
    assert all(sources.locate(source.origin).stamp != source.stamp for source in located[:2])


def test_a_limit_is_stratified_and_a_smaller_one_lies_inside_a_larger(tree):
    sizes = {"train/a": 60, "train/b": 20, "test/a": 19, "test/b": 1}
    root = tree(*(f"{folder}/{n}.jpg" for folder, size in sizes.items() for n in range(size)))
    entries = sources.locate(str(root)).listing().entries
    small, large = inventory.sample(entries, 11), inventory.sample(entries, 50)
    counts = small.group_by(pl.concat_str("split", "label", separator="/")).len()
    assert dict(counts.rows()) == {"train/a": 6, "train/b": 2, "test/a": 2, "test/b": 1}
    assert set(small["image_id"]) < set(large["image_id"])
