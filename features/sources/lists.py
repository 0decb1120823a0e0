"""A table of paths and labels as the source, with optional split and group columns."""

import logging
import os
from functools import partial
from pathlib import Path

import polars as pl

from workbench import digests, hints, tables
from workbench.errors import WorkbenchError, examples
from workbench.features import reading
from workbench.features.sources import columns, layout, lookup, patterns, walking
from workbench.features.sources import listing as shared
from workbench.features.sources.image_tables import ImageTable
from workbench.features.sources.listing import Listing, ReadOptions, Source, canonical, file_stamp
from workbench.features.sources.lookup import ImageNames
from workbench.features.sources.table_labels import CIRCUMSTANCES
from workbench.tables import formats, matching

log = logging.getLogger("workbench")


def source(given: Path | pl.DataFrame, options: ReadOptions, base: Path) -> Source:
    """A list whose relative paths start at `base`."""
    beside = ImageNames(partial(_images_below, base))
    if isinstance(given, Path):
        table = ImageTable(given, formats.read_bytes(given), beside.could_name).read()
    else:
        table = tables.read(given, ())
    path, root = table.path, reading.path_text(base).rstrip("/") + "/"
    rows = _rows(table, options.label_column, root, beside)
    if options.unlisted:
        files = _unlisted(rows, root, beside)
        ids = [canonical(file.removeprefix(root)) for file in files]
        more = {"image_id": ids, "file": files, "file_stamp": list(map(file_stamp, files))}
        rows = pl.concat([rows, pl.DataFrame(more, dict.fromkeys(more, pl.String))], how="diagonal")
    if options.pattern:
        rows = shared.overlaid(rows, patterns.fields(options.pattern, rows["image_id"]))

    def listing() -> Listing:
        has_neighbours = isinstance(given, Path) and rows["file"].str.starts_with(root).any()
        if has_neighbours and not options.unlisted and (files := _unlisted(rows, root, beside)):
            log.info(
                f"{path.name} doesn't name {len(files):,} of the images beside it, such as "
                f"{files[0].removeprefix(root)!r}. {hints.option('unlisted', True)} takes them in, as unlabelled."
            )
        return _listing(path, rows, base)

    origin = reading.path_text(path)
    return Source(origin, canonical(path.stem), digests.of_values(origin, rows.columns, digests.of_rows(rows)), listing)


def _images_below(base: Path) -> list[str]:
    return [file for file in walking.walk(base, strict=False) if walking.is_image(file) and walking.is_utf8(file)]


def _unlisted(rows: pl.DataFrame, root: str, beside: ImageNames) -> list[str]:
    listed = set(map(os.path.normpath, rows["file"].drop_nulls()))
    ids = set(rows["image_id"])
    return [root + file for file in beside.files if root + file not in listed and canonical(file) not in ids]


def _rows(table: tables.Table, chosen: str | None, root: str, beside: ImageNames) -> pl.DataFrame:
    """The list's entries and metadata. `file` is NULL for one that can't be found."""
    table.require_rows()
    path = table.path
    if (of_paths := columns.of_paths(table, beside.could_name)) is None:
        raise WorkbenchError(f"{path} needs a column called 'path'. It has {examples(table.columns.columns, most=10)}.")
    of_labels = columns.of_labels(table, of_paths, chosen, CIRCUMSTANCES)
    of_splits = columns.of_splits(table, [of_paths, *of_labels])
    labels, splits = columns.read_labels(table, of_labels, chosen), shared.splits_of(table.texts(of_splits), path)
    columns.note_a_guess(of_labels, chosen)

    written = table.filled(of_paths).to_list()
    inside = canonical(root)
    ids = [matching.plain_path(text).removeprefix(inside) for text in written]
    files = at_their_paths(written, root)
    lost = [text for text, file in zip(written, files, strict=True) if file is None]
    if len(lost) == len(files):
        found = lookup.find(written, [split or layout.split_in(path.stem) for split in splits], beside.files)
        files = [file and root + file for file in found]
        ids = _distinct_ids(ids, found)
    elif not all(text.startswith(("/", "~")) for text in lost):  # another letter case or Unicode form
        matched = {text: root + file for text, file in matching.paths(written, beside.files).items()}
        files = [file or matched.get(text) for text, file in zip(written, files, strict=True)]
    rows = {"image_id": ids, "split": splits, "label": labels, "file": pl.Series(files, dtype=pl.String)}
    return pl.DataFrame(rows | {"file_stamp": [file_stamp(file) if file else "" for file in files]}).hstack(
        columns.groups_and_metadata(table, [of_paths, of_splits, *of_labels])
    )


def at_their_paths(written: list[str], root: str) -> list[str | None]:
    """The file at each path. A relative one starts at `root`."""

    def at(text: str) -> str | None:
        # Unlike pathlib's, these never raise, whatever a cell holds.
        place = os.path.join(root, os.path.expanduser(text) if text[0] == "~" else text)  # noqa: PTH111, PTH118
        if not os.path.isfile(reading.system_path(place)):  # noqa: PTH113
            return None
        return str(Path(place)) if "/./" in place or "//" in place else place

    return [at(text) or at(matching.plain_path(text) or text) for text in written]


def _distinct_ids(ids: list[str], files: list[str | None]) -> list[str]:
    """An image goes by its file if it is listed under another name, or under one that stands for two files."""
    pairs = {(image_id, file) for image_id, file in zip(ids, files, strict=True) if file}
    shared_names = len(pairs) > len(dict(pairs))
    return [
        canonical(file)
        if file and (shared_names or "?d=" in image_id or lookup.key(file) != lookup.key(image_id))
        else image_id
        for image_id, file in zip(ids, files, strict=True)
    ]


def _listing(path: Path, rows: pl.DataFrame, base: Path) -> Listing:
    lost = rows.filter(pl.col("file").is_null())["image_id"].unique(maintain_order=True).to_list()
    if not rows["file"].count():
        raise WorkbenchError(
            f"None of the images in {path} is there: {examples(lost)}. Give paths that start at {base}."
        )
    rows = rows.drop_nulls("file")
    rows = rows.with_columns(shared.one_spelling(rows["label"]))
    rows = rows.unique(["file", "split", "label", "group"], keep="first", maintain_order=True)
    if twice := rows.filter(pl.col("file").is_duplicated())["image_id"].unique(maintain_order=True).to_list():
        raise WorkbenchError(
            f"{path} lists these images more than once, with several labels, splits or groups: {examples(twice)}. "
            "The workbench takes one of each, so keep one row for each image."
        )
    return shared.listing_of(rows.sort("image_id"), skipped=[(image_id, shared.NO_FILE) for image_id in lost])
