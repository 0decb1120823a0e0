"""The sheets of a workbook. Calamine fills the whole rectangle that a sheet's cells span, so that is measured first."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.parsers import expat

from workbench import limits
from workbench.errors import WorkbenchError

FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,7})(\d{1,12})["'][^<>]*(?<!/)>""")
# A row or cell without an address follows the one before it.
UNADDRESSED_CELL = re.compile(rb"<(?:\w+:)?c(?=[\s/>])(?![^<>]*?\br=)")
ROW = re.compile(rb"""<(?:\w+:)?row\b(?:[^<>]*?\br=["'](\d{1,12}))?""")


def sheets(path: Path, data: bytes) -> dict[str, list[Any]]:
    """The rows of each visible sheet."""
    import python_calamine as calamine

    found: dict[str, list[Any]] = {}
    try:
        if zipfile.is_zipfile(io.BytesIO(data)):
            _require_small(path, list(_extents(path, data)))
        book, extents = calamine.load_workbook(io.BytesIO(data)), []
        for about in book.sheets_metadata:
            if about.typ == calamine.SheetTypeEnum.WorkSheet and about.visible == calamine.SheetVisibleEnum.Visible:
                sheet = book.get_sheet_by_name(about.name, load_merged_cells=path.suffix.lower() != ".ods")
                extents.append((sheet.total_height, sheet.total_width))
                _require_small(path, extents)  # .xls is no zip file, and its own bounds keep it from being huge
                rows = found[about.name] = sheet.to_python(skip_empty_area=False)
                for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():  # one label beside several images
                    for row in rows[top + 1 : bottom + 1]:
                        row[left : left + 1] = rows[top][left : left + 1]
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, expat.ExpatError, RuntimeError) as error:
        raise WorkbenchError(f"{path} is not a readable workbook ({error}). Save it again, or as CSV.") from error
    return found


def _require_small(path: Path, extents: list[tuple[int, int]]) -> None:
    rows, columns = max(extents, key=lambda extent: extent[0] * extent[1], default=(0, 0))
    fix = f"A sheet reaches row {rows:,} and column {columns:,}. Delete any stray cell there, or save it as CSV."
    limits.check(sum(height * width for height, width in extents), limits.WORKBOOK_CELLS, f"cells in {path}", fix)


def _extents(path: Path, data: bytes) -> Iterator[tuple[int, int]]:
    """The last row and the last column in use, for each sheet of an .xlsx or .ods file."""
    with zipfile.ZipFile(io.BytesIO(data)) as book:
        parts = [part for part in book.infolist() if part.filename.endswith(".xml")]
        size = sum(part.file_size for part in parts)
        limits.check(size, limits.TABLE_BYTES, f"bytes in {path}, once unpacked,", "Save it as CSV.")
        for part in parts:
            with book.open(part) as file:
                xml = file.read(part.file_size)
            if part.filename == "content.xml":
                yield from _open_document_extents(xml)
            else:
                yield _excel_extent(xml)


def _excel_extent(xml: bytes) -> tuple[int, int]:
    last_row, columns = 0, set()
    for cell in FILLED_CELL.finditer(xml):
        last_row = max(last_row, int(cell[2]))
        columns.add(cell[1])
    numbers = (
        sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(name.upper())))
        for name in columns
    )
    row = following = 0
    parts = ROW.split(xml) if UNADDRESSED_CELL.search(xml) else []
    for number, cells in zip(parts[1::2], parts[2::2], strict=True):
        row = int(number or row + 1)
        if found := len(UNADDRESSED_CELL.findall(cells)):
            last_row, following = max(last_row, row), max(following, found)
    return last_row, max(numbers, default=0) + following


def _open_document_extents(xml: bytes) -> list[tuple[int, int]]:
    """Cells have no addresses here. Rows and cells say how often they repeat."""
    extents = [(0, 0)]
    row = column = 0

    def repeats(attributes: dict[str, str], kind: str) -> int:
        text = attributes.get(f"table:number-{kind}-repeated", "")
        return int(text[:20]) if text.isdecimal() else 1

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column
        if tag == "table:table":
            extents.append((0, 0))
            row = 0
        elif tag == "table:table-row":
            row, column = row + repeats(attributes, "rows"), 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            column += repeats(attributes, "columns")
            if any(name.startswith("office:") or name == "table:formula" for name in attributes):
                extents[-1] = row, max(extents[-1][1], column)

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.Parse(xml, True)
    return extents
