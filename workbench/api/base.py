"""What every group of methods builds on: the store, its runs and SQL."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, overload

import polars as pl

from workbench import hints
from workbench.api.results import PathLike, Run
from workbench.errors import WorkbenchError
from workbench.store import Store, locate
from workbench.store.database import Parameters
from workbench.tables import frames

Names = str | Sequence[str]  # one or several


class Base:
    def __init__(self, path: PathLike | None = None) -> None:
        """Unlike `workbench.open`, this checks nothing yet, so it also serves to `restore` a damaged workspace."""
        self.store = Store(locate(path))

    def __repr__(self) -> str:
        return f"workbench.open({str(self.store.root)!r})"

    def run(self, name: Run | str) -> Run:
        """A stored run."""
        return Run(self.store, str(name))

    def sql(self, query: str, parameters: Parameters = (), **tables: Any) -> pl.DataFrame:
        """The result of a query on the record, which is opened read-only. It sees frames under their keywords."""
        if not isinstance(parameters, Mapping):
            parameters = [each.name if isinstance(each, Run) else each for each in parameters]
        return self.store.sql(query, parameters, {name: frames.to_polars(frame) for name, frame in tables.items()})

    @contextmanager
    def _job_on(self, dataset: str) -> Iterator[None]:
        """Around a job that uses a data set's vectors or images."""
        from workbench.pipelines.embedding.embed import repair

        with self.store.job():
            repair(self.store, dataset)
            yield


@overload
def listed(option: str, names: Names) -> list[str]: ...
@overload
def listed(option: str, names: None) -> None: ...
def listed(option: str, names: Names | None) -> list[str] | None:
    if names is None:
        return None
    if not (found := [names] if isinstance(names, str) else list(dict.fromkeys(names))):
        raise WorkbenchError(f"{hints.option(option)} is empty. Name at least one, or leave it out.")
    return found
