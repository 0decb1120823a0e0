"""Whatever happens to a source, splits, revisions and corrections keep their promises."""

import logging
import random
import shutil

import polars as pl
import pytest

import workbench
from tests.workbench.store.test_migrations import FIXTURE
from workbench.features.sources.listing import entries
from workbench.ingest import revisions
from workbench.ingest.corrections import changes_from
from workbench.store import datasets

STEPS = 12


def register(ws, files, corrections=None, name="set"):
    """`files` has the content of each `split/label/name`, where the split may be `-`."""
    rows = [(path, content, *path.split("/")[:2]) for path, content in sorted(files.items())]
    images = pl.DataFrame(rows, ["image_id", "image_hash", "split", "label"], orient="row").with_columns(
        pl.col("split").replace("-", None), file="image_id", file_row=pl.lit(None, pl.Int64)
    )
    images = images.with_columns(group=pl.lit(None, pl.String), file_stamp=pl.lit(None, pl.String))
    contents = revisions.Contents("here", "", sorted(set(images["label"])), True, images, pl.DataFrame())
    table = corrections and pl.DataFrame(corrections, ["image_id", "action", "label"], orient="row")
    revision = revisions.register(ws.store, name, contents, revisions.Edits(changes_from(table, False, False))).revision
    found = ws.sql("SELECT image_id, split, label FROM images WHERE dataset = ?", [name])
    return revision, {path: (split, label) for path, split, label in found.rows()}


def source(splits, each=5):
    paths = [f"{split}/{label}/{n}" for split in splits for label in "ab" for n in range(each)]
    return {path: f"content of {path}" for path in paths}


def without(files, start):
    return {path: content for path, content in files.items() if not path.startswith(start)}


@pytest.mark.parametrize(
    ("seed", "splits"),
    list(enumerate([["-"], ["train"], ["train", "validation"], ["train", "test"], ["train", "validation", "test"]])),
)
def test_random_edits(ws, seed, splits):
    """Each photo is followed through its copies, names and encodings, beside the workbench's own books."""
    draw, files = random.Random(seed), source(splits)
    register(ws, files)
    excluded, relabelled = draw.sample([path for path in files if "/a/" in path], 2)
    first = register(ws, files, [(excluded, "exclude", None), (relabelled, "relabel", "b")])
    corrected = {files[excluded]: None, files[relabelled]: "b"}
    photo_of = {content: content for content in files.values()}
    split_of = {files[path]: split for path, (split, _) in first[1].items()}
    states = [(files, first)]

    def check(files, *, whole=True):
        revision, found = result = register(ws, files)
        for earlier_files, earlier in states:
            if earlier_files == files:
                assert result == earlier
            same = earlier[1] == found and all(earlier_files[path] == files[path] for path in found)
            assert same or earlier[0] != revision
        for path, content in files.items():
            assert found.get(path, (None, None))[1] == corrected.get(content, path.split("/")[1])
            if whole and path in found:
                assert split_of.setdefault(photo_of[content], found[path][0]) == found[path][0]
        states.append((files, result))

    for step in range(STEPS):
        favoured = [path for path in files if files[path] in corrected]
        path = draw.choice(favoured if favoured and draw.random() < 0.5 else list(files))
        new, content = f"{path.rpartition('/')[0]}/new{step}", f"content {draw.random()}"
        others = {other: files[other] for other in files if other != path}
        match draw.choice(["add", "delete", "rename", "copy", "two steps", "save", "unmount", "return"]):
            case "add":
                files, photo_of[content] = files | {new: content}, content
            case "delete" if sum(other.startswith(path.rpartition("/")[0]) for other in files) > 2:
                files = others
            case "rename":
                files = others | {new: files[path]}
            case "copy":
                files = files | {new: files[path]}
            case "two steps":
                check(draw.choice([files | {new: files[path]}, others]))
                files = others | {new: files[path]}
            case "save":
                files, photo_of[content] = files | {path: content}, photo_of[files[path]]
            case "unmount":
                check(without(files, f"{splits[-1]}/" if len(splits) > 1 else f"{splits[0]}/b/"), whole=False)
            case "return":
                files = draw.choice([earlier for earlier, _ in states if len(earlier) > 0.8 * len(files)])
        check(files, whole=any(path.startswith(f"{splits[-1]}/") for path in files))
    check(states[0][0])


def test_splits_and_runs_come_back_with_the_test_folder(ws):
    files = source(["train", "validation", "test"])
    first = register(ws, files)
    tested = [path for path in files if path.startswith("test/")]
    ws.add_run("r", "set", image_ids=tested, predicted=["a"] * len(tested))
    register(ws, without(files, "test/"))
    register(ws, without(files, "test/") | {"validation/a/new": "new"})
    assert ws.sql("SELECT stale FROM leaderboard").item()
    assert register(ws, files) == first
    assert not ws.sql("SELECT stale FROM leaderboard").item()
    assert register(ws, files | {"validation/a/new": "new"}) == (
        4,
        first[1] | {"validation/a/new": ("validation", "a")},
    )


def test_a_data_set_from_format_1_gets_its_splits_back_and_never_reuses_a_number(ws):
    files = source(["train", "validation", "test"])
    register(ws, files | {"train/a/early": "early"})
    second = register(ws, files, [("train/a/0", "exclude", None)])
    with ws.store.write() as transaction:
        for table in ("revisions", "seen_images"):
            transaction.delete(table, "true", [])
    assert register(ws, without(files, "test/"))[0] == 3
    assert register(ws, files) == second
    assert register(ws, without(files, "train/a/0") | {"train/a/moved": files["train/a/0"]})[1] == second[1]
    assert register(ws, files | {"train/a/other": "other"})[0] == 4


def test_the_runs_of_a_migrated_workspace_are_fresh_again_once_a_class_is_restored(tmp_path):
    shutil.unpack_archive(FIXTURE, tmp_path, filter="data")
    ws = workbench.open()
    with ws.store.read() as reader:
        before = datasets.get(reader, "digits-100")
    assert ws.add("digits-100", drop_class=before.classes[0]).revision == before.revision + 1
    assert ws.add("digits-100", restore_class=before.classes[0]).revision == before.revision
    assert not ws.sql("SELECT bool_or(stale) FROM leaderboard").item()


@pytest.mark.parametrize("splits", [["-"], ["train"]])
def test_files_that_are_all_saved_again_keep_their_splits_also_once_there_is_a_test_folder(ws, splits):
    files = source(splits, each=30)
    _, before = register(ws, files)
    later = {"test/a/0": "late"} if splits == ["train"] else {}
    _, after = register(ws, {path: content[::-1] for path, content in files.items()} | later)
    assert before.items() <= after.items()


@pytest.mark.parametrize("renamed", ["-/a/0", "-/a/copy"])
def test_either_of_two_duplicates_is_renamed_in_two_steps_and_one_stays(ws, renamed):
    files = source(["-"])
    files["-/a/copy"] = files["-/a/0"]
    register(ws, files, [("-/a/copy", "exclude", None)])
    register(ws, files | {"-/a/renamed": files[renamed]})
    _, found = register(ws, without(files, renamed) | {"-/a/renamed": files[renamed]})
    assert found.keys() & {"-/a/0", "-/a/copy", "-/a/renamed"} == {"-/a/renamed" if renamed == "-/a/0" else "-/a/0"}


def test_a_duplicate_that_was_excluded_and_deleted_never_takes_its_twin_along(ws):
    files = source(["-"])
    register(ws, files | {"-/a/copy": files["-/a/0"]}, [("-/a/copy", "exclude", None)])
    register(ws, files)
    assert "-/a/renamed" in register(ws, files | {"-/a/renamed": files["-/a/0"]})[1]
    assert "-/a/renamed" in register(ws, without(files, "-/a/0") | {"-/a/renamed": files["-/a/0"]})[1]


def test_corrections_follow_a_class_folder_that_is_renamed_in_two_steps(ws):
    files = source(["-"])
    register(ws, files, [("-/a/0", "exclude", None), ("-/a/1", "relabel", "b"), ("-/b/0", "relabel", "a")])
    copied = files | {path.replace("/a/", "/c/"): content for path, content in files.items()}
    register(ws, copied)
    _, found = register(ws, without(copied, "-/a/"))
    assert "-/c/0" not in found and [found[path][1] for path in ("-/c/1", "-/b/0")] == ["b", "c"]
    assert len(ws.sql("FROM corrections")) == 3


def test_a_correction_that_loses_its_image_is_named_and_kept(ws, caplog):
    files = source(["-"])
    first = register(ws, files, [("-/a/0", "exclude", None), ("-/a/1", "relabel", "b")])
    refiled = {"-/b/was0": files["-/a/0"], "-/b/was1": files["-/a/1"]}
    with caplog.at_level(logging.WARNING, "workbench"):
        register(ws, without(without(files, "-/a/0"), "-/a/1") | refiled)
    assert "'-/a/0'" in caplog.text and "'-/a/1'" not in caplog.text
    assert register(ws, files) == first


def test_the_note_on_leaked_test_images_goes_once_they_are_excluded(ws, caplog):
    files = source(["train", "test"])
    files["test/a/0"] = files["train/a/0"]
    with caplog.at_level(logging.INFO, "workbench"):
        register(ws, files)
        assert "1 of the test images share" in caplog.text
        caplog.clear()
        register(ws, files, [("test/a/0", "exclude", None)])
    assert "share" not in caplog.text


def test_the_class_minus_one_that_format_1_left_unlabelled_gets_test_images(ws):
    def tested(labels):
        ids = [str(n) for n in range(20)]
        images = entries(pl.DataFrame({"image_id": ids, "label": labels * 10, "file": "f", "file_row": range(20)}))
        classes = list(filter(None, labels))
        contents = revisions.Contents(
            "here", "", classes, True, images.with_columns(image_hash="image_id"), pl.DataFrame()
        )
        revisions.register(ws.store, "set", contents)
        return ws.sql("SELECT label, image_id FROM images WHERE split = 'test' ORDER BY ALL").rows()

    before = tested([None, "1"])
    with ws.store.write() as transaction:
        for table in ("revisions", "seen_images"):
            transaction.delete(table, "true", [])
    after = tested(["-1", "1"])
    assert [label for label, _ in after] == ["-1", "-1", "1", "1"] and after[2:] == before
