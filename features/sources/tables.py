"""Tables with an image in each row: the hub's Parquet layout, and the Arrow files of its cache."""

import json
import logging
import re
from pathlib import Path
from typing import Any

import polars as pl

from features import reading
from features.sources.listing import SPLIT_NAMES, Listing, Source, canonical, entries, file_stamp, in_natural_order
from workbench import digests
from workbench.errors import WorkbenchError, examples

log = logging.getLogger("workbench")
LABEL_COLUMNS = ("label", "labels", "fine_label", "class", "category", "target")


def from_folder(root: Path, files: list[str]) -> Source | None:
    """The folder as a source, if it holds Parquet files with images in them."""
    parquets = [file for file in files if file.lower().endswith(".parquet")]
    if not any(reading.image_column(_open(root / file).schema_arrow) for file in parquets):
        return None
    by_split: dict[str, list[Path]] = {}
    configurations = set()
    for file in parquets:
        split, configuration = _place(file)
        by_split.setdefault(split, []).append(root / file)
        configurations.add(configuration)
    if len(configurations) > 1:
        raise WorkbenchError(f"{root} holds several data sets: {examples(sorted(configurations))}. Name one folder.")
    stamp = digests.of_values(str(root), [(file, file_stamp(root / file)) for file in parquets])
    return Source(str(root), canonical(root.name), stamp, lambda: listing(by_split))


def listing(by_split: dict[str, list[Path]]) -> Listing:
    """The rows of each split's files, numbered through its files in order."""
    parts, classes = [], list[str]()
    for name, files in by_split.items():
        split = SPLIT_NAMES.get(name.casefold())
        read = [_rows(file) for file in files]
        rows = pl.concat([frame for frame, _ in read])
        classes += [label for _, names in read for label in names]
        if split is None and len(by_split) > 1 and rows["label"].is_not_null().any():
            log.info(f"The split {name!r} is none of train, validation and test, so its images join train.")
        image_id = pl.lit(f"{name}/") + pl.int_range(pl.len()).cast(pl.String)
        parts.append(rows.with_columns(image_id=image_id, split=pl.lit(split, pl.String)))
    found = pl.concat(parts)
    return Listing(found, list(dict.fromkeys(classes + in_natural_order(found["label"].drop_nulls().unique()))))


def _place(file: str) -> tuple[str, str]:
    """The split and the configuration of `CONFIGURATION/SPLIT-00000-of-00002.parquet` or `.../SPLIT/0000.parquet`."""
    path = Path(file)
    if path.parent.name.casefold() in SPLIT_NAMES:
        return path.parent.name, str(path.parent.parent)
    if sharded := re.fullmatch(r"(\w+)-\d+-of-\d+.*", path.stem):
        return sharded[1], str(path.parent)
    words = [word for word in re.split(r"[\W_\d]+", path.stem) if word.casefold() in SPLIT_NAMES]
    return (words[0] if words else "train"), str(path.parent)


def _open(file: Path) -> Any:
    import pyarrow.parquet as pq

    try:
        return pq.ParquetFile(file)
    except (OSError, ValueError) as error:
        raise WorkbenchError(f"{file} is not a readable Parquet file: {error}") from error


def _rows(file: Path) -> tuple[pl.DataFrame, list[str]]:
    """One file's entries, and the class names that it declares."""
    table = reading.arrow_table(str(file)) if file.suffix == ".arrow" else _open(file)
    schema = table.schema if file.suffix == ".arrow" else table.schema_arrow
    if reading.image_column(schema) is None:
        raise WorkbenchError(f"{file} has no column of images. Its columns are {examples(schema.names, most=10)}.")
    declared = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    named = {name: kind["names"] for name, kind in declared.items() if isinstance(kind, dict) and "names" in kind}
    folded = {name.casefold(): name for name in schema.names}
    label = next((folded[name] for name in LABEL_COLUMNS if name in folded), None)
    if label is None and len(named) > 1:
        raise WorkbenchError(f"{file} has several label columns: {examples(list(named))}. Call one of them 'label'.")
    label = label or next(iter(named), None)

    wanted = {old: new for old, new in ((label, "label"), (folded.get("group"), "group")) if old}
    columns = table.select(list(wanted)) if file.suffix == ".arrow" else table.read(list(wanted))
    rows = pl.DataFrame({"file_row": pl.int_range(columns.num_rows, eager=True)})
    rows = rows.with_columns(pl.Series(new, columns[old]) for old, new in wanted.items())
    names = [canonical(name) for name in named.get(label, [])]
    if label:
        rows = rows.with_columns(_label_names(rows["label"], names, file))
    return entries(rows.with_columns(file=pl.lit(str(file)), file_stamp=pl.lit(file_stamp(file)))), names


def _label_names(labels: pl.Series, names: list[str], file: Path) -> pl.Series:
    if labels.dtype.is_nested():
        raise WorkbenchError(f"{file} has several labels per image. The workbench takes one.")
    if labels.dtype.is_integer():
        labels = labels.set(labels == -1, None)  # the hub's mark for no label
        if names:
            if not labels.drop_nulls().is_between(0, len(names) - 1).all():
                raise WorkbenchError(f"{file} has label numbers outside its {len(names)} class names.")
            return pl.Series("label", names).gather(labels)
    return labels.cast(pl.String).str.normalize("NFC").replace("", None)
