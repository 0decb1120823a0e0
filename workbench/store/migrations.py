"""From each released format to the next.

A new table, view or macro needs no step: every file takes today's definitions. A step is for changing a released table
or its rows. All steps that a file lacks are one transaction, so a kill leaves it wholly in its old format.
"""

import json
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import safetensors
from duckdb import DuckDBPyConnection

from workbench import digests
from workbench.errors import WorkbenchError
from workbench.store import database, schema
from workbench.store.folder import Folder
from workbench.store.transactions import Reader, Transaction

ZEROED = bytes(64)  # how a file ends whose last block never reached the disk


@dataclass(frozen=True)
class Change:
    """What a step does to one table."""

    before: str  # its columns until then. In the replica, a table with other columns is the user's, and is left alone
    alteration: str = ""  # SQL that gives it the shape in sql/, with the columns in the same order


@dataclass(frozen=True)
class Migration:
    tables: Mapping[str, Change]  # every released table whose columns or rows it changes
    fill: Callable[[Transaction, Folder], None]  # changes rows, once all tables have today's shape


def _checksum(weights: Path) -> str | None:
    """None for a file that may be damaged already, so that the right one can still be put back."""
    with suppress(OSError, safetensors.SafetensorError):
        safetensors.deserialize(data := weights.read_bytes())
        return None if data.endswith(ZEROED) else digests.of_bytes(data)
    return None


def _fill_format_2(transaction: Transaction, folder: Folder) -> None:
    """Images are due a check, weights get a checksum, and the prior slider's setting gets a key of its own."""
    seen = "SELECT image_hash FROM images UNION SELECT image_hash FROM embeddings UNION SELECT image_hash FROM sketches"
    transaction.insert("unchecked_images", transaction.sql(seen).with_columns(chunk=1))
    runs = transaction.sql("FROM runs ORDER BY run_id")
    paths = [file and folder.weights / Path(file).name for file in runs["weights_file"]]
    hashes = [_checksum(path) if path else None for path in paths]
    configs = runs["config"].to_list()
    for row, config in enumerate(map(json.loads, configs)):
        if (correction := config.get("correction", {})).get("toward") == "balance":
            correction.update(balance=correction["strength"], strength=1.0)
            configs[row] = json.dumps(config, ensure_ascii=False)
    transaction.delete("runs", "true", [])
    transaction.insert(
        "runs", runs.with_columns(weights_hash=pl.Series(hashes, dtype=pl.String), config=pl.Series(configs))
    )


MIGRATIONS = {  # by the format that they lead to
    2: Migration(
        {
            "runs": Change(
                "run dataset revision kind model encoder imbalance remedy seed config seconds created_at named_by_user "
                "settings_hash test_images_hash weights_file run_id",
                "ALTER TABLE runs ADD COLUMN weights_hash VARCHAR",
            ),
            "source_options": Change(
                "dataset image_limit label_column",
                "ALTER TABLE source_options ADD COLUMN pattern VARCHAR;"
                "ALTER TABLE source_options ADD COLUMN unlisted BOOLEAN;"
                "ALTER TABLE source_options ADD COLUMN vectors VARCHAR",
            ),
        },
        _fill_format_2,
    ),
}
_building = threading.Lock()


def format_of(connection: DuckDBPyConnection, folder: Folder) -> int:
    """The format of the file in use. Fails on one that is newer than this version."""
    found: int = Reader(connection).column("SELECT format FROM workbench_format")[0]
    if found > schema.FORMAT:
        raise WorkbenchError(
            f"The workspace at {folder.root} has format {found}, and this version reads up to {schema.FORMAT}. "
            "Nothing was changed. Upgrade feature-workbench to open it."
        )
    return found


def is_current(connection: DuckDBPyConnection) -> bool:
    """Whether the file in use has today's format and definitions."""
    stored = connection.execute("SELECT format, definitions FROM workbench_format").fetchall()
    return stored == [(schema.FORMAT, schema.version())]


def pending(found: int) -> list[Migration]:
    return [MIGRATIONS[number] for number in range(found + 1, schema.FORMAT + 1)]


def columns_in(found: int) -> dict[str, list[str]]:
    """The columns that a format gave the tables which have changed since."""
    return {name: change.before.split() for step in reversed(pending(found)) for name, change in step.tables.items()}


def alter(connection: DuckDBPyConnection, found: int, tables: set[str]) -> None:
    """Give these tables, of the file in use and in the format `found`, today's shape."""
    for step in pending(found):
        for name, change in step.tables.items():
            if name in tables and change.alteration:
                connection.execute(change.alteration)


def upgrade(connection: DuckDBPyConnection, folder: Folder, elsewhere: frozenset[str] = frozenset()) -> None:
    """Bring the file in use to today's format and definitions, without creating the tables that are `elsewhere`."""
    if is_current(connection):
        return
    found = format_of(connection, folder)
    connection.begin()
    transaction = Transaction(connection)
    alter(connection, found, _tables(transaction))
    schema.install(connection, [d for d in schema.definitions() if d.name not in elsewhere])
    for step in pending(found):
        step.fill(transaction, folder)
    schema.mark_current(connection)
    transaction.commit()


def attach_overlay(connection: DuckDBPyConnection, folder: Folder, path: Path) -> None:
    """Let a read-only record answer as if it were migrated, by putting a small file in front of it.

    That file, which is made on first use, has today's views and macros and migrated copies of the tables that change.
    """
    front = "SET search_path = 'overlay.main,record.main'"
    with _building:
        if not path.exists():
            present = _tables(Reader(connection))
            copied = {name for name in present if name.startswith("workbench_")}
            copied |= present & columns_in(format_of(connection, folder)).keys()
            database.attach(connection, draft := path.with_suffix(".draft"), "overlay", writing=True)
            for name in copied:
                connection.execute(f"CREATE OR REPLACE TABLE {name} AS FROM record.{name}")
            connection.execute(front)
            upgrade(connection, folder, frozenset(present - copied))
            connection.execute("USE record; DETACH overlay")
            draft.rename(path)
    database.attach(connection, path, "overlay", writing=False)
    connection.execute(front)


def has_overlay(reader: Reader) -> bool:
    return reader.column("SELECT current_database()") == ["overlay"]


def _tables(reader: Reader) -> set[str]:
    return set(reader.column("SELECT table_name FROM duckdb_tables() WHERE database_name = current_database()"))
