"""`workbench.duckdb`: the user's copy of the record, and the way back when the record is lost."""

import logging
import re
from contextlib import closing, suppress

import duckdb
import filelock
import numpy as np
from duckdb import DuckDBPyConnection

from workbench import database, runs, schema
from workbench.errors import WorkbenchError, examples
from workbench.store import Reader, Store, check_format

log = logging.getLogger("workbench")
VECTOR_SCANS = 4

# A table is ours while it has our mark and the columns of its twin in the record.
_OBJECTS = """
    SELECT lower(name) AS name, bool_and(coalesce(starts_with(comment, $mark), false)) AS ours
    FROM (
        SELECT t.database_name, t.schema_name, t.table_name AS name,
            CASE WHEN t.sql = coalesce(twin.sql, t.sql) THEN t.comment END AS comment
        FROM duckdb_tables() AS t
        LEFT JOIN duckdb_tables() AS twin ON twin.table_name = t.table_name AND twin.database_name <> 'replica'
        UNION ALL SELECT database_name, schema_name, view_name, comment FROM duckdb_views()
        UNION ALL SELECT database_name, schema_name, function_name, comment FROM duckdb_functions()
    )
    WHERE database_name = 'replica' AND schema_name = 'main'
    GROUP BY 1
"""
_CHANGED_PARTS = """
    SELECT table_name, list(DISTINCT part) AS parts
    FROM (
        (FROM record.workbench_parts EXCEPT FROM replica.workbench_parts)
        UNION ALL
        (FROM replica.workbench_parts EXCEPT FROM record.workbench_parts)
    )
    GROUP BY table_name
"""


def sync(store: Store, *, verify: bool = False) -> str | None:
    """Bring the replica up to date in one transaction. Returns None, or why it had to stay behind.

    Only what changed is read, unless `verify` asks to look for damage and edits everywhere.
    """
    store.require_writable()
    with filelock.FileLock(store.folder / "replica.lock"), store.read() as reader:
        [workspace_id] = reader.column("SELECT workspace_id FROM workbench_format")
        runs.remove_leftovers(store, reader)
        reader.connection.execute(f"SET memory_limit = '{database.STREAMING_MEMORY}'")
        try:
            try:
                _update(store, reader, workspace_id, verify=verify)
            except _Unusable as reason:
                log.warning(f"{store.replica} {reason}. It is now {database.set_aside(store.replica).name}.")
                _update(store, reader, workspace_id)
        except (duckdb.OperationalError, duckdb.FatalException, duckdb.ResourceInUseException) as error:
            if database.is_damage(error):
                raise
            return _obstacle(error)
    return None


def restore(store: Store) -> None:
    """Rebuild the record from the replica. A record that is there is set aside, never overwritten."""
    if not store.replica.exists():
        raise WorkbenchError(f"There is no replica at {store.replica} to restore from.")
    with store.locked(writing=True):
        if store.record.exists() and _is_whole(store):
            raise WorkbenchError(f"The record {store.record} is whole, so there is nothing to restore.")
        try:
            with database.creating(store.record, store.scratch, workspace_id="") as connection:
                database.attach(connection, store.replica, "replica", writing=False)
                check_format(connection, store.root)
                ours = _objects(Reader(connection))
                filled = Reader(connection).column("SELECT DISTINCT table_name FROM workbench_parts")
                if lost := [table for table in filled if not ours.get(table)]:
                    raise WorkbenchError(
                        f"In {store.replica}, {examples(lost)} was dropped, replaced or given other columns. Undo that "
                        "or, to restore without those rows, delete that table_name from workbench_parts there."
                    )
                for table in ("workbench_parts", *schema.tables()):
                    if ours.get(table):
                        connection.execute(f"INSERT INTO draft.{table} BY NAME FROM replica.{table}")
                connection.execute(
                    "UPDATE draft.workbench_format SET workspace_id = (SELECT workspace_id FROM workbench_format)"
                )
        except duckdb.Error as error:
            raise WorkbenchError(f"Can't restore from {store.replica}: {_obstacle(error)}.") from error


class _Unusable(Exception):
    """The file in the replica's place can't be brought up to date."""


def _update(store: Store, reader: Reader, workspace_id: str, *, verify: bool = False) -> None:
    connection = reader.connection
    if not store.replica.exists():
        with database.creating(store.replica, store.scratch, workspace_id):
            pass
    try:
        database.attach(connection, store.replica, "replica", writing=True)
        objects = _objects(reader)
        marked = objects.get("workbench_format") and objects.get("workbench_parts")
        if not marked or reader.column("SELECT workspace_id FROM workbench_format") != [workspace_id]:
            _detach(connection)
            raise _Unusable("does not belong to this workspace")
        connection.begin()
        tables = _install_missing(reader, objects)
        _copy_changes(reader, tables)
        for table in sorted(tables) if verify else ():
            if _checksum(connection, f"replica.{table}") != _checksum(connection, f"record.{table}"):
                log.warning(f"The replica's {table} was edited, and is copied again.")
                connection.execute(f"DELETE FROM replica.{table}; INSERT INTO replica.{table} FROM record.{table}")
        connection.commit()
    except duckdb.Error as error:
        # Damage to the record looks the same from here, and then the replica is the one good copy.
        if database.is_damage(error) and _is_whole(store):
            _detach(connection)
            raise _Unusable("is damaged") from error
        raise


def _install_missing(reader: Reader, objects: dict[str, bool]) -> set[str]:
    """Create what the replica lacks, around the user's own objects. Returns the tables that are ours to fill."""
    taken = [d.name for d in schema.definitions() if objects.get(d.name) is False]
    blocked = set(taken)
    for d in schema.definitions():
        if d.kind != "TABLE" and any(d.uses(name) for name in blocked):
            blocked.add(d.name)
    if taken:
        log.warning(f"The replica has your own {', '.join(taken)}, so ours of that name are not updated there.")
    wanted = [d for d in schema.definitions() if d.name not in blocked]
    missing = [d for d in wanted if d.name not in objects]
    outdated = reader.column("SELECT definitions FROM workbench_format") != [schema.version()]
    schema.install(reader.connection, wanted if outdated else missing)
    if outdated:
        reader.connection.execute("UPDATE workbench_format SET definitions = ?", [schema.version()])
    for d in missing:
        reader.connection.execute("DELETE FROM workbench_parts WHERE table_name = ?", [d.name])
    return schema.tables().keys() - blocked


def _copy_changes(reader: Reader, tables: set[str]) -> None:
    execute = reader.connection.execute
    for table, parts in execute(_CHANGED_PARTS).fetchall():
        if table not in tables:
            continue
        column = schema.tables()[table].part_column
        keys = [int(part) for part in parts] if column in ("run_id", "chunk") else parts
        # The lower bound lets DuckDB skip every row group of older parts.
        changed = f"{column} >= $first AND {column} IN (SELECT unnest($keys))"
        bounds = {"first": min(keys), "keys": keys}
        execute(f"DELETE FROM replica.{table} WHERE {changed}", bounds)
        scans = [f"FROM record.{table} WHERE {changed}"]
        if column == "chunk":  # DuckDB gives a scan one thread per 122,880 rows, which as vectors are 250 MB
            spans = np.array_split(sorted(keys), min(len(keys), VECTOR_SCANS))
            scans = [f"{scans[0]} AND chunk BETWEEN {span[0]} AND {span[-1]}" for span in spans]
        execute(f"SET preserve_insertion_order = {len(scans) == 1}")
        execute(f"INSERT INTO replica.{table} BY NAME {' UNION ALL '.join(scans)}", bounds)
        listed = "workbench_parts WHERE table_name = ? AND part IN (SELECT unnest(?))"
        execute(f"DELETE FROM replica.{listed}", [table, parts])
        execute(f"INSERT INTO replica.workbench_parts FROM record.{listed}", [table, parts])


def _objects(reader: Reader) -> dict[str, bool]:
    """Whether each object in the replica is ours."""
    return dict(reader.connection.execute(_OBJECTS, {"mark": schema.MARK}).fetchall())


def _is_whole(store: Store) -> bool:
    """Whether every block of the record can be read."""
    with closing(database.connect(store.scratch, writing=True)) as connection:
        try:
            database.attach(connection, store.record, "record", writing=False)
            check_format(connection, store.root)
            for table in Reader(connection).column("SELECT table_name FROM duckdb_tables()"):
                _checksum(connection, table)
        except duckdb.Error as error:
            if database.is_damage(error):
                return False
            raise
    return True


def _checksum(connection: DuckDBPyConnection, table: str) -> object:
    """Reads every block, and DuckDB checks each for damage as it does."""
    return connection.execute(f"SELECT count(*), sum(hash(*COLUMNS(*))) FROM {table}").fetchall()


def _detach(connection: DuckDBPyConnection) -> None:
    with suppress(duckdb.TransactionException):
        connection.rollback()
    connection.execute("USE record; DETACH DATABASE IF EXISTS replica")


def _obstacle(error: duckdb.Error) -> str:
    if holder := re.search(r"(?:held|already open) in\s+(.*?\(PID \d+\))", str(error)):
        return f"it is open in {holder[1]}"
    if isinstance(error, duckdb.ResourceInUseException) and "file handle" in str(error):
        return "it is open in this Python process"
    return str(error).splitlines()[0]
