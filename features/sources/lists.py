"""A table of paths and labels, with optional split and group columns."""

import logging
import os
from pathlib import Path

import polars as pl

from workbench import digests, hints, tables
from workbench.errors import WorkbenchError, examples
from workbench.features import reading
from workbench.features.sources import labels, walking
from workbench.features.sources import listing as shared
from workbench.features.sources.listing import Listing, Source, canonical, entries, file_stamp, in_natural_order
from workbench.tables import matching, missing

log = logging.getLogger("workbench")
PATH_COLUMNS = (*tables.PATH_COLUMNS, "image_id", "id")
KNOWN_COLUMNS = (*PATH_COLUMNS, *shared.SPLIT_COLUMNS, *shared.GROUP_COLUMNS)


def source(given: Path | pl.DataFrame, label_column: str | None, base: Path) -> Source:
    """A list whose relative paths start at `base`."""
    table = tables.read(given, (*KNOWN_COLUMNS, *tables.LABEL_COLUMNS))
    path, rows = table.path, _rows(table, label_column, base)
    stamp = digests.of_values(str(path), digests.of_rows(rows))
    return Source(reading.path_text(path), canonical(path.stem), stamp, lambda: _listing(path, rows, base))


def _rows(table: tables.Table, chosen: str | None, base: Path) -> pl.DataFrame:
    """The list's entries. `file` is NULL for one that can't be found."""
    table.require_rows()
    path, names = table.path, table.columns.columns
    if (of_paths := matching.heading(names, PATH_COLUMNS)) is None:
        raise WorkbenchError(f"{path} needs a column called 'path'. It has {examples(names, most=10)}.")
    others = [n for n in names if not (matching.heading([n], KNOWN_COLUMNS) or n.startswith(tables.UNNAMED))]
    of_labels = shared.label_column(names, others, chosen, path)
    if of_labels and not chosen and not matching.heading([of_labels], tables.LABEL_COLUMNS):
        log.info(f"The labels are in the column {of_labels!r}. {hints.option('label_column')} names another.")

    names = [name for name in names if name != of_labels]  # the user may choose one called "group"
    written = table.filled(of_paths).to_list()
    files = _files(base, written)
    inside = canonical(f"{base}/")
    return pl.DataFrame(
        {
            "image_id": [matching.plain_path(text).removeprefix(inside) for text in written],
            "split": shared.splits_of(table.texts(matching.heading(names, shared.SPLIT_COLUMNS)), path),
            "label": labels.from_texts(table.texts(of_labels), path),
            "group": missing.as_null(table.texts(matching.heading(names, shared.GROUP_COLUMNS))).str.normalize("NFC"),
            "file": pl.Series([files.get(text) for text in written], dtype=pl.String),
            "file_stamp": [file_stamp(Path(files[text])) if text in files else "" for text in written],
        }
    )


def _files(root: Path, written: list[str]) -> dict[str, str]:
    """The file that each path stands for. A relative path starts at the list's folder."""
    found = {}
    for text in set(written):
        for spelling in (text, matching.plain_path(text)):
            # Unlike pathlib's, these never raise, whatever a cell holds.
            if os.path.isfile(place := root / os.path.expanduser(reading.system_path(spelling))):  # noqa: PTH111, PTH113
                found[text] = reading.path_text(place)
                break
    lost = set(written) - found.keys()
    if not lost or (found and all(text.startswith(("/", "~")) for text in lost)):
        return found
    below = [
        file for file in walking.walk(root) if walking.is_image(file) and file == file.encode(errors="replace").decode()
    ]
    # Another letter case or Unicode form, or a list that was made where the folder had another place.
    matched = matching.paths(written, below)
    if not found and not matched:  # bare names, with or without the extension, of files in subfolders
        owners: dict[str, str | None] = {}
        for file in below:
            stem = file.rpartition(".")[0]
            for name in {stem, stem.rpartition("/")[2], file.rpartition("/")[2]}:
                owners[name] = None if name in owners else file
        matched = {text: owner for text, name in matching.paths(lost, owners).items() if (owner := owners[name])}
    return {text: f"{reading.path_text(root)}/{file}" for text, file in matched.items()} | found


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
            f"{path} lists these images more than once, with another label, split or group: {examples(twice)}. "
            "Keep one row for each."
        )
    skipped = [(image_id, "no such file, or several that could be meant") for image_id in lost]
    return Listing(entries(rows).sort("image_id"), in_natural_order(rows["label"].drop_nulls().unique()), skipped)
