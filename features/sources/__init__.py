"""Where images come from: folders, lists, the hub, the hub's Parquet layout, and the built-in digits."""

import re
from dataclasses import replace
from pathlib import Path

from workbench import hints
from workbench.errors import WorkbenchError, unknown
from workbench.features import reading
from workbench.features.sources import digits, folders, hub, lists, parquet, walking
from workbench.features.sources.listing import Listing, ReadOptions, Source
from workbench.tables import formats

__all__ = ["Listing", "ReadOptions", "Source", "locate"]


def locate(text: str, options: ReadOptions = ReadOptions()) -> Source:
    """The source that a user means. No image is read yet: only names, sizes and times."""
    return replace(_locate(text, options.label_column), options=options)


def _locate(text: str, label_column: str | None) -> Source:
    path = Path(reading.system_path(text)).expanduser()
    if path.is_file():
        if path.suffix.lower() not in formats.SUFFIXES:
            raise WorkbenchError(f"{text} is a file, but not a table. Give a folder, or a list of paths and labels.")
        path = path.parent.resolve() / path.name
        return parquet.from_files(path, [path], label_column) or lists.source(path, label_column, path.parent)
    if text and path.is_dir():
        path = path.resolve()
        files = walking.walk(path)
        if found := parquet.from_files(
            path, [path / reading.system_path(f) for f in files if f.lower().endswith(formats.PARQUET)], label_column
        ):
            return found
        if label_column is not None:
            raise WorkbenchError(
                f"{text} is a folder of images, which has no columns. Leave out {hints.option('label_column')}."
            )
        return folders.from_files(path, files)
    if text == digits.NAME:
        return digits.source()
    mistyped = path.parent.is_dir() or path.suffix.lower() in formats.SUFFIXES
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(:[^/]+)?", text) and not mistyped:
        return hub.source(text, label_column)
    others = path.parent.glob("*") if path.name else ()
    beside = [str(other) for other in others if other.is_dir() or other.suffix.lower() in formats.SUFFIXES]
    fix = "A source is a folder, a list of paths and labels, or a hub id like uoft-cs/cifar10."
    raise unknown("source", text, [*beside, digits.NAME], fix)
