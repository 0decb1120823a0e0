"""Running SQL that a person typed: it can read the record and nothing else."""

import threading
from contextlib import suppress

import duckdb
import polars as pl

from workbench.errors import WorkbenchError
from workbench.store import database
from workbench.store.record import Store


def run(store: Store, query: str, *, seconds: float | None = None, rows: int | None = None) -> pl.DataFrame:
    """The first `rows` rows of one SELECT, or an error after `seconds`."""
    # Most queries stream, and would only fill a larger buffer pool. The others get all that DuckDB may take.
    for memory in (f"SET memory_limit = '{database.STREAMING_MEMORY}'", "RESET memory_limit"):
        with suppress(duckdb.OutOfMemoryException):
            return _run(store, query, memory, seconds, rows)
    raise WorkbenchError("The query needs more memory than there is. Filter or aggregate more.")


def _run(store: Store, query: str, memory: str, seconds: float | None, rows: int | None) -> pl.DataFrame:
    with store.read() as reader:
        connection = reader.connection
        connection.execute(memory)
        connection.execute(
            "SET enable_external_access = false; SET autoload_known_extensions = false; "
            "SET python_enable_replacements = false; SET lock_configuration = true"
        )
        alarm = threading.Timer(seconds or 0, connection.interrupt)
        if seconds:
            alarm.start()
        try:
            # query() takes a single SELECT. A read-only database alone would still allow COPY TO.
            return reader.sql("FROM query(?)" + ("" if rows is None else f" LIMIT {rows:d}"), [query])
        except duckdb.InterruptException as error:
            raise WorkbenchError(f"The query was stopped after {seconds:g} s. Filter or aggregate more.") from error
        except duckdb.Error as error:
            if database.is_damage(error) or isinstance(error, duckdb.OutOfMemoryException):
                raise
            raise WorkbenchError(_explain(error)) from error
        finally:
            alarm.cancel()


def _explain(error: duckdb.Error) -> str:
    if isinstance(error, duckdb.PermissionException) or "single SELECT" in str(error):
        return "Only one SELECT on the workspace's tables can run here. To write or use files, open workbench.duckdb."
    return database.message(error)
