"""Label suspects beside cleanlab, suggestions beside chance, and duplicate search beside FAISS."""

import math
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from multiprocessing import get_context

import numpy as np
import psutil
import torch
from scipy.special import softmax

from benchmarks.measuring import seconds
from workbench.audit import duplicates, label_errors, neighbours
from workbench.heads import linear
from workbench.heads.matrix import Examples, unit
from workbench.sampling import remedies, thinning, validation

CPU = torch.device("cpu")
WRONG_SHARE, SEEDS = 0.05, 3
LOOKALIKES = np.array([8, 9, 6, 5, 7, 3, 2, 4, 0, 1])  # airplane and ship, cat and dog, and so on
DIMENSIONS, COPIES_SHARE, FAISS_QUERIES = 512, 0.01, 10_000


def run(bench):
    ws = bench.cifar10()
    for spec in ("none", "stairs", "longtail:100"):
        for errors in ("random", "lookalike"):
            if bench.wants(f"labels {spec} {errors}"):
                planted_errors(bench, ws, spec, errors)
    if bench.wants("suggest"):
        suggestions(bench, ws)
    if bench.wants("whole audit"):
        whole_audit(bench, ws)
    for count in (100_000, 1_000_000):
        if bench.wants(f"duplicates {count:,} vectors"):
            # A process of its own, so that the peak memory is this search's.
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                bench.row(**process.submit(duplicate_search, count).result())


def planted_errors(bench, ws, spec, errors):
    """cleanlab gets the out-of-fold probabilities of the same tuned head on the same folds, and sets the count."""
    from cleanlab.filter import find_label_issues

    train = ws.features("cifar10", "clip-b32", "train")
    classes, truth = np.unique(train.labels, return_inverse=True)
    trials = []
    for seed in range(SEEDS):
        random, rows = np.random.default_rng(seed), thinning.subset(spec, list(classes), truth, seed)
        right, wrong = truth[rows], random.random(len(rows)) < WRONG_SHARE
        other = LOOKALIKES[right] if errors == "lookalike" else (right + random.integers(1, 10, len(rows))) % 10
        labels = np.where(wrong, other, right)
        folds = validation.folds(labels, rows, np.zeros(len(rows), bool), seed, holdout=False)
        data = Examples(train.vectors[None, rows], labels, folds, len(classes))
        [plain] = linear.fit(data, [remedies.named("none")], None, CPU)
        theirs = np.flatnonzero(find_label_issues(labels, softmax(plain.validation_logits, axis=1), n_jobs=1))
        ours = np.argsort(label_errors.judge(data, train.vectors[:0], labels[:0], CPU).margins)[: len(theirs)]
        blameless_and_rare = ~wrong & (labels >= 8)
        trials.append([len(theirs), *(v[top].mean() for v in (wrong, blameless_and_rare) for top in (ours, theirs))])
    count, precision, their_precision, blamed, their_blamed = np.mean(trials, axis=0).tolist()
    bench.row(
        imbalance=spec,
        planted_errors=errors,
        flagged=round(count),
        precision=precision,
        cleanlab_precision=their_precision,
        ships_and_trucks_wrongly_blamed=round(blamed * count),
        by_cleanlab=round(their_blamed * count),
    )


def suggestions(bench, ws, count=100):
    run = ws.fit("cifar10", imbalance="stairs", remedy="none")
    for name in ("frog", "horse", "ship", "truck"):
        hits = ws.suggest(run, name, count=50_000)["withheld_label"] == name
        share, chance = hits.head(count).mean(), hits.mean()
        bench.row(suggest_on_stairs=name, top=count, found=share, chance=chance, times=share / chance)


def whole_audit(bench, ws):
    """The time from cached vectors, and how many of an exhaustive search's close pairs the cells find."""
    for name in ("clip-b32", "resnet18"):
        with ws.store.write() as transaction:
            for table in ("audits", "sketches"):
                transaction.delete(table, "dataset = ?", ["cifar10"])
        took = seconds(lambda name=name: ws.audit("cifar10", encoder=name))
        x = np.concatenate([ws.features("cifar10", name, split).vectors for split in ("train", "test")])
        queries = torch.from_numpy(x[-10_000:])
        nearest = [(block @ torch.from_numpy(x).T).topk(duplicates.NEIGHBOURS + 1) for block in queries.split(500)]
        distances, rows = 1 - torch.cat([n.values for n in nearest]), torch.cat([n.indices for n in nearest])
        close = (distances[:, 1] < duplicates.SAME_FEATURES * distances[:, -1]).numpy()
        found, _ = neighbours.nearest(x, duplicates.NEIGHBOURS, CPU)
        bench.row(
            audit_of_cifar10=name,
            seconds=took,
            leaked_test_images=ws.sql("SELECT leaked FROM audit_totals WHERE dataset = 'cifar10'").item(),
            recall_of_close_pairs=float((found[-10_000:] == rows[:, 1:2].numpy()).any(axis=1)[close].mean()),
        )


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
        search = thread.submit(duplicates.close_pairs, x, duplicates.SAME_FEATURES, CPU)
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
