"""The files below a folder."""

import logging
import os
from collections import deque
from pathlib import Path

from workbench import limits
from workbench.errors import WorkbenchError, examples
from workbench.features import reading
from workbench.features.decoding import EXTENSIONS

log = logging.getLogger("workbench")
CLUTTER = frozenset(
    {
        "__macosx",
        "thumbs.db",
        "desktop.ini",
        "@eadir",
        "$recycle.bin",
        "system volume information",
        "lost+found",
        "__pycache__",
    }
)


def walk(root: Path, *, strict: bool = True) -> list[str]:
    """Every file below `root` as a relative path with `/`, without hidden files and the clutter of other programs.

    Links are followed last and each folder is read once, so it keeps its own name if it has one below `root`.
    Unless `strict`, a folder that can't be listed or lies too deep is passed over, and nothing is said.
    """
    files: list[str] = []
    repeated = []
    seen = set(map(str, root.resolve().parents))
    pending = deque([(str(root), "")])
    while pending:
        folder, prefix = pending.popleft()
        if prefix.count("/") > limits.FOLDER_DEPTH:
            if not strict:
                continue
            raise WorkbenchError(
                f"The folders in {root / prefix.partition('/')[0]} are nested deeper than the limit of "
                f"{limits.FOLDER_DEPTH}. Move the images up, or that folder out of the source."
            )
        try:
            if (real := os.path.realpath(folder)) in seen:
                repeated.append(reading.path_text(prefix[:-1]))
                continue
            seen.add(real)
            children = sorted(os.scandir(folder), key=lambda child: child.name)
            for child in (child for child in children if not is_clutter(child.name)):
                if child.is_symlink() and os.path.isdir(child):  # noqa: PTH112
                    pending.append((child.path, f"{prefix}{child.name}/"))
                elif child.is_symlink() or child.is_file():  # a broken link is reported when it is read
                    files.append(reading.path_text(prefix + child.name))
                elif child.is_dir():
                    pending.appendleft((child.path, f"{prefix}{child.name}/"))
        except OSError as error:
            if strict:
                raise WorkbenchError(f"Can't list {folder}: {error.strerror}.") from error
    if repeated and strict:
        log.info(f"Passed over links to folders that are read already, or that hold the source: {examples(repeated)}.")
    return sorted(files)


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.casefold() in CLUTTER


def is_utf8(name: str) -> bool:
    return name.isascii() or name == name.encode(errors="replace").decode()


def is_image(file: str) -> bool:
    return file[file.rfind(".") :].lower() in EXTENSIONS
