"""A study's rows as requests to the jobs, one for each seed."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from features import encoders
from pipelines import head_requests, prompts, train
from pipelines.studies.files import Row, Study, located
from workbench import Workspace
from workbench.datasets import Dataset
from workbench.errors import unknown

log = logging.getLogger("workbench")


@dataclass(frozen=True)
class Task:
    study: Study
    row: Row
    request: train.Request | head_requests.Request

    def __str__(self) -> str:
        return f"{self.study.name}/{self.row.name}" + f", seed {self.request.seed}" * self.row.is_seeded


def choose(studies: Sequence[Study], names: Sequence[str], kind: str | None) -> list[tuple[Study, Row]]:
    """The rows of that kind which are named as ROW or STUDY/ROW. No names means all of them."""
    rows = [(study, row, {row.name, f"{study.name}/{row.name}"}) for study in studies for row in study.rows]
    for stranger in set(names).difference(*(aliases for _, _, aliases in rows)):
        raise unknown("row", stranger, {row.name for _, row, _ in rows})
    return [
        (study, row) for study, row, aliases in rows if kind in (None, row.kind) and (not names or aliases & set(names))
    ]


def make(workspace: Workspace, dataset: Dataset, rows: Sequence[tuple[Study, Row]], seeds: range) -> list[Task]:
    """The checked tasks, seed by seed. A row that no seed affects comes once."""
    if not dataset.mirrorable:
        log.warning(f"A mirror image of {dataset.name!r} is not of the same class, so no row uses mirrored views.")
    first = []
    for study, row in rows:
        with located(f"{study.name}.toml: row {row.name!r}"):
            label = f"{study.name}/{row.name}"
            request = _network(dataset, row, label) if row.kind == "network" else _head(workspace, dataset, row, label)
            request.check(dataset)
        first.append(Task(study, row, request))
    seeded = [
        replace(task, request=replace(task.request, seed=seed))
        for seed in seeds
        for task in first
        if task.row.is_seeded
    ]
    return [task for task in first if not task.row.is_seeded] + seeded


def _network(dataset: Dataset, row: Row, label: str) -> train.Request:
    settings: dict[str, Any] = dict(row.settings)
    settings |= {} if dataset.mirrorable else {"mirror": False, "mirror_averaging": False}
    shared: dict[str, Any] = {key: settings.pop(key) for key in ("imbalance", "remedy") if key in settings}
    recipe = train.usual_recipe(dataset, **settings)
    return train.Request(dataset.name, recipe, **shared, label=label)


def _head(workspace: Workspace, dataset: Dataset, row: Row, label: str) -> head_requests.Request:
    settings: dict[str, Any] = dict(row.settings)
    settings |= {} if dataset.mirrorable else {"mirror": "none"}
    settings["encoder"] = encoders.resolve(settings.get("encoder", encoders.DEFAULT))
    template_set = settings.pop("templates", None)
    request = head_requests.Request(dataset.name, **settings, mistake=label if row.mistake else None)
    if template_set:
        return replace(request, prompts=prompts.named(workspace, dataset.name, template_set))
    return replace(request, prompts=prompts.named(workspace, dataset.name)) if request.reads_text else request
