"""Weak slices: false alarms, planted failures, and quality and time beside sliceline."""

import io
import itertools
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from sklearn.linear_model import LogisticRegression

from benchmarks.measuring import Bench, command, seconds
from benchmarks.small_sets import NO_CLASSES, bench_workspace
from workbench import Workspace
from workbench.arrays import Floats, Integers, Mask
from workbench.pipelines.slicing import search
from workbench.pipelines.slicing.conditions import Column
from workbench.pipelines.slicing.evidence import Outcomes

NULL_TRIALS, NULL_IMAGES = 200, 1_000
PLANTED_SHARE, PLANTED_TRIALS = 0.05, 5
PEER_TRIALS, PEER_IMAGES = 5, 10_000
ENCODER = "clip-b32"

Table = Mapping[str, Any]  # arrays by key
STYLES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "blurred": lambda picture: picture.filter(ImageFilter.GaussianBlur(max(1.2, min(picture.size) / 50))),
    "darkened": lambda picture: ImageEnhance.Brightness(picture).enhance(0.15),
    "sketched": lambda picture: ImageOps.invert(picture.convert("L").filter(ImageFilter.FIND_EDGES)).convert("RGB"),
    "solarized": lambda picture: ImageOps.solarize(picture, 96),
}


def run(bench: Bench) -> None:
    if bench.wants("false alarms"):
        false_alarms(bench, bench_workspace(bench))
    for name in ("clothing", "solar"):
        if styles := [style for style in STYLES if bench.wants(f"{name} {style}")]:
            ws = bench_workspace(bench)
            query = "SELECT file AS image, label FROM images WHERE dataset = ? AND NOT list_contains(?, label)"
            images = ws.sql(f"{query} ORDER BY position", [name, NO_CLASSES]).sample(2_400, shuffle=True, seed=1)
            images = images.with_columns(image=pl.Series([Path(file).read_bytes() for file in images["image"]]))
            planted(bench, ws, name, images[900:], images[:900], styles)
    if styles := [style for style in STYLES if bench.wants(f"cifar10 {style}")]:
        train, test = (
            pl.read_parquet(min((bench.data / "cifar10").rglob(f"{split}*.parquet"))).select(
                image=pl.col("img").struct.field("bytes"), label=pl.format("class{}", "label")
            )
            for split in ("train", "test")
        )
        planted(bench, bench.cifar10(), "cifar10", train[:5_000], test.reverse(), styles)
    if bench.wants("sliceline"):
        beside_sliceline(bench)
    if bench.wants("time"):
        timed(bench)


def searched(
    table: Table, labels: Integers, wrong: Mask, vectors: Floats | None = None, units: Integers | None = None
) -> list[search.WeakSlice]:
    """The search alone, without a workspace."""
    size = len(labels)

    def column(key: str, values: Any) -> Column:
        cells = pl.DataFrame({"value": values}).with_row_index("row")
        cells = cells.with_columns(pl.col("value").cast(pl.String), number=pl.col("value").cast(float, strict=False))
        return Column.of(key, "property" if key.startswith("measured") else "metadata", cells, size)

    outcomes = Outcomes(labels, wrong, np.arange(size) if units is None else units, np.ones(size, bool))
    return search.weakest([column(*each) for each in table.items()], column("class", labels), vectors, outcomes)[0]


def random_table(random: np.random.Generator, size: int, columns: int) -> dict[str, Any]:
    """In turn, names with 2 to 12 values, and numbers."""
    return {
        f"column{i}": random.normal(size=size) if i % 3 == 2 else _names(random.integers(0, 2 + i % 11, size))
        for i in range(columns)
    }


def _names(codes: Integers) -> Any:
    return np.char.add("v", codes.astype(str))


def false_alarms(bench: Bench, ws: Workspace) -> None:
    """Real vectors and classes. Mistakes are random, at a rate for each class between 2 and 50 %."""
    features = ws.features("clothing", encoder=ENCODER, split="train")
    classes = np.unique(features.labels, return_inverse=True)[1]
    # Random columns, images in a group, and how many of those share the group's fate.
    cases = {
        "10 columns": (10, 1, 0.0),
        "50 columns": (50, 1, 0.0),
        "groups of 5 that are right or wrong together": (10, 5, 1.0),
        "groups of 20, half alike": (10, 20, 0.5),
    }
    for case, (columns, group, alike) in cases.items():
        alarms = 0
        for trial in range(NULL_TRIALS):
            random = np.random.default_rng(trial)
            units, groups = np.arange(NULL_IMAGES) // group, NULL_IMAGES // group
            rows = random.permutation(len(classes))[:groups][units]
            labels = np.unique(classes[rows], return_inverse=True)[1]
            vectors = features.vectors[rows] + random.normal(0, 0.005, features.vectors[rows].shape).astype(np.float32)
            table = {key: values[units] for key, values in random_table(random, groups, columns).items()}
            table |= {f"measured{i}": random.normal(size=NULL_IMAGES) + labels % 3 for i in range(5)}
            table |= {"row": np.arange(NULL_IMAGES), "group": _names(units), "shelf": _names(labels // 2)}
            luck = np.where(
                random.random(NULL_IMAGES) < alike, random.random(groups)[units], random.random(NULL_IMAGES)
            )
            wrong = luck < np.exp(random.uniform(np.log(0.02), np.log(0.5), labels.max() + 1))[labels]
            alarms += bool(searched(table, labels, wrong, vectors, units))
        bench.row(nothing_is_weak=case, trials=NULL_TRIALS, any_slice_reported=f"{alarms / NULL_TRIALS:.1%}")


def planted(bench: Bench, ws: Workspace, name: str, train: pl.DataFrame, test: pl.DataFrame, styles: list[str]) -> None:
    """A head learns from unchanged images. It is scored as it is, and as if wrong on half of the changed ones."""
    changed, head = int(PLANTED_SHARE * len(test)), None
    for style in styles:
        dataset = f"{name}-{style}"
        files = [_restyled(data, style) for data in test["image"][:changed]] + test["image"][changed:].to_list()
        parts = [
            test.with_columns(image=pl.Series(files), split=pl.lit("test")),
            train.with_columns(split=pl.lit("train")),
        ]
        ws.add(pl.concat(parts), name=dataset)
        ws.embed(dataset, encoder=ENCODER)
        learned, scored = (ws.features(dataset, encoder=ENCODER, split=split) for split in ("train", "test"))
        head = head or LogisticRegression(C=30, max_iter=300).fit(learned.vectors, learned.labels)
        classes = ws.sql("SELECT unnest(classes) AS class FROM datasets WHERE dataset = ?", [dataset])[
            "class"
        ].to_list()
        labels, own = (
            np.array([classes.index(c) for c in each]) for each in (scored.labels, head.predict(scored.vectors))
        )
        is_changed = np.arange(len(test)) < changed
        tops = []
        for trial in range(1 + PLANTED_TRIALS):
            forced = (labels + (np.random.default_rng(trial).random(len(labels)) < 0.5)) % len(classes)
            logits = np.eye(len(classes))[np.where(is_changed, forced, own) if trial else own]
            ws.add_run(f"{dataset}/{trial}", dataset, image_ids=scored.image_ids, classes=classes, logits=logits)
            tops.append(_top_slice(ws, f"{dataset}/{trial}", scored.image_ids[:changed].tolist()))
        (top, purity), others = tops[0], [purity for _, purity in tops[1:]]
        bench.row(
            images=f"{name}, {len(test):,}",
            changed=style,
            wrong=f"{(own != labels)[is_changed].mean():.0%} against {(own != labels)[~is_changed].mean():.0%}",
            top_slice=top or "none",
            share_changed=f"{purity:.0%}" if top else "–",
            wrong_on_half=f"{sum(each >= 0.8 for each in others)} of {PLANTED_TRIALS}",
        )


def _restyled(data: bytes, style: str) -> bytes:
    """In the file's own format."""
    with Image.open(io.BytesIO(data)) as picture:
        STYLES[style](ImageOps.exif_transpose(picture).convert("RGB")).save(file := io.BytesIO(), picture.format)
    return file.getvalue()


def _top_slice(ws: Workspace, run: str, changed: list[str]) -> tuple[str | None, float]:
    """Its name, and the share of its images that were changed."""
    found = ws.slices(run)
    if found.weak.is_empty():
        return None, 0.0
    return found.weak["slice"][0], found.images().rows["image_id"].is_in(changed).to_numpy().mean()


def beside_sliceline(bench: Bench) -> None:
    """Mistakes rise from 10 to 35 % in a planted slice. sliceline gets the class as a column, and numbers in tenths."""
    from sliceline.slicefinder import Slicefinder

    failures: dict[str, Callable[[Table, Integers], Mask]] = {
        "a value": lambda table, _: table["column7"] == "v0",
        "a range": lambda table, _: table["column2"] > 1.5,
        "a pair": lambda table, _: (table["column3"] == "v0") & (table["column4"] == "v1"),
        "a value within a class": lambda table, labels: (table["column1"] == "v0") & (labels == 3),
        "nothing": lambda _, labels: labels < 0,
    }
    for (failure, chosen), hard_class in itertools.product(failures.items(), (False, True)):
        results = []
        for trial in range(PEER_TRIALS):
            random = np.random.default_rng(trial)
            table, labels = random_table(random, PEER_IMAGES, 10), random.integers(0, 10, PEER_IMAGES)
            truth = chosen(table, labels)
            wrong = random.random(PEER_IMAGES) < 0.1 + 0.25 * truth + 0.3 * (hard_class & (labels == 0))
            started = time.perf_counter()
            ours = [each.members for each in searched(table, labels, wrong)]
            between = time.perf_counter()
            binned = np.stack([_codes(values) for values in (*table.values(), labels)], axis=1)
            finder = Slicefinder(alpha=0.95, k=1, max_l=2, min_sup=5, verbose=False).fit(binned, wrong.astype(float))
            took = time.perf_counter() - between
            theirs = list(finder.transform(binned).T.astype(bool)) if len(finder.top_slices_) else []
            results.append((_quality(ours, truth), _quality(theirs, truth), between - started, took))
        ours_f1, their_f1, ours_took, their_took = np.mean(results, axis=0).tolist()
        bench.row(
            planted=failure + ", and one class is hard" * hard_class,
            workbench=f"{ours_f1:.2f}",
            sliceline=f"{their_f1:.2f}",
            workbench_seconds=ours_took,
            sliceline_seconds=their_took,
        )


def _codes(values: Any) -> Integers:
    if values.dtype.kind == "f":
        values = np.searchsorted(np.quantile(values, np.arange(1, 10) / 10), values)
    return np.unique(values, return_inverse=True)[1] + 1


def _quality(found: list[Mask], truth: Mask) -> float:
    """The top slice's F1 against the planted one. Where there is none, whether none was reported."""
    if not found or not truth.any():
        return float(not found and not truth.any())
    return float(2 * (found[0] & truth).sum() / (found[0].sum() + truth.sum()))


def timed(bench: Bench) -> None:
    """The whole job, shortcuts and storing included, on 512-dimensional vectors."""
    for columns in (10, 50):
        ws, random = bench.empty(), np.random.default_rng(0)
        size = PEER_IMAGES + 1_000
        table, labels, ids = random_table(random, size, columns), np.arange(size) % 10, _names(np.arange(size))
        images = {
            "image_id": ids,
            "label": _names(labels),
            "vector": random.normal(size=(size, 512)).astype(np.float32),
        }
        splits = np.where(np.arange(size) < PEER_IMAGES, "test", "train")
        metadata = pl.DataFrame({"image_id": ids} | table)
        ws.add(pl.DataFrame(images | {"split": splits}), name="timed", vectors="own", metadata=metadata)
        wrong = random.random(size) < 0.1 + 0.25 * (table["column7"] == "v0")
        logits = np.eye(10)[(labels + wrong) % 10][:PEER_IMAGES]
        for name in "abcd":
            ws.add_run(name, "timed", image_ids=ids[:PEER_IMAGES], classes=list(_names(np.arange(10))), logits=logits)
        names = iter("abc")
        bench.row(
            predictions=PEER_IMAGES,
            columns=columns,
            python_seconds=seconds(lambda ws=ws, names=names: ws.slices(next(names)), 3),  # type: ignore[misc]
            command_seconds=command(ws, "slices", "d")[0],
        )
