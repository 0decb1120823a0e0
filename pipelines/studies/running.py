"""The job that runs studies: what isn't stored yet, cheapest first."""

import logging
import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import polars as pl

from workbench import hints, limits
from workbench.errors import WorkbenchError
from workbench.features import sources
from workbench.features.sources.hub import HubUnavailable
from workbench.pipelines import main_job
from workbench.pipelines.embedding.embed import repair
from workbench.pipelines.fitting import fit
from workbench.pipelines.inputs import add
from workbench.pipelines.networks import train
from workbench.pipelines.networks.recipes import Diverged
from workbench.pipelines.studies import files, results
from workbench.pipelines.studies.results import StudyResults
from workbench.pipelines.studies.tasks import Task, choose, make
from workbench.store import Store, datasets, runs
from workbench.store.datasets import Dataset

if TYPE_CHECKING:
    from workbench.pipelines.networks.pixels import PixelCache

log = logging.getLogger("workbench")
DEFAULT_DATASET = "cifar10"
_SAME_TASK = """study = $study AND file IS NOT DISTINCT FROM $file
    AND row_name = $row_name AND row_hash = $row_hash AND seed = $seed"""


def study(
    store: Store,
    name: str,
    dataset: str | None,
    source: str | os.PathLike[str] | None,
    repeats: int,
    seed: int,
    rows: Sequence[str],
    kind: str | None,
    *,
    dry: bool,
) -> StudyResults:
    limits.require_between("repeats", repeats, 1, limits.REPEATS)
    limits.require_between("seed", seed, 0, limits.SEED - repeats + 1)
    studies = files.named(name)
    chosen = choose(studies, rows, kind)
    known = _dataset(store, dataset, None if source is None else os.fspath(source))
    if not dry:
        repair(store, known.name)
        with store.read() as reader:
            known = datasets.get(reader, known.name)
    diverged = run(store, known, make(store, known, chosen, range(seed, seed + repeats)), dry=dry)
    table = pl.concat([results.table(store, each, known.name) for each in studies])
    return StudyResults(known.name, studies, table, list(map(str, diverged)))


def _dataset(store: Store, name: str | None, source: str | None) -> Dataset:
    """The source, added under that name; or the named data set; or else CIFAR-10, from the hub if it isn't here."""
    if source is not None:
        return add.add(store, sources.locate(source), name=name)
    if name is None:
        store.create()
    with store.read() as reader:
        found = datasets.find(reader, DEFAULT_DATASET) if name is None else datasets.get(reader, name)
    try:
        return found or add.add(store, sources.locate(main_job.DEFAULT_SOURCE))
    except HubUnavailable as error:
        if error.passing:
            raise
        raise WorkbenchError(
            f"The workspace has no {DEFAULT_DATASET}, and the Hugging Face hub can't serve it ({error.cause}). "
            f"Give a local copy with {hints.option('source')}{hints.either(' (make reproduce DATA=FOLDER)', '')}, "
            f"or another data set with {hints.option('dataset')}."
        ) from error


def run(store: Store, dataset: Dataset, tasks: Sequence[Task], *, dry: bool = False) -> list[Task]:
    """Estimate the time, then do the tasks. Returns those that diverged, which don't stop the others."""
    plans = [task.request.plan(dataset) for task in tasks]
    with store.read() as reader:
        stored = [runs.existing(reader, plan) for plan in plans]
    # A run that was stored just before a kill is finished here, which costs no training.
    for task, name in zip(tasks, stored, strict=True):
        if name and not _is_linked(store, task, name):
            if dry:
                log.info(f"{task}: stored as {name}, which joins the table without {hints.option('dry_run')}.")
            else:
                _link(store, task, _do(store, task))
    waiting = [task for task, name in zip(tasks, stored, strict=True) if name is None]
    if not waiting:
        log.info(f"All {len(tasks):,} runs are stored already.")
        return []

    from workbench.devices import best_device
    from workbench.pipelines.networks.pixels import PixelCache
    from workbench.pipelines.studies import estimates

    costs = estimates.seconds(store, dataset.name, waiting)
    log.info(
        f"{len(waiting):,} of {len(tasks):,} runs to do on {dataset.name}: about {_duration(sum(costs))} on this "
        f"{best_device().type.upper()} device, or less where training stops early. Ctrl-C loses at most an epoch."
    )
    ordered = _cheapest_first(waiting, costs)
    if dry:
        for task, cost in ordered:
            log.info(f"{task}: about {_duration(cost)}")
        return []
    cache, diverged = PixelCache(), []
    for number, (task, _) in enumerate(ordered, 1):
        started = time.monotonic()
        try:
            name = _do(store, task, cache)
        except Diverged as error:
            log.warning(f"{task}: {error}")
            diverged.append(task)
            continue
        _link(store, task, name)
        log.info(f"Done {number}/{len(ordered)} in {_duration(time.monotonic() - started)}: {task}.")
    return diverged


def _cheapest_first(tasks: list[Task], costs: list[float]) -> list[tuple[Task, float]]:
    """Seed by seed. A head is only cheap after the earlier ones that embed its images, so it stays behind them."""
    spent: dict[object, float] = {}
    keys = []
    for number, (task, cost) in enumerate(zip(tasks, costs, strict=True)):
        shared = (task.request.seed, getattr(task.request, "encoder", number))
        spent[shared] = spent.get(shared, 0) + cost
        keys.append((task.request.seed, spent[shared], number))
    return [(tasks[number], costs[number]) for *_, number in sorted(keys)]


def _do(store: Store, task: Task, cache: "PixelCache | None" = None) -> str:
    if isinstance(task.request, train.NetworkRequest):
        return train.train(store, task.request, cache=cache)
    return fit.fit(store, task.request, test_only=task.row.mistake)


def _key(task: Task) -> dict[str, object]:
    study, row = task.study, task.row
    file = study.file and str(study.file)
    return {"study": study.name, "file": file, "row_name": row.name, "row_hash": row.hash, "seed": task.request.seed}


def _is_linked(store: Store, task: Task, name: str) -> bool:
    return not store.sql(f"FROM study_runs WHERE {_SAME_TASK} AND run = $run", _key(task) | {"run": name}).is_empty()


def _link(store: Store, task: Task, name: str) -> None:
    """Make this the row's run for its seed and data set."""
    with store.write() as transaction:
        run = runs.get(transaction, name)
        earlier = f"{_SAME_TASK} AND run_id IN (SELECT run_id FROM runs WHERE dataset = $dataset)"
        transaction.delete("study_runs", earlier, _key(task) | {"dataset": run.dataset})
        row = _key(task) | {"run": name, "run_id": run.run_id}
        transaction.insert("study_runs", pl.DataFrame([row], schema_overrides={"file": pl.String}))


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
