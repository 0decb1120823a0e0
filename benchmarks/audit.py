"""Label suspects beside cleanlab, known near copies, suggestions beside chance, and duplicate search beside FAISS.

Two parts need a file in the data folder, and are left out without it: `cifar10n.csv`, CIFAR-10N's labels as the columns
img_index and aggre_label, and ciFAIR's `duplicates_cifar10.csv`.
"""

import math
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from multiprocessing import get_context

import numpy as np
import polars as pl
import psutil
import torch

from benchmarks.label_suspects import JOINED, compared
from benchmarks.measuring import seconds
from workbench.audit import duplicates, neighbours
from workbench.heads.matrix import unit
from workbench.sampling import thinning

CPU = torch.device("cpu")
WRONG_SHARE = 0.05
LOOKALIKES = np.array([8, 9, 6, 5, 7, 3, 2, 4, 0, 1])  # airplane and ship, cat and dog, and so on
DIMENSIONS, COPIES_SHARE, FAISS_QUERIES, CLOSE = 512, 0.01, 10_000, 0.5


def run(bench):
    ws = bench.cifar10()
    for encoder in (JOINED, "clip-b32"):
        if bench.wants(f"labels human {encoder}") and (bench.data / "cifar10n.csv").exists():
            human_errors(bench, ws, encoder)
    for spec in ("none", "stairs", "longtail:100"):
        for errors in ("random", "lookalike"):
            if bench.wants(f"labels {spec} {errors}"):
                planted_errors(bench, ws, spec, errors)
    for encoder in (JOINED, "clip-b32"):
        if bench.wants(f"whole audit {encoder}"):
            whole_audit(bench, ws, encoder)
    if bench.wants("suggest"):
        suggestions(bench, ws)
    for count in (100_000, 1_000_000):
        if bench.wants(f"duplicates {count:,} vectors"):
            # A process of its own, so that the peak memory is this search's.
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                bench.row(**process.submit(duplicate_search, count).result())


def in_official_order(ws, encoder):
    train = ws.features("cifar10", encoder, "train")
    order = np.argsort([int(name.removeprefix("train/")) for name in train.image_ids])
    return train.vectors[order], *np.unique(np.asarray(train.labels)[order], return_inverse=True)


def human_errors(bench, ws, encoder):
    """The file's images alone, and if it has only some, among the others with errors drawn from its confusions."""
    x, classes, truth = in_official_order(ws, encoder)
    rows, given = pl.read_csv(bench.data / "cifar10n.csv").select("img_index", "aggre_label").to_numpy().T
    bench.row(errors="human", encoder=encoder, **compared(x[rows], given, truth[rows]))
    if len(rows) < len(x):
        labels, random = np.empty_like(truth), np.random.default_rng(0)
        for label in range(len(classes)):
            labels[truth == label] = random.choice(given[truth[rows] == label], (truth == label).sum())
        labels[rows] = given
        bench.row(errors="human, among all", encoder=encoder, **compared(x, labels, truth, scored=rows))


def planted_errors(bench, ws, spec, errors):
    x, classes, truth = in_official_order(ws, JOINED)
    random, rows = np.random.default_rng(1), thinning.subset(spec, list(classes), truth, 1)
    right, wrong = truth[rows], random.random(len(rows)) < WRONG_SHARE
    other = LOOKALIKES[right] if errors == "lookalike" else (right + random.integers(1, 10, len(rows))) % 10
    bench.row(errors=f"{errors}, {spec}", encoder=JOINED, **compared(x[rows], np.where(wrong, other, right), right))


def whole_audit(bench, ws, encoder):
    """The time from cached vectors, and how many of ciFAIR's near duplicates are listed as that very pair."""
    with ws.store.write() as transaction:
        for table in ("audits", "sketches"):
            transaction.delete(table, "dataset = ?", ["cifar10"])
    took = seconds(lambda: ws.audit("cifar10", encoder=encoder))
    found, recalls = ws.audit("cifar10", encoder=encoder), {}
    if (file := bench.data / "duplicates_cifar10.csv").exists():
        pairs = set(found.duplicates.select("image_id", "copy_of").iter_rows())
        known = pl.read_csv(file).filter(Judgment=1).select("TestID", "TrainID").rows()
        hits = np.array([(f"test/{test}", f"train/{train}") in pairs for test, train in known])
        leaked = set(found.duplicates.filter("leaks")["image_id"])
        recalls = {
            "known_pairs_found": hits.mean(),
            "of_odd_test_images": hits[[test % 2 == 1 for test, _ in known]].mean(),
            "their_test_images_found": np.mean([f"test/{test}" in leaked for test, _ in known]),
        }
    totals = {name: found.totals[name] for name in ("leaked", "suspects", "wrong_labels", "outliers")}
    bench.row(audit_of_cifar10=encoder, seconds=took, **totals, **recalls)


def suggestions(bench, ws, count=100):
    run = ws.fit("cifar10", imbalance="stairs", remedy="none")
    for name in ("frog", "horse", "ship", "truck"):
        hits = ws.suggest(run, name, count=50_000)["withheld_label"] == name
        share, chance = hits.head(count).mean(), hits.mean()
        bench.row(suggest_on_stairs=name, top=count, found=share, chance=chance, times=share / chance)


def synthetic(count):
    """Vectors in 100 loose clusters with a falling spectrum, like an encoder's. The last 1 % repeat the first."""
    random = np.random.default_rng(0)
    spectrum = (np.arange(1, DIMENSIONS + 1) ** -0.5).astype(np.float32)

    def scatter(rows):
        return unit(random.standard_normal((rows, DIMENSIONS), np.float32) * spectrum)

    centres, x = scatter(100), np.empty((count, DIMENSIONS), np.float32)
    for block in np.split(x, count // 10_000):
        block[:] = unit(centres[random.integers(0, 100, len(block))] + scatter(len(block)))
    copies = round(COPIES_SHARE * count)
    x[-copies:] = unit(x[:copies] + random.uniform(0.05, 0.4, (copies, 1)).astype(np.float32) * scatter(copies))
    return x, copies


def duplicate_search(count):
    x, copies = synthetic(count)
    peak = before = psutil.Process().memory_info().rss
    started = time.perf_counter()
    with ThreadPoolExecutor(1) as thread:
        search = thread.submit(lambda: duplicates.neighbourhoods(x, CPU).pairs(CLOSE))
        while wait([search], timeout=0.02).not_done:
            peak = max(peak, psutil.Process().memory_info().rss)
    pairs, took = search.result(), time.perf_counter() - started
    planted = (pairs.later - pairs.earlier == count - copies).sum()
    faiss_seconds, faiss_recall = faiss_search(x, copies)
    return {
        "vectors": count,
        "seconds": took,
        "recall": float(planted / copies),
        "false_pairs": int(len(pairs.later) - planted),
        "vectors_MB": x.nbytes / 1e6,
        "peak_MB_on_top": (peak - before) / 1e6,
        "FAISS_IVF_seconds_(extrapolated)": faiss_seconds,
        "FAISS_recall": faiss_recall,
    }


def faiss_search(x, copies):
    """An index with as many cells, probes and training steps. A sample of the queries is timed, and scaled up."""
    import faiss

    cells = min(math.isqrt(neighbours.PROBES * len(x)), len(x) // neighbours.SMALLEST_CELL)
    index = faiss.index_factory(DIMENSIONS, f"IVF{cells},Flat", faiss.METRIC_INNER_PRODUCT)
    index.cp.niter, index.cp.min_points_per_centroid = neighbours.TRAINING_ROUNDS, 1
    index.cp.max_points_per_centroid, index.nprobe = neighbours.TRAINING_PER_CELL, neighbours.PROBES
    building = seconds(lambda: (index.train(x), index.add(x)))
    started = time.perf_counter()
    _, rows = index.search(x[-FAISS_QUERIES:], duplicates.NEIGHBOURS + 1)
    searching = (time.perf_counter() - started) * len(x) / FAISS_QUERIES
    return building + searching, float((rows[-copies:] == np.arange(copies)[:, None]).any(axis=1).mean())
