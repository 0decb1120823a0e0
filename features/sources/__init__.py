"""Where images come from: folders, the hub, the hub's Parquet layout, and the built-in digits."""

import re
from pathlib import Path

from features.sources import digits, folders, hub, tables
from features.sources.listing import Listing, Source
from workbench.errors import WorkbenchError, unknown

__all__ = ["Listing", "Source", "locate"]


def locate(text: str) -> Source:
    """The source that a user means. Nothing is read yet but names, sizes and times."""
    path = Path(text).expanduser()
    if text and path.is_dir():
        path = path.resolve()
        files = folders.walk(path)
        return tables.from_folder(path, files) or folders.from_files(path, files)
    if text == digits.NAME:
        return digits.source()
    if path.is_file():
        raise WorkbenchError(f"{text} is a file. Give the folder that holds the class folders or the Parquet files.")
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text) and not path.parent.is_dir():
        return hub.source(text)
    beside = [str(path.with_name(other.name)) for other in path.parent.glob("*") if other.is_dir()] if path.name else []
    raise unknown("source", text, [*beside, digits.NAME], "A source is a folder, or a hub id like uoft-cs/cifar10.")
