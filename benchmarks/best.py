"""The head `best` beside the single heads, from one label a class to all of CIFAR-10, and how long it takes."""

from dataclasses import replace

import numpy as np
import polars as pl
from sklearn.metrics import balanced_accuracy_score

from benchmarks.measuring import Bench, command
from benchmarks.small_sets import NO_CLASSES, bench_workspace
from workbench import Workspace
from workbench.arrays import Integers
from workbench.pipelines.embedding import choice
from workbench.pipelines.fitting import best, experiments
from workbench.pipelines.fitting.head_requests import HeadRequest
from workbench.sampling import thinning

JOINED = "clip-b32+dinov2-s"
HEADS = {
    "zero-shot": ("zeroshot", "clip-b32"),
    "CLIP linear": ("linear", "clip-b32"),
    "CLIP gda": ("gda", "clip-b32"),
    "DINOv2 linear": ("linear", "dinov2-s"),
    "best": ("best", JOINED),
}
# Training images: a number is drawn in the data's shares, and shots:N takes N of each class.
DRAWS = {
    "clothing": ("shots:1", 34, "shots:4", 300, 700, 1400),
    "solar": ("shots:5", 300, 1400),
    "photos": ("shots:1", "shots:4", 150),
    "cifar10": ("shots:1", "shots:4", 300),
}
SEEDS = range(100, 105)  # tuning drew others


def run(bench: Bench) -> None:
    if bench.wants("small"):
        ws = bench_workspace(bench)
        ws.add("clothing", drop_class=NO_CLASSES)
        for dataset in ("clothing", "solar", "photos"):
            _few_labels(bench, ws, dataset)
    if bench.wants("time"):
        ws = bench_workspace(bench)
        ws.add(bench.data / "clothing", name="timed", drop_class=NO_CLASSES, limit=2000)
        ws.fit("timed", head="zeroshot")
        _timed(bench, ws, "timed", "none")
    if bench.wants("cifar10"):
        ws = bench.cifar10()
        _few_labels(bench, ws, "cifar10")
        for imbalance in ("none", "stairs", "longtail:100"):
            _timed(bench, ws, "cifar10", imbalance, "--encoder", JOINED)
    if bench.wants("dinov2-b"):
        ws = bench.cifar10()
        ws.fit("cifar10", encoder="dinov2-b", imbalance="stairs")
        _timed(bench, ws, "cifar10", "stairs")


def _few_labels(bench: Bench, ws: Workspace, dataset: str) -> None:
    prepared = {}
    for name, (head, encoder) in HEADS.items():
        request = HeadRequest(dataset, head, choice.named(ws.store, encoder))
        request = replace(best.with_what_is_there(ws.store, request), mirror="none") if head == "best" else request
        prepared[name] = experiments.prepare(ws.store, request.settled(ws.store))
    labels = prepared["best"].everything.labels
    for size in DRAWS[dataset]:
        scores: dict[str, list[float]] = {name: [] for name in HEADS}
        for seed in SEEDS:
            trains, scored = _draw(labels, size, seed)
            for name, experiment in prepared.items():
                predicted = experiment.trial(trains, scored).test.logits.argmax(axis=1)
                scores[name].append(100 * balanced_accuracy_score(labels[scored], predicted))
        means = {name: np.mean(each) for name, each in scores.items()}
        fewer = 1 - (100 - means["best"]) / (100 - means["CLIP linear"])
        bench.row(data=dataset, labels=size, **{n: f"{m:.1f}" for n, m in means.items()}, fewer_errors=f"{fewer:.0%}")


def _draw(labels: Integers, size: int | str, seed: int) -> tuple[Integers, Integers]:
    """Training rows, from two thirds of each class, and up to 500 of each class's other rows."""
    ranks, counts = thinning.shuffled_ranks(labels, seed), np.bincount(labels)
    if isinstance(size, str):
        wanted = np.full_like(counts, int(size.removeprefix("shots:")))
    else:
        drawn = np.random.default_rng(seed).choice(labels, size, replace=False)
        wanted = np.bincount(drawn, minlength=len(counts))
    wanted = np.minimum(wanted, 2 * counts // 3)[labels]
    return np.flatnonzero(ranks < wanted), np.flatnonzero((ranks >= wanted) & (ranks < wanted + 500))


def _timed(bench: Bench, ws: Workspace, dataset: str, imbalance: str, *options: str) -> None:
    arguments = "--head", "best", "--imbalance", imbalance, "--name", "timed", "--replace", *options
    seconds, peak = command(ws, "fit", dataset, *arguments)
    row = ws.sql("FROM leading_scores").filter(pl.col("run") == "timed").row(0, named=True)
    score = f"{100 * row['balanced_accuracy']:.2f}"
    bench.row(data=dataset, imbalance=imbalance, encoder=row["encoder"], balanced=score, seconds=seconds, peak_MB=peak)
