"""A file that lists class names: one a line, with or without its number, or as a table or JSON."""

import json
import re
from contextlib import suppress
from pathlib import Path

from workbench.errors import WorkbenchError, examples
from workbench.tables import formats, matching
from workbench.tables.table import LABEL_COLUMNS, UNNAMED

NAME_COLUMNS = ("class_name", "label_name", "name", "names", "classes", *LABEL_COLUMNS)
NUMBER_COLUMNS = ("id", "index", "class_id", "label_id")


def read(path: Path) -> list[str]:
    """The names, in the order of their numbers if they have any."""
    rows = _rows(path)
    if len(rows) == 1 and not all(matching.heading([cell], (*NAME_COLUMNS, *NUMBER_COLUMNS)) for cell in rows[0]):
        return list(filter(None, rows[0]))
    header: list[str] = []
    if rows and (len(rows[0]) > 1 or path.suffix.lower() != ".txt"):
        is_above_numbers = any(
            _are_numbers(cells[1:]) and not cells[0].isdecimal() for cells in zip(*rows, strict=False)
        )
        if matching.heading(rows[0], (*NAME_COLUMNS, *NUMBER_COLUMNS)) or (is_above_numbers and len(rows[0]) > 1):
            header = rows.pop(0)
    columns = {name or f"{UNNAMED}{at}": cells for at, (name, cells) in enumerate(_columns(header, rows))}
    if len(columns) < 2:
        return [name for cells in columns.values() for name in cells]
    words = [name for name, cells in columns.items() if not _are_numbers(cells)]
    if not (chosen := words[0] if len(words) == 1 else matching.heading(words or columns, NAME_COLUMNS)):
        raise WorkbenchError(f"{path} has rows such as {examples(rows[0])}. Head the column of class names 'name'.")
    numbers = [list(map(int, cells)) for name, cells in columns.items() if name not in words]
    order = next((cells for cells in numbers if _count_up(sorted(cells))), range(len(rows)))
    return [name for _, name in sorted(zip(order, columns[chosen], strict=True))]


def _columns(header: list[str], rows: list[list[str]]) -> list[tuple[str, tuple[str, ...]]]:
    columns = list(zip(*rows, strict=False))
    return list(zip(header or [""] * len(columns), columns, strict=False))


def _rows(path: Path) -> list[list[str]]:
    if path.suffix.lower() == ".json" and (rows := _plain_json(formats.read_text(path))):
        return rows
    readings = formats.readings(path, formats.read_bytes(path), spaces=True)
    if formats.LINES not in readings:
        return next((rows for grid in readings.values() if (rows := [cells for _, cells in grid()])), [])
    lines = [line for _, (line,) in readings[formats.LINES]()]
    if len(lines) == 1 or path.suffix.lower() in (".csv", ".tsv"):
        for separator in formats.SEPARATORS:
            with suppress(WorkbenchError):  # under the wrong separator, quotation marks are out of place
                rows = _from_header([cells for _, cells in readings[separator]()])
                if rows and min(map(len, rows)) > 1:
                    return rows
    numbered = [list(found.groups()) for line in lines if (found := re.fullmatch(r"(\d{1,9})[\s,:;]+(.+)", line))]
    # In `1 star`, `2 stars`, `3 stars` the number is part of the name.
    if len({name for _, name in numbered}) == len(lines) and _count_up([int(number) for number, _ in numbered]):
        return numbered
    return [[line[1:-1] if re.fullmatch(r'".*"', line) else line] for line in lines]


def _from_header(rows: list[list[str]]) -> list[list[str]]:
    """Without a title or comments around a table that heads both its numbers and its names."""
    for at, row in enumerate(rows):
        if matching.heading(row, NAME_COLUMNS) and matching.heading(row, NUMBER_COLUMNS):
            return [cells for cells in rows[at:] if len(cells) > 1]
    return rows


def _plain_json(text: str) -> list[list[str]]:
    """The rows of `["cat", "dog"]`, `{"0": "cat", "1": "dog"}` or `{"cat": 0, "dog": 1}`. Other JSON is a table."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        rows = [value] if isinstance(value, list) else list(value.items()) if isinstance(value, dict) else []
        if all(isinstance(cell, str | int) for row in rows for cell in row):
            return [list(map(str, row)) for row in rows]
    return []


def _are_numbers(cells: tuple[str, ...]) -> bool:
    return all(cell.isdecimal() and len(cell) < 10 for cell in cells)


def _count_up(numbers: list[int]) -> bool:
    return numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))
