import itertools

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


def with_notes(images):
    rows, _ = splits.assign(images, NOTHING)
    return rows, splits.notes(rows, splits.source_of_test(images))


def by_hash(images):
    return dict(images.select("image_hash", "split").rows())


@pytest.mark.parametrize("seed", range(10))
def test_a_fifth_of_each_class_is_held_out_whatever_the_order(seed):
    images = random_images(np.random.default_rng(seed), 20 + 30 * seed, linked=False)
    rows, _ = splits.assign(images, NOTHING)
    for label, n, held in rows.group_by("label").agg(pl.len(), (pl.col("split") == "test").sum()).rows():
        assert held == (0 if label is None or n == 1 else max(1, round(n / 5)))
    assert by_hash(splits.assign(images.reverse(), NOTHING)[0]) == by_hash(rows)


@pytest.mark.parametrize("seed", range(10))
def test_copies_and_groups_stay_together_and_every_class_trains(seed):
    rows, _ = splits.assign(random_images(np.random.default_rng(seed), 30 + 20 * seed, linked=True), NOTHING)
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
        rows, assigned = splits.assign(images, remembered)
        remembered = pl.concat([remembered, assigned])
        for image_hash, split in rows.select("image_hash", "split").rows():
            assert seen.setdefault(image_hash, split) == split


def test_a_supplied_split_is_kept_and_validation_stands_in_for_a_missing_test():
    rows = [("a", "train", "x", None), ("b", "validation", "x", None), ("c", "test", None, None)]
    found, notes = with_notes(frame(rows))
    assert found["split"].to_list() == ["train", "test", "test"]
    assert "validation split serves" in notes[0]
    found, notes = with_notes(frame([*rows, ("d", "test", "x", None), ("e", None, "x", None)]))
    assert (found["split"].to_list(), notes) == (["train", "validation", "test", "test", "train"], [])


def test_a_group_that_the_source_splits_is_reported():
    _, notes = with_notes(frame([("a", "train", "x", "g"), ("b", "test", "x", "g")]))
    assert notes[0].startswith("1 of the test images share")


def test_a_folder_that_is_labelled_later_still_gets_a_test_split():
    images = frame([(str(n), None, None, None) for n in range(10)])
    _, assigned = splits.assign(images, NOTHING)
    rows, _ = splits.assign(images.with_columns(label=pl.lit("x")), assigned)
    assert len(rows.filter(split="test")) == 2


def test_of_two_large_groups_one_is_held_out():
    rows, _ = splits.assign(frame([(str(n), None, "x", "ab"[n < 9]) for n in range(20)]), NOTHING)
    assert rows.filter(split="test")["group"].to_list() == ["b"] * 9


def test_the_share_is_reported_as_it_is_and_so_is_a_class_without_test_images():
    groups = [("x", "a")] * 5 + [("x", "b")] * 4 + [("y", "a")]
    _, notes = with_notes(frame([(str(n), None, *row) for n, row in enumerate(groups)]))
    assert "40 % of the labelled images (4 of 10)" in notes[0]
    assert notes[1].startswith("No test images for 1 class") and "'y'" in notes[1]


def most_classes_tested(counts):
    """By trying every choice of groups, given images per (group, class)."""
    held = np.array(list(itertools.product([0, 1], repeat=len(counts)))) @ counts
    allowed = (held < np.maximum(counts.sum(0), 1)).all(1) & (held.sum(1) <= counts.sum() / 2)
    return (held[allowed] > 0).sum(1).max()


def grouped_counts(random):
    groups, classes = random.integers(6, 13), random.integers(3, 8)
    present = random.random((groups, classes)) < 0.8 / np.arange(1, classes + 1)
    return present * random.geometric(0.25, (groups, classes))


def classes_tested(counts, random):
    cells = [(f"c{c}", f"g{g}") for (g, c), n in np.ndenumerate(counts) for _ in range(n)]
    rows, _ = splits.assign(frame([(random.bytes(8).hex(), None, *cell) for cell in cells]), NOTHING)
    assert set(rows.filter(split="train")["label"]) == set(rows["label"])
    return rows.filter(split="test")["label"].n_unique()


def test_groups_give_nearly_always_as_many_classes_test_images_as_any_choice_could():
    random = np.random.default_rng(0)
    cases = [grouped_counts(random) for _ in range(100)]
    missed = [most_classes_tested(counts) - classes_tested(counts, random) for counts in cases]
    assert max(missed) <= 1 and missed.count(1) <= 3


def test_every_class_of_clothing_is_tested_when_it_is_grouped_by_sender(data):
    listed = pl.read_csv(data / "clothing" / "images.csv", infer_schema=False)
    rows, _ = splits.assign(
        listed.select("label", image_hash="image", group="sender_id", split=pl.lit(None, pl.String)), NOTHING
    )
    shares = rows.group_by("label").agg(share=(pl.col("split") == "test").mean())["share"]
    assert shares.min() > 0.1 and shares.max() < 0.35
