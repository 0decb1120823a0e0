"""Tables with an image in each row: the hub's Parquet layout, and the Arrow files of its cache."""

import logging
import re
from pathlib import Path
from typing import Any

import polars as pl

from workbench import digests, hints
from workbench.errors import WorkbenchError, examples
from workbench.features import reading
from workbench.features.sources import labels
from workbench.features.sources import listing as shared
from workbench.features.sources.listing import (
    KEPT,
    SPLIT_NAMES,
    Listing,
    ReadOptions,
    Source,
    canonical,
    entries,
    file_stamp,
)
from workbench.tables import IMAGE_COLUMNS, formats, matching, missing, spreadsheets

log = logging.getLogger("workbench")
NOT_LABELS = (*IMAGE_COLUMNS, *shared.SPLIT_COLUMNS, *shared.GROUP_COLUMNS, *shared.NOT_LABELS)


def from_files(origin: Path, files: list[Path], options: ReadOptions) -> Source | None:
    """A folder or a file as a source, if its files are Parquet with images in them."""
    parquets = [file for file in files if file.suffix.lower() == formats.PARQUET]
    if not any(file.is_file() and _has_images(file) for file in parquets):
        return None
    parquets = list(filter(_has_images, parquets))  # among the shards, a broken link is an error
    if options.pattern:
        raise WorkbenchError(f"The images in {origin} are rows, without paths. Leave out {hints.option('pattern')}.")
    by_split: dict[str, list[Path]] = {}
    configurations = set()
    for file in parquets:
        split, configuration = _place(file.relative_to(origin.parent if origin.is_file() else origin))
        by_split.setdefault(split, []).append(file)
        configurations.add(configuration)
    if len(configurations) > 1:
        raise WorkbenchError(f"{origin} holds several data sets: {examples(sorted(configurations))}. Name one folder.")
    stamp = digests.of_values([(str(file), file_stamp(file)) for file in parquets])
    name = canonical(origin.stem if origin.is_file() else origin.name)
    return Source(reading.path_text(origin), name, stamp, lambda: listing(by_split, options.label_column))


def listing(by_split: dict[str, list[Path]], label_column: str | None) -> Listing:
    """The rows of each split's files, numbered through its files in order."""
    parts, classes, notes = [], list[str](), list[str]()
    supplied = {SPLIT_NAMES.get(name.casefold()) for name in by_split}
    for name, files in by_split.items():
        split = _split(name)
        if name.casefold() not in SPLIT_NAMES and split != "train" and split in supplied - {None}:
            notes.append(f"Left out the split {name!r}, since there is a {split} split already.")
            continue
        read = [_rows(file, label_column, notes) for file in files]
        rows = pl.concat([frame for frame, _ in read], how="diagonal")
        classes += [label for _, names in read for label in names]
        if name.casefold() not in SPLIT_NAMES and len(by_split) > 1 and rows["label"].count():
            notes.append(f"The images of the split {name!r} join {split or 'train'}.")
        image_id = pl.lit(f"{name}/") + pl.int_range(pl.len()).cast(pl.String)
        parts.append(rows.with_columns(image_id=image_id, of_file=pl.lit(split, pl.String)))
    found = pl.concat(parts, how="diagonal")
    if not classes:
        first = next(iter(by_split.values()))[0]
        found = found.with_columns(labels.from_texts(found["label"], first, chosen=label_column is not None))
    splits = {value: _split(value) for value in missing.as_null(found["split"]).drop_nulls().unique().sort()}
    if strangers := [value for value, split in splits.items() if split is None]:
        notes.append(f"The column 'split' holds {examples(strangers)}, so those images keep the split of their file.")
        splits = splits if len(parts) == 1 else {}  # beside split files, the column is about something else
        found = found.with_columns(pl.col("split").alias(f"{KEPT}split"))
    in_column = pl.col("split").replace_strict(splits, default=None, return_dtype=pl.String)
    found = found.with_columns(missing.as_null(found["group"]), split=in_column.fill_null(pl.col("of_file")))
    for note in dict.fromkeys(notes):
        log.info(note)
    return shared.listing_of(found, classes)


def _split(name: str) -> str | None:
    return SPLIT_NAMES.get((_split_word(name) or "").casefold())


def _split_word(name: str) -> str | None:
    return next((word for word in re.split(r"[\W_\d]+", name) if word.casefold() in SPLIT_NAMES), None)


def _place(path: Path) -> tuple[str, str]:
    """The split and the configuration of `CONFIGURATION/SPLIT-00000-of-00002.parquet` or `.../SPLIT/0000.parquet`."""
    if path.parent.name.casefold() in SPLIT_NAMES:
        return path.parent.name, str(path.parent.parent)
    if sharded := re.fullmatch(r"([\w.]+)-\d+-of-\d+.*", path.stem):
        return sharded[1], str(path.parent)
    return _split_word(path.stem) or "train", str(path.parent)


def _has_images(file: Path) -> bool:
    return reading.image_column(_open(file).schema_arrow) is not None


def _open(file: Path) -> Any:
    try:
        return reading.parquet_file(str(file))
    except (OSError, ValueError) as error:
        raise WorkbenchError(f"{file} is not a readable Parquet file: {error}") from error


def _rows(file: Path, chosen: str | None, notes: list[str]) -> tuple[pl.DataFrame, list[str]]:
    """One file's entries, and the class names that it declares."""
    table = reading.arrow_table(str(file)) if file.suffix == ".arrow" else _open(file)
    schema = table.schema if file.suffix == ".arrow" else table.schema_arrow
    if reading.image_column(schema) is None:
        raise WorkbenchError(f"{file} has no column of images. Its columns are {examples(schema.names, most=10)}.")
    named = formats.class_names((schema.metadata or {}).get(b"huggingface"))
    plain = [f.name for f in schema if re.search("int|string|bool", str(f.type)) and not f.type.num_fields]
    candidates = [name for name in named or plain if not matching.heading([name], NOT_LABELS)]
    label = shared.label_column(schema.names, candidates, chosen, file)
    if label and not chosen and label != "label":
        notes.append(f"The labels are in the column {label!r}. {hints.option('label_column')} names another.")

    wanted = {"label": label, "group": matching.heading([n for n in schema.names if n != label], shared.GROUP_COLUMNS)}
    wanted["split"] = matching.heading(set(plain) - named.keys(), ["split"])
    others = [f.name for f in schema if not (f.type.num_fields or "binary" in str(f.type) or f.name in wanted.values())]
    others = shared.few_enough(others, file)
    present = list({name for name in wanted.values() if name}.union(others))
    columns = table.select(present) if file.suffix == ".arrow" else table.read(present)
    rows = pl.DataFrame({"file_row": pl.int_range(columns.num_rows, eager=True)})
    rows = rows.with_columns(pl.Series(new, columns[old]) for new, old in wanted.items() if old)
    names = [canonical(name) for name in named.get(label or "", [])]
    if label:
        rows = rows.with_columns(_label_names(rows["label"], names, file))
    rows = entries(rows.with_columns(file=pl.lit(reading.path_text(file)), file_stamp=pl.lit(file_stamp(file))))
    kept = (_texts(pl.Series(name, columns[name]), named.get(name, [])).alias(KEPT + name) for name in others)
    return rows.with_columns(kept), names


def _label_names(cells: pl.Series, names: list[str], file: Path) -> pl.Series:
    if cells.dtype.is_nested():
        raise WorkbenchError(f"{file} has several labels per image. The workbench takes one.")
    if names and cells.dtype.is_integer() and not cells.cast(pl.Int64).is_between(-1, len(names) - 1).all():
        raise WorkbenchError(f"{file} has label numbers outside its {len(names)} class names.")
    return _texts(cells, names)


def _texts(cells: pl.Series, names: list[str]) -> pl.Series:
    """A column as text. The numbers of a ClassLabel become its `names`, and its -1 is no value."""
    if names and cells.dtype.is_integer():
        return cells.cast(pl.Int64).replace_strict(dict(enumerate(names)), default=None, return_dtype=pl.String)
    return spreadsheets.as_text(cells)
