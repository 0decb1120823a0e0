"""The rows of text cells in a file, before anyone knows which of them is the header."""

import codecs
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

from workbench import limits
from workbench.errors import WorkbenchError
from workbench.tables import label_studio, spreadsheets, workbooks

log = logging.getLogger("workbench")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
JSON = (".json", ".jsonl", ".ndjson")
PARQUET = ".parquet"
SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOKS, *JSON, PARQUET)
ENCODINGS = ["utf-8", "windows-1252"]  # of a file without a byte-order mark, in the order that they are tried
SEPARATORS = ",;\t|"
LINES = "\n"  # the reading in which each line is one cell

Row = tuple[int, list[str]]  # its number from 1, and its cells
Grid = Callable[[], Iterator[Row]]


def read_bytes(path: Path) -> bytes:
    try:
        require_size(path, path.expanduser().stat().st_size)
        return path.expanduser().read_bytes()
    except OSError as error:
        raise WorkbenchError(f"Can't read {path}: {error.strerror}.") from error


def require_size(path: Path, size: int) -> None:
    if path.suffix.lower() != PARQUET:
        limits.check(size, limits.TABLE_BYTES, f"bytes in {path}", "Leave out columns or rows, or save it as Parquet.")


def require_shape(path: Path, rows: int, columns: int) -> None:
    limits.check(columns, limits.TABLE_COLUMNS, f"columns in {path}", "Give each image a row of its own.")
    limits.check(rows * columns, limits.TABLE_CELLS, f"cells in {path}", "Leave out columns or rows.")


def read_text(path: Path) -> str:
    return _decoded(path, read_bytes(path))


def _decoded(path: Path, data: bytes) -> str:
    from bs4.dammit import UnicodeDammit

    if data in (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return ""
    text = UnicodeDammit(data, user_encodings=ENCODINGS)
    accepted = text.original_encoding in (text.detector.sniffed_encoding, *ENCODINGS)
    if not accepted or text.contains_replacement_characters or text.unicode_markup is None:
        raise WorkbenchError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    if text.original_encoding == "windows-1252":
        log.warning(f"{path} is not Unicode, and was read as Windows-1252. If names look wrong, save it as UTF-8.")
    return text.unicode_markup


def read_parquet(path: Path, data: bytes | None = None) -> pl.DataFrame:
    """The fields of a struct become columns called `struct.field`, and a ClassLabel's numbers become its names.

    Without `data` the file is read whatever its size, as vectors need.
    """
    try:
        scan = pl.scan_parquet(path.expanduser() if data is None else data, glob=False)
        if data is not None:
            require_shape(path, scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        rows = scan.collect()
        declared = pl.read_parquet_metadata(path.expanduser() if data is None else data).get("huggingface")
    except (pl.exceptions.PolarsError, OSError) as error:
        raise WorkbenchError(f"{path} is not a readable Parquet file: {error}") from error
    for column, names in class_names(declared).items():
        rows = with_class_names(rows, column, names, path) if column in rows.columns else rows
    structs = {name: kind.to_schema() for name, kind in rows.schema.items() if isinstance(kind, pl.Struct)}
    # A picture among vectors stays one cell, since its `path` names no file.
    plain = [name for name, fields in structs.items() if data is not None or pl.Binary not in fields.values()]
    return rows.unnest(plain, separator=".")


def readings(path: Path, data: bytes, *, spaces: bool = False) -> dict[str, Grid]:
    """Each way to see the file as a table: one per sheet of a workbook, and one per separator of a text file.

    With `spaces`, a text file is also read with the space as its separator, and as LINES.
    """
    suffix = path.suffix.lower()
    if suffix in WORKBOOKS:
        return {name: partial(_numbered, rows) for name, rows in workbooks.sheets(path, data).items()}
    if suffix in JSON:
        return {"": partial(_numbered, _records(path, _decoded(path, data)), 0)}
    if suffix == PARQUET:
        frame = read_parquet(path, data)
        return {"": partial(_numbered, [frame.columns, *zip(*map(spreadsheets.as_text, frame), strict=True)], 0)}
    utf8 = _decoded(path, data).encode()
    separators = f"{SEPARATORS} " if spaces else SEPARATORS
    found: dict[str, Grid] = {separator: partial(_delimited, path, utf8, separator) for separator in separators}
    if spaces:
        found[LINES] = lambda: ((n, [line.strip()]) for n, line in enumerate(_lines(path, utf8), 1) if line.strip())
    return found


def _lines(path: Path, utf8: bytes) -> Iterator[str]:
    for line in io.TextIOWrapper(io.BytesIO(utf8), "utf-8"):
        if len(line) > limits.TABLE_COLUMNS:
            require_shape(path, 1, max(map(line.count, SEPARATORS)) + 1)
        yield line.rstrip(" \n") + "\n"


def _delimited(path: Path, utf8: bytes, separator: str) -> Iterator[Row]:
    reader = csv.reader(_lines(path, utf8), delimiter=separator, skipinitialspace=True, strict=True)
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
        if row.count("") < len(row) and any(cells := [_text(cell) for cell in row]):
            yield number, cells


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():  # a workbook has no integers
        return str(int(cell))
    if isinstance(cell, list | bool):
        cell = json.dumps(cell, ensure_ascii=False)
    # JSON can hold half a character, which no column can.
    return "" if cell is None else str(cell).strip().encode(errors="backslashreplace").decode()


def _records(path: Path, text: str) -> list[Any]:
    """The header and the rows of JSON: objects in an array or one after another, or one object of columns."""
    decoder, token = json.JSONDecoder(), re.compile(r"\S")
    records: list[Any] = []
    end = 0
    try:
        while start := token.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            records += value if isinstance(value, list) else [value]
    except (ValueError, RecursionError) as error:
        raise WorkbenchError(f"{path} is not valid JSON: {error}.") from error
    if records and all(isinstance(record, list) for record in records):
        require_shape(path, len(records), max(map(len, records)))
        return records
    if not all(isinstance(record, dict) for record in records):
        raise WorkbenchError(f"{path} is not a table. It should hold one JSON object per row.")
    records = [record for task in records for record in label_studio.flattened(task)]
    if len(records) == 1:  # {"version": 2, "images": [{...}, {...}]}
        inner = [value for value in records[0].values() if isinstance(value, list)]
        if len(inner) == 1 and len(inner[0]) > 1 and all(isinstance(record, dict) for record in inner[0]):
            records = inner[0]
    if len(records) == 1 and all(isinstance(column, list) for column in records[0].values()):
        if len(set(map(len, records[0].values()))) > 1:
            raise WorkbenchError(f"The columns in {path} differ in length.")
        require_shape(path, 1, len(records[0]))
        return [list(records[0]), *zip(*records[0].values(), strict=True)]
    flat = [dict(_fields(record)) for record in records]
    header = list(dict.fromkeys(name for record in flat for name in record))
    require_shape(path, len(flat), len(header))
    return [header, *([record.get(name) for name in header] for record in flat)]


def _fields(record: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from ((f"{name}.{inner}", cell) for inner, cell in value.items())
        else:
            yield name, value


def class_names(declaration: str | bytes | None) -> dict[str, list[str]]:
    """The names behind each ClassLabel column, from what `datasets` writes into a Parquet or Arrow file's metadata."""
    declared = json.loads(declaration or "{}").get("info", {}).get("features", {})
    return {name: kind["names"] for name, kind in declared.items() if isinstance(kind, dict) and "names" in kind}


def with_class_names(frame: pl.DataFrame, column: str, names: list[str], path: Path) -> pl.DataFrame:
    """Class numbers from 0 as their names, and -1 as no class."""
    if not frame[column].dtype.is_numeric():
        return frame
    numbers = frame[column].cast(pl.Float64).fill_nan(None)
    if not (numbers.is_between(-1, len(names) - 1) & (numbers % 1 == 0)).all():
        raise WorkbenchError(f"{path} has label numbers outside its {len(names)} class names.")
    named = numbers.cast(pl.Int64).replace_strict(dict(enumerate(names)), default=None, return_dtype=pl.String)
    return frame.with_columns(named)
