"""The way back when the record is lost, damaged or replaced by an older copy: rebuilding it from the replica."""

from contextlib import closing

import duckdb
from duckdb import DuckDBPyConnection

from workbench.errors import WorkbenchError, examples
from workbench.store import database, migrations, replica, schema
from workbench.store.folder import Folder
from workbench.store.transactions import Reader


def restore(folder: Folder) -> None:
    """A record that is there is set aside, never overwritten."""
    if not folder.replica.exists():
        raise WorkbenchError(f"There is no replica at {folder.replica} to restore from.")
    with folder.locked(writing=True):
        if folder.record.exists() and database.is_whole(folder.record, folder.scratch) and not _is_older(folder):
            raise WorkbenchError(f"The record {folder.record} is whole, so there is nothing to restore.")
        try:
            with database.creating(folder.record, folder.scratch, workspace_id="") as connection:
                _copy(connection, folder)
        except duckdb.Error as error:
            raise WorkbenchError(f"Can't restore from {folder.replica}: {replica.obstacle(error)}.") from error


def _is_older(folder: Folder) -> bool:
    with closing(database.connect(folder.scratch, writing=False)) as connection:
        database.attach(connection, folder.record, "record", writing=False)
        migrations.format_of(connection, folder)
        return replica.is_ahead(connection, folder)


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
