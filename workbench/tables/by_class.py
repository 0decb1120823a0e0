"""Tables with one value for each class: its words, its count or its share."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import TypeVar

from workbench.errors import WorkbenchError, examples, unknown
from workbench.tables import formats, matching
from workbench.tables.table import LABEL_COLUMNS, TOTALS, filled_width, find_header, require_width

NUMBER_COLUMNS = ("train_count", "count", "counts", "n", "images", "share", "prior", "proportion", "frequency")
WORD_COLUMNS = ("wording", "words", "word", "text", "phrase", "description")
Key = TypeVar("Key")


def read_by_class(path: Path, classes: list[str]) -> dict[str, str]:
    """A file with a class and its words on each row, with or without a header."""
    return {name: " ".join(matching.unescaped(text).split()) for name, text in _by_class(path, classes, False).items()}


def read_numbers_by_class(path: Path, classes: list[str], *, whole: bool = False) -> dict[str, float]:
    """A file with a class and a number on each row. With `whole` they are counts, so 5,000 and 5.000 are 5000."""
    return numbers_of(path, _by_class(path, classes, True), whole=whole)


def numbers_of(path: Path, cells: Mapping[Key, str], *, whole: bool = False) -> dict[Key, float]:
    """Cells that each hold a number of at least 0, read together, since one's decimal mark tells another's."""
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


def _by_class(path: Path, classes: list[str], numeric: bool) -> dict[str, str]:
    keys = set(map(matching.name_key, classes))

    def hits(cells: Iterable[str]) -> int:
        return len(keys.intersection(map(matching.name_key, cells)))

    def heading(cells: list[str], wanted: Sequence[str]) -> int | None:
        name = matching.heading((cell for cell in cells if not hits([cell])), wanted)
        return None if name is None else cells.index(name)

    found, _ = find_header(path, lambda cells: min(hits(cells), 1), f"rows with a class, such as {examples(classes)}")
    numbered = list(found)
    rows = [cells for _, cells in numbered]
    rows = rows[next((i for i, cells in enumerate(rows) if hits(cells) or sum(map(bool, cells)) > 1), 0) :]
    # The classes may run across instead, as the keys of a JSON object do.
    turned = [list(cells) for cells in zip_longest(*rows, fillvalue="")]
    across = len(rows) == 2 and hits(rows[0]) + (path.suffix.lower() in formats.JSON) > max(map(hits, turned))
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
        require_width(path, numbered[-len(rows) :], filled_width(header))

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
