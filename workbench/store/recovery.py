"""The way back when the record is lost, damaged or replaced by an older copy: rebuilding it from the replica."""

import logging
from contextlib import closing
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from workbench.errors import WorkbenchError, examples
from workbench.store import database, migrations, replica, schema
from workbench.store.folder import Folder
from workbench.store.transactions import Reader

log = logging.getLogger("workbench")


def restore(folder: Folder) -> None:
    """A record that is there is set aside, never overwritten."""
    if not folder.replica.exists():
        raise WorkbenchError(f"There is no replica at {folder.replica} to restore from.")
    with folder.locked(writing=True):
        own_runs = _runs_of_older_record(folder)
        try:
            with database.creating(folder.record, folder.scratch, workspace_id="") as connection:
                _copy(connection, folder)
        except duckdb.Error as error:
            raise WorkbenchError(f"Can't restore from {folder.replica}: {replica.obstacle(error)}.") from error
        if lost := own_runs - _runs(folder.record, folder):
            log.warning(
                f"The replica lacked these runs, which stay only in the record that was set aside in {folder.folder}: "
                f"{examples(sorted(name for name, _ in lost), most=10)}. Repeat the jobs that made them."
            )


def _runs_of_older_record(folder: Folder) -> set[tuple[str, str]]:
    """None of one that is lost or damaged. Fails if the record has all that the replica has."""
    if not (folder.record.exists() and database.is_whole(folder.record, folder.scratch)):
        return set()
    with closing(database.connect(folder.scratch, writing=False)) as connection:
        database.attach(connection, folder.record, "record", writing=False)
        migrations.format_of(connection, folder)
        if not replica.is_ahead(connection, folder):
            raise WorkbenchError(f"The record {folder.record} is whole, so there is nothing to restore.")
    return _runs(folder.record, folder)


def _runs(record: Path, folder: Folder) -> set[tuple[str, str]]:
    with closing(database.connect(folder.scratch, writing=False)) as connection:
        database.attach(connection, record, "record", writing=False)
        return set(connection.execute("SELECT run, settings_hash FROM runs").fetchall())


def _copy(connection: DuckDBPyConnection, folder: Folder) -> None:
    """The new record gets the replica's format, and is migrated like any other."""
    reader = Reader(connection)
    database.attach(connection, folder.replica, "replica", writing=False)
    found = migrations.format_of(connection, folder)
    ours = replica.objects(reader, found)
    if lost := [
        name for name in reader.column("SELECT DISTINCT table_name FROM workbench_parts") if not ours.get(name)
    ]:
        raise WorkbenchError(
            f"In {folder.replica}, {examples(lost)} was dropped, replaced or given other columns. Undo that "
            "or, to restore without those rows, delete that table_name from workbench_parts there."
        )
    shapes = dict(reader.sql("SELECT table_name, sql FROM duckdb_tables() WHERE database_name = 'replica'").rows())
    connection.execute("USE draft")
    for name in [*migrations.columns_in(found), "workbench_format"]:
        connection.execute(f"DROP TABLE {name}; {shapes[name] if ours.get(name) else ''}")
    for table in schema.definitions():
        if table.kind == "TABLE" and ours.get(table.name):
            connection.execute(f"INSERT INTO {table.name} BY NAME FROM replica.{table.name}")
    connection.execute("UPDATE workbench_format SET definitions = ''")
