"""DuckDB files, opened and created the same way for the record and the replica."""

import re
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
from duckdb import DuckDBPyConnection

from workbench.errors import WorkbenchError
from workbench.store import schema

Parameters = Sequence[Any] | Mapping[str, Any]

# A checkpoint may rewrite a table's last row group, which at DuckDB's default size holds 250 MB of vectors.
ROW_GROUP_SIZE = 16_384
# For work that streams, a larger buffer pool would only keep pages that nobody reads again.
STREAMING_MEMORY = "1GB"
_NOT_IN_POLARS = re.compile(
    r"\b(INTERVAL|UNION|BIT|BIGNUM|VARIANT|GEOMETRY|TIME WITH TIME ZONE)\b|\bMAP\((?!VARCHAR|\w*INT)"
)
_DAMAGE_SIGNS = ("not a valid DuckDB", "Corrupt", "corrupt", "checksum", "Could not read enough bytes", "replaying WAL")


def connect(scratch: Path, *, writing: bool) -> DuckDBPyConnection:
    """An empty in-memory database to attach files to. It spills into `scratch` and never downloads an extension."""
    spill = scratch / f"spill-{uuid.uuid4().hex}"  # its own, since DuckDB's file names would clash between processes
    settings: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": str(spill)}
    connection = duckdb.connect(config=settings | ({"memory_limit": STREAMING_MEMORY} if writing else {}))
    connection.execute("SET python_enable_replacements = false")
    with suppress(duckdb.InvalidInputException):  # in Jupyter without ipywidgets, the bar is off and can't be set
        connection.execute("SET enable_progress_bar = false")
    return connection


def attach(connection: DuckDBPyConnection, path: Path, name: str, *, writing: bool) -> None:
    """Attach a file and make it the one in use. A new one gets the storage of DuckDB 1.x, and keeps it."""
    options = f"ROW_GROUP_SIZE {ROW_GROUP_SIZE}" if writing else "READ_ONLY"
    options += ", STORAGE_VERSION 'v1.0.0'" * (writing and not path.exists())
    connection.execute(f"ATTACH {schema.literal(path)} AS {name} (TYPE duckdb, {options}); USE {name}")


@contextmanager
def creating(path: Path, scratch: Path, workspace_id: str) -> Iterator[DuckDBPyConnection]:
    """Build a file with the whole schema in `scratch`, then rename it: a kill leaves no half-made database."""
    scratch.mkdir(parents=True, exist_ok=True)
    draft = scratch / path.name
    for leftover in (draft, _log(draft)):
        leftover.unlink(missing_ok=True)
    with closing(connect(scratch, writing=True)) as connection:
        attach(connection, draft, "draft", writing=True)
        connection.begin()
        schema.install(connection, schema.definitions())
        connection.execute(
            "INSERT INTO workbench_format VALUES (?, ?, ?)", [schema.FORMAT, workspace_id, schema.version()]
        )
        connection.commit()
        yield connection
        connection.execute("CHECKPOINT draft")
    if path.exists():
        set_aside(path)
    _log(path).unlink(missing_ok=True)
    draft.replace(path)


def set_aside(path: Path) -> Path:
    """Rename a file that can't be used, with its log, and keep it."""
    aside = path.with_name(f"{path.name}.aside-{time.time_ns()}")
    path.rename(aside)
    if _log(path).exists():
        _log(path).rename(_log(aside))
    return aside


def is_damage(error: duckdb.Error) -> bool:
    if isinstance(error, duckdb.SerializationException):
        return True
    # A failed checksum has no class of its own. Errors of other classes may quote the user's text.
    from_storage = type(error) in (duckdb.Error, duckdb.IOException, duckdb.FatalException)
    return from_storage and any(sign in str(error) for sign in _DAMAGE_SIGNS)


def is_whole(path: Path, scratch: Path) -> bool:
    """Whether every block of a file can be read."""
    with closing(connect(scratch, writing=True)) as connection:
        try:
            attach(connection, path, "checked", writing=False)
            for (table,) in connection.execute("SELECT table_name FROM duckdb_tables()").fetchall():
                checksum(connection, table)
        except duckdb.Error as error:
            if is_damage(error):
                return False
            raise
    return True


def checksum(connection: DuckDBPyConnection, table: str) -> object:
    """Reads every block, and DuckDB checks each for damage as it does."""
    return connection.execute(f"SELECT count(*), sum(hash(*COLUMNS(*))) FROM {table}").fetchall()


def frame(connection: DuckDBPyConnection, query: str, parameters: Parameters = ()) -> pl.DataFrame:
    """A query's whole result. What Polars or Python can't hold comes back as text, and sums of integers as integers."""
    # DuckDB may not notice Ctrl-C until a query ends, so this thread only waits, and passes it on.
    with ThreadPoolExecutor(1) as thread:
        answer = thread.submit(_frame, connection, query, parameters)
        try:
            while not wait([answer], timeout=0.1).done:  # Polars' signal handler would let one long wait go on
                pass
        except KeyboardInterrupt:
            connection.interrupt()
            raise
    return answer.result()


def _frame(connection: DuckDBPyConnection, query: str, parameters: Parameters) -> pl.DataFrame:
    relation = connection.sql(query, params=parameters or None)
    if relation is None:
        raise WorkbenchError("The statement gives no rows. Write a query, such as: FROM leaderboard")
    kinds = [str(kind) for kind in relation.types]
    as_text = {i for i, kind in enumerate(kinds) if _NOT_IN_POLARS.search(kind)}
    rows = _fetch(relation, as_text)
    if beyond := {
        i for i, kind in enumerate(kinds) if re.search("DATE|TIMESTAMP", kind) and not _in_calendar(rows[:, i])
    }:
        rows = _fetch(relation, as_text | beyond)
    for i in (i for i, kind in enumerate(kinds) if kind == "HUGEINT"):
        with suppress(pl.exceptions.InvalidOperationError):  # too large for 64 bits
            rows.replace_column(i, rows.to_series(i).cast(pl.Int64))
    return rows


def _fetch(relation: duckdb.DuckDBPyRelation, as_text: set[int]) -> pl.DataFrame:
    if as_text:
        names = (name.replace('"', '""') for name in relation.columns)
        relation = relation.project(
            ", ".join(f'#{i + 1}{"::VARCHAR" if i in as_text else ""} AS "{name}"' for i, name in enumerate(names))
        )
    rows: pl.DataFrame = relation.pl()
    return rows


def _in_calendar(column: pl.Series) -> bool:
    """Whether Python can hold a column's dates. DuckDB also has infinity, and years before 1 and after 9999."""
    if column.dtype == pl.Struct:
        return all(map(_in_calendar, column.struct.unnest()))
    if column.dtype in (pl.List, pl.Array):
        return _in_calendar(column.explode())
    if column.dtype not in (pl.Date, pl.Datetime):
        return True
    ticks = column.to_physical()
    try:
        pl.Series([ticks.min(), ticks.max()], dtype=ticks.dtype).to_arrow().view(column.to_arrow().type).to_pylist()
    except (OverflowError, ValueError):
        return False
    return True


def _log(path: Path) -> Path:
    return path.with_name(path.name + ".wal")


def message(error: duckdb.Error) -> str:
    """DuckDB's explanation, without its echo of the query."""
    return str(error).split("\n\nLINE ")[0].removeprefix("Invalid Input Error: ").strip()
