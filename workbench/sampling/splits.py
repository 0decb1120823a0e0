"""Giving images a split when their source doesn't."""

from collections import Counter

import numpy as np
import polars as pl

from workbench import hints
from workbench.arrays import Integers

TEST_SHARE = 0.2


def units(images: pl.DataFrame) -> Integers:
    """One number per row, shared by rows that are linked through an `image_hash` or a `group`."""
    content: Integers = images["image_hash"].rank("dense").to_numpy().astype(np.int64) - 1
    grouped = images["group"].is_not_null().to_numpy()
    if not grouped.any():
        return content
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    groups = images["group"].drop_nulls().rank("dense").to_numpy().astype(np.int64) + content.max()
    size = int(groups.max()) + 1
    links = coo_array((np.ones(len(groups)), (content[grouped], groups)), shape=(size, size))
    components: Integers = connected_components(links, directed=False)[1]
    return components[content]


def assign(
    images: pl.DataFrame, remembered: pl.DataFrame, settle_unlabelled: bool = True, held_out: pl.Series | None = None
) -> tuple[pl.DataFrame, pl.DataFrame, list[str]]:
    """Fill `split` and add `unit`.

    `images` has image_hash, split, label and group, and `remembered` has image_hash and split. `held_out` marks
    the rows that were taken from a supplied split for testing, and stay there once the source has test images too.
    Returns the images, the newly assigned (image_hash, split) rows, and notes for the user. The split of an unlabelled
    image is only settled once there is a test split, or a folder that is labelled later could never have one.
    """
    images = images.with_columns(unit=units(images))
    labelled, split = pl.col("label").is_not_null(), pl.col("split")
    supplied = set(images.filter(labelled)["split"].unique())
    notes = []
    if "test" in supplied:
        free = split.is_null()
    elif "validation" in supplied:
        images = images.with_columns(split.replace("validation", "test"))
        free = split.is_null()
        notes.append("There is no labelled test split, so the validation split serves as one.")
    else:
        free = split.fill_null("train") == "train"
        notes.append(f"There is no labelled test split, so {TEST_SHARE * 100:.0f} % of each class is held out as one.")

    if held_out is not None:
        if supplied & {"test", "validation"} and (kept := (held_out & (images["split"] != "test")).sum()):
            notes.append(
                f"{kept:,} images that were held out earlier stay in test, since an assigned split never changes. "
                f"To use only the source's splits, add it under another {hints.option('name')}, "
                "which embeds nothing again."
            )
        images = images.with_columns(split=pl.when(held_out).then(pl.lit("test")).otherwise(split))

    images = images.join(remembered.rename({"split": "before"}), on="image_hash", how="left", maintain_order="left")
    images = images.with_columns(
        split=pl.when(free).then("before").otherwise(split), new=free & pl.col("before").is_null()
    )
    # A new image joins the images that it is linked to. "test" sorts first, which keeps it out of training.
    linked = pl.when(labelled | pl.col("before").is_not_null()).then(split).min().over("unit")
    images = images.with_columns(split.fill_null(linked))
    if not supplied & {"test", "validation"}:
        drawn = pl.col("unit").is_in(_test_units(images.filter(labelled)))
        images = images.with_columns(split.fill_null(pl.when(drawn).then(pl.lit("test"))))
    images = images.with_columns(split.fill_null("train"))

    tested = images.filter(labelled, split="test")
    settled = labelled | (settle_unlabelled and len(tested) > 0)
    assigned = images.filter("new", settled).select("image_hash", "split").unique("image_hash")
    if leaked := len(tested.join(images.filter(labelled, split != "test"), on="unit", how="semi")):
        notes.append(
            f"{leaked:,} of the test images share their content or group with a training image, which flatters scores. "
            "They stay there, since a split that was supplied or assigned earlier never changes."
        )
    return images.drop("before", "new"), assigned, notes


def _test_units(labelled: pl.DataFrame) -> list[int]:
    """The undecided units that bring each class closest to its test share while leaving it an image to train on."""
    sizes = Counter(labelled["label"])
    in_test = Counter(labelled.filter(pl.col("split") == "test")["label"])
    wanted = {label: max(1, round(TEST_SHARE * size)) for label, size in sizes.items()}
    undecided = labelled.filter(pl.col("split").is_null()).group_by("unit").agg("label", pl.col("image_hash").min())
    chosen = []
    # Hash order is a shuffle that depends on content alone.
    for unit, labels, _ in undecided.sort("image_hash").iter_rows():
        if len(labels) == 1 and in_test[labels[0]] >= wanted[labels[0]]:  # the usual case, without the arithmetic
            continue
        members = Counter(labels)
        gap = sum(abs(wanted[c] - in_test[c]) - abs(wanted[c] - in_test[c] - n) for c, n in members.items())
        if gap > 0 and all(in_test[c] + n < sizes[c] for c, n in members.items()):
            chosen.append(unit)
            in_test.update(members)
    if not in_test.total():  # every group is much larger than the share: take the smallest that can be spared
        for unit, labels, _ in undecided.sort(pl.col("label").list.len(), "image_hash").iter_rows():
            if all(n < sizes[c] for c, n in Counter(labels).items()):
                return [unit]
    return chosen
