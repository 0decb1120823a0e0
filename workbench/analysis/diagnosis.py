"""Why a class is weak: the prior, too few images or the features, each with its evidence."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from workbench.arrays import Floats, Mask
from workbench.heads.matrix import Examples
from workbench.sampling import validation
from workbench.store import Reader, Store, datasets, runs, vectors
from workbench.store.runs import StoredRun

if TYPE_CHECKING:
    from workbench.analysis.learning_curves import Point

WEAK_BELOW = 0.9  # recall. A class is also weak if it surely has over twice the median class's errors, and 5 %
Z = 1.645  # a one-sided 95 % test that recall rose
SMALLEST_GAIN = 0.01
CONFUSION_FROM = 0.03  # of a class's images, at the lower end of its interval
FEWEST_CONFUSED = 5  # images
CONFUSION_AMONG_ERRORS = 1 / 3
CURVE_CLASSES = 50
DOUBLINGS = 3  # confusion that this many more doublings at the last one's gain would remove is not the features'


@dataclass(frozen=True)
class _Curve:
    half_count: float
    count: float
    half_recall: float
    recall: float
    rising: bool


def diagnose(store: Store, name: str) -> bool:
    """Fill `class_diagnoses` and `learning_curves` for a run. Returns False if that was already done.

    The evidence is validation or out-of-fold predictions. A run that has none is described from its test predictions,
    which is marked, and nothing is tuned on them.
    """
    with store.read() as reader:
        run = runs.get(reader, name)
        split = "validation" if runs.has_validation(reader, run) else "test"
        if split == "test" and not run.test_images_hash:  # nothing has a label
            return False
        if reader.column("SELECT DISTINCT split FROM class_diagnoses WHERE run_id = ?", [run.run_id]) == [split]:
            return False
        evidence, overall = _evidence(reader, run, split)
        weak = evidence.filter("weak")["class"].to_list()
        among = run.classes
        if len(among) > CURVE_CLASSES:  # the weakest and their main rivals, since the cost grows with the square
            weak = weak[: CURVE_CLASSES // 2]
            among = sorted({*weak, *evidence.filter(pl.col("class").is_in(weak))["rival"].drop_nulls()})
        examples = _examples(reader, run, among) if weak and split == "validation" else None
    curves, points = _curves(run, examples, among, weak) if examples else ({}, pl.DataFrame())
    rows = [
        {key: row[key] for key in ("class", "support", "recall", "corrected_recall")}
        | {"cause": cause, "explanation": explanation, "confused_with": row["rival"] if cause == "features" else None}
        for row in evidence.iter_rows(named=True)
        for cause, explanation in (
            _causes(run, row, overall, curves.get(row["class"])) if row["weak"] else [(None, None)]
        )
    ]
    rows += _unvalidated(run, set(evidence["class"])) if split == "validation" else []
    found = pl.DataFrame(rows, infer_schema_length=None).with_columns(split=pl.lit(split))
    with store.write() as transaction:
        # Another command may have renamed or removed the run meanwhile.
        for current in transaction.column("SELECT run FROM runs WHERE run_id = ?", [run.run_id]):
            transaction.replace("class_diagnoses", found, run=current, run_id=run.run_id)
            transaction.replace("learning_curves", points, run=current, run_id=run.run_id)
    return True


def _unvalidated(run: StoredRun, validated: set[str]) -> list[dict[str, Any]]:
    """Classes with too few images to hold one out. Their count is all the evidence that there is."""
    counts = {} if run.train_counts is None else dict(zip(run.classes, run.train_counts.tolist(), strict=True))
    return [
        {
            "class": name,
            "support": 0,
            "cause": "few images",
            "explanation": f"{name} has {count} training image{'s' * (count != 1)}, too few to learn it from or to "
            "validate it on. Label more of these.",
        }
        for name, count in counts.items()
        if name not in validated and count < validation.FOLDS
    ]


def _evidence(reader: Reader, run: StoredRun, split: str) -> tuple[pl.DataFrame, dict[str, Any]]:
    """Per class, the recall before and after prior correction and the main confusion, and the overall gain."""
    arguments = {"run": run.name, "split": split}
    has_logits = reader.column(
        "SELECT logits IS NOT NULL FROM predictions_of($run, split := $split) LIMIT 1", arguments
    )
    after = "with_prior($run, 1, split := $split)" if run.prior is not None and all(has_logits) else "before"
    query = (Path(__file__).parent / "evidence.sql").read_text(encoding="utf-8")
    rows = reader.sql(query.replace("{corrected}", after), arguments)
    errors = 1 - pl.col("recall")
    stands_out = (1 - pl.col("recall_high") > 2 * errors.median()) & (errors > 0.05)
    rows = rows.with_columns(weak=(pl.col("recall") < WEAK_BELOW) | stands_out)
    n, net, changed = pl.col("support"), pl.col("fixed") - pl.col("broken"), pl.col("fixed") + pl.col("broken")
    variance = (changed + 2 / pl.len() - net**2 / n) / n**2  # two imagined changes keep few images from looking certain
    overall = rows.select(gain=(net / n).mean(), error=variance.sum().sqrt() / pl.len()).row(0, named=True)
    return rows, overall | {"corrected": after != "before"}


def _examples(reader: Reader, run: StoredRun, among: list[str]) -> Examples | None:
    """What a trained head learned these classes from, if that is still the data set's content."""
    if run.encoder is None or run.imbalance is None or run.revision != datasets.get(reader, run.dataset).revision:
        return None
    pool = validation.pool(reader, run.dataset)
    pool = pool.take(pool.rows_kept(run.imbalance, run.seed or 0))
    if len(vectors.lacking(reader, run.encoder, pool.images, mirrored=False)):
        return None
    kept = pool.images["label"].is_in(among).to_numpy()
    images = pool.images.filter(kept)
    found = vectors.load(reader, run.dataset, run.encoder, images)
    return Examples(found, validation.positions(images["label"], among), pool.folds(run.seed or 0)[kept], len(among))


def _curves(
    run: StoredRun, examples: Examples, among: list[str], weak: list[str]
) -> tuple[dict[str, _Curve], pl.DataFrame]:
    from workbench.analysis import learning_curves
    from workbench.devices import wherever_it_fits

    positions = np.array([among.index(name) for name in weak])
    points = wherever_it_fits(partial(learning_curves.measure, examples, positions, run.config.get("C")))
    labels = examples.labels[examples.held_out]
    curves, rows = {}, []
    for name, position in zip(weak, positions, strict=True):
        own = labels == position
        if own.any():
            rows += [(name, p.fraction, p.seed, p.train_counts[position], p.correct[own].mean()) for p in points]
            curves[name] = _summarise(points, position, own)
    return curves, pl.DataFrame(rows, ["class", "fraction", "seed", "train_count", "recall"], orient="row")


def _summarise(points: "list[Point]", position: int, own: Mask) -> _Curve:
    full, halves = points[0], [point for point in points if point.fraction == 0.5]
    at_half = np.mean([point.correct[own] for point in halves], axis=0)
    gains: Floats = full.correct[own] - at_half
    rising = len(gains) > 1 and gains.mean() > max(SMALLEST_GAIN, Z * gains.std(ddof=1) / np.sqrt(len(gains)))
    counts = halves[0].train_counts[position], full.train_counts[position]
    return _Curve(*counts, at_half.mean(), full.correct[own].mean(), bool(rising))


def _causes(
    run: StoredRun, row: dict[str, Any], overall: dict[str, Any], curve: _Curve | None
) -> list[tuple[str, str]]:
    name, support, recall, corrected = row["class"], row["support"], row["recall"], row["corrected_recall"]
    causes = []
    restored = row["fixed"] - row["broken"] > Z * np.sqrt(row["fixed"] + row["broken"])
    if restored and overall["gain"] > Z * overall["error"]:
        causes.append((
            "prior",
            f"The model expects {name} to be rare. Correcting the prior lifts its recall from {recall:.0%} to "
            f"{corrected:.0%}, and balanced accuracy by {100 * overall['gain']:.1f} points.",
        ))  # fmt: skip
    if curve and curve.rising:
        causes.append((
            "few images",
            f"{name} is still learning. With the prior corrected, a linear head's recall rises from "
            f"{curve.half_recall:.0%} with {curve.half_count:,.0f} images to {curve.recall:.0%} with "
            f"{curve.count:,.0f}. Label more of these.",
        ))  # fmt: skip
    confused = row["confused"] / support
    closing = DOUBLINGS * (curve.recall - curve.half_recall) if curve and curve.rising else 0
    persistent = (
        row["confused"] >= FEWEST_CONFUSED
        and row["confused_low"] > CONFUSION_FROM
        and confused >= max(CONFUSION_AMONG_ERRORS * (1 - corrected), closing)
    )
    # Without a known prior, errors toward one class could as well be the prior's.
    if persistent and overall["corrected"]:
        causes.append((
            "features",
            f"With no prior against it, {row['confused']:,} of {support:,} {name} images are still called "
            f"{row['rival']}. {_advice(run)}",
        ))  # fmt: skip
    if causes:
        return causes
    tested = (
        "Correcting the prior makes no clear gain" if overall["corrected"] else "The prior or the logits are unknown"
    )
    learning = "its learning curve doesn't clearly rise" if curve else "it has no learning curve"
    if not persistent:
        rival = "no one class clearly takes its images"
    else:
        rival = f"{row['confused']:,} of its images are called {row['rival']}"
    return [("unclear", f"The data can't tell why {name} has {recall:.0%} recall on {support:,} images. "
             f"{tested}, {learning}, and {rival}.")]  # fmt: skip


def _advice(run: StoredRun) -> str:
    if run.model == "zeroshot":
        return "The prompts don't separate the two on these features: fit a linear head, or reword the classes."
    stronger = "a larger timm model" if run.encoder == "dinov2-b" else "dinov2-b"
    return f"The features don't separate the two: try a stronger encoder, such as {stronger}, and check their labels."
