"""Finding the images that a table's cells name, when they aren't simply paths from its folder."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from urllib.parse import unquote

from workbench.features.sources import layout
from workbench.features.sources.walking import is_image
from workbench.tables import matching

UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}-")  # Label Studio's
PUNCTUATION = re.compile(r"[\W_]+")
MASK_FOLDERS = frozenset({"masks", "trimaps", "segmentation", "segmentations"})


class ImageNames:
    """The images below a folder, which are listed when they are first needed."""

    def __init__(self, list_files: Callable[[], list[str]]) -> None:
        self.list_files = list_files

    @cached_property
    def files(self) -> list[str]:
        return self.list_files()

    @cached_property
    def keys(self) -> set[str]:
        return set(map(key, self.files)) - {""}

    @cached_property
    def without_masks(self) -> list[str]:
        """Without those in a folder such as masks/ that are named after an image elsewhere."""
        folders = {file.rpartition("/")[0] for file in self.files}
        if not (of_masks := {f for f in folders if MASK_FOLDERS.intersection(layout.words(f.rpartition("/")[2]))}):
            return self.files
        others = {key(file) for file in self.files if file.rpartition("/")[0] not in of_masks}
        return [file for file in self.files if file.rpartition("/")[0] not in of_masks or key(file) not in others]

    def could_name(self, cell: str) -> bool:
        """A quick and generous test, to tell which column of which table is about the images."""
        return any(key(name) in self.keys for name in (cell, *_original_names(cell)))


def key(path: str) -> str:
    """What is left of a file's name after an upload, a conversion or a spreadsheet."""
    name = path[max(path.rfind("/"), path.rfind("\\")) + 1 :]
    stem = unicodedata.normalize("NFC", name.rpartition(".")[0] if is_image(name) else name)
    plain = PUNCTUATION.sub("", stem).casefold() or stem
    return plain.lstrip("0") or plain[:1]


def find(cells: Sequence[str], splits: Sequence[str | None], files: list[str]) -> list[str | None]:
    """The file that each cell names. Of namesakes, it is the one in the folder of the row's split, or in train."""
    cells = [unquote(cell.partition("?d=")[2]) or cell for cell in cells]  # Label Studio's local files
    exact = set(files)
    if not exact.isdisjoint(cells):
        found = matching.paths(cells, exact)
        return list(map(found.get, cells))
    split_of = {folder: layout.split_of_folder(folder) for folder in {file.rpartition("/")[0] for file in files}}
    by_split: dict[str | None, list[str]] = {}
    for file in files:
        by_split.setdefault(split_of[file.rpartition("/")[0]], []).append(file)
    by_row = {}
    for split in set(splits):
        wanted = {cell for cell, its in zip(cells, splits, strict=True) if its == split}
        if split is None:
            scopes = [files, by_split.get("train", [])]
        else:  # a split is often carved out of the training folder
            scopes = [by_split.get(split, []), by_split.get(None, []) + by_split.get("train", [])]
            scopes += [by_split.get("validation", [])] if split == "test" else []
        best: dict[str, str] = {}
        for scope in scopes:
            if scope and len(best) < len(wanted):
                best = max(best, _named(wanted, scope), key=len)
        by_row[split] = best
    return [by_row[split].get(cell) for cell, split in zip(cells, splits, strict=True)]


def _named(cells: set[str], files: list[str]) -> dict[str, str]:
    """The first way of naming files that fits any. So a missing image is never replaced by a namesake."""
    have_folders = any("/" in cell or "\\" in cell for cell in cells)
    paths = files if have_folders else [file.rpartition("/")[2] for file in files]
    tails = _sole_owners((tail, file) for path, file in zip(paths, files, strict=True) for tail in _tails(path))
    found = matching.paths(cells, files) if tails.keys().isdisjoint(cells) else {}
    found = found or {cell: owner for cell, tail in matching.paths(cells, tails).items() if (owner := tails[tail])}
    if rest := [cell for cell in cells - found.keys() if not found or _original_names(cell)]:
        owners = _sole_owners((key(file), file) for file in files)
        for cell in rest:
            names = _original_names(cell) or ([] if "/" in matching.plain_path(cell) else [cell])
            if owner := next(filter(None, (owners.get(key(name)) for name in names)), None):
                found[cell] = owner
    return found


def _tails(file: str) -> Iterable[str]:
    """`a/1.jpg`, `a/1`, `1.jpg` and `1`."""
    while file:
        yield file
        yield file.rpartition(".")[0]
        file = file.partition("/")[2]


def _sole_owners(pairs: Iterable[tuple[str, str]]) -> dict[str, str | None]:
    owners: dict[str, str | None] = {}
    for name, file in pairs:
        owners[name] = None if name in owners else file
    return owners


def _original_names(cell: str) -> list[str]:
    """What the file behind an address or an upload may have been called. A plain path has no other name."""
    name = unquote(cell.partition("?d=")[2] or cell.partition("?")[0]).rpartition("/")[2]
    if is_image(name) and (prefix := UPLOAD_PREFIX.match(name)):
        return [name, name[prefix.end() :]]
    return [name] if "://" in cell or "?" in cell or "%" in cell else []
