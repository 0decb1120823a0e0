"""Writing an export so that it appears whole or not at all, and replaces nothing."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from workbench.errors import WorkbenchError, examples

PREFIX = ".export-"  # hidden, so what a killed export leaves is in nobody's way


@contextmanager
def draft(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """An empty folder to write `names` into. They move to `folder`, in order, once the block has ended well."""
    _require_free(folder, names)
    with ExitStack() as undo:
        for missing in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
            missing.mkdir(exist_ok=True)
            undo.callback(_remove_if_empty, missing)
        with tempfile.TemporaryDirectory(prefix=PREFIX, dir=folder) as scratch, ExitStack() as moves:
            yield Path(scratch)
            _require_free(folder, names)  # writing may have taken minutes
            for name in names:
                moves.callback(Path(scratch, name).rename(folder / name).rename, Path(scratch, name))
            moves.pop_all()
        undo.pop_all()


def _require_free(folder: Path, names: Sequence[str]) -> None:
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise WorkbenchError(f"{nearest} is a file or a broken link. Name a folder to export into.")
    if taken := [name for name in names if os.path.lexists(folder / name)]:
        raise WorkbenchError(f"{folder} already has {examples(taken)}. Nothing was written: name another place.")


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
