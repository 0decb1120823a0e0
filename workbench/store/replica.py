"""`workbench.duckdb`: the user's copy of the record, with their own objects beside ours."""

import logging
import re
from contextlib import closing, suppress
from functools import cache

import duckdb
import numpy as np
from duckdb import DuckDBPyConnection

from workbench import hints
from workbench.errors import WorkbenchError
from workbench.store import database, migrations, schema
from workbench.store.folder import Folder
from workbench.store.transactions import Reader

log = logging.getLogger("workbench")

VECTOR_SCANS = 4
_warn_once = cache(log.warning)
_OBJECTS = """
    SELECT lower(name), bool_and(coalesce(starts_with(comment, $mark), false)), bool_and(like_twin)
    FROM (
        SELECT t.database_name, t.schema_name, t.table_name AS name, t.comment,
            t.sql = coalesce(twin.sql, t.sql) AS like_twin
        FROM duckdb_tables() AS t
        LEFT JOIN duckdb_tables() AS twin ON twin.table_name = t.table_name AND twin.database_name <> 'replica'
        UNION ALL SELECT database_name, schema_name, view_name, comment, true FROM duckdb_views()
        UNION ALL SELECT database_name, schema_name, function_name, comment, true FROM duckdb_functions()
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


def exists(folder: Folder) -> bool:
    """False also for a database of the user's own, such as the empty one that a shell makes of a new path."""
    if not folder.replica.exists():
        return False
    with suppress(duckdb.Error), closing(database.connect(folder.scratch, writing=False)) as connection:
        database.attach(connection, folder.replica, "replica", writing=False)
        return bool(Reader(connection).column("FROM duckdb_tables() WHERE table_name = 'workbench_format'"))
    return True


def update(reader: Reader, folder: Folder, *, verify: bool) -> str | None:
    """Copy what changed in the record, in one transaction. Returns None, or why the replica had to stay behind."""
    [workspace_id] = reader.column("SELECT workspace_id FROM workbench_format")
    reader.connection.execute(f"SET memory_limit = '{database.STREAMING_MEMORY}'")
    try:
        try:
            _update(reader, folder, workspace_id, verify=verify)
        except _Unusable as reason:
            log.warning(f"{folder.replica} {reason}. It is now {database.set_aside(folder.replica).name}.")
            _update(reader, folder, workspace_id, verify=False)
    except _Ahead:
        return _ahead(folder)
    except (duckdb.OperationalError, duckdb.FatalException, duckdb.ResourceInUseException) as error:
        if database.is_damage(error):
            raise
        return obstacle(error)
    used = "SELECT weights_file FROM record.runs UNION SELECT parse_filename(source) FROM record.datasets"
    folder.remove_leftovers(set(reader.column(used)))
    return None


def require_not_ahead(connection: DuckDBPyConnection, folder: Folder) -> None:
    """Writing to an older copy of the record would leave two files that each hold results which the other lacks."""
    if is_ahead(connection, folder):
        raise WorkbenchError(f"Nothing was stored. {folder.replica} is in the way: {_ahead(folder)}.")


def is_ahead(connection: DuckDBPyConnection, folder: Folder) -> bool:
    """Whether the replica, if it can be read now, has seen changes that the attached record hasn't."""
    try:
        database.attach(connection, folder.replica, "replica", writing=False)
        return _has_seen_more(Reader(connection))
    except duckdb.Error:
        return False
    finally:
        _detach(connection)


def objects(reader: Reader, found: int) -> dict[str, bool]:
    """Whether each object in a replica of the format `found` is ours: it has our mark and, if a table, our columns."""
    old = migrations.columns_in(found)

    def columns(table: str) -> list[str]:
        return reader.column(f"SELECT column_name FROM (DESCRIBE replica.{table})")

    return {
        name: marked and (columns(name) == old[name] if name in old else like_twin)
        for name, marked, like_twin in reader.connection.execute(_OBJECTS, {"mark": schema.MARK}).fetchall()
    }


def obstacle(error: duckdb.Error) -> str:
    if holder := re.search(r"(?:held|already open) in\s+(.*?\(PID \d+\))", str(error)):
        return f"it is open in {holder[1]}"
    if isinstance(error, duckdb.ResourceInUseException) and "file handle" in str(error):
        return "it is open in this Python process"
    return str(error).splitlines()[0]


class _Unusable(Exception):
    """The file in the replica's place can't be brought up to date."""


class _Ahead(Exception):
    """The replica is the only copy of some results."""


def _ahead(folder: Folder) -> str:
    return (
        f"it holds results that the record lacks, so an older record was put back. {hints.restore(folder.root)} takes "
        f"them into the record. To go on without them, move {folder.replica.name} out of the workspace"
    )


def _has_seen_more(reader: Reader) -> bool:
    """The record never forgets a part or a commit. Format 1 lists no commits, but its revisions only rise."""

    def more(columns: str, table: str) -> bool:
        return bool(reader.column(f"SELECT {columns} FROM replica.{table} EXCEPT SELECT {columns} FROM record.{table}"))

    if more("workspace_id", "workbench_format"):
        return False
    if more("table_name, part", "workbench_parts"):
        return True
    with suppress(duckdb.CatalogException):
        return more("version", "workbench_commits")
    with suppress(duckdb.CatalogException, duckdb.BinderException):  # the user may have dropped or changed it
        later = "FROM replica.datasets AS a JOIN record.datasets AS b USING (dataset) WHERE a.revision > b.revision"
        return bool(reader.column(later))
    return False


def _update(reader: Reader, folder: Folder, workspace_id: str, *, verify: bool) -> None:
    connection = reader.connection
    if not folder.replica.exists():
        with database.creating(folder.replica, folder.scratch, workspace_id):
            pass
    try:
        database.attach(connection, folder.replica, "replica", writing=True)
        ours = objects(reader, schema.FORMAT)
        marked = ours.get("workbench_format") and ours.get("workbench_parts")
        if not marked or reader.column("SELECT workspace_id FROM workbench_format") != [workspace_id]:
            _detach(connection)
            raise _Unusable("does not belong to this workspace")
        if _has_seen_more(reader):
            raise _Ahead
        connection.begin()
        migrations.format_of(connection, folder)
        # Each table goes by its own columns, since one that the user had changed may have missed its migration.
        for found in range(1, schema.FORMAT) if not all(ours.values()) else ():
            old = {name for name, is_ours in objects(reader, found).items() if is_ours and not ours[name]}
            migrations.alter(connection, found, old)
            ours |= dict.fromkeys(old, True)
        tables = _install_missing(reader, folder, ours)
        _copy_changes(reader, tables)
        for table in sorted(tables) if verify else ():
            if database.checksum(connection, f"replica.{table}") != database.checksum(connection, f"record.{table}"):
                log.warning(f"The replica's {table} was edited, and is copied again.")
                connection.execute(f"DELETE FROM replica.{table}; INSERT INTO replica.{table} FROM record.{table}")
        connection.commit()
    except duckdb.Error as error:
        # Damage to the record looks the same from here, and then the replica is the one good copy.
        if database.is_damage(error) and database.is_whole(folder.record, folder.scratch):
            _detach(connection)
            raise _Unusable("is damaged") from error
        raise


def _install_missing(reader: Reader, folder: Folder, ours: dict[str, bool]) -> set[str]:
    """Create what the replica lacks, around the user's own objects. Returns the tables that are ours to fill."""
    taken = [d.name for d in schema.definitions() if ours.get(d.name) is False]
    blocked = set(taken)
    for d in schema.definitions():
        if d.kind != "TABLE" and any(d.uses(name) for name in blocked):
            blocked.add(d.name)
    if taken:
        _warn_once(f"{folder.replica} has your own {', '.join(taken)}, so ours of that name are not updated there.")
    wanted = [d for d in schema.definitions() if d.name not in blocked]
    missing = [d for d in wanted if d.name not in ours]
    outdated = not migrations.is_current(reader.connection)
    schema.install(reader.connection, wanted if outdated else missing)
    if outdated:
        schema.mark_current(reader.connection)
        if taken:  # what they block keeps its old definition, and is due again once they are gone
            reader.connection.execute("UPDATE workbench_format SET definitions = 'some are outdated'")
    for d in missing:
        reader.connection.execute("DELETE FROM workbench_parts WHERE table_name = ?", [d.name])
    return schema.tables().keys() - blocked


def _copy_changes(reader: Reader, tables: set[str]) -> None:
    execute = reader.connection.execute
    execute("INSERT INTO replica.workbench_commits FROM record.workbench_commits EXCEPT FROM replica.workbench_commits")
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


def _detach(connection: DuckDBPyConnection) -> None:
    with suppress(duckdb.TransactionException):
        connection.rollback()
    connection.execute("USE record; DETACH DATABASE IF EXISTS replica")
