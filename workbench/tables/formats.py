"""The rows of text cells in a file, before anyone knows which of them is the header."""

import csv
import io
import json
import logging
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from workbench.errors import WorkbenchError
from workbench.tables import spreadsheets

log = logging.getLogger("workbench")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
JSON = (".json", ".jsonl", ".ndjson")
PARQUET = ".parquet"
SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOKS, *JSON, PARQUET)
# What spreadsheets save. With all encodings to choose from, a short UTF-8 file can be taken for another.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
SEPARATORS = ",;\t|"

Row = tuple[int, list[str]]  # its number from 1, and its cells
Grid = Callable[[], Iterator[Row]]


def read_bytes(path: Path) -> bytes:
    try:
        return path.expanduser().read_bytes()
    except OSError as error:
        raise WorkbenchError(f"Can't read {path}: {error.strerror}.") from error


def read_text(path: Path) -> str:
    import charset_normalizer

    best = charset_normalizer.from_bytes(read_bytes(path), cp_isolation=ENCODINGS).best()
    if best is None:
        raise WorkbenchError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    if not best.encoding.startswith(("utf", "ascii")):
        log.warning(f"{path} is not Unicode, and was read as {best.encoding}. If names look wrong, save it as UTF-8.")
    return str(best)


def read_parquet(path: Path) -> pl.DataFrame:
    """The fields of a struct become columns called `struct.field`."""
    try:
        rows = pl.read_parquet(read_bytes(path))
    except (pl.exceptions.PolarsError, OSError) as error:
        raise WorkbenchError(f"{path} is not a readable Parquet file: {error}") from error
    return rows.unnest([name for name, kind in rows.schema.items() if kind == pl.Struct], separator=".")


def readings(path: Path) -> dict[str, Grid]:
    """Each way to see the file as a table: one per sheet of a workbook, and one per separator of a text file."""
    suffix = path.suffix.lower()
    if suffix in WORKBOOKS:
        return {name: partial(_numbered, rows) for name, rows in _sheets(path).items()}
    if suffix in JSON:
        return {"": partial(_numbered, _records(path), 0)}
    if suffix == PARQUET:
        frame = read_parquet(path)
        return {"": partial(_numbered, [frame.columns, *zip(*map(spreadsheets.as_text, frame), strict=True)], 0)}
    lines = [line.rstrip(" \n") + "\n" for line in io.StringIO(read_text(path), newline=None)]
    return {separator: partial(_delimited, path, lines, separator) for separator in SEPARATORS}


def _delimited(path: Path, lines: list[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for row in reader:
            if any(cells := list(map(str.strip, row))):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise WorkbenchError(f"Row {start} of {path} can't be read ({error}). Check its quotation marks.") from error


def _numbered(rows: list[Any], first: int = 1) -> Iterator[Row]:
    for number, row in enumerate(rows, first):
        if any(cells := [_text(cell) for cell in row]):
            yield number, cells


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():  # a workbook has no integers
        return str(int(cell))
    if isinstance(cell, list | bool):
        return json.dumps(cell)
    # JSON can hold half a character, which no column can.
    return "" if cell is None else str(cell).strip().encode(errors="backslashreplace").decode()


def _sheets(path: Path) -> dict[str, list[Any]]:
    import python_calamine as calamine

    sheets: dict[str, list[Any]] = {}
    try:
        book = calamine.load_workbook(io.BytesIO(read_bytes(path)))
        for about in book.sheets_metadata:
            if about.typ == calamine.SheetTypeEnum.WorkSheet and about.visible == calamine.SheetVisibleEnum.Visible:
                sheet = book.get_sheet_by_name(about.name, load_merged_cells=path.suffix.lower() != ".ods")
                rows = sheets[about.name] = sheet.to_python(skip_empty_area=False)
                for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():  # one label beside several images
                    for row in rows[top + 1 : bottom + 1]:
                        row[left : left + 1] = rows[top][left : left + 1]
    except calamine.CalamineError as error:
        raise WorkbenchError(f"{path} is not a readable workbook ({error}). Save it again, or as CSV.") from error
    return sheets


def _records(path: Path) -> list[Any]:
    """The header and the rows of JSON: objects in an array or one after another, or one object of columns."""
    text, decoder, token = read_text(path), json.JSONDecoder(), re.compile(r"\S")
    records: list[Any] = []
    end = 0
    try:
        while start := token.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            records += value if isinstance(value, list) else [value]
    except (ValueError, RecursionError) as error:
        raise WorkbenchError(f"{path} is not valid JSON: {error}.") from error
    if records and all(isinstance(record, list) for record in records):
        return records
    if not all(isinstance(record, dict) for record in records):
        raise WorkbenchError(f"{path} is not a table. It should hold one JSON object per row.")
    if len(records) == 1 and all(isinstance(column, list) for column in records[0].values()):
        if len(set(map(len, records[0].values()))) > 1:
            raise WorkbenchError(f"The columns in {path} differ in length.")
        return [list(records[0]), *zip(*records[0].values(), strict=True)]
    flat = [dict(_fields(record)) for record in records]
    header = list(dict.fromkeys(name for record in flat for name in record))
    return [header, *([record.get(name) for name in header] for record in flat)]


def _fields(record: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from ((f"{name}.{inner}", cell) for inner, cell in value.items())
        else:
            yield name, value
