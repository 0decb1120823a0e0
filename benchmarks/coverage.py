"""Whether intervals and verdicts hold on small, lopsided sets, drawn from real vectors whose rest gives the truth."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from benchmarks.measuring import Bench
from benchmarks.small_sets import NO_CLASSES, bench_workspace
from workbench import Workspace
from workbench.arrays import Integers, Mask
from workbench.features import encoders
from workbench.heads.matrix import Head, unit
from workbench.pipelines.fitting import experiments
from workbench.pipelines.fitting.experiments import Experiment
from workbench.pipelines.fitting.head_requests import HeadRequest
from workbench.sampling import cross_validation, thinning
from workbench.sampling.validation import Pool

TRIALS = 100
SIZES, RAREST = (300, 900), (10, 20)  # images of a set, and of its smallest class
ENOUGH = 100  # images, for a class to leave a remainder that tells its true recall
CASES = (("clothing", "dinov2-s", "gda"), ("solar", "dinov2-s", "gda"), ("cifar10", "resnet18", "gda"))
SCORES = "WITH counts AS (FROM confusion_of('answers')) FROM scores_of('counts') ORDER BY run"
P_VALUES = """
    WITH classes AS (FROM class_changes_of('pairs'))
    SELECT balanced_p_value, p_value FROM comparison_of('classes', split := 'all')
"""


def run(bench: Bench) -> None:
    for dataset, encoder, head in CASES:
        if bench.wants(dataset):
            ws = bench.cifar10() if dataset == "cifar10" else bench_workspace(bench)
            source = experiments.prepare(ws.store, HeadRequest(dataset, head, encoders.resolve(encoder)))
            found = pl.DataFrame([_trial(ws, source, seed) for seed in range(TRIALS)])
            bench.row(data=f"{dataset}, {head} on {encoder}", trials=TRIALS, **found.mean().row(0, named=True))


def _trial(ws: Workspace, source: Experiment, seed: int) -> dict[str, Any]:
    """The run sees a random half of the dimensions, so that the other half gives an equal method."""
    random = np.random.default_rng(seed)
    whole, rest, rest_labels = _draw(source, random)
    dimensions = np.array_split(random.permutation(whole.vectors.shape[-1]), 2)
    small, twin = (replace(whole, vectors=unit(whole.vectors[..., part])) for part in dimensions)
    labels, classes = small.everything.labels, small.everything.dataset.classes
    answers, heads = _cross_validated(small)
    shuffled, _ = _cross_validated(_relabelled(small, random.permutation(labels)))
    runs = {"all": answers, "shuffled": shuffled, "test": answers.filter(fold=0)}
    named = pl.concat(rows.with_columns(run=pl.lit(name)) for name, rows in runs.items())
    on_all, by_chance, on_test = ws.sql(SCORES, answers=named).to_dicts()

    rest_vectors = unit(source.vectors[0, rest][:, dimensions[0]])
    right = [head.logits(rest_vectors).argmax(axis=1) == rest_labels for head in heads]
    recalls = np.array([np.bincount(rest_labels, each) for each in right]) / np.bincount(
        rest_labels
    )  # (folds, classes)
    half = thinning.shuffled_ranks(labels, seed + 1) % 2 == 0
    by_dimensions = _differ(ws, answers, _cross_validated(twin)[0])
    by_images = _differ(ws, _cross_validated(small, half)[0], _cross_validated(small, ~half)[0])
    return {
        "balanced_covered": _covers(on_all, "balanced_accuracy", recalls[0].mean()),
        "accuracy_covered": _covers(on_all, "accuracy", recalls[0, labels].mean()),
        "accuracy_of_all_folds_covered": _covers(on_all, "accuracy", recalls[:, labels].mean()),
        "balanced_width_to_test": _width(on_all, "balanced_accuracy") / _width(on_test, "balanced_accuracy"),
        "accuracy_width_to_test": _width(on_all, "accuracy") / _width(on_test, "accuracy"),
        "dimension_halves_differ": by_dimensions[0],
        "image_halves_differ": by_images[0],
        "dimension_halves_differ_in_accuracy": by_dimensions[1],
        "image_halves_differ_in_accuracy": by_images[1],
        "shuffled": by_chance["balanced_accuracy"],
        "chance": 1 / len(classes),
        "shuffled_above_chance": by_chance["balanced_accuracy_low"] > 1 / len(classes),
    }


def _draw(source: Experiment, random: np.random.Generator) -> tuple[Experiment, Integers, Integers]:
    """A set whose classes shrink geometrically in a random order, and the rows and labels of the remainder."""
    pool = source.everything
    kept = [i for i, name in enumerate(pool.dataset.classes) if pool.counts[i] >= ENOUGH and name not in NO_CLASSES]
    position = np.full(len(pool.counts), -1)
    position[kept] = range(len(kept))
    total, rarest = (random.integers(low, high + 1) for low, high in (SIZES, RAREST))
    tails = rarest * np.geomspace(1, 100, 500)[:, None] ** random.permutation(np.linspace(0, 1, len(kept)))
    tails = np.minimum(tails, pool.counts[kept] // 2).round()
    sizes = tails[np.abs(tails.sum(axis=1) - total).argmin()]
    labels, ranks = position[pool.labels], thinning.shuffled_ranks(pool.labels, int(random.integers(2**31)))
    rows, rest = (np.flatnonzero((labels >= 0) & ((ranks < sizes[labels]) == drawn)) for drawn in (True, False))
    dataset = replace(pool.dataset, classes=[pool.dataset.classes[i] for i in kept])
    small = replace(source, everything=Pool(dataset, pool.images[rows], labels[rows]), vectors=source.vectors[:, rows])
    return _relabelled(small, labels[rows]), rest, labels[rest]


def _relabelled(experiment: Experiment, labels: Integers) -> Experiment:
    """With these labels, and a fifth of each class as the test split."""
    pool = experiment.everything
    is_test = thinning.shuffled_ranks(labels, 0) < np.round(np.bincount(labels) / cross_validation.FOLDS)[labels]
    images = pool.images.with_columns(
        label=pl.Series(pool.dataset.classes).gather(labels), split=pl.Series(np.where(is_test, "test", "train"))
    )
    return replace(experiment, everything=Pool(pool.dataset, images, labels))


def _cross_validated(experiment: Experiment, may_train: Mask | None = None) -> tuple[pl.DataFrame, list[Head]]:
    """Every image's held-out prediction, and each fold's head. The first, of the test split, is the run's own."""
    pool = experiment.everything
    is_test = (pool.images["split"] == "test").to_numpy()
    answers, heads = [], []
    for fold, trains, scored in [(0, *map(np.flatnonzero, (~is_test, is_test))), *cross_validation.other_folds(pool)]:
        result = experiment.trial(trains if may_train is None else trains[may_train[trains]], scored)
        assert result.test and result.test.logits is not None and result.weights
        predicted = pl.Series(pool.dataset.classes).gather(result.test.logits.argmax(axis=1))
        answers.append(result.test.images.select("image_id", "label", predicted=predicted, fold=fold))
        heads.append(Head(**result.weights))
    return pl.concat(answers), heads


def _differ(ws: Workspace, a: pl.DataFrame, b: pl.DataFrame) -> list[bool]:
    """Whether the verdict, which is on balanced accuracy, tells two runs apart, and whether plain accuracy does."""
    pairs = a.select("label", predicted_a="predicted", predicted_b=b["predicted"])
    return [p_value < 0.05 for p_value in ws.sql(P_VALUES, pairs=pairs).row(0)]


def _covers(scores: dict[str, Any], measure: str, truth: float) -> bool:
    return bool(scores[f"{measure}_low"] <= truth <= scores[f"{measure}_high"])


def _width(scores: dict[str, Any], measure: str) -> float:
    return float(scores[f"{measure}_high"] - scores[f"{measure}_low"])
