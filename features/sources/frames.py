"""Frames and `datasets.Dataset`s. Each is saved as Parquet in the workspace, so that it can be read again."""

import json
import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from workbench import digests
from workbench.errors import WorkbenchError
from workbench.features import reading
from workbench.features.sources import lists, own_vectors, parquet
from workbench.features.sources.listing import ReadOptions, Source, file_stamp
from workbench.tables import formats, frames, vector_tables

ROWS_PER_WRITE = 256
BASE = "base.json"  # holds the folder that the frame's relative paths start at


def save(given: Any, parent: Path) -> Path:
    """A folder below `parent`, named after its contents, with a file for each split of a `DatasetDict`, or one."""
    parent.mkdir(exist_ok=True)
    given = vector_tables.from_arrays(given) if vector_tables.is_array(given) else given
    splits = given if isinstance(given, Mapping) else {"train": given}
    with tempfile.TemporaryDirectory(dir=parent) as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        (draft / BASE).write_text(json.dumps(reading.path_text(Path.cwd())), encoding="utf-8")
        stamps = []
        for split, rows in splits.items():
            file = draft / f"{split}-00000-of-00001.parquet"
            if _is_dataset(rows):
                stamps += _write_dataset(rows, file)
            else:
                frames.to_polars(rows).write_parquet(file, row_group_size=16 * ROWS_PER_WRITE)
        folder = parent / digests.of_values({file.name: digests.of_file(file) for file in draft.iterdir()}, stamps)
        with suppress(FileNotFoundError):
            os.utime(folder)  # an old one that no data set uses is about to be removed
            return folder
        return draft.rename(folder)


def source(folder: Path, options: ReadOptions) -> Source:
    """What `save` wrote: a table with the images in it, a list of their paths, or vectors."""
    files = sorted(folder.glob("*.parquet"))
    base = Path(reading.system_path(json.loads((folder / BASE).read_text(encoding="utf-8"))))
    if not options.vectors:
        found = parquet.from_files(folder, files, options) or lists.source(_joined(files), options, base)
    elif len(files) == 1:
        found = own_vectors.source(files[0], options, base)
    else:
        raise WorkbenchError("Vectors come in one table. Join the splits, and name them in a column called split.")
    return replace(found, origin=str(folder), options=options)


def _joined(files: list[Path]) -> pl.DataFrame:
    if len(files) == 1:
        return formats.read_parquet(files[0])
    splits = (formats.read_parquet(file).with_columns(split=pl.lit(file.name.partition("-")[0])) for file in files)
    return pl.concat(splits, how="diagonal_relaxed")


def _is_dataset(given: object) -> bool:
    return hasattr(given, "with_format") and hasattr(given, "num_rows") and not isinstance(given, Mapping)


def _write_dataset(dataset: Any, file: Path) -> list[str]:
    """Images that it holds are copied, and files that it names stay where they are. Returns the stamps of those."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema, stamps = dataset.features.arrow_schema, []
    column = reading.image_column(schema)
    with pq.ParquetWriter(file, schema) as writer:
        for rows in dataset.with_format("arrow").iter(ROWS_PER_WRITE):
            if column and pa.types.is_struct(kind := schema.field(column).type):
                cells = rows[column].to_pylist()
                for cell in cells:
                    if cell and not cell["bytes"] and cell["path"]:
                        cell["path"] = str(path := Path(cell["path"]).absolute())
                        stamps.append(file_stamp(path))
                rows = rows.set_column(schema.get_field_index(column), column, pa.array(cells, kind))
            writer.write_table(rows.cast(schema))
    return stamps
