"""The tables, views and macros in `sql/`, which the record and the replica share.

Files are read in name order. Each statement follows a comment that describes it and ends at a line's last semicolon.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from duckdb import DuckDBPyConnection

from workbench import digests

FORMAT = 1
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
        return re.findall(r'^    "?(\w+)"? [A-Z]', self.body, re.MULTILINE)

    @property
    def part_column(self) -> str:
        return next(column for column in PART_COLUMNS if column in self.columns)

    def uses(self, name: str) -> bool:
        return re.search(rf"(FROM |JOIN |\('){name}\b|\b{name}\(", self.body) is not None


@cache
def definitions() -> tuple[Definition, ...]:
    files = sorted((Path(__file__).parent / "sql").glob("*.sql"))
    return tuple(
        Definition(kind, name, body, " ".join(line.removeprefix("-- ") for line in comment.splitlines()))
        for file in files
        for comment, kind, name, body in _STATEMENT.findall(file.read_text(encoding="utf-8"))
    )


@cache
def tables() -> dict[str, Definition]:
    """The tables that hold results, without the two that keep the books."""
    return {d.name: d for d in definitions() if d.kind == "TABLE" and not d.name.startswith("workbench_")}


def tables_with(column: str) -> list[str]:
    return [name for name, table in tables().items() if column in table.columns]


@cache
def version() -> str:
    """Changes with any definition, which tells a stored file to take the new ones."""
    return digests.of_values([(d.name, d.body) for d in definitions()])


def install(connection: DuckDBPyConnection, wanted: Iterable[Definition]) -> None:
    """Create the tables that are missing and replace the views and macros, in the database in use."""
    for d in wanted:
        create = "CREATE TABLE IF NOT EXISTS" if d.kind == "TABLE" else f"CREATE OR REPLACE {d.kind}"
        target = "MACRO TABLE" if d.kind == "MACRO" and ") AS TABLE\n" in d.body else d.kind
        connection.execute(f"{create} {d.name}{d.body}")
        connection.execute(f"COMMENT ON {target} {d.name} IS {literal(MARK + d.description)}")


def literal(value: object) -> str:
    """A value as SQL text, for statements that take no bound parameters and for queries shown to people."""
    if value is None:
        return "NULL"
    if isinstance(value, bool | int | float):
        return str(value).lower()
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    return "'" + str(value).replace("'", "''") + "'"
