"""What every kind of source provides, and the naming rules that they share."""

import logging
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from workbench import hints, limits, tables
from workbench.errors import WorkbenchError, examples, unknown
from workbench.features import reading
from workbench.tables import matching, missing, spreadsheets
from workbench.tables.vector_tables import VectorTable

log = logging.getLogger("workbench")
COLUMNS = pl.Schema(
    {
        "image_id": pl.String,
        "split": pl.String,  # NULL where the source doesn't say
        "label": pl.String,
        "group": pl.String,
        "file": pl.String,
        "file_row": pl.Int64,
        "file_stamp": pl.String,
    }
)
METADATA = pl.Schema(dict.fromkeys(("image_id", "key", "value"), pl.String))
SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "dev": "validation",
    "eval": "validation",
    "test": "test",
    "testing": "test",
}
NO_LABELS = "none"  # as the label column
SPLIT_COLUMNS = ("split", "subset", "set", "partition")
GROUP_COLUMNS = ("group", "group_id")
LABEL_COLUMNS = (*tables.LABEL_COLUMNS, "choice", "class_id")
# Columns that are never taken for the labels unasked. The last five are Label Studio's.
NOT_LABELS = (
    "index", "width", "height", "url", "caption",
    "annotator", "annotation_id", "created_at", "updated_at", "lead_time",
)  # fmt: skip
KEPT = "metadata:"  # starts the name of a column of metadata, beside the entries' own
NO_FILE = "no such file, or several that could be meant"


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about how to read a source. A data set remembers it."""

    label_column: str | None = None
    pattern: str | None = None
    unlisted: bool = False  # take the images beside a list that it doesn't name, as unlabelled
    vectors: str | None = None  # the source is a table of the user's own vectors, which go by this name


@dataclass(frozen=True)
class Listing:
    entries: pl.DataFrame  # COLUMNS
    classes: list[str]  # in label order
    skipped: list[tuple[str, str]] = field(default_factory=list)  # image_id and reason
    metadata: pl.DataFrame = field(default_factory=METADATA.to_frame)
    vectors: VectorTable | None = None
    doubtful: bool = False  # the labels are only the names of folders such as `inbox`, or `batch1` and `batch2`

    def given_classes(self, names: Sequence[str]) -> "Listing":
        """Without doubtful labels, if the user has named classes and none is among them."""
        if not (self.doubtful and self.classes and names) or matching.names(names, self.classes):
            return self
        log.info(f"The images in {examples(self.classes)} are unlabelled, since no class is called so.")
        return replace(self, entries=entries(self.entries.drop("label")), classes=[])


@dataclass(frozen=True)
class Source:
    origin: str
    name: str  # the default name of its data set
    stamp: str  # cheap to get, and changes whenever the contents may have
    listing: Callable[[], Listing]
    mirrorable: bool = True
    cached: bool = False  # its files are copies, which can vanish without changing the stamp
    options: ReadOptions = ReadOptions()

    def is_intact(self, files: pl.Series) -> bool:
        return not self.cached or all(Path(reading.system_path(file)).exists() for file in files.unique())


def entries(rows: pl.DataFrame) -> pl.DataFrame:
    """`rows` with exactly COLUMNS. Those that it lacks are NULL."""
    return rows.select((pl.col(n) if n in rows.columns else pl.lit(None)).cast(t).alias(n) for n, t in COLUMNS.items())


def listing_of(rows: pl.DataFrame, classes: Sequence[str] = (), skipped: Sequence[tuple[str, str]] = ()) -> Listing:
    """`rows` has some of COLUMNS, and any KEPT ones. Declared `classes` come before the others."""
    found = entries(rows)
    cells = (
        rows.select(
            "image_id", key=pl.lit(name.removeprefix(KEPT)), value=missing.as_null(rows[name].str.strip_chars())
        )
        for name in rows.columns
        if name.startswith(KEPT)
    )
    metadata = pl.concat([METADATA.to_frame(), *cells]).drop_nulls("value")
    in_order = dict.fromkeys([*classes, *in_natural_order(found["label"].drop_nulls().unique())])
    return Listing(found, list(in_order), list(skipped), metadata)


def overlaid(rows: pl.DataFrame, fields: pl.DataFrame) -> pl.DataFrame:
    """`rows` with the columns of `fields`, which win wherever they have a value."""
    return rows.with_columns(new.fill_null(rows[new.name]) if new.name in rows else new for new in fields)


def few_enough(columns: list[str], file: Path) -> list[str]:
    """The columns to keep as metadata."""
    if left_out := columns[limits.METADATA_COLUMNS :]:
        log.warning(f"Only {limits.METADATA_COLUMNS} columns of {file} are kept as metadata, not {examples(left_out)}.")
    return columns[: limits.METADATA_COLUMNS]


def canonical(name: str) -> str:
    """One spelling for accents, which macOS and other systems store differently. Stray bytes are escaped."""
    return unicodedata.normalize("NFC", name.encode(errors="surrogateescape").decode(errors="backslashreplace"))


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Distinct names, with 2 before 10."""

    def key(name: str) -> tuple[list[str | int], str]:
        return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name.casefold()))], name

    return sorted(set(names), key=key)


def label_column(columns: Sequence[str], candidates: Sequence[str], chosen: str | None, file: Path) -> str | None:
    """The column that the user chose, else one with a usual name, else the only one that could hold labels."""
    if chosen is not None:
        if (found := chosen if chosen in columns else matching.heading(columns, [chosen])) or chosen == NO_LABELS:
            return found
        raise unknown(f"column of {file}:", chosen, columns)
    if found := matching.heading(columns, LABEL_COLUMNS):
        candidates = [name for name in columns if matching.heading([name], [found])]  # "label" beside "Label"
    if len(candidates) > 1:
        raise WorkbenchError(
            f"{file} has several columns that could hold the labels: {examples(candidates, most=10)}. "
            f"Name one with {hints.option('label_column')}, or pass {hints.option('label_column', NO_LABELS)}."
        )
    return next(iter(candidates), None)


def splits_of(names: pl.Series, file: Path) -> pl.Series:
    """A column of split names as our three."""
    if (flagged := flagged_splits(names)) is not None:
        return flagged
    names = missing.as_null(names)
    given = names.drop_nulls().unique().sort()
    known = matching.names(given, SPLIT_NAMES)
    for stranger in given.filter(~given.is_in(list(known))):
        raise unknown(f"split in {file}:", stranger, set(SPLIT_NAMES.values()), "Leave it empty to have one assigned.")
    return names.replace({name: SPLIT_NAMES[known[name]] for name in given})


def flagged_splits(column: pl.Series) -> pl.Series | None:
    """The splits in a column such as is_train or is_valid. Where most images are valid, that is about their quality."""
    heading = re.fullmatch(r"is[ _-]?(\w+)", column.name.strip().casefold())
    if not heading or not (split := SPLIT_NAMES.get(heading[1])) or column.dtype.is_nested():
        return None
    texts = spreadsheets.as_text(column).str.strip_chars().str.to_lowercase().replace("", None)
    other = "test" if split == "train" else "train"
    meanings = dict.fromkeys(("true", "1", "1.0"), split) | dict.fromkeys(("false", "0", "0.0"), other)
    splits = texts.replace_strict(meanings, default=None, return_dtype=pl.String)
    are_flags = 0 < splits.count() == texts.count()
    return splits if are_flags and 2 * (splits == "train").sum() >= splits.count() else None


def one_spelling(labels: pl.Series) -> pl.Series:
    """Labels that differ only in letter case or spacing, all in their commonest spelling. `a` and `A` stay apart."""
    commonest: dict[str, str] = {}
    changes = {}
    for label, _ in sorted(labels.drop_nulls().alias("label").value_counts().rows(), key=lambda row: (-row[1], row[0])):
        key = label if len(label) == 1 or label[0].isdigit() else matching.name_key(label)
        if commonest.setdefault(key, label) != label:
            changes[label] = commonest[key]
    if changes:
        log.info(f"Took as one class: {examples([f'{other} and {label}' for other, label in changes.items()])}.")
    return labels.replace(changes)


def file_stamp(path: Path | str) -> str:
    """Changes when a file does. The status time catches an edit that keeps the size and the modification time."""
    try:
        status = os.stat(reading.system_path(str(path)))  # noqa: PTH116
    except (OSError, ValueError):
        return "missing"
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
