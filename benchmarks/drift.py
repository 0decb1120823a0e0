"""How often `drift` raises an alarm: on fresh samples of the training data, and on batches that were changed."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from benchmarks.measuring import Bench
from benchmarks.small_sets import NO_CLASSES, bench_workspace
from workbench import Workspace
from workbench.analysis import familiarity
from workbench.analysis.drift import findings, property_moves
from workbench.analysis.drift.samples import Measure, Sample
from workbench.arrays import Floats, Integers
from workbench.devices import wherever_it_fits
from workbench.heads import linear
from workbench.heads.matrix import Examples
from workbench.pipelines.embedding import properties
from workbench.sampling import remedies, validation
from workbench.store import datasets, vectors

ENCODER, DRAWS, POWER_DRAWS = "dinov2-s", 50, 20
TRAINING, BATCHES = (90, 1000), (10, 100, 1000, 5000)  # images. A batch is at most all that are left
CHANGED = 120  # photos of clothing
CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "darkened": lambda image: ImageEnhance.Brightness(image).enhance(0.6),
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(min(image.size) / 200)),
}


@dataclass(frozen=True)
class Images:
    """`rows` has a path, a label's position and the properties of each image."""

    rows: pl.DataFrame
    vectors: Floats

    def __getitem__(self, rows: Integers) -> "Images":
        return Images(self.rows[rows], self.vectors[rows])

    def __add__(self, other: "Images") -> "Images":
        return Images(pl.concat([self.rows, other.rows]), np.concatenate([self.vectors, other.vectors]))

    @property
    def labels(self) -> Integers:
        return self.rows["label"].to_numpy()


def run(bench: Bench) -> None:
    ws = bench_workspace(bench)
    for name in filter(bench.wants, ("clothing", "solar")):
        false_alarms(bench, name, _load(ws, name))
    if bench.wants("changed"):
        clothing = _load(ws, "clothing")
        clothing = clothing[np.random.default_rng(0).permutation(len(clothing.rows))]
        changed = {name: _changed(bench, ws, clothing.rows["path"].head(CHANGED), name) for name in CHANGES}
        power(bench, clothing[np.arange(CHANGED, len(clothing.rows))], changed | {"flowers": _load(ws, "photos")})


def false_alarms(bench: Bench, name: str, images: Images) -> None:
    for size in TRAINING:
        alarms, covered = Counter[int](), []
        for seed in range(DRAWS):
            order = np.random.default_rng(seed).permutation(len(images.rows))
            compare = trained(images[order[:size]], int(images.labels.max()) + 1, seed)
            for count in BATCHES:
                measures = compare(batch := images[order[size:][:count]])
                alarms[count] += measures[0].moved
                covered += _covered(measures, batch)
        counts = {f"batch_of_{count}": alarms[count] for count in BATCHES}
        bench.row(data=name, training=size, draws=DRAWS, **counts, intervals_cover=float(np.mean(covered)))


def power(bench: Bench, images: Images, odd: dict[str, Images]) -> None:
    said: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
    classes, covered = int(images.labels.max()) + 1, []
    even = 1 / np.bincount(images.labels)[images.labels]
    tripled = 1 + 2.0 * (images.labels == np.argsort(np.bincount(images.labels))[-3])
    for seed in range(POWER_DRAWS):
        random = np.random.default_rng(seed)
        training, rest = np.split(random.permutation(len(images.rows)), [TRAINING[-1]])
        compare = trained(images[training], classes, seed)
        batches = {}
        for name, others in odd.items():
            for count, part in ((10, 10), (100, 100), (100, 20 if name in CHANGES else 10)):
                mixed = images[rest[: count - part]] + others[random.permutation(len(others.rows))[:part]]
                batches[f"{part / count:.0%} {name}", count] = mixed
        for name, weights in (("equal shares", even), ("one class tripled", tripled)):
            for count in (100, 300):
                batch = images[random.choice(rest, count, False, weights[rest] / weights[rest].sum())]
                batches[name, count] = batch
        for key, batch in batches.items():
            measures = compare(batch)
            said[key].update(each.name if each.kind == "property" else each.kind for each in measures if each.moved)
            covered += [] if "%" in key[0] else _covered(measures, batch)
    for (name, count), found in said.items():
        kinds = {kind: found[kind] for kind in ("brightness", "sharpness", "unfamiliar", "shares", "embedding")}
        bench.row(batch=name, images=count, draws=POWER_DRAWS, alarms=found["verdict"], **kinds)
    bench.row(intervals_cover_moved_shares=float(np.mean(covered)))


def trained(images: Images, classes: int, seed: int) -> Callable[[Images], list[Measure]]:
    """What `drift` does for a default head on these images, without a workspace."""
    labels, units = images.labels, np.arange(len(images.rows))
    examples = Examples(images.vectors[None], labels, validation.folds(labels, units, units < 0, seed), classes)
    [fitted] = wherever_it_fits(partial(linear.fit, examples, [remedies.named("balanced-softmax")], None))
    assert fitted.validation_logits is not None
    reference = familiarity.build(images.vectors, labels, units)
    predicted = pl.repeat(None, len(units), dtype=pl.Int64, eager=True)
    predicted.scatter(examples.held_out, fitted.validation_logits.argmax(axis=1))
    rows = images.rows.with_columns(unit=units, row=units, predicted=predicted)
    training, counts = Sample(rows, images.vectors, reference.held_out), examples.counts().astype(float)

    def compare(batch: Images) -> list[Measure]:
        new = batch.rows.with_row_index("row").with_columns(predicted=fitted.head.logits(batch.vectors).argmax(axis=1))
        sample = Sample(new, batch.vectors, reference.scores(batch.vectors))
        return findings.compare(training, sample, list(map(str, range(classes))), counts)

    return compare


def _covered(measures: list[Measure], batch: Images) -> list[bool]:
    """For each class that was trained on, whether its interval holds its share of the batch."""
    classes = [each for each in measures if each.kind == "class"]
    shares = np.bincount(batch.labels, minlength=len(classes)) / len(batch.rows)
    return [(each.low or 0) <= shares[i] <= (each.high or 0) for i, each in enumerate(classes) if each.training]


def _load(ws: Workspace, name: str) -> Images:
    measured = properties.of_dataset(ws.store, name).select("image_id", *property_moves.KEYS)
    with ws.store.read() as reader:
        rows = datasets.images(reader, name, labelled=True).filter(~pl.col("label").is_in(NO_CLASSES))
        rows = rows.unique("image_hash", maintain_order=True).join(measured, on="image_id", maintain_order="left")
        [found] = vectors.load(reader, name, ENCODER, rows)
    label = pl.col("label").rank("dense").cast(pl.Int64) - 1
    return Images(rows.select(label, *property_moves.KEYS, path="file"), found)


def _changed(bench: Bench, ws: Workspace, paths: pl.Series, name: str) -> Images:
    (folder := bench.scratch / name / "any").mkdir(parents=True)
    for number, path in enumerate(paths):
        with Image.open(path) as image:
            changed = CHANGES[name](ImageOps.exif_transpose(image).convert("RGB"))
            changed.save(folder / f"{number}.jpg", quality=90, exif=changed.getexif())
    ws.add(folder.parent)
    ws.embed(name, encoder=ENCODER)
    return _load(ws, name)
