"""Tables with a vector in each row: a user's own embeddings."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from workbench.arrays import Floats
from workbench.errors import WorkbenchError, examples
from workbench.tables import formats, frames, matching, numpy_files
from workbench.tables import table as tables
from workbench.tables.table import Table

VECTOR_COLUMNS = ("vector", "vectors", "embedding", "embeddings", "features", "x")
ID_COLUMNS = ("image_id", "id")
SUFFIXES = (*numpy_files.SUFFIXES, *formats.SUFFIXES)
_SINGULAR = {
    "ids": "id",
    "image_ids": "image_id",
    "y": "label",
    "targets": "label",
    "splits": "split",
    "groups": "group",
}
_SINGULAR |= dict.fromkeys(("paths", "files", "image_paths", "filenames", "file_names"), "path")


@dataclass(frozen=True)
class VectorTable:
    table: Table  # the other columns
    vectors: Floats  # (rows, d), of unit length. A row that has no direction is NaN
    ids: pl.Series  # the column of ids, else that of paths, else the rows' numbers from 0
    has_ids: bool

    @property
    def usable(self) -> pl.Series:
        return pl.Series(self.vectors.sum(axis=1)).is_not_nan()


def is_array(given: object) -> bool:
    """Whether something in memory is a matrix of numbers or a dictionary of columns, and no list of paths."""
    if isinstance(given, Mapping):
        return not any(hasattr(column, "with_format") for column in given.values())
    return hasattr(given, "__array__") and not hasattr(given, "columns") and np.ndim(np.asarray(given)) == 2


def has_lists(frame: pl.DataFrame) -> bool:
    return any(map(_holds_lists, frame))


def from_arrays(given: Any, path: Path = Path("the arrays")) -> pl.DataFrame:
    """A matrix, or arrays by name. Class numbers get the names in the array `classes`."""
    named = given.items() if isinstance(given, Mapping) else [("vector", given)]
    arrays = {_SINGULAR.get(name, str(name)): _plain(column) for name, column in named}
    arrays, classes = numpy_files.columns(arrays, path)
    frame = pl.DataFrame([pl.Series(name, array) for name, array in arrays.items()])
    if classes and (label := matching.heading(frame.columns, tables.LABEL_COLUMNS)):
        return with_class_names(frame, label, classes, path)
    return frame


def with_class_names(frame: pl.DataFrame, column: str, names: list[str], path: Path) -> pl.DataFrame:
    """Class numbers from 0 as their names, and -1 as no class."""
    if not frame[column].dtype.is_integer():
        return frame
    if not (numbers := frame[column].cast(pl.Int64)).is_between(-1, len(names) - 1).all():
        raise WorkbenchError(f"{path} has label numbers outside its {len(names)} class names.")
    return frame.with_columns(numbers.replace_strict(dict(enumerate(names)), default=None, return_dtype=pl.String))


def read(given: Any, preferred: str = "") -> VectorTable:
    """From a file, a frame or arrays. Of several columns of vectors, the one called `preferred` is taken."""
    table = _table(given)
    table.require_rows()
    columns = _vector_columns(table, preferred)
    try:
        found = _matrix(table.columns[columns[0]]) if len(columns) == 1 else _side_by_side(table, columns)
    except pl.exceptions.PolarsError as error:
        raise WorkbenchError(f"Each cell of {columns[0]!r} in {table.path} must list equally many numbers.") from error
    with np.errstate(all="ignore"):
        found /= np.abs(found).max(axis=1, keepdims=True)  # so that no square overflows
        found /= np.sqrt(np.einsum("ij,ij->i", found, found))[:, None]
    rest = table.columns.drop(columns).select(~pl.selectors.nested())
    table = Table(table.path, rest, table.rows)
    if of_ids := matching.heading(rest.columns, (*ID_COLUMNS, *tables.PATH_COLUMNS)):
        ids = table.filled(of_ids).str.normalize("NFC")
    else:
        ids = pl.int_range(len(found), eager=True).cast(pl.String)
    return VectorTable(table, found, ids.alias("image_id"), of_ids is not None)


def _plain(column: Any) -> Any:
    array = np.asarray(column)
    if array.dtype == object:
        return np.array(["" if cell is None else str(cell) for cell in array])
    return array.astype(np.float32) if array.dtype == np.float16 else array


def _table(given: Any) -> Table:
    path, frame = Path(given) if frames.is_path(given) else Path("the arrays"), None
    if is_array(given):
        frame = from_arrays(given)
    elif path.suffix.lower() in numpy_files.SUFFIXES:
        frame = from_arrays(numpy_files.load(path), path)
    elif path.suffix.lower() == formats.PARQUET:  # vectors are far larger than any other table may be
        try:
            frame = pl.read_parquet(path.expanduser(), glob=False)
            for column, names in formats.class_names(
                pl.read_parquet_metadata(path.expanduser()).get("huggingface")
            ).items():
                frame = with_class_names(frame, column, names, path)
        except (pl.exceptions.PolarsError, OSError) as error:
            raise WorkbenchError(f"{path} is not a readable Parquet file: {error}") from error
    if frame is None:
        return tables.read(given, (*VECTOR_COLUMNS, *tables.IMAGE_COLUMNS, *tables.LABEL_COLUMNS))
    return Table(path, frame, range(len(frame)))


def _vector_columns(table: Table, preferred: str) -> list[str]:
    """One column of lists, or the numbered columns that each hold one dimension."""
    lists = [column.name for column in table.columns if _holds_lists(column)]
    if chosen := matching.heading(lists, (preferred, *VECTOR_COLUMNS)):
        return [chosen]
    stems = {name: match[1] for name in table.columns.columns if (match := re.fullmatch(r"(\D*)\d+", name))}
    stem, count = next(iter(Counter(stems.values()).most_common(1)), ("", 0))
    if len(lists) == 1 and count < 8:  # a few numbered columns beside it are metadata
        return lists
    if len(lists) > 1:
        raise WorkbenchError(f"{table.path} has several columns of vectors: {examples(lists)}. Call one 'vector'.")
    if count < 2:
        raise WorkbenchError(
            f"{table.path} has no vectors. It needs a column with a list of numbers in each cell, or a column for each "
            f"dimension, as in f0, f1, f2. It has {examples(table.columns.columns, most=10)}."
        )
    return [name for name in stems if stems[name] == stem]


def _holds_lists(column: pl.Series) -> bool:
    if isinstance(column.dtype, pl.List | pl.Array):
        return bool(column.dtype.inner.is_numeric())
    return column.dtype == pl.String and bool(column.head(100).str.contains(r"^\[\s*-?\d.*,").any())


def _matrix(column: pl.Series) -> Floats:
    if column.dtype == pl.String:
        column = column.replace("", None).str.json_decode(pl.List(pl.Float32))
    if column.dtype == pl.List:
        column = column.list.to_array(max([1, *column.list.len().drop_nulls().unique()]))
    assert isinstance(column.dtype, pl.Array)
    return column.cast(pl.Array(pl.Float32, column.dtype.size)).to_numpy(writable=True)


def _side_by_side(table: Table, columns: list[str]) -> Floats:
    return pl.DataFrame([table.numbers(name).cast(pl.Float32) for name in columns]).to_numpy(order="c", writable=True)
