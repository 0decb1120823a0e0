"""Giving images a split when their source doesn't."""

from collections.abc import Collection

import numpy as np
import polars as pl

from workbench.arrays import Integers
from workbench.errors import examples
from workbench.sampling import held_out
from workbench.wording import count

TEST_SOURCES = ("drawn", "validation", "test")  # where test images come from, the last resort first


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


def source_of_test(images: pl.DataFrame) -> str:
    """Which of TEST_SOURCES a source's labelled images offer."""
    supplied = set(images.filter(pl.col("label").is_not_null())["split"].unique())
    return next((split for split in ("test", "validation") if split in supplied), "drawn")


def assign(
    images: pl.DataFrame, remembered: pl.DataFrame, settle_unlabelled: bool = True, held: pl.Series | None = None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Fill `split` and add `unit`.

    `images` has image_hash, split, label and group, and `remembered` has image_hash and split. `held` marks the rows
    that were taken from a supplied split for testing, and stay there once the source has test images too.
    Returns the images and the newly assigned (image_hash, split) rows. The split of an unlabelled image is only
    settled once there is a test split, or a folder that is labelled later could never have one.
    """
    images = images.with_columns(unit=units(images))
    labelled, split = pl.col("label").is_not_null(), pl.col("split")
    if not images["label"].count():
        return images.with_columns(split.fill_null("train")), remembered.clear()
    source = source_of_test(images)
    free = split.fill_null("train") == "train" if source == "drawn" else split.is_null()
    if source == "validation":
        images = images.with_columns(split.replace("validation", "test"))
    if held is not None:
        stays = pl.lit(held) & (labelled | (source != "drawn"))
        images = images.with_columns(split=pl.when(stays).then(pl.lit("test")).otherwise(split))

    images = images.join(remembered.rename({"split": "before"}), on="image_hash", how="left", maintain_order="left")
    images = images.with_columns(
        split=pl.when(free).then("before").otherwise(split), new=free & pl.col("before").is_null()
    )
    # A new image joins the images that it is linked to. "test" sorts first, which keeps it out of training.
    linked = pl.when(labelled | pl.col("before").is_not_null()).then(split).min().over("unit")
    images = images.with_columns(split.fill_null(linked))
    if source == "drawn":
        drawn = pl.col("unit").is_in(held_out.choose(images.filter(labelled)))
        images = images.with_columns(split.fill_null(pl.when(drawn).then(pl.lit("test"))))
    images = images.with_columns(split.fill_null("train"))

    settled = labelled | (settle_unlabelled and len(images.filter(labelled, split="test")) > 0)
    assigned = images.filter("new", settled).select("image_hash", "split").unique("image_hash")
    return images.drop("before", "new"), assigned


def notes(images: pl.DataFrame, source: str, once_tested: Collection[str] = ()) -> list[str]:
    """What the user should know about the images in use. `once_tested` classes had test images before corrections."""
    labelled = images.drop_nulls("label")
    tested, trained = labelled.filter(split="test"), labelled.filter(pl.col("split") != "test")
    found = []
    if source == "validation":
        found.append("There is no labelled test split, so the validation split serves as one.")
    elif source == "drawn" and len(tested):
        found.append(
            f"There is no labelled test split, so {len(tested) / len(labelled) * 100:.0f} % of the labelled images "
            f"({len(tested):,} of {len(labelled):,}) are held out as one."
        )
    untested = set(labelled["label"].unique()) - set(tested["label"].unique())
    too_few = "A class needs two images that are neither copies nor in one group, and no earlier split changes."
    causes = {
        too_few if source == "drawn" else "The source supplies none.": untested.difference(once_tested),
        "Corrections excluded or relabelled those that there were.": untested.intersection(once_tested),
    }
    found += [
        f"No test images for {count(len(classes), 'class', 'classes')}, which scores on test therefore "
        f"leave out: {examples(sorted(classes), most=10)}. {cause}"
        for cause, classes in causes.items()
        if classes
    ]
    if leaked := len(tested.join(trained, on="unit", how="semi")):
        found.append(
            f"{leaked:,} of the test images share their content or group with a training image, which flatters scores. "
            "They stay there, since a split that was supplied or assigned earlier never changes."
        )
    return found
