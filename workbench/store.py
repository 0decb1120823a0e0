"""The record: a private DuckDB file, used through short connections under one readers-writer lock."""

import itertools
import logging
import os
import sqlite3
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import filelock
import polars as pl
from duckdb import DuckDBPyConnection

from workbench import database, schema
from workbench.database import Parameters
from workbench.errors import WorkbenchError

log = logging.getLogger("workbench")
PATIENCE_SECONDS = 3


class Reader:
    """Queries that all see one state of the record."""

    def __init__(self, connection: DuckDBPyConnection) -> None:
        self.connection = connection

    def sql(self, query: str, parameters: Parameters = ()) -> pl.DataFrame:
        return database.frame(self.connection, query, parameters)

    def column(self, query: str, parameters: Parameters = ()) -> list[Any]:
        return [row[0] for row in self.connection.execute(query, parameters).fetchall()]

    def row(self, query: str, parameters: Parameters = ()) -> dict[str, Any] | None:
        rows = self.connection.execute(query, parameters).fetchall()
        return dict(zip((d[0] for d in self.connection.description), rows[0], strict=True)) if rows else None


class Transaction(Reader):
    """Changes that commit together. Each notes the parts that it touches, which is how the replica follows."""

    def __init__(self, connection: DuckDBPyConnection) -> None:
        super().__init__(connection)
        self._touched: set[tuple[str, str]] = set()

    def insert(self, table: str, rows: pl.DataFrame) -> None:
        if rows.is_empty():
            return
        self._touch(table, rows[schema.tables()[table].part_column].unique())
        self.connection.register("new_rows", rows)
        self.connection.execute(f"INSERT INTO {table} BY NAME FROM new_rows")
        self.connection.unregister("new_rows")

    def delete(self, table: str, where: str, parameters: Parameters) -> None:
        if self._touch_where(table, where, parameters):
            self.connection.execute(f"DELETE FROM {table} WHERE {where}", parameters)

    def update(self, table: str, column: str, value: object, where: str, parameters: list[Any]) -> None:
        if self._touch_where(table, where, parameters):
            self.connection.execute(f"UPDATE {table} SET {column} = ? WHERE {where}", [value, *parameters])

    def replace(self, table: str, rows: pl.DataFrame, **key: object) -> None:
        """Put `rows`, with the `key` columns added, in place of the rows that have that key."""
        self.delete(table, " AND ".join(f"{column} = ?" for column in key), list(key.values()))
        if not rows.is_empty():
            self.insert(table, rows.with_columns(pl.lit(value).alias(column) for column, value in key.items()))

    def next_part(self, table: str) -> int:
        """A run or chunk number that the table has never used."""
        query = "SELECT coalesce(max(part::INTEGER), 0) FROM workbench_parts WHERE table_name = ?"
        pending = [int(part) for name, part in self._touched if name == table]
        return int(max(self.column(query, [table]) + pending)) + 1

    def commit(self) -> None:
        if self._touched:
            self.connection.register("touched", pl.DataFrame(list(self._touched), ["table_name", "part"], orient="row"))
            self.connection.execute(
                """DELETE FROM workbench_parts AS p USING touched AS t
                   WHERE p.table_name = t.table_name AND p.part = t.part"""
            )
            self.connection.execute("INSERT INTO workbench_parts SELECT *, ? FROM touched", [uuid.uuid4().hex])
        self.connection.commit()

    def _touch_where(self, table: str, where: str, parameters: Parameters) -> bool:
        column = schema.tables()[table].part_column
        parts = self.column(f"SELECT DISTINCT {column} FROM {table} WHERE {where}", parameters)
        self._touch(table, parts)
        return bool(parts)

    def _touch(self, table: str, parts: Iterable[object]) -> None:
        self._touched.update((table, str(part)) for part in parts)


class Store:
    """The files of one workspace, and the only way into its record."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.folder = root / ".store"
        self.record = self.folder / "store.duckdb"
        self.replica = root / "workbench.duckdb"
        self.weights = self.folder / "weights"
        self.scratch = self.folder / "scratch"

    def prepare(self, *, create: bool) -> None:
        """Check that the record can be used, after creating it if asked to, and give it today's views and macros."""
        # A replica without a record means a lost record, which an empty one must not paper over.
        if not self.record.exists() and not self._has_replica():
            if not create:
                raise WorkbenchError(
                    f"There is no workspace at {self.root}. Make one with `workbench features`, "
                    "or point to yours with --workspace."
                )
            with self.locked(writing=True):
                if not self.record.exists():
                    with database.creating(self.record, self.scratch, uuid.uuid4().hex):
                        pass
        with self.read() as reader:
            current = reader.column("SELECT definitions FROM workbench_format") == [schema.version()]
        if not current and self.writable:
            with self.write() as transaction:
                schema.install(transaction.connection, schema.definitions())
                transaction.connection.execute("UPDATE workbench_format SET definitions = ?", [schema.version()])

    @contextmanager
    def read(self) -> Iterator[Reader]:
        with self._connected(writing=False) as connection:
            yield Reader(connection)

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """One transaction. Everyone else waits for it, so compute before opening it."""
        with self._connected(writing=True) as connection:
            connection.begin()
            transaction = Transaction(connection)
            yield transaction
            transaction.commit()

    @contextmanager
    def locked(self, *, writing: bool) -> Iterator[None]:
        if writing:
            self.require_writable()
        elif not self.writable:  # the lock needs write access, and DuckDB's own file lock still holds
            yield
            return
        try:
            # An instance of its own makes the lock hold between threads as well as processes.
            lock = filelock.ReadWriteLock(self.folder / "lock", is_singleton=False)
        except (OSError, sqlite3.Error) as error:
            raise WorkbenchError(f"Can't use the workspace at {self.root}: {error}.") from error
        with closing(lock):
            acquire = lock.acquire_write if writing else lock.acquire_read
            # Short waits keep Ctrl-C working.
            for attempt in itertools.count():
                with suppress(filelock.Timeout):
                    acquire(PATIENCE_SECONDS)
                    break
                if attempt == 0:
                    log.info("Waiting for another command that is using the workspace.")
            yield

    @property
    def writable(self) -> bool:
        return all(os.access(path, os.W_OK) for path in (self.root, self.folder, self.record) if path.exists())

    def require_writable(self) -> None:
        if "?" in str(self.root):  # DuckDB takes the rest for a URL's query, and puts its log elsewhere
            raise WorkbenchError(f"DuckDB can't write below a path with '?' in it. Rename or move {self.root}.")
        if not self.writable:
            raise WorkbenchError(
                f"The workspace at {self.root} is read-only. Make it writable, or copy it and pass --workspace."
            )

    @contextmanager
    def _connected(self, *, writing: bool) -> Iterator[DuckDBPyConnection]:
        with self.locked(writing=writing), closing(database.connect(self.scratch, writing=writing)) as connection:
            if not self.record.exists():
                raise self._damaged("is missing")
            try:
                database.attach(connection, self.record, "record", writing=writing)
                check_format(connection, self.root)
                yield connection
            except duckdb.Error as error:
                if database.is_damage(error):
                    raise self._damaged(f"is damaged ({str(error).splitlines()[0]})") from error
                if writing and isinstance(error, duckdb.OperationalError | duckdb.FatalException):
                    raise WorkbenchError(
                        f"Can't write to {self.record}: {error}. Earlier results are safe. "
                        "If the disk is full, free some space and run the command again."
                    ) from error
                raise

    def _has_replica(self) -> bool:
        """False also for a database of the user's own, such as the empty one that a shell makes of a new path."""
        if not self.replica.exists():
            return False
        with suppress(duckdb.Error), closing(database.connect(self.scratch, writing=False)) as connection:
            database.attach(connection, self.replica, "replica", writing=False)
            return bool(Reader(connection).column("FROM duckdb_tables() WHERE table_name = 'workbench_format'"))
        return True

    def _damaged(self, state: str) -> WorkbenchError:
        return WorkbenchError(
            f"The record {self.record} {state}. Nothing was changed. "
            f"Run `workbench restore` to rebuild it from {self.replica}."
        )


def check_format(connection: DuckDBPyConnection, root: Path) -> None:
    [(found,)] = connection.execute("SELECT format FROM workbench_format").fetchall()
    if found > schema.FORMAT:
        raise WorkbenchError(
            f"The workspace at {root} has format {found}, and this version reads up to {schema.FORMAT}. "
            "Nothing was changed. Upgrade feature-workbench to open it."
        )
