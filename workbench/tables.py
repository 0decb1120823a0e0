"""The one reader for tables that people give us: CSV, TSV, workbooks, JSON, JSON Lines and Parquet.

A table is found by what it is expected to hold, which settles the sheet, the separator and the header's row.
Cells stay text until a caller asks for numbers, so `007` and `NA` are safe.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

import polars as pl

from workbench import grids, matching, spreadsheets
from workbench.errors import WorkbenchError, examples, unknown
from workbench.grids import Row
from workbench.grids import read_text as read_text

# Column names, the most telling first. Letter case, spaces and underscores don't count.
PATH_COLUMNS = ("path", "image_path", "file_path", "img_path", "file_name", "file", "image_name", "image", "img")
IMAGE_COLUMNS = ("image_id", *PATH_COLUMNS, "id")
LABEL_COLUMNS = ("label", "labels", "fine_label", "class", "class_name", "category", "target")
NUMBER_COLUMNS = ("train_count", "count", "counts", "n", "images", "share", "prior", "proportion", "frequency")
WORD_COLUMNS = ("wording", "words", "word", "text", "phrase", "description")
UNNAMED = "Unnamed: "  # starts the name of a column without a heading, as in pandas
TOTALS = ("total", "totals", "sum", "mean", "average")  # what a last row that sums up the others is called
HEADER_WITHIN = 30  # rows that aren't blank
CELLS_PER_BATCH = 500_000  # held as Python strings at one time


@dataclass(frozen=True)
class Table:
    path: Path
    columns: pl.DataFrame  # text, or a Parquet file's own types
    rows: Sequence[int]  # where each is in the file

    def require_rows(self) -> None:
        if not self.rows:
            raise WorkbenchError(f"{self.path} has a header but no rows.")

    def texts(self, name: str | None) -> pl.Series:
        """A column as text, with NULL for an empty cell. A column that isn't there is all NULL."""
        if name is None:
            return pl.repeat(None, len(self.rows), dtype=pl.String, eager=True)
        texts = spreadsheets.as_text(self.columns[name]).str.strip_chars().replace("", None)
        if self.columns[name].dtype.is_float():
            return texts.str.strip_suffix(".0").replace("NaN", None)
        return texts

    def filled(self, name: str) -> pl.Series:
        """A column as text, which no row may leave empty."""
        if (texts := self.texts(name)).has_nulls():
            empty = [self.rows[row] for row in texts.is_null().arg_true()]
            raise WorkbenchError(f"These rows of {self.path} have no {name}: {examples(empty)}. Fill or delete them.")
        return texts

    def numbers(self, name: str) -> pl.Series:
        """A column of scores, with a decimal point or comma. What isn't a number is NULL."""
        if (column := self.columns[name]).dtype.is_numeric():
            return column.cast(pl.Float64)
        texts = spreadsheets.as_text(column)
        if not (plain := texts.cast(pl.Float64, strict=False)).has_nulls():
            return plain
        texts = texts.str.replace_many({",": ".", "−": "-", "%": "e-2", "\u00a0": " ", "\u202f": " "})
        return texts.str.replace(" e-2", "e-2", literal=True).cast(pl.Float64, strict=False)


def read(path: Path, expected: Sequence[str], or_else: Sequence[str] = ()) -> Table:
    """The table in a file, whose header has some of the expected column names or, failing that, of the others."""
    if path.suffix.lower() == grids.PARQUET:
        frame = grids.read_parquet(path)
        return Table(path, frame, range(1, len(frame) + 1))
    keys, other_keys = (set(map(matching.heading_key, names)) for names in (expected, or_else))

    def hits(cells: list[str]) -> int:
        found = set(map(matching.heading_key, cells))
        return len(found & keys) * (len(other_keys) + 1) or len(found & other_keys)

    rows, position = _find(path, hits, f"a header row with a column such as {' or '.join(map(repr, expected[:2]))}")
    _, header = next(islice(rows, position, None))
    names = [name or f"{UNNAMED}{position}" for position, name in enumerate(header[: _width(header)])]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise WorkbenchError(f"{path} has several columns called {examples(repeated)}. Keep one of each.")
    batches, numbers = [], list[int]()
    while batch := list(islice(rows, CELLS_PER_BATCH // len(names) + 1)):
        batch = [row for row in batch if row[1] != header]  # files that were joined repeat their header
        _require_width(path, batch, len(names))
        columns = islice(zip_longest(names, *(cells for _, cells in batch), fillvalue=""), len(names))
        batches.append(pl.DataFrame([pl.Series(name, cells, pl.String) for name, *cells in columns]))
        numbers += [number for number, _ in batch]
    frame = pl.concat(batches) if batches else pl.DataFrame(schema=dict.fromkeys(names, pl.String))
    blank = [column.name for column in frame if column.name.startswith(UNNAMED) and (column == "").all()]
    return Table(path, frame.drop(blank), numbers)


def read_by_class(path: Path, classes: list[str]) -> dict[str, str]:
    """A file with a class and its words on each row, with or without a header."""
    return {name: " ".join(matching.unescaped(text).split()) for name, text in _by_class(path, classes, False).items()}


def read_numbers_by_class(path: Path, classes: list[str], *, whole: bool = False) -> dict[str, float]:
    """A file with a class and a number on each row. With `whole` they are counts, so 5,000 and 5.000 are 5000."""
    cells = _by_class(path, classes, True)
    texts = {name: re.sub(r"[\s']", "", unicodedata.normalize("NFKC", cell)) for name, cell in cells.items()}
    grouped = {name for name, text in texts.items() if re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*", text)}
    # The last mark of any other number is a decimal one, which tells what it is in those that could be either.
    decimal = {marks[-1] for name in texts.keys() - grouped if (marks := re.findall("[.,]", texts[name]))}
    numbers = {}
    for name, text in texts.items():
        marks = re.findall("[.,]", text)
        if name in grouped and marks[0] not in decimal and (whole or decimal or len(marks) > 1):
            text = text.replace(marks[0], "")
        elif name in grouped and not decimal and len(grouped) < len(texts):
            raise WorkbenchError(
                f"In {path}, {cells[name]!r} for {name!r} could have thousands or decimals. "
                "Write it without a thousands mark, or with another number of decimals."
            )
        elif len(set(marks)) == 2:
            text = text.replace(marks[0], "")
        try:
            numbers[name] = float(text.replace(",", ".").replace("%", "e-2"))
        except ValueError:
            numbers[name] = math.nan
        if not 0 <= numbers[name] < math.inf:
            raise WorkbenchError(f"In {path}, {name!r} has {cells[name]!r}. Give it a number that is at least 0.")
    return numbers


def _find(path: Path, hits: Callable[[list[str]], int], wanted: str) -> tuple[Iterator[Row], int]:
    """The rows of the reading that has the row with the most expected cells, and the position of that row."""
    readings = grids.readings(path)
    best: dict[str, tuple[int, int, int]] = {}
    for name, grid in readings.items():
        with suppress(WorkbenchError):  # under the wrong separator, quotation marks are out of place
            for position, (_, cells) in enumerate(islice(grid(), HEADER_WITHIN)):
                if count := hits(cells):
                    best[name] = max(best.get(name, (0, 0, 0)), (count, sum(map(bool, cells)), -position))
    if not best:
        first = next((cells for grid in readings.values() for _, cells in grid()), None)
        start = f"It starts with {examples([cell[:40] for cell in first], most=5)}" if first else "It is empty"
        raise WorkbenchError(f"{path} needs {wanted}. {start}.")
    chosen = max(best, key=best.__getitem__)
    rivals = [name for name in best if best[name][0] == best[chosen][0]]
    if len(rivals) > 1 and path.suffix.lower() in grids.WORKBOOKS:
        raise WorkbenchError(f"Several sheets of {path} could be the table: {examples(rivals)}. Keep only one.")
    return readings[chosen](), -best[chosen][2]


def _by_class(path: Path, classes: list[str], numeric: bool) -> dict[str, str]:
    keys = set(map(matching.name_key, classes))

    def hits(cells: Iterable[str]) -> int:
        return len(keys.intersection(map(matching.name_key, cells)))

    def heading(cells: list[str], wanted: Sequence[str]) -> int | None:
        name = matching.heading((cell for cell in cells if not hits([cell])), wanted)
        return None if name is None else cells.index(name)

    found, _ = _find(path, lambda cells: min(hits(cells), 1), f"rows with a class, such as {examples(classes)}")
    numbered = list(found)
    rows = [cells for _, cells in numbered]
    rows = rows[next((i for i, cells in enumerate(rows) if hits(cells) or sum(map(bool, cells)) > 1), 0) :]
    # The classes may run across instead, as the keys of a JSON object do.
    turned = [list(cells) for cells in zip_longest(*rows, fillvalue="")]
    across = len(rows) == 2 and hits(rows[0]) + (path.suffix.lower() in grids.JSON) > max(map(hits, turned))
    rows = turned if across else rows
    width = max(map(len, rows))
    rows = [cells + [""] * (width - len(cells)) for cells in rows]

    start = next(position for position, cells in enumerate(rows) if hits(cells))
    class_columns = (*LABEL_COLUMNS, "classes", "name")
    above = next((i for i in reversed(range(start)) if heading(rows[i], class_columns) is not None), None)
    # Under unknown headings, only words above numbers are surely a header and not a misspelt class.
    if above is None and numeric and start and not any(re.search(r"\d", cell) for cell in rows[start - 1]):
        above = start - 1
    header, rows = ([], rows) if above is None else (rows[above], rows[above + 1 :])
    columns = list(zip(*rows, strict=True))
    of_classes = heading(header, class_columns)
    if of_classes is None or not hits(columns[of_classes]):
        of_classes = max(range(width), key=lambda position: hits(columns[position]))
    others = [position for position in range(width) if position != of_classes and any(columns[position])]
    of_values = heading(header, NUMBER_COLUMNS if numeric else WORD_COLUMNS)
    if of_values is None and len(others) != 1:
        value = "count or share" if numeric else "wording"
        raise WorkbenchError(f"{path} needs two columns, a class and its {value}, or a header that calls them so.")
    if header and not across:
        _require_width(path, numbered[-len(rows) :], _width(header))

    pairs = list(zip(columns[of_classes], columns[others[0] if of_values is None else of_values], strict=True))
    known = matching.names((name for name, _ in pairs), classes)
    values: dict[str, str] = {}
    for position, (name, value) in enumerate(pairs):
        if known.get(name) in values:
            raise WorkbenchError(f"{path} has the class {known[name]!r} more than once. Keep one row for it.")
        if name in known:
            values[known[name]] = value
        elif (name or values) and not (position == len(pairs) - 1 and name.casefold() in TOTALS):
            raise unknown(f"class in {path}:", name, classes, "A header should call the column 'class'." * (not values))
    return values


def _require_width(path: Path, rows: list[Row], width: int) -> None:
    for number, cells in rows:
        if any(cells[width:]):
            raise WorkbenchError(
                f"Row {number} of {path} has more cells than the header: {examples(cells, most=6)}. "
                "Put quotation marks around a cell that holds the separator, and name every column."
            )


def _width(cells: list[str]) -> int:
    return max(position for position, cell in enumerate(cells, 1) if cell)
