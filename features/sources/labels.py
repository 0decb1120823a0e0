"""From the cells of a table's column to class names."""

from pathlib import Path

import polars as pl

from workbench.errors import WorkbenchError
from workbench.tables import matching, missing

UNLABELLED = frozenset({"unlabelled", "unlabeled"})


def from_texts(texts: pl.Series, file: Path) -> pl.Series:
    """A class name for each cell, or NULL."""
    labels = texts.str.normalize("NFC").str.replace_all(r"[\s\x00]+", " ").str.strip_chars()
    if labels.str.contains(r'^\[(".*"|[\d, ]+)\]$').any():
        raise WorkbenchError(f"{file} has a list of labels for an image. The workbench takes one label.")
    given = labels.drop_nulls().unique()
    labels = labels.replace(
        {text: None if text.casefold() in UNLABELLED else matching.unescaped(text) for text in given}
    )
    labels = missing.as_null(labels)
    # How pandas writes integers with gaps, perhaps with rows typed in later.
    return labels.str.strip_suffix(".0") if labels.str.contains(r"^-?\d+(\.0)?$").all() else labels
