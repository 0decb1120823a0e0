"""CSV that is safe to open in a spreadsheet."""

import json

import polars as pl

# A spreadsheet runs a cell that starts like this as a formula, unless it is just a number.
FORMULA = r"^\s*[=+\-@]|^[\t\r]"
NUMBER = r"^[+-]?\d+(\.\d+)?$"


def to_csv(rows: pl.DataFrame) -> str:
    """Text that would run as a formula gets a leading apostrophe. Lists are written as JSON."""
    columns = [_inert(as_text(column)) if not column.dtype.is_numeric() else column for column in rows]
    names = _inert(pl.Series(rows.columns, dtype=pl.String))
    return pl.DataFrame([column.alias(name) for column, name in zip(columns, names, strict=True)]).write_csv()


def as_text(column: pl.Series) -> pl.Series:
    """A column of any type as strings."""
    if column.dtype.is_nested():
        cells = [
            None if cell is None else json.dumps(cell, default=str, ensure_ascii=False) for cell in column.to_list()
        ]
    elif column.dtype in (pl.Binary, pl.Duration):
        cells = [None if cell is None else str(cell) for cell in column]
    else:
        return column.cast(pl.String)
    return pl.Series(column.name, cells, pl.String)


def unescaped(texts: pl.Series) -> pl.Series:
    """Without the apostrophes that `to_csv` adds."""
    bare = texts.str.strip_prefix("'")
    return bare.zip_with(bare.str.contains(FORMULA).fill_null(False), texts)


def _inert(texts: pl.Series) -> pl.Series:
    risky = texts.str.contains(FORMULA) & ~texts.str.contains(NUMBER)
    return ("'" + texts).zip_with(risky.fill_null(False), texts)
