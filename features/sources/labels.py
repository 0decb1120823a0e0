"""From the cells of a table to one class name for each row."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from workbench import hints
from workbench.errors import WorkbenchError, examples
from workbench.tables import Table, matching, missing

log = logging.getLogger("workbench")
# As JSON, Python and Label Studio write them.
LIST = re.compile(r"""(?:\{"choices": ?)?\[ ?((?:(?:"[^"]*"|'[^']*'|-?\d+)(?:, ?| ?(?=\])))*)\]\}?""")
ITEM = re.compile(r""""([^"]*)"|'([^']*)'|(-?\d+)""")
ONE_LABEL = "The workbench takes one label for each image: keep one, or make a data set for each label."


def from_texts(texts: pl.Series, file: Path, *, chosen: bool = False) -> pl.Series:
    """A class name for each cell, or NULL. In a column that the user has `chosen`, `scab rust` may be one class."""
    labels = texts.str.normalize("NFC").str.replace_all(r"[\s\x00]+", " ").str.strip_chars()
    labels = missing.as_null(labels.replace({text: _name(text, file) for text in labels.drop_nulls().unique().sort()}))
    if several := _combinations(set(labels.drop_nulls().unique()), texts.name):
        found = f"{file} has several labels for an image, as in {examples(several)}."
        if not chosen:
            fix = f"If each is one class, say so with {hints.option('label_column', texts.name)}."
            raise WorkbenchError(f"{found} {ONE_LABEL} {fix}")
        log.warning(f"{found} Each combination is taken as a class.")
    return missing.as_integers(labels)


def one_hot_columns(table: Table, candidates: Sequence[str]) -> list[str]:
    """The columns that each stand for a class. Beside columns of other values, they must mark one class a row."""
    flags = [name for name in candidates if _is_flag(table.texts(name))]
    if len(flags) < 2:
        return []
    marks = _marks(table, flags).sum_horizontal()
    return flags if len(flags) == len(candidates) or ((marks <= 1).all() and 2 * marks.sum() > len(marks)) else []


def mark_one_each(table: Table, columns: Sequence[str]) -> bool:
    """Whether the columns are all flags, and each row has just one of them set."""
    are_flags = len(columns) > 1 and all(_is_flag(table.texts(name)) for name in columns)
    return are_flags and (_marks(table, columns).sum_horizontal() == 1).all()


def from_one_hot(table: Table, columns: Sequence[str]) -> pl.Series:
    """Without a header, the classes are the columns' positions from 0."""
    marks = _marks(table, columns)
    for row in (marks.sum_horizontal() > 1).arg_true().head(1):
        marked = [name for name, mark in zip(columns, marks.row(row), strict=True) if mark]
        raise WorkbenchError(
            f"{table.path} has several labels for an image: row {table.rows[row]} has {examples(marked)}. {ONE_LABEL} "
            f"{hints.option('label_column')} takes one column as the labels."
        )
    classes = columns if table.has_header else map(str, range(len(columns)))
    names = (pl.when(column == 1).then(pl.lit(name)) for name, column in zip(classes, marks, strict=True))
    return from_texts(pl.select(pl.coalesce(names)).to_series(), table.path, chosen=True)


def _numbers(texts: pl.Series) -> pl.Series:
    return texts.str.to_lowercase().replace({"true": "1", "false": "0"}).cast(pl.Float64, strict=False)


def _is_flag(texts: pl.Series) -> bool:
    return texts.count() > 0 and set(_numbers(texts.drop_nulls().unique())) <= {0, 1}


def _marks(table: Table, columns: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame([_numbers(table.texts(name)).fill_null(0) for name in columns])


def _name(text: str, file: Path) -> str | None:
    if listed := LIST.fullmatch(text):
        items = {"".join(groups) for groups in ITEM.findall(listed[1])}
        if len(items) > 1:
            raise WorkbenchError(f"{file} has several labels for an image: the list of labels {text}. {ONE_LABEL}")
        text = items.pop() if items else ""
    return None if text.casefold() in missing.UNLABELLED else matching.unescaped(text)


def _combinations(labels: set[str], column: str) -> list[str]:
    """Labels that are made of others. One `apple pie` beside `apple` and `pie` is a class, unless in `labels`."""
    heading = matching.heading_key(column)
    are_numbers = all(re.fullmatch(r"[\d|; ]+", label) for label in labels)
    is_plural = are_numbers or heading in ("labels", "tags")
    for separator in "|;, ":
        parts = {label: {part.strip() for part in label.split(separator)} for label in sorted(labels)}
        compounds = {label: found for label, found in parts.items() if len(found) > 1}
        uses = Counter(part for found in parts.values() for part in found)
        if heading == "tags":
            made = [label for label, found in compounds.items() if any(uses[part] > 1 for part in found)]
        elif separator != "," and are_numbers and len(set(map(len, parts.values()))) > 1:
            made = list(compounds)
        elif separator in "|;":
            made = [label for label, found in compounds.items() if found & labels]
        else:
            made = [label for label, found in compounds.items() if found <= labels]
        if 2 * len(made) > len(compounds) and (len(made) > 1 or separator != " " or is_plural):
            return made
    return []
