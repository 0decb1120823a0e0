"""`export --dataset`, checked with torchvision's ImageFolder and by adding the export again."""

import csv
import errno
import io
import random
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

from workbench.errors import WorkbenchError
from workbench.features import decoding
from workbench.pipelines.inference import file_names

TARGETS = pytest.mark.parametrize("target", ["out", "out.csv"])


def picture(seed, kind="PNG"):
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (16, 16, 3), np.uint8)).save(f := io.BytesIO(), kind)
    return f.getvalue()


def held(ws, dataset):
    rows = ws.sql("SELECT image_hash, label, split FROM images WHERE dataset = ? ORDER BY ALL", [dataset])
    return rows.rows()


def table(file):
    with file.open(encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines))


def tree(root):
    return sorted(path for path in root.rglob("*") if "workspace" not in path.parts)


def image_folders(out, **options):
    from torchvision.datasets import ImageFolder

    return {split: ImageFolder(out / split, **options) for split in ("train", "test")}


@TARGETS
def test_corrections_splits_and_unlabelled_images_come_back(ws, image_folder, tmp_path, cli, target):
    counts = {"train/a": 6, "train/b": 4, "val/a": 2, "val/b": 2, "test/a": 2, "test/b": 3, "unlabelled": 2}
    ws.add(image_folder(counts))
    corrections = {
        "image_id": ["train/a/0.png", "test/b/0.png"],
        "action": ["relabel", "exclude"],
        "label": ["b", None],
    }
    ws.add("images", corrections=pl.DataFrame(corrections))
    cli("export", "--dataset", "images", tmp_path / target)
    ws.add(tmp_path / target, name="again")
    assert held(ws, "again") == held(ws, "images") and len(held(ws, "again")) == 20
    if target == "out":
        read = image_folders(tmp_path / "out")
        assert [np.bincount(folder.targets).tolist() for folder in read.values()] == [[5, 5], [2, 2]]
        assert (tmp_path / "out/train/b/0.png").read_bytes() == (tmp_path / "images/train/a/0.png").read_bytes()
    else:
        assert table(tmp_path / target)[0] == {
            "path": "images/test/a/0.png", "label": "a", "split": "test", "group": "", "image_id": "test/a/0.png",
        }  # fmt: skip


def test_class_numbers_agree_where_a_split_lacks_a_class(ws, image_folder, tmp_path, caplog):
    ws.add(image_folder({"a": 1, "b": 5, "c": 5}))
    ws.export(tmp_path / "out", dataset="images")
    train, test = image_folders(tmp_path / "out", allow_empty=True).values()
    assert train.class_to_idx == test.class_to_idx == {"a": 0, "b": 1, "c": 2} and test.targets == [1, 2]
    assert "'test/a'" in caplog.text and "allow_empty=True" in caplog.text


@TARGETS
def test_images_in_rows_with_awkward_classes_and_groups(ws, tmp_path, target):
    classes = [
        "a/b",
        "a_b",
        "..",
        "../../up",
        ".hidden",
        "A",
        "a",
        "é" * 300,
        "é" * 301,
        "CON",
        "=1+1",
        'x,"y"',
        "test",
    ]
    labels = classes * 5
    frame = {"image": list(map(picture, range(len(labels)))), "label": labels}
    ws.add(pl.DataFrame(frame | {"group": [str(i // 2) for i in range(len(labels))]}), name="rows")
    written = ws.export(dataset="rows", folder=tmp_path / "deep" / target)
    assert sorted(written) == sorted(written[0].parent.iterdir()) and not (tmp_path / "up").exists()
    ws.add(tmp_path / "deep" / target, name="again")
    assert held(ws, "again") == held(ws, "rows")
    together = "SELECT list(image_hash ORDER BY image_hash) AS hashes FROM images WHERE dataset = ? GROUP BY unit"
    assert sorted(ws.sql(together, ["again"])["hashes"].to_list()) == sorted(
        ws.sql(together, ["rows"])["hashes"].to_list()
    )
    rows = table(written[-1])
    assert not [cell for row in rows for cell in row.values() if cell.startswith("=")]
    if target == "out":
        label_of = {written[0].parent / row["path"]: row["label"] for row in rows}
        read = image_folders(written[0].parent, allow_empty=True).values()
        pairs = [(label_of[Path(path)], number) for folder in read for path, number in folder.samples]
        assert len(pairs) == len(labels) and len(set(pairs)) == len({number for _, number in pairs}) == len(classes)


def test_every_format_reaches_image_folder_with_its_pixels(ws, image_folder, tmp_path):
    root = image_folder({"train/b": 1, "test/a": 1, "test/b": 1, "train/a/sub": 0})
    kinds = {"x.heic": "HEIF", "x.avif": "AVIF", "x.gif": "GIF", "x.jfif": "JPEG", "X.JPG": "JPEG", "y.jpg": "HEIF"}
    kinds |= {"sub/x.png": "PNG", "x.png": "PNG", "x.webp": "WEBP", "x.tif": "TIFF", "x.bmp": "BMP"}
    files = [picture(seed, kind) for seed, kind in enumerate(kinds.values())]
    for name, data in zip(kinds, files, strict=True):
        (root / "train/a" / name).write_bytes(data)
    ws.add(root)
    ws.export(tmp_path / "out", dataset="images")
    found = [image.tobytes() for image, number in image_folders(tmp_path / "out")["train"] if number == 0]
    assert sorted(found) == sorted(decoding.decode(data).tobytes() for data in files)
    assert not {Image.open(file).format for file in (tmp_path / "out/train/a").iterdir()} & {"HEIF", "AVIF", "GIF"}


def test_file_names_are_safe_and_distinct():
    draw = random.Random(0)
    pieces = ["a", "A", "-2", "/", "\\", ".", " ", "é", "e\u0301", "_", "nul", "\0", "ß" * 70, "@eaDir"]
    for _ in range(200):
        texts = ["".join(draw.choices(pieces, k=draw.randrange(4))) for _ in range(30)]
        names = file_names.distinct(texts)
        assert len({unicodedata.normalize("NFD", name).lower() for name in names}) == len(texts)
        for name in names:
            assert 0 < len(name.encode()) < 140 and name == name.strip(". ") and not set(name) & set("/\\\0")
            assert name.partition(".")[0] != "nul" and name != "@eaDir"
    assert file_names.distinct(["a/b", "a_b", "a_b-2", "T-Shirt"]) == ["a_b-3", "a_b", "a_b-2", "T-Shirt"]


@TARGETS
def test_metadata_goes_out_as_text(ws, image_folder, tmp_path, target):
    ws.add(image_folder({"a": 2, "b": 2}))
    rows = [("a/0.png", "site", "=cmd()"), ("b/1.png", "site", "007"), ("a/0.png", "Label", "old")]
    with ws.store.write() as transaction:
        frame = pl.DataFrame(rows, ["image_id", "key", "value"], orient="row")
        transaction.replace("image_metadata", frame, dataset="images")
    found = table(ws.export(tmp_path / target, dataset="images")[-1])
    assert [(row["label"], row["site"], row["metadata_Label"]) for row in found] == [
        ("a", "'=cmd()", "old"), ("a", "", ""), ("b", "", ""), ("b", "007", ""),
    ]  # fmt: skip


def test_a_listed_path_is_no_formula_and_still_opens(ws, image_folder, tmp_path):
    ws.add(image_folder({"a": 2, "b": 2}, "=photos"), name="photos")
    paths = [row["path"] for row in table(ws.export(tmp_path / "out.csv", dataset="photos")[0])]
    assert all(path.startswith("./=photos/") and (tmp_path / path).is_file() for path in paths) and len(paths) == 4


def test_vectors_without_files_give_a_list_of_ids(ws, image_folder, tmp_path):
    ws.add(image_folder({"a": 2, "b": 2}))
    with ws.store.write() as transaction:
        rows = transaction.sql("SELECT * EXCLUDE (dataset) REPLACE ('' AS file) FROM images")
        transaction.replace("images", rows, dataset="images")
    with pytest.raises(WorkbenchError, match="no files for 4 images"):
        ws.export(tmp_path / "out", dataset="images")
    [file] = ws.export(tmp_path / "out.csv", dataset="images")
    assert pl.read_csv(file).drop("group").equals(rows.select("image_id", "label", "split"))


def test_it_never_writes_into_any_source(ws, image_folder, tmp_path):
    ws.add(image_folder({"a": 2, "b": 2}))
    other, linked = image_folder({"c": 2}, "other"), image_folder({"deep": 2}, "linked")
    (tmp_path / "empty").mkdir()
    for name, place in {"d": linked, "e": tmp_path / "empty", "f": tmp_path / "later", "loop": other}.items():
        (other / name).symlink_to(place)
    (tmp_path / "alias").symlink_to(other)
    ws.add(other)
    (image_folder({"files": 2}, "bare") / "list.csv").write_text("path,label\n0,a\n1,b\n")
    (image_folder({"files": 2}, "project") / "list.csv").write_text("path,label\nfiles/0.png,a\nfiles/1.png,b\n")
    for name in ("bare", "project"):
        ws.add(tmp_path / name / "list.csv", name=name)
    before = tree(tmp_path)
    inside = ["images", "images/new/out", "images/out.csv", "new/../images/out", "other/out", "alias/out", "linked/out"]
    for place in (*inside, "empty", "later", "bare/out", "project/files/out.csv", "workspace/.store/frames/out"):
        with pytest.raises(WorkbenchError, match="is inside"):
            ws.export(tmp_path / place, dataset="images")
    assert tree(tmp_path) == before
    assert ws.export(tmp_path / "project/out", dataset="images")


def test_it_overwrites_nothing(ws, image_folder, tmp_path, cli):
    ws.add(image_folder({"a": 2, "b": 2}))
    (tmp_path / "full").mkdir()
    (tmp_path / "full/mine.csv").write_text("mine")
    (tmp_path / "link.csv").symlink_to(tmp_path / "nowhere.csv")
    before = tree(tmp_path)
    refusals = dict.fromkeys(["full", "full/mine.csv", "link.csv"], "already has")
    for place, message in (refusals | {"full/mine.csv/out": "is a file", "out.xlsx": "ends in .csv"}).items():
        cli("export", "--dataset", "images", tmp_path / place, fails=message)
    assert tree(tmp_path) == before and (tmp_path / "full/mine.csv").read_text() == "mine"


@TARGETS
def test_a_changed_source_is_refused_until_it_is_added_again(ws, image_folder, tmp_path, cli, target):
    ws.add(root := image_folder({"a": 4, "b": 4}))
    (root / "a/1.png").unlink()
    (root / "b/2.png").write_bytes(picture(0))
    outcome = cli("export", "--dataset", "images", tmp_path / "new" / target, fails="`workbench add images`")
    assert "a/1.png" in outcome.err and "b/2.png: changed" in outcome.err and not (tmp_path / "new").exists()
    ws.add("images")
    assert len(table(ws.export(tmp_path / "new" / target, dataset="images")[-1])) == 7


@TARGETS
@pytest.mark.parametrize("step", ["write_bytes", "rename"])
def test_a_full_disk_leaves_nothing_behind(ws, tmp_path, monkeypatch, target, step):
    ws.add(pl.DataFrame({"image": list(map(picture, range(4))), "label": list("aabb")}), name="rows")
    usual = getattr(Path, step)

    def full_at_the_table(path, argument):
        if path.suffix == ".csv":
            raise OSError(errno.ENOSPC, "No space left on device")
        return usual(path, argument)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, step, full_at_the_table)
        ws.export(tmp_path / "new" / target, dataset="rows")
    assert tree(tmp_path) == []
    assert len(table(ws.export(tmp_path / "new" / target, dataset="rows")[-1])) == 4


def test_it_takes_a_run_or_a_data_set(ws, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for arguments in (
        [],
        ["out"],
        ["--dataset", "d"],
        ["r", "out", "--dataset", "d"],
        ["out", "--dataset", "d", "--onnx"],
    ):
        cli("export", *arguments, fails="Export either a run")
    cli("export", "--dataset", "d", "out", fails="Unknown data set")


def test_classes_that_differ_only_in_letter_case_come_back_from_folders(ws, tmp_path):
    ws.add(pl.DataFrame({"image": list(map(picture, range(9))), "label": ["Cat", "cat", "dog"] * 3}), name="rows")
    ws.export(tmp_path / "out", dataset="rows")
    assert ws.add(tmp_path / "out").classes == ["Cat", "cat", "dog"] and held(ws, "out") == held(ws, "rows")


@TARGETS
def test_an_archive_with_a_table_comes_back_with_its_metadata(ws, image_folder, tmp_path, target):
    root = image_folder({"files": 10})
    sites = ["=north", "007", "-1e3", "a,b", ""] * 2
    rows = {"path": [f"files/{i}.png" for i in range(10)], "label": list("ab" * 5), "site": sites}
    pl.DataFrame(rows).write_csv(root / "labels.csv")
    ws.add(shutil.make_archive(tmp_path / "packed", "zip", root))
    shutil.rmtree(root)
    ws.export(tmp_path / target, dataset="packed")
    ws.add(tmp_path / target, name="again")
    assert held(ws, "again") == held(ws, "packed")
    query = """SELECT image_hash, value FROM images JOIN image_metadata USING (dataset, image_id)
               WHERE dataset = ? AND key = 'site' ORDER BY ALL"""
    assert ws.sql(query, ["again"]).equals(ws.sql(query, ["packed"])) and len(ws.sql(query, ["again"])) == 8
