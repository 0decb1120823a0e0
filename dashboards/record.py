"""The dashboard's way into the workspace: named queries, and results that are kept until the record changes."""

from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import polars as pl

from workbench import Workspace
from workbench.analysis.report import RunReport
from workbench.store import locate
from workbench.store.queries import Queries

Stamp = tuple[Path, tuple[tuple[int, int], ...]]


def folder() -> Path:
    return locate()


def exists() -> bool:
    return workspace().store.exists()


def workspace() -> Workspace:
    return _opened(folder())


def stamp() -> Stamp:
    """Changes with every commit to the record, and costs no connection."""
    record = workspace().store.record
    states = []
    for path in (record, record.with_name(f"{record.name}.wal")):
        try:
            status = path.stat()
        except OSError:
            continue
        states.append((status.st_mtime_ns, status.st_size))
    return folder(), tuple(states)


def query(name: str, /, **values: object) -> str:
    """The statement `PAGE.NAME` from queries/PAGE.sql, with its $values written in. What is shown is what is run."""
    page, _, statement = name.partition(".")
    return Queries(Path(__file__).parent / "queries" / f"{page}.sql", rows).sql(statement, **values)


def report(run: str) -> RunReport:
    return RunReport(run, rows)


def rows(sql: str) -> pl.DataFrame:
    return _rows(sql, stamp())


def row(sql: str) -> dict[str, Any] | None:
    return next(rows(sql).iter_rows(named=True), None)


@lru_cache(maxsize=256)
def _rows(sql: str, current: Stamp) -> pl.DataFrame:
    return workspace().sql(sql)


@cache
def _opened(path: Path) -> Workspace:
    return Workspace(path)
