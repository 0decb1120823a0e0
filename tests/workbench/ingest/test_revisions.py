import polars as pl

from workbench.ingest import revisions
from workbench.store import datasets

ROWS = [(f"{label}/{n}", f"hash-{label}-{n}", label) for label in "ab" for n in range(5)]


def register(ws, rows, name="set", place="here"):
    nothing = pl.lit(None, pl.String)
    images = pl.DataFrame(rows, ["image_id", "image_hash", "label"], orient="row").with_columns(
        split=nothing, group=nothing, file=pl.lit(place), file_row=0, file_stamp=nothing
    )
    return revisions.register(
        ws.store, name, revisions.Contents(place, place, ["a", "b"], True, images, pl.DataFrame())
    )


def test_only_a_change_of_images_or_labels_makes_a_revision(ws):
    assert register(ws, ROWS).revision == register(ws, ROWS[::-1], place="elsewhere").revision == 1
    changes = [("a/0", "hash-a-0", "b"), ("renamed", "hash-a-0", "b"), ("renamed", "edited", "b")]
    assert [register(ws, [first, *ROWS[1:]]).revision for first in changes] == [2, 3, 4]


def test_an_older_run_is_stale_and_keeps_its_labels(ws):
    register(ws, ROWS)
    test = ws.sql("FROM images WHERE split = 'test'")
    ws.add_run("r", "set", image_ids=test["image_id"], predicted=test["label"])
    register(ws, [(image_id, image_hash, "ab"[label == "a"]) for image_id, image_hash, label in ROWS])
    assert ws.sql("SELECT accuracy, stale FROM leaderboard").rows() == [(1, True)]


def test_an_image_that_does_not_decode_leaves_every_data_set(ws):
    register(ws, ROWS, "one")
    register(ws, ROWS, "two")
    datasets.skip(ws.store, {"hash-a-0": "broken"})
    assert ws.sql("FROM skipped_images ORDER BY ALL").rows() == [("one", "a/0", "broken"), ("two", "a/0", "broken")]
    assert len(ws.sql("FROM images")) == 18
