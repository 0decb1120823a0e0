import shutil

import polars as pl
import pytest
from PIL import Image

from workbench.features import encoders, reading
from workbench.pipelines.embedding.embed import embed
from workbench.tables import spreadsheets


def images(ws):
    return {row[0]: row[1:] for row in ws.sql("SELECT image_id, split, label FROM images").rows()}


def revision(ws):
    return ws.sql("SELECT revision FROM datasets").item()


@pytest.fixture
def root(image_folder):
    return image_folder({"cat": 10, "dog": 10})


@pytest.fixture
def correct(cli, tmp_path):
    def run(text, *options, fails=None):
        (tmp_path / "fixes.csv").write_text(text, encoding="utf-8")
        return cli("add", "images", "--corrections", tmp_path / "fixes.csv", *options, fails=fails)

    return run


def test_ten_more_photos_are_the_only_ones_read_and_embedded_and_none_moves(ws, cli, image_folder, root, monkeypatch):
    cli("add", root)
    encoder, before = encoders.resolve("resnet18"), images(ws)
    assert embed(ws.store, "images", encoder) == 20
    image_folder({"cat": 10})
    read, original = [], reading.read
    monkeypatch.setattr(reading, "read", lambda *handle: read.append(handle) or original(*handle))
    cli("add", root)
    cli("add", root)
    assert (len(read), revision(ws)) == (10, 2)
    assert before.items() < images(ws).items()
    assert embed(ws.store, "images", encoder) == 10

    held_out = next(image_id for image_id, place in before.items() if place == ("test", "cat"))
    (root / held_out).rename(root / "dog" / "moved.png")
    cli("add", root)
    assert images(ws)["dog/moved.png"] == ("test", "dog")
    assert embed(ws.store, "images", encoder) == 0


def test_broken_files_are_listed_and_counted_and_come_back_once_mended(ws, cli, root):
    whole = (root / "cat/0.png").read_bytes()
    (root / "cat/0.png").write_bytes(whole[:200])
    (root / "cat/empty.jpg").touch()
    (root / "cat/link.jpg").symlink_to("gone.jpg")
    assert "3 skipped" in cli("add", root).out
    reasons = dict(ws.sql("SELECT image_id, reason FROM skipped_images").rows())
    assert "truncated" in reasons["cat/0.png"] and "empty" in reasons["cat/empty.jpg"] and len(images(ws)) == 19
    (root / "cat/0.png").write_bytes(whole)
    assert "2 skipped" in cli("add", root).out


def test_a_bad_source_creates_no_workspace_and_changes_none(cli, root, tmp_path, image_folder):
    cli("add", tmp_path / "nowhere", fails="Unknown source")
    assert not (tmp_path / "workspace").exists()
    summary = cli("add", root).out
    cli("add", image_folder({"bird": 3}, "other/images"), fails="holds other images")
    for file in (bad := image_folder({"bird": 2}, "bad")).rglob("*.png"):
        file.write_text("not a picture")
    cli("add", bad, "--name", "images", fails="no readable image")
    assert cli("add", "images").out == summary


def test_a_source_that_moved_keeps_its_revision(ws, cli, root, tmp_path):
    cli("add", root)
    (tmp_path / "new").mkdir()
    moved = shutil.move(root, tmp_path / "new")
    cli("add", "images", fails="which is gone")
    cli("add", moved)
    assert revision(ws) == 1 and ws.sql("FROM images")["file"].str.starts_with(moved).all()


def test_a_data_sets_name_stands_for_its_source_limit_and_label_column(ws, cli, root):
    ids = [f"{name}/{n}.png" for name in ("cat", "dog") for n in range(10)]
    pl.DataFrame({"path": ids, "label": "pet", "kind": [i[:3] for i in ids]}).write_csv(root / "list.csv")
    summary = cli("add", root / "list.csv", "--limit", 12, "--label-column", "kind").out
    assert summary.startswith("list-12 (revision 1): 2 classes; 10 train, 2 test")
    assert cli("add", "list-12").out == cli("add", root / "list.csv", "--limit", 12).out == summary


def test_corrections_move_no_image_touch_no_file_and_are_remembered(ws, cli, root, image_folder, correct):
    cli("add", root)
    before, files = images(ws), {file: file.read_bytes() for file in root.rglob("*.png")}
    swaps = "".join(f"cat/{n}.png,relabel,dog\n" for n in range(8))
    assert "8 relabelled, 1 excluded" in correct(f"image_id,action,label\n{swaps}dog/0.png,exclude,\n").out
    expected = before | {f"cat/{n}.png": (before[f"cat/{n}.png"][0], "dog") for n in range(8)}
    del expected["dog/0.png"]
    assert (images(ws), revision(ws)) == (expected, 2)
    assert files == {file: file.read_bytes() for file in root.rglob("*.png")}
    cli("add", image_folder({"dog": 1}))
    assert expected.items() < images(ws).items() and "dog/0.png" not in images(ws)

    correct("image_id,action\ndog/0.png,undo\ncat/0.png,undo\n")
    assert [images(ws)[i][1] for i in ("dog/0.png", "cat/0.png", "cat/1.png")] == ["dog", "cat", "dog"]
    cli("add", "images", "--forget-corrections")
    assert before.items() < images(ws).items() and ws.sql("FROM corrections").is_empty()


def test_a_downloaded_file_round_trips_and_applies_twice_alike(ws, cli, image_folder, correct):
    cli("add", image_folder({"=cat": 3, "-dog": 3}))
    rows = {"image_id": ["=cat/0.png", "-dog/0.png"], "action": ["relabel", "exclude"], "label": ["-dog", None]}
    text = spreadsheets.to_csv(pl.DataFrame(rows))
    assert "'=cat" in text
    assert correct(text).out == correct(text).out == correct("image_id,action,label\n").out
    assert images(ws)["=cat/0.png"][1] == "-dog" and "-dog/0.png" not in images(ws)


def test_a_plain_file_labels_unlabelled_images_and_leaves_the_splits(ws, cli, image_folder, correct):
    cli("add", image_folder({"train/cat": 10, "train/dog": 10, "test": 2}))
    before = images(ws)
    correct("Image ID;Label\ntest\\0.png;Cat\ntest/1.png;\n")
    assert images(ws) == before | {"test/0.png": ("test", "cat")}


def test_corrections_can_label_a_source_that_has_no_labels(cli, image_folder, correct):
    cli("add", image_folder({".": 12}))
    text = "image_id,label\n" + "".join(f"{n}.png,{['cat', 'dog'][n % 2]}\n" for n in range(10))
    assert "2 classes; 8 train, 2 test, 2 unlabelled" in correct(text).out


def test_corrections_add_and_empty_classes(ws, cli, root, correct):
    cli("add", root)
    correct("image_id,label\n" + "".join(f"cat/{n}.png,lynx\n" for n in range(10)), "--new-classes")
    assert ws.sql("SELECT classes FROM datasets").item().to_list() == ["dog", "lynx"]


def test_a_correction_belongs_to_one_file_through_renames_until_it_changes(ws, cli, root, correct):
    shutil.copy(root / "cat/0.png", root / "cat/copy.png")
    cli("add", root)
    correct("image_id,action,label\ncat/copy.png,exclude,\ncat/1.png,relabel,dog\ncat/2.png,relabel,dog\n")
    (root / "cat/copy.png").unlink()
    (root / "cat/1.png").rename(root / "cat/renamed.png")
    shutil.copy(root / "cat/3.png", root / "cat/2.png")
    assert "changed since they were corrected" in cli("add", root).err
    assert [images(ws)[f"cat/{name}.png"][1] for name in ("0", "renamed", "2")] == ["cat", "dog", "cat"]


def test_predictions_for_an_excluded_image_are_no_mistake(ws, cli, root, correct):
    cli("add", root)
    ids = [image_id for image_id, (split, _) in images(ws).items() if split == "test"]
    correct(f"image_id,action\n{ids[0]},exclude\n")
    ws.add_run("r", "images", image_ids=ids, predicted=["cat"] * len(ids))
    assert set(ws.sql("FROM predictions")["image_id"]) == set(ids[1:])
    ws.add_run("blank", "images", image_ids=ids, predicted=[None, "cat", "dog", "cat"])
    ws.add_run("nan", "images", image_ids=ids, classes=["cat", "dog"], logits=[float("nan"), -1, 1, -1])
    for run in ("blank", "nan"):
        stored = ws.sql("SELECT image_id, predicted FROM predictions WHERE run = ?", [run])
        assert dict(stored.rows()) == dict(zip(ids[1:], ["cat", "dog", "cat"], strict=True))


def test_bad_corrections_change_nothing(ws, cli, root, correct):
    cli("add", root)
    before = images(ws)
    for row, cause in {
        "cat/99.png,exclude,": "not in the data set: 'cat/99.png'",
        "cat/1.png,relabel,dgo": "Did you mean 'dog'",
        "cat/1.png,relable,dog": "Did you mean 'relabel'",
        "cat/1.png,relabel,": "have no label",
        "cat/1.png,,dog": "no action",
        "cat/0.png,exclude,": "disagree",
    }.items():
        correct(f"image_id,action,label\ncat/0.png,relabel,dog\n{row}\n", fails=cause)
    assert (images(ws), revision(ws)) == (before, 1) and ws.sql("FROM corrections").is_empty()


@pytest.mark.parametrize(("first", "later"), [(["train"], "test"), (["train"], "val"), (["train", "val"], "test")])
def test_a_split_folder_that_comes_later_moves_no_image(ws, cli, image_folder, first, later):
    cli("add", image_folder({f"{split}/{name}": 10 for split in first for name in ("cat", "dog")}))
    before = images(ws)
    assert "stay in test" in cli("add", image_folder({f"{later}/cat": 1})).err
    assert images(ws) == before | {f"{later}/cat/0.png": ("test", "cat")}
    cli("add", image_folder({"train/dog": 1}))
    assert before.items() < images(ws).items() and images(ws)["train/dog/10.png"] == ("train", "dog")


def test_images_that_the_user_files_under_a_split_go_there(ws, cli, root, image_folder):
    cli("add", root)
    (root / "train").mkdir()
    for name in ("cat", "dog"):
        (root / name).rename(root / "train" / name)
    assert "4 images changed their split" in cli("add", image_folder({"test/cat": 2})).err
    assert all(image_id.startswith(split) for image_id, (split, _) in images(ws).items())


def test_a_file_that_fails_only_when_decoded_stays_skipped_until_it_changes(ws, cli, root, image_folder):
    Image.open(root / "cat/0.png").save(root / "cat/bad.jpg")
    whole = (root / "cat/bad.jpg").read_bytes()
    (root / "cat/bad.jpg").write_bytes(whole.replace(b"\xff\xda\x00\x0c\x03\x01", b"\xff\xda\x00\x0c\x03\x63"))
    assert "skipped" not in cli("add", root).out
    embed(ws.store, "images", encoders.resolve("resnet18"))
    (root / "dog/0.png").touch()
    assert "1 skipped" in cli("add", root).out and revision(ws) == 1
    assert "1 skipped" in cli("add", image_folder({"dog": 1})).out and "cat/bad.jpg" not in images(ws)
    (root / "cat/bad.jpg").write_bytes(whole)
    assert "skipped" not in cli("add", root).out and "cat/bad.jpg" in images(ws)


def test_corrections_follow_a_class_that_is_renamed(ws, cli, root, correct):
    cli("add", root)
    correct("image_id,action,label\ncat/0.png,exclude,\ncat/1.png,relabel,dog\ndog/0.png,relabel,cat\n")
    (root / "cat").rename(root / "kitten")
    summary = cli("add", root).out
    assert "2 classes" in summary and "2 relabelled, 1 excluded" in summary
    assert [images(ws)[image_id][1] for image_id in ("kitten/1.png", "dog/0.png")] == ["dog", "kitten"]


def test_a_newer_label_in_the_source_wins_over_a_correction(ws, cli, root, correct):
    def add(first):
        labels = [first, "cat", "dog", "fox"]
        pl.DataFrame({"path": [f"cat/{n}.png" for n in range(4)], "label": labels}).write_csv(root / "images.csv")
        return cli("add", root / "images.csv")

    add("cat")
    correct("image_id,label\ncat/0.png,dog\n")
    assert "cat/0.png" in add("fox").err
    assert images(ws)["cat/0.png"][1] == "fox"
    assert "1 relabelled" in add("cat").out


def test_reading_options_are_remembered_until_each_is_taken_back(ws, root):
    ids = [f"{name}/{n}.png" for name in ("cat", "dog") for n in range(10)]
    pl.DataFrame({"path": ids, "size": "small", "kind": [i[:3] for i in ids]}).write_csv(root / "list.csv")
    ws.add(root / "list.csv", label_column="kind", unlisted=True)
    assert ws.add(root / "list.csv").classes == ["cat", "dog"]
    assert ws.sql("SELECT label_column, unlisted FROM source_options").rows() == [("kind", True)]
    ws.add("list", unlisted=False)
    assert ws.sql("SELECT label_column, unlisted FROM source_options").rows() == [("kind", None)]
    moved = root.rename(root.with_name("moved"))
    assert ws.add(moved / "list.csv").classes == ["cat", "dog"]

    (moved / "list.csv").unlink()
    pattern = "SELECT pattern FROM source_options WHERE dataset = 'moved'"
    ws.add(moved, pattern="{label}/*")
    (moved / "cat/0.png").unlink()
    ws.add(moved)
    assert ws.sql(pattern).item() == "{label}/*"
    ws.add("moved", pattern="none")
    assert ws.sql(pattern).item() is None
