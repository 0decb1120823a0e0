"""The record: a private DuckDB file, used through short connections. The replica follows every result in it."""

import logging
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import filelock
import polars as pl
from duckdb import DuckDBPyConnection

from workbench import hints
from workbench.errors import WorkbenchError
from workbench.store import database, migrations, replica, schema
from workbench.store.database import Parameters
from workbench.store.folder import Folder
from workbench.store.transactions import Reader, Transaction

log = logging.getLogger("workbench")

# These fill in many steps, so the replica takes them with the next result, or when the job ends.
CACHES = frozenset({"encoders", "embeddings", "prompt_embeddings", "sketches", "file_properties"})


class Store(Folder):
    """The only way into a workspace's record. One of an older format is migrated when it is first used."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._synced = False
        self._obstacle: str | None = None
        self._overlay: tuple[int, tempfile.TemporaryDirectory[str]] | None = None

    def exists(self) -> bool:
        """True also for a replica alone. That means a lost record, which an empty one must not paper over."""
        return self.record.exists() or replica.exists(self)

    def create(self) -> None:
        """Make an empty workspace, unless there is one."""
        if not self.exists():
            with self.locked(writing=True), self._explained(writing=True):
                if not self.record.exists():
                    with database.creating(self.record, self.scratch, uuid.uuid4().hex):
                        pass

    def sql(self, query: str, parameters: Parameters = (), frames: Mapping[str, pl.DataFrame] = {}) -> pl.DataFrame:
        """The result of one query, which may name `frames`. Whatever goes wrong in it is the user's to fix."""
        if taken := [name for name in frames if any(d.name == name.lower() for d in schema.definitions())]:
            raise WorkbenchError(f"The workspace has its own {taken[0]!r}. Pass the frame under another name.")
        try:
            with self.read() as reader:
                for name, frame in frames.items():
                    reader.connection.register(name, frame)
                return reader.sql(query, parameters)
        except duckdb.Error as error:
            raise WorkbenchError(database.message(error)) from error

    @contextmanager
    def read(self, *, can_upgrade: bool = True) -> Iterator[Reader]:
        """Upgrades once at most, since another version that is running may put its own definitions back."""
        while True:
            with self._connected(writing=False) as connection:
                current = migrations.is_current(connection)
                if current or not (can_upgrade and self.writable):
                    if not current:
                        migrations.attach_overlay(connection, self, self._overlay_file())
                    yield Reader(connection)
                    return
            can_upgrade = False
            try:
                with self._connected(writing=True) as connection:
                    migrations.upgrade(connection, self)
            except WorkbenchError:  # as on a full disk. What stops reading too is raised again then
                continue
            self.sync(can_upgrade=False)

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """One transaction. Everyone else waits for it, so compute before opening it."""
        with self._connected(writing=True) as connection:
            migrations.upgrade(connection, self)
            replica.require_not_ahead(connection, self)
            connection.begin()
            transaction = Transaction(connection)
            yield transaction
            transaction.commit()
        self._synced = self._synced and not transaction.tables
        if transaction.tables - CACHES:
            self.sync()

    @contextmanager
    def job(self) -> Iterator[None]:
        """Around a job that may write. It leaves the replica up to date, even if it had nothing to store."""
        self._synced = False
        yield
        if self.writable and not self._synced:
            self.sync()

    def sync(self, *, verify: bool = False, can_upgrade: bool = True) -> bool:
        """Bring the replica up to date. If it has to stay behind, say why, once, and return False.

        Only what changed is read, unless `verify` asks to look for damage and edits everywhere.
        """
        self.require_writable()
        with self.read(can_upgrade=can_upgrade) as reader, filelock.FileLock(self.folder / "replica.lock"):
            if migrations.has_overlay(reader):
                obstacle: str | None = "the record could not be brought to this version's format"
            else:
                obstacle = replica.update(reader, self, verify=verify)
        if obstacle and obstacle != self._obstacle:
            log.warning(
                f"{self.replica} can't be updated: {obstacle}. The record is not affected. "
                f"The next job that writes, or {hints.call('sync')}, tries again."
            )
        self._obstacle, self._synced = obstacle, obstacle is None
        return self._synced

    def _overlay_file(self) -> Path:
        """Where this process keeps what a migration would change in a read-only record, until that changes."""
        stamp = self.record.stat().st_mtime_ns
        if self._overlay is None or self._overlay[0] != stamp:
            self._overlay = stamp, tempfile.TemporaryDirectory(prefix="workbench-")
        return Path(self._overlay[1].name, "overlay.duckdb")

    @contextmanager
    def _connected(self, *, writing: bool) -> Iterator[DuckDBPyConnection]:
        if not self.exists():
            fix = hints.either(
                "Make one with `workbench features`, or point to yours with --workspace.",
                "Pass `create=True` to make one.",
            )
            raise WorkbenchError(f"There is no workspace at {self.root}. {fix}")
        with self.locked(writing=writing), closing(database.connect(self.scratch, writing=writing)) as connection:
            if not self.record.exists():
                raise self._damaged("is missing")
            with self._explained(writing=writing):
                database.attach(connection, self.record, "record", writing=writing)
                connection.execute("SET VARIABLE root = ?", [str(self.root)])
                yield connection

    @contextmanager
    def _explained(self, *, writing: bool) -> Iterator[None]:
        try:
            yield
        except duckdb.Error as error:
            if database.is_damage(error):
                raise self._damaged(f"is damaged ({str(error).splitlines()[0]})") from error
            if writing and isinstance(error, duckdb.OperationalError | duckdb.FatalException):
                raise WorkbenchError(
                    f"Can't write to {self.record}: {error}. Earlier results are safe. "
                    "If the disk is full, free some space and try again."
                ) from error
            raise
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # DuckDB's answer to Ctrl-C
                raise KeyboardInterrupt from None
            raise

    def _damaged(self, state: str) -> WorkbenchError:
        return WorkbenchError(
            f"The record {self.record} {state}. Nothing was changed. "
            f"Run {hints.restore(self.root)} to rebuild it from {self.replica}."
        )
