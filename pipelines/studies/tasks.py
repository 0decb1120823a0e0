"""A study's rows as requests to the jobs, one for each seed."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from workbench import hints
from workbench.errors import WorkbenchError, unknown
from workbench.pipelines.embedding import choice
from workbench.pipelines.fitting import head_requests, prompts
from workbench.pipelines.networks import train
from workbench.pipelines.studies.files import Row, Study, located
from workbench.store import Store
from workbench.store.datasets import Dataset

log = logging.getLogger("workbench")

KINDS = ("network", "head")


@dataclass(frozen=True)
class Task:
    study: Study
    row: Row
    request: train.NetworkRequest | head_requests.HeadRequest

    def __str__(self) -> str:
        return f"{self.study.name}/{self.row.name}" + f", seed {self.request.seed}" * self.row.is_seeded


def choose(studies: Sequence[Study], names: Sequence[str], kind: str | None) -> list[tuple[Study, Row]]:
    """The rows of that kind which are named as ROW or STUDY/ROW. No names means all of them."""
    if kind not in (None, *KINDS):
        raise unknown("kind of row", str(kind), KINDS)
    rows = [(study, row, {row.name, f"{study.name}/{row.name}"}) for study in studies for row in study.rows]
    for stranger in set(names).difference(*(aliases for _, _, aliases in rows)):
        raise unknown("row", stranger, {row.name for _, row, _ in rows})
    named = [(study, row) for study, row, aliases in rows if not names or aliases & set(names)]
    if not (chosen := [(study, row) for study, row in named if kind in (None, row.kind)]):
        raise WorkbenchError(f"None of these rows is a {kind}. Leave out {hints.option('kind')}.")
    return chosen


def make(store: Store, dataset: Dataset, rows: Sequence[tuple[Study, Row]], seeds: range) -> list[Task]:
    """The checked tasks, seed by seed. A row that no seed affects comes once."""
    if not dataset.mirrorable:
        log.warning(f"A mirror image of {dataset.name!r} is not of the same class, so no row uses mirrored views.")
    first = []
    for study, row in rows:
        with located(f"{study.name}.toml: row {row.name!r}"):
            label = f"{study.name}/{row.name}"
            request = _network(dataset, row, label) if row.kind == "network" else _head(store, dataset, row, label)
            request.check(dataset)
        first.append(Task(study, row, request))
    seeded = [
        replace(task, request=replace(task.request, seed=seed))
        for seed in seeds
        for task in first
        if task.row.is_seeded
    ]
    return [task for task in first if not task.row.is_seeded] + seeded


def _network(dataset: Dataset, row: Row, label: str) -> train.NetworkRequest:
    settings: dict[str, Any] = dict(row.settings)
    settings |= {} if dataset.mirrorable else {"mirror": False, "mirror_averaging": False}
    shared: dict[str, Any] = {key: settings.pop(key) for key in ("imbalance", "remedy") if key in settings}
    recipe = train.usual_recipe(dataset, **settings)
    return train.NetworkRequest(dataset.name, recipe, **shared, label=label)


def _head(store: Store, dataset: Dataset, row: Row, label: str) -> head_requests.HeadRequest:
    settings: dict[str, Any] = dict(row.settings)
    settings |= {} if dataset.mirrorable else {"mirror": "none"}
    settings["encoder"] = choice.one(store, dataset.name, settings.get("encoder"))
    template_set = settings.pop("templates", None)
    request = head_requests.HeadRequest(dataset.name, **settings, mistake=label if row.mistake else None)
    if template_set:
        request = replace(request, prompts=prompts.named(store, dataset.name, template_set))
    return request.settled(store)
