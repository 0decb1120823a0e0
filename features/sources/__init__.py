"""Where images come from: folders, lists, the hub, the hub's Parquet layout, and the built-in digits."""

import re
from dataclasses import replace
from pathlib import Path

from features.sources import digits, folders, hub, lists, tables
from features.sources.listing import Listing, Source
from workbench import grids
from workbench.errors import WorkbenchError, unknown

__all__ = ["Listing", "Source", "locate"]


def locate(text: str, label_column: str | None = None) -> Source:
    """The source that a user means. No image is read yet: only names, sizes and times."""
    return replace(_locate(text, label_column), label_column=label_column)


def _locate(text: str, label_column: str | None) -> Source:
    path = Path(text).expanduser()
    if path.is_file():
        if path.suffix.lower() not in grids.SUFFIXES:
            raise WorkbenchError(f"{text} is a file, but not a table. Give a folder, or a list of paths and labels.")
        path = path.parent.resolve() / path.name
        return tables.from_files(path, [path], label_column) or lists.source(path, label_column)
    if text and path.is_dir():
        path = path.resolve()
        files = folders.walk(path)
        if found := tables.from_files(
            path, [path / f for f in files if f.lower().endswith(grids.PARQUET)], label_column
        ):
            return found
        if label_column is not None:
            raise WorkbenchError(f"{text} is a folder of images, which has no columns. Leave out --label-column.")
        return folders.from_files(path, files)
    if text == digits.NAME:
        return digits.source()
    mistyped = path.parent.is_dir() or path.suffix.lower() in grids.SUFFIXES
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text) and not mistyped:
        return hub.source(text, label_column)
    others = path.parent.glob("*") if path.name else ()
    beside = [str(other) for other in others if other.is_dir() or other.suffix.lower() in grids.SUFFIXES]
    fix = "A source is a folder, a list of paths and labels, or a hub id like uoft-cs/cifar10."
    raise unknown("source", text, [*beside, digits.NAME], fix)
