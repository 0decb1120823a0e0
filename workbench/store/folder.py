"""The files of one workspace, and the readers-writer lock that guards them."""

import itertools
import logging
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import filelock

from workbench.errors import WorkbenchError

log = logging.getLogger("workbench")

PATIENCE_SECONDS = 3
ORPHAN_SECONDS = 3600  # a younger weights file may belong to a run that is about to commit


def locate(path: str | os.PathLike[str] | None = None) -> Path:
    """The workspace's folder: `path`, else WORKBENCH_WORKSPACE, else ./workspace."""
    return Path(path or os.environ.get("WORKBENCH_WORKSPACE") or "workspace").expanduser().absolute()


class Folder:
    def __init__(self, root: Path) -> None:
        if str(root) != str(root).encode(errors="replace").decode():
            raise WorkbenchError(
                f"DuckDB needs a path in UTF-8, and {str(root)!a} is none here. Set PYTHONUTF8=1, or rename it."
            )
        self.root = root
        self.folder = root / ".store"
        self.record = self.folder / "store.duckdb"
        self.replica = root / "workbench.duckdb"
        self.lock = self.folder / "lock"
        self.weights = self.folder / "weights"
        self.frames = self.folder / "frames"  # sources that were given in memory
        self.scratch = self.folder / "scratch"

    @property
    def writable(self) -> bool:
        return all(os.access(path, os.W_OK) for path in (self.root, self.folder, self.record) if path.exists())

    def require_writable(self) -> None:
        if "?" in str(self.root):  # DuckDB takes the rest for a URL's query, and puts its log elsewhere
            raise WorkbenchError(f"DuckDB can't write below a path with '?' in it. Rename or move {self.root}.")
        if not self.writable:
            raise WorkbenchError(f"The workspace at {self.root} is read-only. Make it writable, or use a copy.")

    @contextmanager
    def locked(self, *, writing: bool) -> Iterator[None]:
        if writing:
            self.require_writable()
        elif not self.writable:  # the lock needs write access, and DuckDB's own file lock still holds
            yield
            return
        try:
            try:
                lock = self._acquire(writing)
            except (sqlite3.DatabaseError, ValueError) as error:
                if isinstance(error, sqlite3.OperationalError) and "format" not in str(error):  # not about its bytes
                    raise
                os.truncate(self.lock, 0)  # it holds nothing, and in place the locks of others stay on it
                lock = self._acquire(writing)
        except (OSError, sqlite3.Error, ValueError) as error:
            raise WorkbenchError(f"Can't use the workspace at {self.root}: {error}.") from error
        with closing(lock):
            yield

    def remove_leftovers(self, used: set[str]) -> None:
        """Delete the weights and frames whose names are not `used`, and what killed jobs left in scratch."""
        unused = [path for folder in (self.weights, self.frames) for path in folder.glob("*") if path.name not in used]
        for path in (*unused, *self.scratch.glob("*")):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > ORPHAN_SECONDS:
                    (shutil.rmtree if path.is_dir() else os.unlink)(path)

    def _acquire(self, writing: bool) -> filelock.ReadWriteLock:
        # An instance of its own makes the lock hold between threads as well as processes.
        lock = filelock.ReadWriteLock(self.lock, is_singleton=False)
        acquire = lock.acquire_write if writing else lock.acquire_read
        for attempt in itertools.count():
            with suppress(filelock.Timeout):
                acquire(PATIENCE_SECONDS)  # short waits keep Ctrl-C working
                break
            if attempt == 0:
                log.info("Waiting for another job that is using the workspace.")
        return lock
