import numpy as np
import polars as pl
import pytest

from workbench.sampling import splits

COLUMNS = dict.fromkeys(("image_hash", "split", "label", "group"), pl.String)
NOTHING = pl.DataFrame(schema={"image_hash": pl.String, "split": pl.String})


def frame(rows):
    return pl.DataFrame(rows, COLUMNS, orient="row")


def random_images(random, count, *, linked):
    """With `linked`, some are copies of each other and some share a group."""
    hashes = [random.bytes(8).hex() for _ in range(count)]
    return frame(
        [
            (
                hashes[random.integers(count)] if linked and random.random() < 0.2 else image_hash,
                None,
                f"class{min(random.geometric(0.4), 6)}" if random.random() < 0.9 else None,
                f"group{random.integers(count // 3)}" if linked and random.random() < 0.4 else None,
            )
            for image_hash in hashes
        ]
    )


def by_hash(images):
    return dict(images.select("image_hash", "split").rows())


@pytest.mark.parametrize("seed", range(10))
def test_a_fifth_of_each_class_is_held_out_whatever_the_order(seed):
    images = random_images(np.random.default_rng(seed), 20 + 30 * seed, linked=False)
    rows, _, _ = splits.assign(images, NOTHING)
    for label, n, held in rows.group_by("label").agg(pl.len(), (pl.col("split") == "test").sum()).rows():
        assert held == (0 if label is None or n == 1 else max(1, round(n / 5)))
    assert by_hash(splits.assign(images.reverse(), NOTHING)[0]) == by_hash(rows)


@pytest.mark.parametrize("seed", range(10))
def test_copies_and_groups_stay_together_and_every_class_trains(seed):
    rows, _, _ = splits.assign(random_images(np.random.default_rng(seed), 30 + 20 * seed, linked=True), NOTHING)
    for link in ("image_hash", "group"):
        assert rows.drop_nulls(link).group_by(link).agg(pl.col("split").n_unique())["split"].max() == 1
    assert set(rows.filter(split="train")["label"]) >= set(rows["label"].drop_nulls())
    assert "test" in rows["split"]


@pytest.mark.parametrize("seed", range(10))
def test_no_image_ever_moves_as_images_come_go_and_change_class(seed):
    random = np.random.default_rng(seed)
    everything, remembered, seen = random_images(random, 150, linked=True), NOTHING, {}
    for _ in range(6):
        images = everything.filter(random.random(150) < 0.6).with_columns(pl.col("label").shuffle(seed))
        rows, assigned, _ = splits.assign(images, remembered)
        remembered = pl.concat([remembered, assigned])
        for image_hash, split in rows.select("image_hash", "split").rows():
            assert seen.setdefault(image_hash, split) == split


def test_a_supplied_split_is_kept_and_validation_stands_in_for_a_missing_test():
    rows = [("a", "train", "x", None), ("b", "validation", "x", None), ("c", "test", None, None)]
    found, _, notes = splits.assign(frame(rows), NOTHING)
    assert found["split"].to_list() == ["train", "test", "test"]
    assert "validation split serves" in notes[0]
    found, _, notes = splits.assign(frame([*rows, ("d", "test", "x", None), ("e", None, "x", None)]), NOTHING)
    assert (found["split"].to_list(), notes) == (["train", "validation", "test", "test", "train"], [])


def test_a_group_that_the_source_splits_is_reported():
    _, _, notes = splits.assign(frame([("a", "train", "x", "g"), ("b", "test", "x", "g")]), NOTHING)
    assert notes[0].startswith("1 of the test images share")


def test_a_folder_that_is_labelled_later_still_gets_a_test_split():
    images = frame([(str(n), None, None, None) for n in range(10)])
    _, assigned, _ = splits.assign(images, NOTHING)
    rows, _, _ = splits.assign(images.with_columns(label=pl.lit("x")), assigned)
    assert len(rows.filter(split="test")) == 2


def test_of_two_large_groups_one_is_held_out():
    rows, _, _ = splits.assign(frame([(str(n), None, "x", "ab"[n < 9]) for n in range(20)]), NOTHING)
    assert rows.filter(split="test")["group"].to_list() == ["b"] * 9
