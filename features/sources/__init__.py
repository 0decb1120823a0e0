"""Where images come from: folders, archives, lists, the hub, the hub's Parquet layout, and the built-in digits."""

import re
from dataclasses import replace
from pathlib import Path

from workbench import hints
from workbench.errors import WorkbenchError, unknown
from workbench.features import reading
from workbench.features.reading import archives
from workbench.features.sources import digits, folders, hub, lists, own_vectors, parquet, patterns, walking
from workbench.features.sources.listing import Listing, ReadOptions, Source
from workbench.tables import formats, numpy_files

__all__ = ["Listing", "ReadOptions", "Source", "locate"]
KINDS = "A source is a folder, an archive, a list of paths and labels, or a hub id like uoft-cs/cifar10."


def locate(text: str, options: ReadOptions = ReadOptions()) -> Source:
    """The source that a user means. No image is read yet: only names, sizes and times."""
    if options.pattern:
        patterns.names(options.pattern)  # a mistake fails before any folder is listed
    return replace(_locate(text, options), options=options)


def _locate(text: str, options: ReadOptions) -> Source:
    path = Path(reading.system_path(text)).expanduser()
    if options.vectors:
        return own_vectors.source(path.parent.resolve() / path.name, options, path.parent.resolve())
    if path.suffix.lower() in numpy_files.SUFFIXES and path.is_file():
        raise WorkbenchError(f"{text} holds arrays. To add them as vectors, name them with {hints.option('vectors')}.")
    if path.is_file():
        path = path.parent.resolve() / path.name
        if archives.is_archive(path.name):
            return folders.from_archive(path, options)
        if path.suffix.lower() not in formats.SUFFIXES:
            raise WorkbenchError(f"{text} is a file, but not a table or a zip or tar archive. {KINDS}")
        return parquet.from_files(path, [path], options) or lists.source(path, options, path.parent)
    if text and path.is_dir():
        path = path.resolve()
        files = walking.walk(path)
        parquets = [path / reading.system_path(file) for file in files if file.lower().endswith(formats.PARQUET)]
        return parquet.from_files(path, parquets, options) or folders.from_files(path, files, options)
    if text == digits.NAME:
        return digits.source()
    mistyped = path.parent.is_dir() or _is_source_file(path)
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(:[^/]+)?", text) and not mistyped:
        if options.pattern:
            raise WorkbenchError(f"The images of {text} are rows, without paths. Leave out {hints.option('pattern')}.")
        return hub.source(text, options.label_column)
    others = path.parent.glob("*") if path.name else ()
    beside = [str(other) for other in others if other.is_dir() or _is_source_file(other)]
    raise unknown("source", text, [*beside, digits.NAME], KINDS)


def _is_source_file(path: Path) -> bool:
    return path.suffix.lower() in formats.SUFFIXES or archives.is_archive(path.name)
