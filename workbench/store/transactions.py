"""Queries on one state of the record, and changes to it that commit together."""

import uuid
from collections.abc import Iterable
from typing import Any

import polars as pl
from duckdb import DuckDBPyConnection

from workbench.store import database, schema
from workbench.store.database import Parameters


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

    @property
    def tables(self) -> set[str]:
        """Those that it has changed."""
        return {table for table, _ in self._touched}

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
            version = uuid.uuid4().hex
            self.connection.execute("INSERT INTO workbench_parts SELECT *, ? FROM touched", [version])
            self.connection.execute("INSERT INTO workbench_commits VALUES (?)", [version])
        self.connection.commit()

    def _touch_where(self, table: str, where: str, parameters: Parameters) -> bool:
        column = schema.tables()[table].part_column
        parts = self.column(f"SELECT DISTINCT {column} FROM {table} WHERE {where}", parameters)
        self._touch(table, parts)
        return bool(parts)

    def _touch(self, table: str, parts: Iterable[object]) -> None:
        self._touched.update((table, str(part)) for part in parts)
