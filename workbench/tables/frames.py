"""Data frames in memory, which stand wherever a table in a file does."""

import io
import os
from typing import Any

import polars as pl

from workbench.errors import WorkbenchError


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def to_polars(frame: Any) -> pl.DataFrame:
    """A Polars, pandas or Arrow frame. Paths in its cells become text, and Pillow's images become PNG files."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    elif hasattr(frame, "reset_index") and hasattr(frame, "columns"):
        is_new = any(frame.index.names) and not set(frame.index.names) & set(frame.columns)
        is_new = is_new or (frame.index.inferred_type == "string" and not {"index", frame.index.name} & set(frame))
        frame = frame.reset_index(drop=not is_new).rename(columns=str)
        if frame.columns.has_duplicates:
            raise WorkbenchError("The frame has several columns of one name. Keep one of each.")
        frame = pl.DataFrame([_from_pandas(column) for _, column in frame.items()])
    elif not hasattr(frame, "__arrow_c_stream__"):
        raise WorkbenchError(f"This {type(frame).__name__} is no table. Give a path, or a Polars or pandas frame.")
    return pl.DataFrame([_plain(c.name, c.to_list()) if c.dtype == pl.Object else c for c in pl.DataFrame(frame)])


def _from_pandas(column: Any) -> pl.Series:
    if not column.dtype.name.startswith(("object", "category", "period", "interval")):
        return pl.Series(column.name, pl.from_pandas(column))
    column = column.astype(object)
    return _plain(column.name, column.where(column.notna(), None).tolist())


def _plain(name: str, cells: list[Any]) -> pl.Series:
    column = pl.Series(name, list(map(_cell, cells)), strict=False)
    if column.dtype == pl.Object:
        return pl.Series(name, [None if cell is None else str(cell) for cell in cells])
    return column


def _cell(cell: Any) -> Any:
    if hasattr(cell, "getbands"):
        cell.save(file := io.BytesIO(), "TIFF" if cell.mode in ("CMYK", "F", "I") else "PNG")
        return file.getvalue()
    if hasattr(cell, "tolist"):  # NumPy's arrays and numbers
        return cell.tolist()
    return os.fspath(cell) if isinstance(cell, os.PathLike) else cell
