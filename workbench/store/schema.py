"""The tables, views and macros in `sql/`, which the record and the replica share.

Each statement follows a comment that describes it and ends at a line's last semicolon.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from workbench import digests

FORMAT = 2
# In an order in which everything comes after what it uses.
FILES = (
    "bookkeeping", "datasets", "vectors", "properties", "runs", "metrics", "predictions", "ranking", "comparisons",
    "matrices", "sweeps", "prompts", "diagnoses", "audit", "slices", "shortcuts", "training",
)  # fmt: skip
MARK = "workbench: "  # starts the COMMENT ON of everything that is ours
# The first of these that a table has divides it into the parts that the replica copies whole.
PART_COLUMNS = ("run_id", "chunk", "dataset", "encoder")

_STATEMENT = re.compile(r"((?:^-- [^\n]*\n)+)CREATE (TABLE|VIEW|MACRO) (\w+)(.*?);$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Definition:
    kind: str
    name: str
    body: str
    description: str

    @property
    def columns(self) -> list[str]:
        """A table's columns."""
        return _columns()[self.name]

    @property
    def part_column(self) -> str:
        return next(column for column in PART_COLUMNS if column in self.columns)

    @property
    def signature(self) -> str:
        """A macro's name and parameters."""
        return f"{self.name}{self.body.partition(')')[0]})"

    def uses(self, name: str) -> bool:
        return re.search(rf"(FROM |JOIN |\('){name}\b|\b{name}\(", self.body) is not None


@cache
def definitions() -> tuple[Definition, ...]:
    return tuple(
        Definition(kind, name, body, " ".join(line.removeprefix("-- ") for line in comment.splitlines()))
        for comment, kind, name, body in _STATEMENT.findall(_source())
    )


@cache
def tables() -> dict[str, Definition]:
    """The tables that hold results, without those that keep the books."""
    return {d.name: d for d in definitions() if d.kind == "TABLE" and not d.name.startswith("workbench_")}


def tables_with(column: str) -> list[str]:
    return [name for name, table in tables().items() if column in table.columns]


@cache
def version() -> str:
    """Changes with any definition, which tells a stored file to take the new ones."""
    return digests.of_values(_source())


def install(connection: DuckDBPyConnection, wanted: Iterable[Definition]) -> None:
    """Create the tables that are missing and replace the views and macros, in the database in use."""
    for d in wanted:
        create = "CREATE TABLE IF NOT EXISTS" if d.kind == "TABLE" else f"CREATE OR REPLACE {d.kind}"
        target = "MACRO TABLE" if re.search(r"\)\s+AS\s+TABLE\b", d.body) else d.kind
        connection.execute(f"{create} {d.name}{d.body}")
        connection.execute(f"COMMENT ON {target} {d.name} IS {literal(MARK + d.description)}")


def mark_current(connection: DuckDBPyConnection) -> None:
    connection.execute("UPDATE workbench_format SET format = ?, definitions = ?", [FORMAT, version()])


def literal(value: object) -> str:
    """A value as SQL text, for statements that take no bound parameters and for queries shown to people."""
    if value is None:
        return "NULL"
    if isinstance(value, bool | int | float):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    return "'" + str(value).replace("'", "''") + "'"


@cache
def _source() -> str:
    return "\n".join((Path(__file__).parent / "sql" / f"{name}.sql").read_text(encoding="utf-8") for name in FILES)


@cache
def _columns() -> dict[str, list[str]]:
    """Each table's columns, as DuckDB reads its definition."""
    with duckdb.connect() as connection:
        connection.execute("".join(f"CREATE TABLE {d.name}{d.body};" for d in definitions() if d.kind == "TABLE"))
        query = "SELECT table_name, list(column_name ORDER BY column_index) FROM duckdb_columns() GROUP BY table_name"
        return dict(connection.execute(query).fetchall())
