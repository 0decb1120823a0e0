"""Reading a table with a row for each image. Where its header doesn't give it away, the names of the images do."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from workbench.errors import WorkbenchError
from workbench.features.decoding import EXTENSIONS
from workbench.features.sources.columns import KNOWN_COLUMNS, LABEL_COLUMNS
from workbench.features.sources.listing import SPLIT_NAMES
from workbench.features.sources.walking import is_image
from workbench.tables import Table, formats, matching, table
from workbench.tables.formats import Grid, Row

SAMPLES = (30, 1_000)  # rows searched for images: more only if the first name none
SEARCHED_COLUMNS = 30
NAME_THEN_REST = re.compile(rf"(.*?(?:{'|'.join(map(re.escape, sorted(EXTENSIONS)))}))\s(.*)", re.IGNORECASE)
SPACED = ("name and spaces", " ")  # the readings that split at spaces
HEADINGS = frozenset(map(matching.heading_key, (*KNOWN_COLUMNS, *LABEL_COLUMNS)))
WANTED = "a header row with a column such as 'path', or rows that name images"

Test = Callable[[str], bool]


class ImageTable:
    """A file that may be such a table. `could_name` tells whether a cell could name one of the images."""

    def __init__(self, path: Path, data: bytes, could_name: Test) -> None:
        self.path, self.data, self.could_name = path, data, could_name
        self.is_parquet = path.suffix.lower() == formats.PARQUET
        if path.suffix.lower() in formats.JSON and b"{" in data[:100].partition(b"[")[0]:
            with suppress(ValueError, RecursionError):  # `readings` names the fault
                if rows := _mapped(json.loads(data), lambda cell: is_image(cell) or could_name(cell)):
                    data = json.dumps(rows).encode()
        self.readings = {} if self.is_parquet else formats.readings(path, data, spaces=True)
        if lines := self.readings.pop(formats.LINES, None):
            self.readings = {SPACED[0]: partial(_name_then_rest, lines)} | self.readings

    def names_images(self) -> bool:
        return self.is_parquet or self._by_content(self.could_name) is not None

    def read(self) -> Table:
        if self.is_parquet:
            return table.from_parquet(self.path, self.data)
        plain = {name: grid for name, grid in self.readings.items() if name not in SPACED}
        if found := table.best_header(self.path, plain, _headings):
            rows, position = found
            return table.from_rows(self.path, next(islice(rows, position, None))[1], rows)
        if by_content := self._by_content(self.could_name) or self._by_content(is_image):
            return self._without_known_header(*by_content)
        raise table.no_header(self.path, plain, WANTED)

    def _by_content(self, test: Test) -> tuple[str, int] | None:
        """The reading and the column with the most images."""
        for size in SAMPLES:
            scores = {}
            for name, grid in self.readings.items():
                rows: list[list[str]] = []
                with suppress(WorkbenchError):  # under the wrong separator, quotation marks are out of place
                    rows.extend(cells[:SEARCHED_COLUMNS] for _, cells in islice(grid(), size))
                for column in range(max(map(len, rows), default=0)):
                    named = {cells[column]: len(cells) for cells in rows if cells[column:] and test(cells[column])}
                    if named:
                        is_split = min(named.values()) > 1
                        scores[name, column] = any(map(is_image, named)), len(named), is_split, name not in SPACED
            if scores:
                return max(scores, key=scores.__getitem__)
        return None

    def _without_known_header(self, reading: str, column: int) -> Table:
        rows = list(self.readings[reading]())

        def is_named(cells: list[str]) -> bool:
            return len(cells) > column and (is_image(cells[column]) or self.could_name(cells[column]))

        start = next((at for at, (_, cells) in enumerate(rows) if is_named(cells)), 0)
        if not any(map(is_image, rows[start][1])):
            start = _first_id(rows, start, column)
        above, rows = rows[start - 1][1] if start else [], rows[start:]
        width = max(table.filled_width(cells) for _, cells in rows)
        if reading in SPACED:
            width = _spaced_width(rows, column, len(above) if _headings(above) else None)
            rows = [(number, [*cells[: width - 1], " ".join(cells[width - 1 :])]) for number, cells in rows]
        if above and table.filled_width(above) >= width and (reading not in SPACED or len(above) == width):
            return table.from_rows(self.path, above, iter(rows))
        header = [f"column_{position}" for position in range(1, width + 1)]
        return replace(table.from_rows(self.path, header, iter(rows)), has_header=False)


def _mapped(found: Any, is_name: Test) -> list[Any]:
    """The rows in {class: [names]}, {name: label}, {name: {columns}} or {"classes": […], "labels": {name: number}}."""

    def are_names(cells: Iterable[Any]) -> bool:
        sample = list(islice(cells, SAMPLES[-1]))
        return 2 * sum(isinstance(cell, str) and is_name(cell) for cell in sample) > len(sample)

    if not isinstance(found, dict):
        return []
    if isinstance(found.get("labels"), dict):
        classes = dict(enumerate(found["classes"])) if isinstance(found.get("classes"), list) else {}
        found = {name: classes.get(cell, cell) if type(cell) is int else cell for name, cell in found["labels"].items()}
    cells = found.values()
    if not _headings(list(found)) and all(isinstance(cell, list) and (not cell or are_names(cell)) for cell in cells):
        return [[name, label] for label, names in found.items() for name in names]
    if not are_names(found):
        return []
    if all(isinstance(cell, dict) for cell in cells):
        return [{"path": name} | cell for name, cell in found.items()]
    return list(found.items())


def _first_id(rows: list[Row], found: int, column: int) -> int:
    """Rows whose files are missing may come before the one `found`. A heading above them has no digit."""
    top, width = found, table.filled_width(rows[found][1])
    while top and table.filled_width(rows[top - 1][1]) >= max(width, column + 1):
        top -= 1
    return top if top == found or re.search(r"\d", rows[top][1][column]) else top + 1


def _headings(cells: list[str]) -> int:
    return 0 if any(map(is_image, cells)) else len(HEADINGS.intersection(map(matching.heading_key, cells)))


def _name_then_rest(lines: Grid) -> Iterator[Row]:
    """A file's name may have spaces of its own, so it ends at its extension."""
    for number, (line,) in lines():
        found = NAME_THEN_REST.fullmatch(line)
        yield number, [found[1], *found[2].split()] if found else line.split()


def _spaced_width(rows: list[Row], column: int, headings: int | None) -> int:
    """How many columns there are. The last takes the rest of its line, so `golden retriever` is one label."""
    widths = {len(cells) for _, cells in rows}
    rest = {cell for _, cells in rows for cell in cells[column + 2 :]}
    apart = len(widths) == 1 and all(re.fullmatch(r"-?[\d.]+", cell) or cell.casefold() in SPLIT_NAMES for cell in rest)
    return headings or (max(widths) if apart else min(max(widths), column + 2))
