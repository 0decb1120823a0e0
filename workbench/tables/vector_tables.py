"""Tables with a vector in each row: a user's own embeddings."""

import re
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

VECTOR_COLUMNS = ("vector", "vectors", "embedding", "embeddings", "emb", "features", "feats", "x")
ID_COLUMNS = ("image_id", "id")
INDEX_COLUMNS = ("index", "__index_level_0__", f"{tables.UNNAMED}0")  # pandas' in a frame, in Parquet and in CSV
FEWEST_DIMENSIONS = 8  # beside other numbers, fewer are metadata, such as a box's corners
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
    left_out: list[str]  # other columns with several values in a cell

    @property
    def usable(self) -> pl.Series:
        return pl.Series(self.vectors.sum(axis=1)).is_not_nan()


def is_array(given: object) -> bool:
    """Whether something in memory is a vector, a matrix or a dictionary of columns, and no list of paths."""
    if isinstance(given, Mapping):
        return not any(hasattr(column, "with_format") for column in given.values())
    if isinstance(given, list):
        return bool(given) and isinstance(given[0], list | np.ndarray)
    if not hasattr(given, "__array__") or hasattr(given, "columns"):
        return False
    return (array := np.asarray(given)).ndim == 2 or array.dtype.kind == "f"


def has_lists(frame: pl.DataFrame) -> bool:
    return any(map(_holds_lists, frame))


def from_arrays(given: Any, path: Path = Path("the arrays")) -> pl.DataFrame:
    """A matrix, or arrays by name. Class numbers get the names in the array `classes`."""
    named = dict(given) if isinstance(given, Mapping) else {"vector": np.atleast_2d(_plain("vector", given))}
    for name, inner in list(named.items()):
        if isinstance(inner, Mapping) or hasattr(inner, "columns"):  # {"metadata": {"site": [...]}}
            del named[name]
            named = dict(inner if isinstance(inner, Mapping) else frames.to_polars(inner).to_dict()) | named
    arrays = {_SINGULAR.get(str(name).lower(), str(name)): _plain(name, column) for name, column in named.items()}
    arrays, classes = numpy_files.columns(arrays, path)
    frame = _flat_labels(pl.DataFrame([pl.Series(name, array) for name, array in arrays.items()]), path)
    label = matching.heading(frame.columns, tables.LABEL_COLUMNS)
    if classes and len(classes) == len(frame) and (not label or len(set(classes)) < len(classes)):  # one for each row
        return frame.with_columns(pl.Series(label or "label", classes))
    return formats.with_class_names(frame, label, classes, path) if classes and label else frame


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
    rest = _index_as_ids(table.columns.drop(columns))
    label = matching.heading(rest.columns, tables.LABEL_COLUMNS)
    left_out = [column.name for column in rest if column.dtype.is_nested() and column.name != label]
    rest = _flat_labels(rest.drop(left_out), table.path)
    table = Table(table.path, rest, table.rows)
    if of_ids := matching.heading(rest.columns, (*ID_COLUMNS, *tables.PATH_COLUMNS)):
        ids = table.filled(of_ids).str.normalize("NFC")
    else:
        ids = pl.int_range(len(found), eager=True).cast(pl.String)
    return VectorTable(table, found, ids.alias("image_id"), of_ids is not None, left_out)


def _plain(name: str, column: Any) -> Any:
    """An array of numbers or text, without axes of length 1 after the first."""
    try:
        array = np.asarray(column)
        if array.dtype == object and array.size and isinstance(array.flat[0], list | np.ndarray):
            array = np.array(array.tolist())
    except ValueError as error:
        raise WorkbenchError(
            f"The rows of {name!r} differ in length. Each image takes one label, and equally many numbers."
        ) from error
    array = array.squeeze(tuple(axis for axis in range(1, array.ndim) if array.shape[axis] == 1))
    if array.dtype.kind in "OMm":
        return np.array(["" if cell is None else str(cell) for cell in array.flat]).reshape(array.shape)
    return array.astype(np.float32) if array.dtype == np.float16 else array


def _flat_labels(frame: pl.DataFrame, path: Path) -> pl.DataFrame:
    """One-hot labels as class numbers, and lists of one label as that label. Several labels stay a list."""
    name = matching.heading(frame.columns, tables.LABEL_COLUMNS)
    if name is None or not isinstance(kind := frame[name].dtype, pl.List | pl.Array):
        return frame
    cells = frame[name].cast(pl.List(kind.inner))
    if (kind.inner.is_numeric() or kind.inner == pl.Boolean) and 1 not in (widths := set(cells.list.len())):
        values = cells.explode().drop_nulls().cast(pl.Float64)
        if len(widths - {None}) == 1 and values.is_in([0.0, 1.0]).all():
            cells = cells.list.eval((pl.element().cast(pl.Int8) == 1).arg_true())
        elif (values % 1 != 0).any():
            raise WorkbenchError(f"{name!r} in {path} holds scores, not labels. Give one class for each row.")
    return frame.with_columns(cells.list.first() if (cells.list.len() <= 1).all() else cells)


def _index_as_ids(frame: pl.DataFrame) -> pl.DataFrame:
    """An index of names gives the ids, for lack of others. One of row numbers says nothing."""
    index = next((name for name in INDEX_COLUMNS if name in frame.columns), None)
    if index is None or matching.heading(frame.columns, (*ID_COLUMNS, *tables.PATH_COLUMNS)):
        return frame.drop(INDEX_COLUMNS[1:], strict=False)
    cells = frame[index]
    if cells.dtype == pl.String and cells.is_unique().all() and not cells.str.contains(r"^\d+$").all():
        return frame.rename({index: "id"})
    return frame.drop(INDEX_COLUMNS[1:], strict=False)


def _table(given: Any) -> Table:
    path, frame = Path(given) if frames.is_path(given) else Path("the arrays"), None
    if is_array(given):
        frame = from_arrays(given)
    elif path.suffix.lower() in numpy_files.SUFFIXES:
        frame = from_arrays(numpy_files.load(path), path)
    elif path.suffix.lower() == formats.PARQUET:  # vectors are far larger than any other table may be
        frame = formats.read_parquet(path)
    if frame is None:
        return tables.read(given, (*VECTOR_COLUMNS, *tables.IMAGE_COLUMNS, *tables.LABEL_COLUMNS))
    return Table(path, frame, range(len(frame)))


def _vector_columns(table: Table, preferred: str) -> list[str]:
    """One column of lists, or the numbered columns that each hold one dimension."""
    label = matching.heading(table.columns.columns, tables.LABEL_COLUMNS)
    lists = [column.name for column in table.columns if _holds_lists(column) and column.name != label]
    if chosen := matching.heading(lists, (preferred, *VECTOR_COLUMNS)):
        return [chosen]
    by_stem: dict[str, list[tuple[int, str]]] = {}
    for name in table.columns.columns:
        if match := re.fullmatch(r"(.*\D|)(\d{1,9})\]?", name):
            by_stem.setdefault(match[1], []).append((int(match[2]), name))
    most = max([[], *by_stem.values()], key=len)
    numbered = [name for _, name in sorted(most)]
    if len(numbered) >= FEWEST_DIMENSIONS:
        lists = [name for name in lists if _width(table.columns[name]) >= FEWEST_DIMENSIONS]
        if lists:
            raise WorkbenchError(
                f"The vectors of {table.path} could be in {examples(lists)} or in the columns {numbered[0]!r} to "
                f"{numbered[-1]!r}. Call the right column 'vector', or leave out the wrong ones."
            )
    if len(lists) > 1:
        raise WorkbenchError(f"{table.path} has several columns of vectors: {examples(lists)}. Call one 'vector'.")
    if not lists and len(numbered) < 2:
        raise WorkbenchError(
            f"{table.path} has no vectors. It needs a column with a list of numbers in each cell, or a column for each "
            f"dimension, as in f0, f1, f2. It has {examples(table.columns.columns, most=10)}."
        )
    return lists or numbered


def _holds_lists(column: pl.Series) -> bool:
    if isinstance(column.dtype, pl.List | pl.Array):
        return bool(column.dtype.inner.is_numeric())
    return column.dtype == pl.String and bool(column.head(100).str.contains(r"^\[\s*-?\d[\d.eE+-]*(,|\s+-?\d)").any())


def _width(column: pl.Series) -> int:
    cells = column.drop_nulls().head(100)
    return max(map(len, _items(cells) if cells.dtype == pl.String else cells), default=0)


def _items(texts: pl.Series) -> pl.Series:
    """The items of lists as JSON writes them, `[0.1, 0.2]`, or as NumPy prints them, `[0.1 0.2]`."""
    return texts.replace("", None).str.replace_all("null", "nan", literal=True).str.extract_all(r"[^\s,\[\]]+")


def _matrix(column: pl.Series) -> Floats:
    if column.dtype == pl.String:
        column = _items(column).cast(pl.List(pl.Float32))
    if column.dtype == pl.List:
        column = column.list.to_array(max([1, *column.list.len().drop_nulls().unique()]))
    assert isinstance(column.dtype, pl.Array)
    return column.cast(pl.Array(pl.Float32, column.dtype.size)).to_numpy(writable=True)


def _side_by_side(table: Table, columns: list[str]) -> Floats:
    return pl.DataFrame([table.numbers(name).cast(pl.Float32) for name in columns]).to_numpy(order="c", writable=True)
