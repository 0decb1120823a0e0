"""The job that fits a linear head for every encoder, imbalance, remedy and seed."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import polars as pl

from workbench import defaults, limits, progress
from workbench.arrays import Integers
from workbench.features.encoders import Encoder
from workbench.pipelines.embedding.embed import Views, embed_selected, require_same_weights
from workbench.pipelines.embedding.workers import HERE, Workers
from workbench.pipelines.fitting.experiments import HeadData, load_data
from workbench.pipelines.fitting.fit import note_unconverged
from workbench.pipelines.fitting.head_requests import HeadRequest
from workbench.sampling import remedies, validation
from workbench.sampling.validation import Pool
from workbench.store import Reader, Store, datasets, runs

LOGITS_UP_TO = 100  # classes. Above it, a cell keeps its predictions and confidences only
BATCH_SECONDS, BATCH_LOGITS = 10, 2**24  # cells are stored together until either is reached


@dataclass(frozen=True)
class Group:
    """The cells that share one subset, and so are fitted together: requests that differ in the remedy alone."""

    requests: list[HeadRequest]
    rows: Integers  # of the data's pool


def fit_group(data: HeadData, group: Group) -> list[runs.Result]:
    from workbench.devices import wherever_it_fits
    from workbench.heads import linear

    started, first = time.perf_counter(), group.requests[0]
    # Ray hands over read-only vectors, which torch doesn't support, so those are copied too.
    if len(group.rows) < len(data.pool.labels) or not data.pool_vectors.flags.writeable:
        data = replace(data, pool=data.pool.take(group.rows), pool_vectors=data.pool_vectors.take(group.rows, axis=1))
    train = data.examples(first)
    if first.c is not None:  # nothing is chosen, so nothing needs validating
        train = replace(train, folds=np.full_like(train.folds, validation.ALWAYS_TRAINS))
    heads = wherever_it_fits(partial(linear.fit, train, [remedies.named(r.remedy) for r in group.requests], first.c))
    seconds = (time.perf_counter() - started) / len(heads)

    def slim(scored: runs.Scored) -> runs.Scored:
        return replace(scored, keep_logits=train.class_count <= LOGITS_UP_TO)

    results = (
        data.result(request.plan(data.pool.dataset, "sweep"), fitted, train, seconds)
        for request, fitted in zip(group.requests, heads, strict=True)
    )
    return [replace(r, test=r.test and slim(r.test), validation=r.validation and slim(r.validation)) for r in results]


def sweep(
    store: Store,
    dataset: str,
    encoders: Sequence[Encoder],
    imbalances: Sequence[str],
    remedy_names: Sequence[str],
    repeats: int = defaults.SWEEP_REPEATS,
    *,
    mirror: str = "none",
    c: float | None = None,
    workers: Workers = HERE,
) -> int:
    """Fit and store the cells that aren't stored yet, with seeds from 0. Returns how many those were."""
    encoders = list(dict.fromkeys(encoders))
    imbalances, remedy_names = list(dict.fromkeys(imbalances)), list(dict.fromkeys(remedy_names))
    limits.require_between("repeats", repeats, 1)
    size = len(encoders) * len(imbalances) * len(remedy_names) * repeats
    limits.check(size, limits.SWEEP_CELLS, "sweep cells", "Use fewer repeats, or split the sweep.")
    with store.read() as reader:
        known = datasets.get(reader, dataset)
        for encoder in encoders:
            require_same_weights(reader, encoder)
        done = set(reader.column("SELECT settings_hash FROM runs WHERE kind = 'sweep' AND dataset = ?", [dataset]))
    to_do: dict[Encoder, list[list[HeadRequest]]] = {}
    for encoder, spec, seed in product(encoders, imbalances, range(repeats)):
        cells = [HeadRequest(dataset, "linear", encoder, None, mirror, spec, name, seed, c) for name in remedy_names]
        for cell in cells:
            cell.check(known)
        if cells := [cell for cell in cells if cell.plan(known, "sweep").hash not in done]:
            to_do.setdefault(encoder, []).append(cells)
    for cell_groups in to_do.values():
        store.require_writable()
        _run(store, cell_groups, workers)
    return sum(len(cells) for cell_groups in to_do.values() for cells in cell_groups)


def _run(store: Store, cell_groups: list[list[HeadRequest]], workers: Workers) -> None:
    """One encoder's cells, on one load of the vectors that any of them needs."""
    first = cell_groups[0][0]

    def subsets(reader: Reader) -> tuple[Pool, list[Group]]:
        pool = validation.pool(reader, first.dataset)
        pool.require_two_classes()
        kept = [pool.rows_kept(cells[0].imbalance, cells[0].seed) for cells in cell_groups]
        used = np.unique(np.concatenate(kept))
        return pool.take(used), [
            Group(c, np.searchsorted(used, rows)) for c, rows in zip(cell_groups, kept, strict=True)
        ]

    def needs(reader: Reader) -> list[tuple[pl.DataFrame, Views]]:
        test = validation.test_images(reader, first.dataset)
        return [(test, first.test_views), (subsets(reader)[0].images, first.train_views)]

    embed_selected(store, first.dataset, first.encoder, needs, workers)
    with store.read() as reader:
        pool, groups = subsets(reader)
        data = load_data(reader, first, pool)
    batch: list[runs.Result] = []
    since = time.monotonic()
    with progress.bar(f"Sweeping {first.encoder.name}", sum(map(len, cell_groups)), "cells") as advance:
        for results in workers.map(fit_group, data, groups):
            note_unconverged(results)
            batch += results
            logits = sum(s.logits.size for r in batch for s in (r.test, r.validation) if s and s.logits is not None)
            if time.monotonic() - since > BATCH_SECONDS or logits > BATCH_LOGITS:
                runs.save(store, batch)
                batch, since = [], time.monotonic()
            advance(len(results))
        if batch:
            runs.save(store, batch)
