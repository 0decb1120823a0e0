"""A table of the user's own vectors as the source. Its rows may have image files, and need none."""

import logging
from dataclasses import replace
from pathlib import Path

import polars as pl

from workbench import digests, hints, tables
from workbench.errors import WorkbenchError, examples
from workbench.features import reading
from workbench.features.sources import columns, lists, patterns
from workbench.features.sources import listing as shared
from workbench.features.sources.listing import Listing, ReadOptions, Source, canonical, file_stamp
from workbench.features.sources.table_labels import CIRCUMSTANCES
from workbench.tables import Table, matching, vector_tables
from workbench.tables.vector_tables import VectorTable

log = logging.getLogger("workbench")

NO_DIRECTION = "its vector is missing, all zero or not finite"


def source(path: Path, options: ReadOptions, base: Path) -> Source:
    """Relative image paths start at `base`."""
    if not path.is_file() or path.suffix.lower() not in vector_tables.SUFFIXES:
        raise WorkbenchError(f"{hints.option('vectors')} takes a table or a NumPy file, and {path} is none.")
    origin = reading.path_text(path)
    stamp = digests.of_values(origin, file_stamp(path))
    return Source(origin, canonical(path.stem), stamp, lambda: _listing(path, options, base), mirrorable=False)


def read(given: object, name: str) -> VectorTable:
    found = vector_tables.read(given, name)
    if twice := found.ids.filter(found.ids.is_duplicated()).unique(maintain_order=True).to_list():
        raise WorkbenchError(
            f"{found.table.path} has these ids more than once: {examples(twice)}. Keep one row for each."
        )
    return found


def _listing(path: Path, options: ReadOptions, base: Path) -> Listing:
    found = read(path, options.vectors or "")
    if found.left_out:
        log.info(f"Left out these columns, which have several values in a cell: {examples(found.left_out)}.")
    of_paths = matching.heading(found.table.columns.columns, tables.PATH_COLUMNS)
    files = _files(found.table, of_paths, base)
    of_ids = matching.heading(found.table.columns.columns, vector_tables.ID_COLUMNS)
    others = [column for column in found.table.columns if column.name not in (of_ids, of_paths)]
    table = Table(found.table.path, pl.DataFrame([found.ids.alias(of_ids or "image_id"), *others]), found.table.rows)
    of_ids = table.columns.columns[0]
    of_labels = columns.of_labels(table, of_ids, options.label_column, CIRCUMSTANCES)
    of_splits = columns.of_splits(table, [of_ids, *of_labels])
    columns.note_a_guess(of_labels, options.label_column)
    # A row without a file has no content but its vector, whose hash stands where a file's stamp would.
    stamps = [
        file_stamp(file) if file else digests.of_bytes(vector.tobytes())
        for file, vector in zip(files, found.vectors, strict=True)
    ]
    rows = pl.DataFrame(
        {
            "image_id": found.ids,
            "split": shared.splits_of(table.texts(of_splits), path),
            "label": shared.one_spelling(columns.read_labels(table, of_labels, options.label_column)),
            "file": files,
            "file_stamp": stamps,
        }
    ).hstack(columns.groups_and_metadata(table, [of_ids, of_splits, *of_labels]))
    if options.pattern:
        rows = shared.overlaid(rows, patterns.fields(options.pattern, rows["image_id"]))
    usable = found.usable
    skipped = [(image_id, NO_DIRECTION) for image_id in found.ids.filter(~usable)]
    return replace(shared.listing_of(rows.filter(usable), skipped=skipped), vectors=found)


def _files(table: Table, column: str | None, base: Path) -> list[str]:
    written = table.texts(column).to_list()
    distinct = list(filter(None, set(written)))
    files = dict(zip(distinct, lists.at_their_paths(distinct, reading.path_text(base).rstrip("/") + "/"), strict=True))
    if lost := sorted(text for text, file in files.items() if file is None):
        log.info(f"These images aren't below {base}, so only their vectors are used: {examples(lost)}.")
    return [files.get(text) or reading.VECTOR_ONLY for text in written]
