"""Running SQL that a person typed: it can read the record and nothing else."""

import atexit
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import duckdb
import polars as pl

from workbench.errors import WorkbenchError
from workbench.store import database
from workbench.store.record import Store

LARGEST_RESULT_MB = 100  # of a query with limits. That is 10,000 of the longest vectors
IDLE_SECONDS = 300
_TOO_LARGE = "The query needs more memory than there is. Filter or aggregate more."
_idle: SimpleQueue[Any] = SimpleQueue()  # processes that have started, and wait for the next query


def run(store: Store, query: str, rows: int | None = None) -> pl.DataFrame:
    """The first `rows` rows of one SELECT."""
    # Most queries stream, and would only fill a larger buffer pool. The others get all that DuckDB may take.
    for memory in (f"SET memory_limit = '{database.STREAMING_MEMORY}'", "RESET memory_limit"):
        with suppress(duckdb.OutOfMemoryException, MemoryError):
            return _run(store, query, memory, rows)
    raise WorkbenchError(_TOO_LARGE)


def run_with_limits(store: Store, query: str, *, seconds: float, rows: int) -> pl.DataFrame:
    """The same in another process, which is killed after `seconds`: DuckDB can't interrupt one long function call."""
    import loky

    try:
        worker = _idle.get_nowait()
    except Empty:
        worker = loky.ProcessPoolExecutor(1, timeout=IDLE_SECONDS)
        atexit.register(worker.shutdown, kill_workers=True)
        worker.submit(Store, store.root).result()  # starting is no part of the query's time
    answer = worker.submit(_run_small, store.root, query, rows)
    try:
        with suppress(WorkbenchError):
            answer.result(seconds)
    except (TimeoutError, loky.BrokenProcessPool) as error:
        worker.shutdown(kill_workers=True)
        stopped = f"The query was stopped after {seconds:g} s. Filter or aggregate more."
        raise WorkbenchError(stopped if isinstance(error, TimeoutError) else _TOO_LARGE) from error
    _idle.put(worker)
    found: pl.DataFrame = answer.result()
    return found


def _run_small(root: Path, query: str, rows: int) -> pl.DataFrame:
    found = run(Store(root), query, rows)
    if found.estimated_size("mb") > LARGEST_RESULT_MB:
        raise WorkbenchError(f"The result is larger than the limit of {LARGEST_RESULT_MB} MB. Select less.")
    return found


def _run(store: Store, query: str, memory: str, rows: int | None) -> pl.DataFrame:
    with store.read() as reader:
        reader.connection.execute(memory)
        reader.connection.execute(
            "SET enable_external_access = false; SET autoload_known_extensions = false; SET lock_configuration = true"
        )
        try:
            # query() takes a single SELECT. A read-only database alone would still allow COPY TO.
            return reader.sql("FROM query(?)" + ("" if rows is None else f" LIMIT {rows:d}"), [query])
        except duckdb.Error as error:
            if database.is_damage(error) or isinstance(error, duckdb.OutOfMemoryException):
                raise
            raise WorkbenchError(_explain(error)) from error


def _explain(error: duckdb.Error) -> str:
    if isinstance(error, duckdb.PermissionException) or "single SELECT" in str(error):
        return "Only one SELECT on the workspace's tables can run here. To write or use files, open workbench.duckdb."
    return database.message(error)
