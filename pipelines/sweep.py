"""The job that fits a linear head for every encoder, imbalance, remedy and seed."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import polars as pl

from features.encoders import Encoder
from pipelines import progress
from pipelines.embed import Views, embed_selected, require_same_weights
from pipelines.fit import Material, load_material
from pipelines.head_requests import Request
from pipelines.workers import HERE, Workers
from workbench import WorkbenchError, Workspace, datasets, limits, remedies, runs, validation
from workbench.arrays import Integers
from workbench.store import Reader
from workbench.validation import Pool

IMBALANCES = ("none", "longtail:10", "stairs", "longtail:100")
REPEATS = 3
LOGITS_UP_TO = 100  # classes. Above it, a cell keeps its predictions and confidences only
BATCH_SECONDS, BATCH_LOGITS = 10, 2**24  # cells are stored together until either is reached


@dataclass(frozen=True)
class Group:
    """The cells that share one subset, and so are fitted together: requests that differ in the remedy alone."""

    requests: list[Request]
    rows: Integers  # of the material's pool


def fit_group(material: Material, group: Group) -> list[runs.Result]:
    from workbench.devices import wherever_it_fits
    from workbench.heads import linear

    started, first = time.perf_counter(), group.requests[0]
    # Ray hands over read-only vectors, which torch doesn't support, so those are copied too.
    if len(group.rows) < len(material.pool.labels) or not material.pool_vectors.flags.writeable:
        material = replace(
            material, pool=material.pool.take(group.rows), pool_vectors=material.pool_vectors.take(group.rows, axis=1)
        )
    data = material.examples(first)
    if first.c is not None:  # nothing is chosen, so nothing needs validating
        data = replace(data, folds=np.full_like(data.folds, validation.ALWAYS_TRAINS))
    heads = wherever_it_fits(partial(linear.fit, data, [remedies.named(r.remedy) for r in group.requests], first.c))
    seconds = (time.perf_counter() - started) / len(heads)

    def slim(scored: runs.Scored) -> runs.Scored:
        return replace(scored, keep_logits=data.class_count <= LOGITS_UP_TO)

    results = (
        material.result(request.plan(material.pool.dataset, "sweep"), fitted, data, seconds)
        for request, fitted in zip(group.requests, heads, strict=True)
    )
    return [replace(r, test=slim(r.test), validation=r.validation and slim(r.validation)) for r in results]


def sweep(
    workspace: Workspace,
    dataset: str,
    encoders: Sequence[Encoder],
    imbalances: Sequence[str] = IMBALANCES,
    remedy_names: Sequence[str] = tuple(remedies.REMEDIES),
    repeats: int = REPEATS,
    *,
    mirror: str = "none",
    c: float | None = None,
    workers: Workers = HERE,
) -> int:
    """Fit and store the cells that aren't stored yet, with seeds from 0. Returns how many those were."""
    encoders = list(dict.fromkeys(encoders))
    imbalances, remedy_names = list(dict.fromkeys(imbalances)), list(dict.fromkeys(remedy_names))
    if repeats < 1:
        raise WorkbenchError(f"--repeats must be at least 1, not {repeats}.")
    size = len(encoders) * len(imbalances) * len(remedy_names) * repeats
    limits.check(size, limits.SWEEP_CELLS, "sweep cells", "Use fewer repeats, or split the sweep.")
    with workspace.store.read() as reader:
        known = datasets.get(reader, dataset)
        for encoder in encoders:
            require_same_weights(reader, encoder)
        done = set(reader.column("SELECT settings_hash FROM runs WHERE kind = 'sweep' AND dataset = ?", [dataset]))
    to_do: dict[Encoder, list[list[Request]]] = {}
    for encoder, spec, seed in product(encoders, imbalances, range(repeats)):
        cells = [Request(dataset, "linear", encoder, None, mirror, spec, name, seed, c) for name in remedy_names]
        for cell in cells:
            cell.check(known)
        if cells := [cell for cell in cells if cell.plan(known, "sweep").hash not in done]:
            to_do.setdefault(encoder, []).append(cells)
    for cell_groups in to_do.values():
        workspace.store.require_writable()
        _run(workspace, cell_groups, workers)
    return sum(len(cells) for cell_groups in to_do.values() for cells in cell_groups)


def _run(workspace: Workspace, cell_groups: list[list[Request]], workers: Workers) -> None:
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

    embed_selected(workspace, first.dataset, first.encoder, needs, workers)
    with workspace.store.read() as reader:
        pool, groups = subsets(reader)
        material = load_material(reader, first, pool)
    batch: list[runs.Result] = []
    since = time.monotonic()
    with progress.bar(f"Sweeping {first.encoder.name}", sum(map(len, cell_groups)), "cells") as advance:
        for results in workers.map(fit_group, material, groups):
            batch += results
            logits = sum(s.logits.size for r in batch for s in (r.test, r.validation) if s and s.logits is not None)
            if time.monotonic() - since > BATCH_SECONDS or logits > BATCH_LOGITS:
                runs.save(workspace.store, batch)
                batch, since = [], time.monotonic()
            advance(len(results))
        if batch:
            runs.save(workspace.store, batch)
    workspace.sync()
