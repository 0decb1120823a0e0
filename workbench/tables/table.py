"""Finding the table in a file: CSV, TSV, workbooks, JSON, JSON Lines and Parquet.

A table is found by what it is expected to hold, which settles the sheet, the separator and the header's row.
Cells stay text until a caller asks for numbers, so `007` and `NA` are safe.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import polars as pl

from workbench.errors import WorkbenchError, examples
from workbench.tables import formats, frames, matching, spreadsheets
from workbench.tables.formats import Grid, Row

# Column names, the most telling first. Letter case, spaces and underscores don't count.
PATH_COLUMNS = ("path", "image_path", "file_path", "img_path", "file_name", "file", "image_name", "image", "img")
IMAGE_COLUMNS = ("image_id", *PATH_COLUMNS, "id")
LABEL_COLUMNS = ("label", "labels", "fine_label", "class", "class_name", "category", "target")
UNNAMED = "Unnamed: "  # starts the name of a column without a heading, as in pandas
TOTALS = ("total", "totals", "sum", "mean", "average")  # what a last row that sums up the others is called
HEADER_WITHIN = 30  # rows that aren't blank
CELLS_PER_BATCH = 500_000  # held as Python strings at one time


@dataclass(frozen=True)
class Table:
    path: Path
    columns: pl.DataFrame  # text, or a Parquet file's own types
    rows: Sequence[int]  # where each is in the file
    has_header: bool = True  # otherwise the columns are called column_1, column_2 and so on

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


def read(source: Any, expected: Sequence[str], or_else: Sequence[str] = (), *, any_header: bool = False) -> Table:
    """A frame, or the table in a file whose header has some of the expected column names or else of the others.

    With `any_header`, the first row serves where no row has any.
    """
    if not frames.is_path(source):
        frame = frames.to_polars(source)
        return Table(Path("the frame"), frame, range(len(frame)))
    path = Path(source)
    if path.suffix.lower() == formats.PARQUET:
        return from_parquet(path, formats.read_bytes(path))
    keys, other_keys = (set(map(matching.heading_key, names)) for names in (expected, or_else))

    def hits(cells: list[str]) -> int:
        found = set(map(matching.heading_key, cells))
        return len(found & keys) * (len(other_keys) + 1) or len(found & other_keys)

    readings = formats.readings(path, formats.read_bytes(path))
    found = best_header(path, readings, hits)
    if not found and any_header and (widest := best_header(path, readings, lambda cells: len(cells) > 1)):
        found = widest[0], 0
    if not found:
        raise no_header(path, readings, f"a header row with a column such as {' or '.join(map(repr, expected[:2]))}")
    rows, position = found
    return from_rows(path, next(islice(rows, position, None))[1], rows)


def from_parquet(path: Path, data: bytes) -> Table:
    frame = formats.read_parquet(path, data)
    return Table(path, frame, range(1, len(frame) + 1))


def from_rows(path: Path, header: list[str], rows: Iterator[Row]) -> Table:
    formats.require_shape(path, 1, len(header))
    names = [name or f"{UNNAMED}{position}" for position, name in enumerate(header[: filled_width(header)])]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise WorkbenchError(f"{path} has several columns called {examples(repeated)}. Keep one of each.")
    batches, numbers = [], list[int]()
    while batch := list(islice(rows, CELLS_PER_BATCH // len(names) + 1)):
        batch = [row for row in batch if row[1] != header]  # files that were joined repeat their header
        formats.require_shape(path, len(numbers) + len(batch), len(names))
        require_width(path, batch, len(names))
        columns = islice(zip_longest(names, *(cells for _, cells in batch), fillvalue=""), len(names))
        batches.append(pl.DataFrame([pl.Series(name, cells, pl.String) for name, *cells in columns]))
        numbers += [number for number, _ in batch]
    frame = pl.concat(batches) if batches else pl.DataFrame(schema=dict.fromkeys(names, pl.String))
    blank = [column.name for column in frame if column.name.startswith(UNNAMED) and (column == "").all()]
    return Table(path, frame.drop(blank), numbers)


def find_header(path: Path, hits: Callable[[list[str]], int], wanted: str) -> tuple[Iterator[Row], int]:
    """The rows of the reading that has the row with the most expected cells, and the position of that row."""
    readings = formats.readings(path, formats.read_bytes(path))
    if found := best_header(path, readings, hits):
        return found
    raise no_header(path, readings, wanted)


def no_header(path: Path, readings: dict[str, Grid], wanted: str) -> WorkbenchError:
    first = next((cells for grid in readings.values() for _, cells in grid()), None)
    start = f"It starts with {examples([cell[:40] for cell in first], most=5)}" if first else "It is empty"
    return WorkbenchError(f"{path} needs {wanted}. {start}.")


def best_header(
    path: Path, readings: dict[str, Grid], hits: Callable[[list[str]], int]
) -> tuple[Iterator[Row], int] | None:
    best: dict[str, tuple[int, int, int]] = {}
    for name, grid in readings.items():
        with suppress(WorkbenchError):  # under the wrong separator, quotation marks are out of place
            for position, (_, cells) in enumerate(islice(grid(), HEADER_WITHIN)):
                if count := hits(cells):
                    best[name] = max(best.get(name, (0, 0, 0)), (count, sum(map(bool, cells)), -position))
    if not best:
        return None
    chosen = max(best, key=best.__getitem__)
    rivals = [name for name in best if best[name][0] == best[chosen][0]]
    if len(rivals) > 1 and path.suffix.lower() in formats.WORKBOOKS:
        raise WorkbenchError(f"Several sheets of {path} could be the table: {examples(rivals)}. Keep only one.")
    return readings[chosen](), -best[chosen][2]


def require_width(path: Path, rows: list[Row], width: int) -> None:
    for number, cells in rows:
        if any(cells[width:]):
            raise WorkbenchError(
                f"Row {number} of {path} has more cells than the header: {examples(cells, most=6)}. "
                "Put quotation marks around a cell that holds the separator, and name every column."
            )


def filled_width(cells: list[str]) -> int:
    return max(position for position, cell in enumerate(cells, 1) if cell)
