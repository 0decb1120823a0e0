"""The job that runs studies: what isn't stored yet, cheapest first."""

import logging
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import polars as pl

from features import sources
from features.sources.hub import HubUnavailable
from pipelines import add, fit, main_job, train
from pipelines.networks.recipes import Diverged
from pipelines.studies.tasks import Task
from workbench import WorkbenchError, Workspace, datasets, runs
from workbench.datasets import Dataset

if TYPE_CHECKING:
    from pipelines.networks.pixels import Shelf

log = logging.getLogger("workbench")
DEFAULT_DATASET = "cifar10"
_SAME_TASK = """study = $study AND file IS NOT DISTINCT FROM $file
    AND row_name = $row_name AND row_hash = $row_hash AND seed = $seed"""


def dataset_for(workspace: Workspace, name: str | None, source: str | None) -> Dataset:
    """The source, added under that name; or the named data set; or else CIFAR-10, from the hub if it isn't here."""
    if source is not None:
        return add.add(workspace, sources.locate(source), name=name)
    with workspace.store.read() as reader:
        found = datasets.find(reader, DEFAULT_DATASET) if name is None else datasets.get(reader, name)
    try:
        return found or add.add(workspace, sources.locate(main_job.DEFAULT_SOURCE))
    except HubUnavailable as error:
        raise WorkbenchError(
            f"The workspace has no {DEFAULT_DATASET}, and the Hugging Face hub can't serve it ({error.cause}). "
            "Give a local copy with --source FOLDER (make reproduce DATA=FOLDER), or another data set with --dataset."
        ) from error


def run(workspace: Workspace, dataset: Dataset, tasks: Sequence[Task], *, dry: bool = False) -> list[Task]:
    """Estimate the time, then do the tasks. Returns those that diverged, which don't stop the others."""
    plans = [task.request.plan(dataset) for task in tasks]
    with workspace.store.read() as reader:
        stored = [runs.existing(reader, plan) for plan in plans]
    # A run that was stored just before a kill is finished here, which costs no training.
    for task, name in zip(tasks, stored, strict=True):
        if name and not _is_linked(workspace, task, name):
            if dry:
                log.info(f"{task}: stored as {name}, which joins the table without --dry-run.")
            else:
                _link(workspace, task, _do(workspace, task))
    waiting = [task for task, name in zip(tasks, stored, strict=True) if name is None]
    if not waiting:
        log.info(f"All {len(tasks):,} runs are stored already.")
        return []

    from pipelines.networks.pixels import Shelf
    from pipelines.studies import estimates
    from workbench.devices import best_device

    costs = estimates.seconds(workspace, dataset.name, waiting)
    log.info(
        f"{len(waiting):,} of {len(tasks):,} runs to do on {dataset.name}: about {_duration(sum(costs))} on this "
        f"{best_device().type.upper()} device, or less where training stops early. Ctrl-C loses at most an epoch."
    )
    ordered = _cheapest_first(waiting, costs)
    if dry:
        for task, cost in ordered:
            log.info(f"{task}: about {_duration(cost)}")
        return []
    shelf, diverged = Shelf(), []
    for number, (task, _) in enumerate(ordered, 1):
        started = time.monotonic()
        try:
            name = _do(workspace, task, shelf)
        except Diverged as error:
            log.warning(f"{task}: {error}")
            diverged.append(task)
            continue
        _link(workspace, task, name)
        workspace.sync()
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


def _do(workspace: Workspace, task: Task, shelf: "Shelf | None" = None) -> str:
    if isinstance(task.request, train.Request):
        return train.train(workspace, task.request, shelf=shelf)
    return fit.fit(workspace, task.request, test_only=task.row.mistake)


def _key(task: Task) -> dict[str, object]:
    study, row = task.study, task.row
    file = study.file and str(study.file)
    return {"study": study.name, "file": file, "row_name": row.name, "row_hash": row.hash, "seed": task.request.seed}


def _is_linked(workspace: Workspace, task: Task, name: str) -> bool:
    return not workspace.sql(
        f"FROM study_runs WHERE {_SAME_TASK} AND run = $run", _key(task) | {"run": name}
    ).is_empty()


def _link(workspace: Workspace, task: Task, name: str) -> None:
    """Make this the row's run for its seed and data set."""
    with workspace.store.write() as transaction:
        run = runs.get(transaction, name)
        earlier = f"{_SAME_TASK} AND run_id IN (SELECT run_id FROM runs WHERE dataset = $dataset)"
        transaction.delete("study_runs", earlier, _key(task) | {"dataset": run.dataset})
        row = _key(task) | {"run": name, "run_id": run.run_id}
        transaction.insert("study_runs", pl.DataFrame([row], schema_overrides={"file": pl.String}))


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
