"""A folder of class folders, with or without split folders above them."""

import logging
import re
from pathlib import Path

import polars as pl

from workbench import digests
from workbench.errors import WorkbenchError, examples
from workbench.features import reading
from workbench.features.sources.labels import UNLABELLED
from workbench.features.sources.listing import (
    SPLIT_NAMES,
    Listing,
    Source,
    canonical,
    entries,
    file_stamp,
    in_natural_order,
    one_spelling,
)
from workbench.features.sources.walking import is_image
from workbench.tables import formats, matching

log = logging.getLogger("workbench")


def from_files(root: Path, files: list[str]) -> Source:
    origin = reading.path_text(root)
    images = [file for file in files if is_image(file)]
    if not images:
        raise WorkbenchError(f"There are no images in {root}. Put each class's images in a folder named after it.")
    stamps = [file_stamp(f"{origin}/{file}") for file in images]
    others = [file for file in files if not is_image(file)]
    stamp = digests.of_values(origin, images, stamps)
    return Source(origin, canonical(root.name), stamp, lambda: _listing(origin, images, stamps, others))


def _listing(root: str, files: list[str], stamps: list[str], others: list[str]) -> Listing:
    if others:
        log.info(f"Ignored what isn't an image in a supported format: {examples(others)}.")
    ids = [canonical(file) for file in files]
    folders = {image_id.rpartition("/")[0] for image_id in ids}
    found_places = _splits_and_labels({tuple(filter(None, folder.split("/"))) for folder in folders})
    places = {"/".join(parts): place for parts, place in found_places.items()}
    rows, skipped, seen = [], [], set()
    for image_id, file, stamp in zip(ids, files, stamps, strict=True):
        if file != file.encode(errors="replace").decode():
            skipped.append((image_id, "the name is not valid UTF-8: rename the file"))
        elif image_id in seen:
            skipped.append((image_id, "another file has this name in another Unicode form: rename one"))
        else:
            seen.add(image_id)
            rows.append((image_id, *places[image_id.rpartition("/")[0]], f"{root}/{file}", stamp))
    columns = dict.fromkeys(("image_id", "split", "label", "file", "file_stamp"), pl.String)
    found = entries(pl.DataFrame(rows, columns, orient="row")).sort("image_id")
    pairs = found.select("split", "label").drop_nulls("label").unique().rows()
    if len({(split, matching.name_key(label)) for split, label in pairs}) == len(pairs):  # train/Cat, but test/cat
        found = found.with_columns(one_spelling(found["label"]))
    lists = [file for file in others if file.lower().endswith(formats.SUFFIXES)]
    if lists and found["label"].n_unique() < 2:
        log.info(f"If {lists[0]} lists the images' labels, give that file as the source.")
    return Listing(found, in_natural_order(found["label"].drop_nulls().unique()), skipped)


def _split_folders(names: set[str]) -> dict[str, str]:
    """The split of each folder that is called like one, or that differs from another only in a split's name."""
    by_rest: dict[tuple[str, ...], dict[str, str]] = {}
    for name in sorted(names):
        words = re.split(r"([\W_\d]+)", name.casefold())
        if word := next((word for word in words if word in SPLIT_NAMES), None):
            by_rest.setdefault(tuple(other for other in words if other != word), {})[name] = SPLIT_NAMES[word]
    alike = (found for rest, found in by_rest.items() if not rest or len(set(found.values())) > 1)
    return {name: split for found in alike for name, split in found.items()}


def _splits_and_labels(folders: set[tuple[str, ...]]) -> dict[tuple[str, ...], tuple[str | None, str | None]]:
    """The split and the class of each folder that holds images. The class is the first folder below the split."""

    def named(depth: int) -> set[str]:
        return {f[depth] for f in folders if len(f) > depth and f[depth].casefold() not in UNLABELLED}

    def has_subfolders(depth: int, names: set[str]) -> bool:
        return any(len(f) > depth + 1 and f[depth] in names for f in folders)

    # An unpacked archive often wraps everything in one folder.
    depth = 0
    while len(top := named(depth)) == 1 and has_subfolders(depth, top) and min(top).casefold() not in SPLIT_NAMES:
        depth += 1
    split_of = _split_folders(top)
    split_folders = set(split_of)
    # A class called "train" or "test" has other classes beside it. Splits hold class folders of their own.
    signs = has_subfolders(depth, split_folders), split_folders == top, len(split_folders) > 1
    by_split = sum(signs) >= 2
    if by_split and (strays := sorted(top - split_folders)):
        raise WorkbenchError(
            f"Beside the split folders {examples(sorted(split_folders))} there are images in {examples(strays)}. "
            "Move those into a split, into a folder called 'unlabelled', or out of the source."
        )

    suspects = {name for name in top if SPLIT_NAMES.keys() & re.split(r"[\W_\d]+", name.casefold())}
    if not by_split and has_subfolders(depth, suspects):
        log.warning(
            f"Took {examples(sorted(suspects))} for classes. If they are splits, call them train, validation and test, "
            "and keep no other images beside them."
        )
    in_classes = [f for f in folders if len(f) > depth and f[depth] in top]
    inner_splits = not by_split and all(
        len(f) > depth + 1 and f[depth + 1].casefold() in SPLIT_NAMES for f in in_classes
    )
    # The same wrapping inside a split: train/train/cat, or train/images/cat.
    wrapped = {
        name
        for name in (split_folders if by_split else ())
        if all(
            len(f) > depth + 2 and f[depth + 1].casefold() in (name.casefold(), "images")
            for f in in_classes
            if f[depth] == name
        )
    }

    places = {}
    for folder in folders:
        below = () if any(part.casefold() in UNLABELLED for part in folder[:depth]) else folder[depth:]
        split = None
        if below and below[0] in top and by_split:
            split, below = split_of[below[0]], below[1 + (below[0] in wrapped) :]
        elif below and below[0] in top and inner_splits:
            split = SPLIT_NAMES[below[1].casefold()]
        places[folder] = split, below[0] if below and below[0].casefold() not in UNLABELLED else None
    return places
