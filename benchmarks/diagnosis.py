"""How often the diagnosis names a planted cause first, and how sure it is where nothing is planted."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from PIL import Image, ImageEnhance, ImageFilter

from benchmarks import planting, small_sets
from benchmarks.measuring import Bench
from workbench import Workspace
from workbench.arrays import Floats, Integers
from workbench.features import pictures
from workbench.store import datasets, vectors

TRIALS = 20
ENCODERS = ("clip-b32", "resnet18")  # in turn. Lookalikes always get the second, which is weaker
FEW_DEFECTS = "nothing, with few defects"
ALTERED_IMAGES, SIDE = 200, 224
ALTERATIONS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(5)),
    "darkened": lambda image: ImageEnhance.Brightness(image).enhance(0.04),
}
Trial = tuple[pl.DataFrame, list[str]]  # each weak class's first cause, and the classes with the planted one


@dataclass(frozen=True)
class Photos:
    images: pl.DataFrame
    labels: Integers
    vectors: dict[str, Floats]


def run(bench: Bench) -> None:
    for name in ("cifar10", "solar", "clothing"):
        if wanted := [plant for plant in [*planting.PLANTS, *ALTERATIONS] if bench.wants(f"{name} {plant}")]:
            ws = bench.cifar10() if name == "cifar10" else small_sets.bench_workspace(bench)
            photos = _load(ws, name)
            for plant in wanted:
                if plant in planting.PLANTS:
                    _print(bench, name, plant, planting.PLANTS[plant][0], list(_planted(bench, photos, plant)))
                elif name == "clothing":
                    _print(bench, name, plant, "shift", list(_shifted(bench, photos, plant)))
    if bench.wants(f"solar {FEW_DEFECTS}"):
        photos = _load(small_sets.bench_workspace(bench), "solar")
        _print(bench, "solar", FEW_DEFECTS, "features", list(_with_few_defects(bench, photos)))


def _load(ws: Workspace, name: str) -> Photos:
    with ws.store.read() as reader:
        images = datasets.images(reader, name, ("test",) if name == "cifar10" else datasets.SPLITS, labelled=True)
        images = images.filter(~pl.col("label").is_in(small_sets.NO_CLASSES))
        found = {encoder: vectors.load(reader, name, encoder, images)[0] for encoder in ENCODERS}
    return Photos(images, np.unique(images["label"].to_numpy(), return_inverse=True)[1], found)


def _planted(bench: Bench, photos: Photos, plant: str) -> Iterator[Trial]:
    for seed, encoder in zip(range(TRIALS), itertools.cycle(ENCODERS)):
        rng = np.random.default_rng([seed, *plant.encode()])
        found = photos.vectors[ENCODERS[1] if plant == "lookalikes" else encoder]
        case = planting.PLANTS[plant][1](planting.sample(photos.labels, rng), found, rng)
        _, first = _fit(bench, case.vectors(found), case.labels, remedy=case.remedy)
        yield first, [f"c{label}" for label in case.targets]


def _with_few_defects(bench: Bench, photos: Photos) -> Iterator[Trial]:
    """Defects that don't show look like wrong labels, but the class is weak for its false alarms."""
    for seed, encoder in zip(range(TRIALS), itertools.cycle(ENCODERS)):
        case = planting.few_defects(photos.labels, np.random.default_rng(seed))
        yield _fit(bench, case.vectors(photos.vectors[encoder]), case.labels)[1], ["c0"]


def _shifted(bench: Bench, photos: Photos, alteration: str) -> Iterator[Trial]:
    """The test split is supplied, and altered. The cause should be found in the class that it scores worst."""
    common = np.flatnonzero(np.bincount(photos.labels)[photos.labels] >= 300)
    rows = np.sort(np.random.default_rng(0).choice(common, ALTERED_IMAGES, replace=False))
    (folder := bench.scratch / alteration).mkdir()
    for number, file in enumerate(photos.images["file"].gather(rows)):
        ALTERATIONS[alteration](pictures.square(pictures.read(file, SIDE), SIDE)).save(folder / f"{number:04}.png")
    ws = bench.empty()
    ws.add(folder)
    ws.embed(alteration, encoder=ENCODERS[0])
    with ws.store.read() as reader:
        [altered] = vectors.load(reader, alteration, ENCODERS[0], datasets.images(reader, alteration).sort("image_id"))
    others = np.setdiff1d(common, rows)
    for seed in range(TRIALS):
        case = planting.sample(photos.labels[others], np.random.default_rng(seed))
        tested = np.isin(photos.labels[rows], case.labels)
        found = np.r_[photos.vectors[ENCODERS[0]][others[case.rows]], altered[tested]]
        splits = ["train"] * len(case.rows) + ["test"] * tested.sum()
        worst, first = _fit(bench, found, np.r_[case.labels, photos.labels[rows][tested]], splits)
        yield first, [worst]


def _fit(
    bench: Bench, found: Floats, labels: Integers, splits: list[str] | None = None, **options: str
) -> tuple[str, pl.DataFrame]:
    """The worst class on test, and each weak class's first cause."""
    ws = bench.empty()
    frame = pl.DataFrame({"vector": found, "label": [f"c{label}" for label in labels]})
    ws.add(frame.with_columns(split=pl.Series(splits)) if splits else frame, name="planted", vectors="own")
    ws.fit("planted", **options)
    return ws.sql("SELECT worst_class FROM leaderboard").item(), ws.sql("FROM diagnoses WHERE rank = 1")


def _print(bench: Bench, data: str, plant: str, cause: str | None, trials: list[Trial]) -> None:
    """A trial counts if a planted class is weak. Of two, it judges the worse."""
    firsts = [first.filter(pl.col("class").is_in(targets)).head(1) for first, targets in trials]
    judged, weak = pl.concat(firsts), pl.concat([first for first, _ in trials])
    bench.row(
        data=data,
        planted=plant,
        named_first=f"{(judged['cause'] == cause).sum()} of {len(judged)}" if cause else "-",
        else_named=", ".join(sorted(set(judged["cause"]) - {cause})),
        weak_classes=len(weak),
        sure=int((weak["certainty"] == "sure").sum()),
        unclear=int((weak["cause"] == "unclear").sum()),
    )
