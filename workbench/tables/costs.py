"""What mistakes cost: by class, by pair of classes, or as a matrix whose rows are the true classes."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from workbench.errors import WorkbenchError, examples, unknown
from workbench.tables import formats, frames, matching, spreadsheets
from workbench.tables.by_class import numbers_of
from workbench.tables.table import LABEL_COLUMNS, find_header

TRUE_COLUMNS = ("true", "true_label", "true_class", "truth", "actual", "actual_class", "y_true", "from", *LABEL_COLUMNS)
PREDICTED_COLUMNS = (
    "predicted", "prediction", "predicted_label", "predicted_class", "predicted_as", "pred", "y_pred", "called", "to",
)  # fmt: skip
COST_COLUMNS = ("cost", "costs", "miss_cost", "cost_of_a_miss", "cost_of_miss", "miss", "penalty", "weight")
FORMS = "a class and the cost of missing it; a label, a predicted class and a cost; or a square matrix of the classes"
Cell = tuple[str, str | None, str]  # label, predicted (None for any other class) and cost, as they were written
Costs = dict[tuple[str, str | None], float]


def read(source: Any, classes: list[str]) -> Costs:
    """The costs that a file, a frame, a dictionary or a square array lists, by (label, predicted)."""
    path = Path(source).expanduser() if frames.is_path(source) else Path("the costs")
    if isinstance(source, Mapping) or (hasattr(source, "items") and not hasattr(source, "columns")):
        cells = list(_of_mapping(source))
    else:
        cells = list(_of_rows(path, _rows(source, path, classes), classes))
    known = matching.names({name for *names, _ in cells for name in names if name is not None}, classes)
    texts: dict[Any, str] = {}
    for label, predicted, cost in cells:
        for stranger in {label, label if predicted is None else predicted} - known.keys():
            raise unknown(f"class in {path}:", stranger, classes)
        key = known[label] if predicted is None else (known[label], known[predicted])
        if key in texts:
            raise WorkbenchError(f"In {path}, {key!r} has more than one cost. Keep one.")
        texts[key] = "".join(letter for letter in cost if unicodedata.category(letter) != "Sc")  # a currency's sign
    if not texts:
        raise WorkbenchError(f"There are no costs in {path}. Give {FORMS}.")
    return {(key, None) if isinstance(key, str) else key: cost for key, cost in numbers_of(path, texts).items()}


def _of_mapping(given: Any) -> Iterator[Cell]:
    for key, value in given.items():
        if isinstance(value, Mapping):
            yield from ((str(key), str(predicted), _plain(cost)) for predicted, cost in value.items())
        elif isinstance(key, tuple) and len(key) == 2:
            yield str(key[0]), str(key[1]), _plain(value)
        else:
            yield str(key), None, _plain(value)


def _plain(cost: object) -> str:
    """A number's exponent tells that its point is a decimal one."""
    return f"{cost:.17e}" if isinstance(cost, float | np.floating) else str(cost)


def _rows(source: Any, path: Path, classes: list[str]) -> list[list[str]]:
    if frames.is_path(source):
        keys = set(map(matching.name_key, classes))

        def hits(cells: list[str]) -> int:
            names = [part for cell in cells for part in (cell, cell.partition(".")[0])]
            return not keys.isdisjoint(map(matching.name_key, names))

        rows = [cells for _, cells in find_header(path, hits, f"rows with a class, such as {examples(classes)}")[0]]
        return rows[next((i for i, cells in enumerate(rows) if hits(cells) or sum(map(bool, cells)) > 1), 0) :]
    if isinstance(source, list | np.ndarray):
        if np.shape(np.asarray(source, object)) != (len(classes), len(classes)):
            raise WorkbenchError(f"An array of costs needs a row and a column for each of {examples(classes)}.")
        return [["", *classes], *([name, *map(_plain, row)] for name, row in zip(classes, source, strict=True))]
    frame = frames.to_polars(source)
    columns = (column if column.dtype.is_numeric() else spreadsheets.as_text(column) for column in frame)
    return [
        frame.columns,
        *(["" if cell is None else _plain(cell) for cell in row] for row in zip(*columns, strict=True)),
    ]


def _of_rows(path: Path, rows: list[list[str]], classes: list[str]) -> Iterator[Cell]:
    width = max(map(len, rows))
    columns = [column for column in zip(*(row + [""] * (width - len(row)) for row in rows), strict=True) if any(column)]
    rows = [list(row) for row in zip(*columns, strict=True)]
    known = matching.names({cell for row in rows for cell in row}, classes)
    top = next((i for i, row in enumerate(rows) if _position(row, COST_COLUMNS, known) is not None), None)
    if top is not None and not known.keys() & rows[top]:  # else it is a matrix's corner
        return _under_header(path, rows[top], rows[top + 1 :], known)
    if path.suffix.lower() in formats.JSON and len(rows) == 2 and "" not in rows[0]:  # an object, perhaps of objects
        return (_json_cell(key, cost, known) for key, cost in zip(*rows, strict=True))
    # Lines above the table that name no class are titles or headings, unless they hold a cost.
    start = next((i for i, row in enumerate(rows) if known.keys() & row or (i and re.search(r"\d", row[-1]))), 0)
    if start == 1 and re.fullmatch(r"[\W\d]+", rows[0][-1]):
        start = 0
    first, *rest = rows[start:]
    words = sum(cell in known and not re.fullmatch(r"[\W\d]+", cell) for cell in first)
    if words == len(first) > 1 and len(rest) == 1:  # the classes run across
        return ((label, None, cost) for label, cost in zip(first, rest[0], strict=True))
    if words == len(first) == len(rest) > 1:  # a matrix that names only its columns
        return _of_matrix(["", *first], [[label, *row] for label, row in zip(first, rest, strict=True)])
    if first[0] not in known and len(first) > 2 and known.keys() & first[1:] and (not first[0] or first[-1] in known):
        return _of_matrix(first, rest)
    return _under_header(path, rows[start - 1] if start else [], rows[start:], known)


def _under_header(path: Path, header: list[str], rows: list[list[str]], known: Mapping[str, str]) -> Iterator[Cell]:
    """Columns that the header doesn't name are taken in the order label, predicted, cost."""
    label, predicted, cost = (
        _position(header, each, known) for each in (TRUE_COLUMNS, PREDICTED_COLUMNS, COST_COLUMNS)
    )
    others = [i for i in range(len(rows[0]) if rows else 0) if i not in (label, predicted, cost)]
    if cost is None and others:
        cost = others.pop()
    if label is None and others:
        label = others.pop(0)
    if predicted is None and others and all(row[others[0]] in known or not row[others[0]] for row in rows):
        predicted = others.pop(0)
    # A note beside a cost does no harm. A second number would be a cost that goes unread.
    if label is None or cost is None or any(re.fullmatch(r"[\W\d]*\d[\W\d]*", row[i]) for row in rows for i in others):
        raise WorkbenchError(f"The rows of {path} should hold {FORMS}.")
    return ((row[label], (predicted is not None and row[predicted]) or None, row[cost]) for row in rows)


def _of_matrix(header: list[str], rows: list[list[str]]) -> Iterator[Cell]:
    """A corner that starts with "predicted" says that the rows are that. An empty cell is left unsaid."""
    turned = header[0].casefold().startswith("pred")
    for name, *cells in rows:
        for other, cost in zip(header[1:], cells, strict=True):
            if cost.strip("-–—"):
                yield (other, name, cost) if turned else (name, other, cost)


def _json_cell(key: str, cost: str, known: Mapping[str, str]) -> Cell:
    label, dot, predicted = key.partition(".")
    return (label, predicted, cost) if dot and key not in known else (key, None, cost)


def _position(header: list[str], wanted: tuple[str, ...], known: Mapping[str, str]) -> int | None:
    name = matching.heading((cell for cell in header if cell not in known), wanted)
    return None if name is None else header.index(name)
