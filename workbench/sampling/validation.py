"""What a run may train on, and which of those images it holds out to make choices."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from workbench import hints
from workbench.arrays import Integers, Mask
from workbench.errors import WorkbenchError
from workbench.sampling import thinning
from workbench.store import Reader, datasets
from workbench.store.datasets import Dataset

HOLDOUT_SHARE = 0.1
FEWEST_HELD_OUT = 20  # per class. Below this, a holdout is too noisy to choose on
FOLDS = 5
ALWAYS_TRAINS = -1


@dataclass(frozen=True)
class Pool:
    """Labelled images from the train and validation splits, with their class positions from 0."""

    dataset: Dataset
    images: pl.DataFrame
    labels: Integers

    @property
    def counts(self) -> Integers:
        return np.bincount(self.labels, minlength=len(self.dataset.classes))

    def rows_kept(self, spec: str, seed: int) -> Integers:
        return thinning.subset(spec, self.dataset.classes, self.labels, seed)

    def take(self, rows: Integers) -> "Pool":
        return Pool(self.dataset, self.images[rows], self.labels[rows])

    def folds(self, seed: int, *, holdout: bool = True) -> Integers:
        supplied = (self.images["split"] == "validation").to_numpy()
        return folds(self.labels, self.images["unit"].to_numpy(), supplied, seed, holdout=holdout)

    def require_two_classes(self) -> None:
        if (self.counts > 0).sum() < 2:
            raise WorkbenchError(
                f"{self.dataset.name!r} needs labelled training images of at least two classes. "
                f"Put each class's images in a folder named after it, or raise {hints.option('limit')}."
            )


def pool(reader: Reader, dataset: str) -> Pool:
    known = datasets.get(reader, dataset)
    images = datasets.images(reader, dataset, ("train", "validation"), labelled=True)
    return Pool(known, images, positions(images["label"], known.classes))


def has_test_images(reader: Reader, dataset: str) -> bool:
    return bool(
        reader.column("FROM images WHERE dataset = ? AND split = 'test' AND label IS NOT NULL LIMIT 1", [dataset])
    )


def require_classes(dataset: Dataset) -> None:
    if len(dataset.classes) < 2:
        raise WorkbenchError(
            f"{dataset.name!r} needs at least two classes. Put each class's images in a folder named after it or, to "
            f"start without labels, name the classes: {hints.call('add', dataset.name, classes='cat,dog')}."
        )


def test_images(reader: Reader, dataset: str) -> pl.DataFrame:
    images = datasets.images(reader, dataset, ("test",), labelled=True)
    if images.is_empty():
        raise WorkbenchError(
            f"{dataset!r} has no labelled test images, so nothing can be scored. "
            f"Put at least two images of each class in a folder named after it, or raise {hints.option('limit')}."
        )
    return images


def positions(labels: pl.Series, classes: list[str]) -> Integers:
    return labels.cast(pl.Enum(classes)).to_physical().to_numpy().astype(np.int64)


def folds(labels: Integers, units: Integers, supplied: Mask, seed: int, *, holdout: bool = True) -> Integers:
    """The fold in which each image is held out, or ALWAYS_TRAINS. A holdout is the single fold 0.

    The supplied validation images are the holdout, or else a tenth of each class is, unless that leaves a class with
    under 20 on either side. Images of one unit stay together. Without `holdout` there are always folds.
    """
    counts = np.bincount(labels)
    _, first, unit_of = np.unique(units, return_index=True, return_inverse=True)
    unit_labels = labels[first]
    units_in_class = np.bincount(unit_labels, minlength=len(counts))[unit_labels]
    # Another stream than the subset's, whose first ranks are the images that it kept.
    rank = thinning.shuffled_ranks(unit_labels, seed + 1_000_003)
    holdouts = np.bincount(unit_of, supplied) > 0, rank < np.round(HOLDOUT_SHARE * units_in_class)
    for held_out in holdouts if holdout else ():
        held = np.bincount(labels[held_out[unit_of]], minlength=len(counts))
        if (np.minimum(held, counts - held)[counts > 0] >= FEWEST_HELD_OUT).all():
            return np.where(held_out, 0, ALWAYS_TRAINS)[unit_of]
    return np.where(units_in_class > 1, (rank + unit_labels) % FOLDS, ALWAYS_TRAINS)[unit_of]
