"""Scoring every labelled image: the test split is fold 0, and each other fold takes its place in turn."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from workbench.arrays import Integers
from workbench.sampling import thinning, validation
from workbench.sampling.validation import Pool
from workbench.store import Reader, datasets

FOLDS = 5  # the test split is a fifth
ENOUGH_TEST_IMAGES = 100  # in every class, to do without
SEED = 2_000_003  # one for all runs, so that they are compared on the same folds


def is_due(reader: Reader, dataset: str) -> bool:
    """Whether we drew the test split, and it holds too few images of some class."""
    [due] = reader.column(
        """SELECT coalesce(min(tested) < $enough AND max(tested) > 0 AND 'drawn' IN (
               SELECT test_source FROM revisions JOIN datasets USING (dataset, revision) WHERE dataset = $dataset
           ), false)
           FROM (
               SELECT count(*) FILTER (split = 'test') AS tested FROM images
               WHERE dataset = $dataset AND label IS NOT NULL GROUP BY label
           )""",
        {"dataset": dataset, "enough": ENOUGH_TEST_IMAGES},
    )
    return bool(due)


def labelled(reader: Reader, dataset: str) -> Pool:
    """All labelled images, those of the test split too. Those that a model `picked` always train."""
    known, images = datasets.get(reader, dataset), datasets.images(reader, dataset, labelled=True)
    images = images.with_columns(picked=pl.col("image_hash").is_in(datasets.picked(reader, dataset)))
    return Pool(known, images, validation.positions(images["label"], known.classes))


def other_folds(everything: Pool) -> Iterator[tuple[int, Integers, Integers]]:
    """Each fold from 1: its number, the rows that it may train on, and the rows that it scores."""
    units, numbers = everything.images["unit"].to_numpy(), _numbers(everything)
    for number in np.unique(numbers[numbers > 0]):
        scored = np.flatnonzero(numbers == number)
        yield int(number), np.flatnonzero(~np.isin(units, units[scored])), scored


def _numbers(everything: Pool) -> Integers:
    """Each image's fold, or 0. A unit stays whole, and goes where its rarest class has the fewest images so far."""
    rows = np.flatnonzero(((everything.images["split"] != "test") & ~everything.images["picked"]).to_numpy())
    sizes = everything.counts
    units = (
        pl.DataFrame({"row": rows, "unit": everything.images["unit"].gather(rows), "label": everything.labels[rows]})
        .group_by("unit", maintain_order=True)
        .agg("row", "label")
    )
    rarest = np.array([min(labels, key=sizes.__getitem__) for labels in units["label"].to_list()], np.int64)
    order = np.lexsort((thinning.shuffled_ranks(rarest, SEED), -units["row"].list.len().to_numpy().astype(int)))
    order = order[np.argsort(sizes[rarest[order]], kind="stable")]
    held, totals = [[0] * (FOLDS - 1) for _ in sizes], [0] * (FOLDS - 1)
    numbers = np.zeros(len(everything.labels), np.int64)
    for (_, members, labels), label in zip(units[order].iter_rows(), rarest[order], strict=True):
        *_, fold = min(zip(held[label], totals, range(FOLDS - 1), strict=True))
        numbers[members] = fold + 1
        totals[fold] += len(members)
        for each in labels:
            held[each][fold] += 1
    return numbers
