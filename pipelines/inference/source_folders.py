"""Which folders belong to a data set's source, so that an export stays out of them."""

import os
from collections.abc import Hashable, Iterator
from contextlib import suppress
from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.features.reading import system_path
from workbench.store import Store

# A list's own folder is `searched` if images are found there by their bare names, or taken in though unlisted.
SOURCES = """
SELECT dataset, source,
       list(DISTINCT parse_dirpath(file)) FILTER (own_file),
       bool_or(unlisted OR own_file AND nfc_normalize(file) NOT IN (image_id, parse_dirpath(source) || '/' || image_id))
FROM datasets
LEFT JOIN source_options USING (dataset)
LEFT JOIN (SELECT *, file_row IS NULL AND file <> '' AS own_file FROM images) USING (dataset)
GROUP BY dataset, source
ORDER BY dataset
"""


def require_outside(store: Store, target: Path) -> None:
    """Fail if `target` lies in the record, or in a source of any data set, by whichever path or link."""
    real = _real(target)
    above = set(map(_identity, (real, *real.parents)))
    if _identity(store.folder) in above:
        raise WorkbenchError(f"{target} is inside the workspace's private folder. Name a place outside it.")
    for dataset, source, with_images, searched in store.sql(SOURCES).iter_rows():
        origin, *holders = (Path(system_path(text)) for text in (source, *(with_images or ())))
        for folder in _folders(origin, holders, searched=searched):
            if _identity(folder) in above:
                raise WorkbenchError(
                    f"{target} is inside {folder}, which holds the source of {dataset!r}. "
                    "A source is never written to: name a place outside it."
                )


def _folders(source: Path, with_images: list[Path], *, searched: bool) -> Iterator[Path]:
    """A folder that is a source, and wherever it links to. Of a list, the folders that hold its images."""
    with_images = [folder for folder in with_images if folder.is_absolute()]
    yield from with_images
    if not source.is_absolute():  # a hub id, the digits or a saved frame
        return
    if not source.is_file():
        yield from _with_links(source)
    elif searched and with_images:
        yield from _with_links(source.parent)
    elif beside := [folder for folder in with_images if folder.is_relative_to(source.parent)]:
        yield from _with_links(Path(os.path.commonpath(beside)))


def _with_links(root: Path) -> Iterator[Path]:
    """`root` and each folder below it, links followed. A broken link counts, since an export could mend it."""
    waiting, seen = [root], set[Hashable]()
    while waiting:
        if (identity := _identity(folder := waiting.pop())) not in seen:
            seen.add(identity)
            yield folder
            with suppress(OSError), os.scandir(folder) as children:
                waiting += [Path(child.path) for child in children if not child.is_file()]


def _identity(path: Path) -> Hashable:
    """The same for every spelling of a place, also on a file system that ignores letter case."""
    try:
        status = path.stat()
    except OSError:
        return _real(path)
    return status.st_dev, status.st_ino


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `resolve` raises on a loop of links
