"""The dashboard's way into the workspace: named queries, and results that are kept until the record changes."""

import re
from functools import cache, lru_cache
from pathlib import Path
from string import Template
from typing import Any

import polars as pl

import workbench
from workbench import Workspace, schema
from workbench.store import Store
from workbench.workspace import locate

Stamp = tuple[Path, tuple[tuple[int, int], ...]]


def folder() -> Path:
    return locate()


def exists() -> bool:
    store = Store(folder())
    return store.record.exists() or store.replica.exists()


def workspace() -> Workspace:
    return _opened(folder())


def stamp() -> Stamp:
    """Changes with every commit to the record, and costs no connection."""
    record = Store(folder()).record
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
    return Template(_statements(page)[statement]).substitute({k: schema.literal(v) for k, v in values.items()})


def rows(sql: str) -> pl.DataFrame:
    return _rows(sql, stamp())


def row(sql: str) -> dict[str, Any] | None:
    return next(rows(sql).iter_rows(named=True), None)


@lru_cache(maxsize=256)
def _rows(sql: str, current: Stamp) -> pl.DataFrame:
    return workspace().sql(sql)


@cache
def _opened(path: Path) -> Workspace:
    return workbench.open(path)


@cache
def _statements(page: str) -> dict[str, str]:
    source = (Path(__file__).parent / "queries" / f"{page}.sql").read_text(encoding="utf-8")
    _, *parts = re.split(r"^-- name: (\w+)\n", source, flags=re.MULTILINE)
    return {name: body.strip() for name, body in zip(parts[::2], parts[1::2], strict=True)}
