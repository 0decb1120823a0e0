"""The one reader for tables and text files that people give us."""

import csv
import io
from pathlib import Path

import charset_normalizer

from workbench.errors import WorkbenchError


def read_text(path: Path) -> str:
    try:
        best = charset_normalizer.from_path(path).best()
    except OSError as error:
        raise WorkbenchError(f"Can't read {path}: {error.strerror}.") from error
    if best is None:
        raise WorkbenchError(f"{path} is not a text file.")
    return str(best)


def read_by_class(path: Path, classes: list[str]) -> dict[str, str]:
    """A file with a class and one value on each row, with or without a header."""
    text = read_text(path)
    rows = [row for row in csv.reader(io.StringIO(text), csv.Sniffer().sniff(text, ",;\t")) if row]
    return {row[0]: row[1] for i, row in enumerate(rows) if i or row[0] in classes}


def read_numbers_by_class(path: Path, classes: list[str]) -> dict[str, float]:
    return {name: float(value) for name, value in read_by_class(path, classes).items()}
