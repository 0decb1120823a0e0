"""Which column of a table holds the images, the labels, the splits and the groups. The others are metadata."""

import logging
from collections.abc import Callable, Sequence

import polars as pl

from workbench import hints, tables
from workbench.features.sources import labels, layout
from workbench.features.sources import listing as shared
from workbench.features.sources.walking import is_image
from workbench.tables import Table, matching, missing, spreadsheets

log = logging.getLogger("workbench")
PATH_COLUMNS = (*tables.PATH_COLUMNS, "image_id", "id")
KNOWN_COLUMNS = (*PATH_COLUMNS, *shared.SPLIT_COLUMNS, *shared.GROUP_COLUMNS)
LABEL_COLUMNS = shared.LABEL_COLUMNS
SAMPLE = 500  # cells of a column that are looked up
SEARCHED_COLUMNS = 50


def of_paths(table: Table, could_name: Callable[[str], bool]) -> str | None:
    """The column that names the images. Whole file names count most, and then a usual heading."""
    names = table.columns.columns
    usual = [name for wanted in PATH_COLUMNS if (name := matching.heading(names, [wanted]))]
    every = len(table.rows) // SAMPLE + 1
    sample = Table(table.path, table.columns.gather_every(every), table.rows[::every])
    scores = {}
    for name in dict.fromkeys([*usual, *names[:SEARCHED_COLUMNS]]):
        cells = set(sample.texts(name).drop_nulls())
        are_files = 2 * sum(map(is_image, cells)) > len(cells)
        if are_files and name in usual:
            return name
        # Any column of small numbers seems to name 1.jpg and 2.jpg.
        may_be_ids = name in usual or not table.has_header or {"id", "image", "name"} & set(layout.words(name))
        found = sum(could_name(cell) for cell in cells if may_be_ids or not cell.replace(".", "").isdecimal())
        if found or are_files:
            scores[name] = are_files and found > 0, found > 0, name in usual, found
    return max(scores, key=scores.__getitem__, default=next(iter(usual), None))


def of_splits(table: Table, taken: Sequence[str | None]) -> str | None:
    names = [name for name in table.columns.columns if name not in taken]  # the labels may be in one called "set"
    return matching.heading(names, shared.SPLIT_COLUMNS) or next((n for n in names if _holds_splits(table, n)), None)


def _holds_splits(table: Table, name: str) -> bool:
    """Whatever its heading, a column of nothing but `train` and `test` is the split. So is a flag like is_valid."""
    column = table.columns[name]
    if shared.flagged_splits(column) is not None:
        return True
    if column.dtype != pl.String or str(column[0]).casefold() not in shared.SPLIT_NAMES:
        return False
    splits = {shared.SPLIT_NAMES.get(text.casefold()) for text in table.texts(name).drop_nulls().unique()}
    return None not in splits and (len(splits) > 1 or not table.has_header)


def of_labels(table: Table, paths: str, chosen: str | None, never: Sequence[str] = ()) -> list[str]:
    """None, one, or several one-hot columns. Without a header it is the first after the images that repeats."""
    names = table.columns.columns
    unfit = {paths, of_splits(table, [paths])} | {name for name in names if name.startswith(tables.UNNAMED)}
    keys = set(map(matching.heading_key, (*KNOWN_COLUMNS, *shared.NOT_LABELS, *never)))
    others = [name for name in names if name not in unfit and matching.heading_key(name) not in keys]
    others = [name for name in others if not table.columns[name].dtype.is_nested()]
    # A class may be called "target" or "category".
    if chosen is None and not matching.heading(names, ["label", "labels"]) and labels.mark_one_each(table, others):
        return others
    if chosen is None and not table.has_header:
        if len(others) > 2 and labels.one_hot_columns(table, others) == others:
            return others
        others.sort(key=lambda name: (table.texts(name).is_unique().all(), names.index(name) < names.index(paths)))
        return others[:1]
    if (
        chosen is None
        and not matching.heading(names, LABEL_COLUMNS)
        and (flags := labels.one_hot_columns(table, others))
    ):
        return flags
    found = shared.label_column([name for name in names if name != paths], others, chosen, table.path)
    return [found] if found else []


def read_labels(table: Table, columns: list[str], chosen: str | None) -> pl.Series:
    if len(columns) > 1:
        return labels.from_one_hot(table, columns)
    return labels.from_texts(table.texts(next(iter(columns), None)), table.path, chosen=chosen is not None)


def note_a_guess(columns: list[str], chosen: str | None) -> None:
    if len(columns) == 1 and not chosen and not matching.heading(columns, LABEL_COLUMNS):
        log.info(f"The labels are in the column {columns[0]!r}. {hints.option('label_column')} names another.")


def groups_and_metadata(table: Table, taken: Sequence[str | None]) -> list[pl.Series]:
    """`group`, and a KEPT column for each other one of plain values that isn't `taken`."""
    names = [name for name in table.columns.columns if name not in taken and not name.startswith(tables.UNNAMED)]
    group = matching.heading(names, shared.GROUP_COLUMNS)
    plain = {name for name, kind in table.columns.schema.items() if kind != pl.Binary and not kind.is_nested()}
    others = [name for name in names if name != group and name in plain]
    kept = [
        spreadsheets.unescaped(table.texts(name)).alias(shared.KEPT + name)
        for name in shared.few_enough(others, table.path)
    ]
    return [missing.as_null(table.texts(group)).str.normalize("NFC").alias("group"), *kept]
