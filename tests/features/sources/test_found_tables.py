import json

import polars as pl
import pytest

from workbench import WorkbenchError
from workbench.features import sources

CLASS_FOLDERS = ("cat/a.jpg", "cat/b.jpg", "dog/c.jpg", "dog/d.jpg")
FLAT = ("images/a.jpg", "images/b.jpg", "images/c.jpg", "images/d.jpg")
PETS = ["cat", "cat", "dog", "dog"]


def table(header, *columns, separator=","):
    return "\n".join(([header] if header else []) + [separator.join(row) for row in zip(*columns, strict=True)])


def listing(root, **options):
    return sources.locate(str(root), sources.ReadOptions(**options)).listing()


def places(root, **options):
    rows = listing(root, **options).entries.select("image_id", "split", "label").rows()
    return {image_id: (split, label) for image_id, split, label in rows}


LAYOUTS = {
    "Kaggle, with the same names in each split": (
        {"train/0.jpg": ("train", "cat"), "train/1.jpg": ("train", "dog"), "test/0.jpg": ("test", None)},
        {
            "train.csv": "id_code,site,target\n0,a,cat\n1,a,dog",
            "test.csv": "id_code,site\n0,b",
            "sample_submission.csv": "id_code,target\n0,cat",
        },
    ),
    "Kaggle, with one table that names no split": (
        {"train/train/1.png": ("train", "cat"), "train/train/2.png": ("train", "dog"), "test/1.png": ("test", None)},
        {"labels.csv": "id,breed\n1,cat\n2,dog", "sampleSubmission.csv": "id,breed\n1,dog"},
    ),
    "images in parts": (
        {"HAM_images_part_1/a.jpg": (None, "nv"), "HAM_images_part_2/b.jpg": (None, "mel")},
        {"HAM_metadata.csv": "image_id,dx\na,nv\nb,mel"},
    ),
    "folders that are no classes": (
        {
            "north/a.jpg": (None, "cat"),
            "north/b.jpg": (None, "dog"),
            "south/c.jpg": (None, "cat"),
            "south/d.jpg": (None, None),
        },
        {"survey.csv": "file,label\na.jpg,cat\nb.jpg,dog\nc.jpg,cat"},
    ),
    "Hugging Face, with a table in each split": (
        {"data/train/a/1.png": ("train", "0"), "data/train/2.png": ("train", "1"), "data/test/2.png": ("test", "0")},
        {
            "data/train/metadata.csv": "file_name,label\na/1.png,0\n2.png,1",
            "data/test/metadata.jsonl": '{"file_name": "2.png", "label": 0}',
        },
    ),
    "Roboflow": (
        {"train/a.jpg": ("train", "glass"), "train/b.jpg": ("train", None), "valid/a.jpg": ("validation", "paper")},
        {
            "train/_classes.csv": "filename, Unlabeled, glass, paper\na.jpg, 0, 1, 0\nb.jpg, 1, 0, 0",
            "valid/_classes.csv": "filename, glass, paper\na.jpg, 0, 1",
            "README.roboflow.txt": "The dataset includes 3 images.",
        },
    ),
    "lists for the splits": (
        {"images/a.jpg": ("train", "0"), "images/b.jpg": ("train", "1"), "images/c.jpg": ("validation", "1")},
        {"meta/train.txt": "a.jpg 0\nb.jpg 1", "meta/val.txt": "c.jpg 1", "meta/classes.txt": "cat\ndog"},
    ),
    "ImageNet, whose folders name the numbers": (
        {
            "train/n01/a.JPEG": ("train", "n01"),
            "train/n02/b.JPEG": ("train", "n02"),
            "val/c.JPEG": ("validation", "n02"),
        },
        {"train.txt": "n01/a.JPEG 0\nn02/b.JPEG 1", "val.txt": "c.JPEG 1"},
    ),
    "Tiny ImageNet": (
        {
            "train/n01/images/a.JPEG": ("train", "n01"),
            "train/n02/images/b.JPEG": ("train", "n02"),
            "val/images/c.JPEG": ("validation", "n02"),
            "test/images/d.JPEG": ("test", None),
        },
        {
            "train/n01/n01_boxes.txt": "a.JPEG\t0\t1\t2\t3",
            "val/val_annotations.txt": "c.JPEG\tn02\t0\t1\t2\t3",
            "words.txt": "n01\tfish, goldfish\nn02\tcat",
        },
    ),
    "Food-101, whose lists hold only splits": (
        {
            "images/pie/1.jpg": ("train", "pie"),
            "images/pie/2.jpg": ("test", "pie"),
            "images/soup/1.jpg": ("train", "soup"),
        },
        {"meta/train.txt": "pie/1\nsoup/1", "meta/test.txt": "pie/2", "meta/labels.txt": "Pie\nSoup"},
    ),
    "a table with the real names of the folders": (
        {"train/a_b/1.jpg": ("train", "a/b"), "test/c/1.jpg": ("test", "c"), "unlabelled/1.jpg": ("train", None)},
        {"images.csv": "path,label,split\ntrain/a_b/1.jpg,a/b,train\ntest/c/1.jpg,c,test\nunlabelled/1.jpg,,train"},
    ),
    "an object of names and labels": (
        {"a.jpg": (None, "cat"), "b.jpg": (None, "dog")},
        {"labels.json": '{"a.jpg": "cat", "b.jpg": "dog"}'},
    ),
    "a caption and boxes for each image": (
        {"a.jpg": (None, None), "b.jpg": (None, None)},
        {"a.json": '{"image": "a.jpg", "label": "box"}', "b.txt": "0 0.5 0.5 0.1 0.1"},
    ),
    "the numbers of the classes beside numbered images": (
        {f"{number}.jpg": (None, str(number % 2)) for number in range(6)},
        {"train.csv": table("id,label", "012345", "010101"), "labels.csv": "id,label\n0,cat\n1,dog"},
    ),
    "a table's folder as its split": (
        {"train/a.jpg": ("train", "x"), "val/a.jpg": ("validation", "y")},
        {"labels/train/labels.csv": "file,label\na.jpg,x", "labels/val/labels.csv": "file,label\na.jpg,y"},
    ),
    "other images beside the splits": (
        {
            "Train/0/a.png": ("train", "0"),
            "Train/1/b.png": ("train", "1"),
            "Test/c.png": ("test", "1"),
            "Meta/0.png": (None, None),
        },
        {"Test.csv": "Width,Roi.X1,ClassId,Path\n1,3,1,Test/c.png"},
    ),
    "a logo beside flat splits": (
        {
            "train/a.jpg": ("train", "x"),
            "train/b.jpg": ("train", "y"),
            "test/c.jpg": ("test", None),
            "docs/logo.png": (None, None),
        },
        {"train.csv": "id,breed\na,x\nb,y"},
    ),
    "a model's answers for the test images": (
        {"train/cat/a.jpg": ("train", "cat"), "train/dog/b.jpg": ("train", "dog"), "test/c.jpg": ("test", None)},
        {"out.csv": "id,label\nc,cat"},
    ),
    "splits under another heading, and NumPy's numbers": (
        {"a.jpg": ("train", "0"), "b.jpg": ("test", "12")},
        {"all.csv": "file,usage,y\na.jpg,TRAIN,0.000e+00\nb.jpg,TEST,1.200e+01"},
    ),
    "Label Studio's local files, inside an object": (
        {"x/a b.jpg": (None, "cat"), "y/a b.jpg": (None, "dog")},
        {
            "p.json": json.dumps(
                {
                    "v": 1,
                    "tasks": [
                        {"image": f"/data/local-files/?d={folder}/a%20b.jpg", "choice": pet}
                        for folder, pet in zip("xy", PETS[1:3], strict=True)
                    ],
                }
            )
        },
    ),
    "sites": ({"a.jpg": (None, None), "b.jpg": (None, None)}, {"sites.csv": "file,site\na.jpg,n\nb.jpg,s"}),
    "captions": (
        {"a.jpg": (None, None), "b.jpg": (None, None)},
        {"metadata.csv": "file_name,text\na.jpg,A cat\nb.jpg,A dog"},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_tables_among_the_images(tree, layout):
    expected, tables = LAYOUTS[layout]
    assert places(tree(*expected, tables=tables)) == expected


BYSTANDERS = {
    "sample_submission.csv": table("image,label", CLASS_FOLDERS, "0000"),
    "answers.csv": table("path,predicted,confidence", CLASS_FOLDERS, PETS[::-1], "1111"),
    "model_a.csv": table("path,label", CLASS_FOLDERS, PETS[::-1]),
    "imagenet.csv": table("path,label,confidence", CLASS_FOLDERS, ["tabby", "lynx", "pug", "pug"], "1111"),
    "fixes.csv": "image_id,label\ncat/a.jpg,bird",
    "labels.csv": table("image_id,action,label", CLASS_FOLDERS, ["relabel"] * 4, PETS[::-1]),
    "credits.csv": table("file,name", CLASS_FOLDERS, ["Ann", "Bo", "Ann", "Bo"]),
    "LICENSE.txt": table("All are CC-BY.", CLASS_FOLDERS, ["CC-BY by Ann"] * 4, separator=" "),
    "metadata.csv": table("file_name,category,site", CLASS_FOLDERS, "xyxy", "abab"),
    "flags.csv": table("file,day,night", CLASS_FOLDERS, "1010", "0101"),
    "train.csv": table("path,label", ["x.jpg", "y.jpg"], "01"),
    "broken.csv": 'path,label\ncat/a.jpg,"dog\n',
    "images.txt": table("", "1234", CLASS_FOLDERS, separator=" "),
    "settings.json": "{",
}


@pytest.mark.parametrize("name", BYSTANDERS)
def test_class_folders_stand_beside_a_table_that_holds_no_labels(tree, name):
    found = listing(tree(*CLASS_FOLDERS, tables={name: BYSTANDERS[name]}))
    assert found.entries.select("label", "split").rows() == [(label, None) for label in PETS]
    assert found.skipped == []


def test_a_table_of_labels_corrects_class_folders_unless_told_not_to(tree, caplog):
    root = tree(*CLASS_FOLDERS, tables={"labels.csv": table("file,label", CLASS_FOLDERS[:3], ["cat", "dog", "dog"])})
    assert listing(root).entries["label"].to_list() == ["cat", "dog", "dog", "dog"]
    assert "from 'labels.csv'. 1 differ" in caplog.text
    assert listing(root, label_column="none").entries["label"].to_list() == PETS


def test_two_tables_that_disagree_are_both_named(tree):
    root = tree(*FLAT, tables={name: table("file,label", FLAT, PETS) for name in ("ann.csv", "bo.csv")})
    assert listing(root).entries["label"].to_list() == PETS
    tree(tables={"bo.csv": table("file,label", FLAT, ["cat", "dog", "dog", "dog"])})
    with pytest.raises(WorkbenchError, match=r"ann\.csv and bo\.csv disagree: 'images/b\.jpg' is 'cat'"):
        listing(root)


IDS = "abcd"
SAME_LABELS = {
    "ids and labels": {"labels.json": json.dumps(dict(zip(IDS, PETS, strict=True)))},
    "ids and columns": {"l.json": json.dumps({i: {"label": pet} for i, pet in zip(IDS, PETS, strict=True)})},
    "FiftyOne": {"labels.json": '{"classes": ["dog", "cat"], "labels": {"a": 1, "b": 1, "c": 0, "d": 0}}'},
    "classes and files": {"l.json": json.dumps({"cat": FLAT[:2], "dog": FLAT[2:], "fox": []})},
    "an object of columns": {"l.json": json.dumps({"photo": FLAT, "kind": PETS})},
    "one-hot beside metadata": {
        "a_metadata.csv": table("image,age,sex", IDS, "1122", "fmfm"),
        "kinds.csv": table("image,cat,dog", IDS, "1100", "0011"),
    },
    "labels beside a lone column": {
        "info.csv": table("file,sex", FLAT, "fmfm"),
        "labels.csv": table("file,species", FLAT, PETS),
    },
    "labels beside predictions": {"labels.csv": table("file,label,prediction", FLAT, PETS, PETS[::-1])},
    "labels beside ids": {"t.csv": table("file,sender_id,lesion_id,kind", FLAT, "xyxy", "1122", PETS)},
}


@pytest.mark.parametrize("form", SAME_LABELS)
def test_forms_of_the_same_labels(tree, form):
    found = listing(tree(*FLAT, tables=SAME_LABELS[form]))
    assert (found.entries["label"].to_list(), found.skipped) == (PETS, [])
    assert not set(PETS) & {*found.metadata["key"]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (table("file,background,target", FLAT, "1100", "0011"), ["background"] * 2 + ["target"] * 2),
        (table("file,blurry,target", FLAT, "1010", "0011"), list("0011")),
        (table("", FLAT, "1000", "0011", "0100", separator=" "), list("0211")),
        (table("file,sender_id", FLAT, "xyxy"), [None] * 4),
    ],
)
def test_which_columns_are_labels(tree, text, expected):
    assert listing(tree(*FLAT, tables={"train.txt": text})).entries["label"].to_list() == expected


@pytest.mark.parametrize(("given", "expected"), [(["0"] * 6, None), (["-1"], None), (["0"] * 2, "0")])
def test_a_test_table_of_one_value_is_a_placeholder_unless_it_may_be_chance(tree, given, expected):
    tested = [f"images/t{number}.jpg" for number in range(len(given))]
    tables = {"train.csv": table("file,label", FLAT, "0011"), "test.csv": table("file,label", tested, given)}
    found = listing(tree(*FLAT, *tested, tables=tables))
    assert found.entries.filter(split="test")["label"].to_list() == [expected] * len(given)
    assert (found.classes, len(found.metadata)) == (["0", "1"], 0)


def test_tables_that_put_an_image_in_train_and_test_are_both_named(tree):
    lists = {"train1.txt": FLAT[:2], "test1.txt": FLAT[2:], "trainval.txt": FLAT[:2]}
    root = tree(*FLAT, tables={name: "\n".join(files) for name, files in lists.items()})
    assert listing(root).entries["split"].to_list() == ["train", "train", "test", "test"]
    tree(tables={"train2.txt": "\n".join(FLAT[2:])})
    with pytest.raises(WorkbenchError, match=r"train2\.txt and test1\.txt disagree: 'images/c\.jpg'"):
        listing(root)


@pytest.mark.parametrize(
    ("heading", "flags", "expected"),
    [
        ("is_valid", ["False", "False", "False", "True"], ["train", "train", "train", "validation"]),
        ("is_train", "1110", ["train", "train", "train", "test"]),
        ("is_valid", "1110", [None] * 4),
    ],
)
def test_a_flag_gives_the_splits(tree, heading, flags, expected):
    root = tree(*FLAT, tables={"t.csv": table(f"name,kind,{heading}", FLAT, PETS, flags)})
    for source in (root, root / "t.csv"):
        assert listing(source, label_column="kind").entries["split"].to_list() == expected


def test_splits_that_cant_be_read_are_named(tree, caplog):
    listing(tree(*CLASS_FOLDERS, tables={"train_test_split.txt": "1 0\n2 1\n3 0\n4 1"}))
    assert "Can't read splits from 'train_test_split.txt'" in caplog.text


def test_rows_name_the_images_and_not_their_masks(tree, caplog):
    tables = {"annotations/trainval.txt": "a 1\nb 2", "annotations/test.txt": "c 1\nd 2"}
    found = places(tree(*FLAT, *(f"annotations/trimaps/{name}.png" for name in IDS), tables=tables))
    assert [found.pop(file) for file in FLAT] == [(None, "1"), (None, "2"), ("test", "1"), ("test", "2")]
    assert set(found.values()) == {(None, None)}
    assert caplog.text.count("The labels are in the column") == 1


def test_vectors_among_the_images_are_no_metadata(tree):
    root = tree(*FLAT)
    pl.DataFrame({"path": FLAT, "embedding": [[0.5, 1.0]] * 4, "site": list("nnss")}).write_parquet(root / "v.parquet")
    found = listing(root)
    assert (found.classes, set(found.metadata["key"])) == ([], {"site"})


def test_a_choice_of_columns_is_the_users(tree):
    root = tree(
        *FLAT, tables={"t.csv": table("file,kind,size,group", [*FLAT, "gone.jpg"], [*PETS, "x"], "ababa", "11223")}
    )
    with pytest.raises(WorkbenchError, match="'kind', 'size'"):
        listing(root)
    with pytest.raises(WorkbenchError, match="Did you mean 'kind'"):
        listing(root, label_column="kinds")
    found = listing(root, label_column="kind")
    assert found.entries.select("label", "group").rows() == list(zip(PETS, "1122", strict=True))
    assert found.metadata.rows() == [(file, "size", size) for file, size in zip(FLAT, "abab", strict=True)]
    assert [image_id for image_id, _ in found.skipped] == ["gone.jpg"]


@pytest.mark.parametrize(
    "text",
    [
        "file,cat,dog\na.jpg,1,1\nb.jpg,0,1",
        "file,label\na.jpg,cat\na.jpg,dog",
        "a.jpg 0 1\nb.jpg 0\nc.jpg 1\nd.jpg 1 0",
        "a.jpg 0 1 1\nb.jpg 1 0 0",
        "Id,Target\na,16 0\nb,7 1 2 0\nc,5",
    ],
)
def test_several_labels_for_an_image_are_refused(tree, text):
    with pytest.raises(WorkbenchError, match="several labels for an image"):
        listing(tree(*FLAT, tables={"train.txt": text}))


def label_studio(form, answers):
    images = [f"/data/upload/3/0a1b2c3{number}-my_{number}.jpg" for number in range(len(answers))]
    if form == "full.json":
        results = [[{"from_name": "animal", "value": {"choices": chosen}}] if chosen else [] for chosen in answers]
        skipped = {"was_cancelled": True, "result": [{"from_name": "animal", "value": {"choices": ["bird"]}}]}
        tasks = zip(images, results, strict=True)
        return json.dumps([{"id": 1, "data": {"image": i}, "annotations": [skipped, {"result": r}]} for i, r in tasks])
    cells = [{"choices": chosen} if len(chosen) > 1 else "".join(chosen) for chosen in answers]
    rows = [
        {"id": 3 - number, "annotator": 1, "lead_time": 2.5, "image": image, "animal": cell}
        for number, (image, cell) in enumerate(zip(images, cells, strict=True))
    ]
    if form == "min.json":
        return json.dumps(rows)
    quoted = [
        ['"' + (json.dumps(c) if isinstance(c, dict) else str(c)).replace('"', '""') + '"' for c in r.values()]
        for r in rows
    ]
    return "\n".join(map(",".join, [rows[0], *quoted]))


@pytest.mark.parametrize("form", ["full.json", "min.json", "export.csv"])
def test_label_studio(tree, form):
    files = [f"photos/my {number}.jpg" for number in range(3)]
    root = tree(*files, tables={form: label_studio(form, [["cat"], ["dog"], []])})
    for source in (root, root / form):
        assert places(source) == dict(zip(files, [(None, "cat"), (None, "dog"), (None, None)], strict=True))
    tree(tables={form: label_studio(form, [["cat"], ["cat", "dog"], []])})
    with pytest.raises(WorkbenchError, match="several labels"):
        listing(root)
