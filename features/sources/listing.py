"""What every kind of source provides, and the naming rules that they share."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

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
SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "dev": "validation",
    "test": "test",
    "testing": "test",
}


@dataclass(frozen=True)
class Listing:
    entries: pl.DataFrame  # COLUMNS
    classes: list[str]  # in label order
    skipped: list[tuple[str, str]] = field(default_factory=list)  # image_id and reason


@dataclass(frozen=True)
class Source:
    origin: str
    name: str  # the default name of its data set
    stamp: str  # cheap to get, and changes whenever the contents may have
    listing: Callable[[], Listing]
    mirrorable: bool = True
    cached: bool = False  # its files are copies, which can vanish without changing the stamp

    def is_intact(self, files: pl.Series) -> bool:
        return not self.cached or all(Path(file).exists() for file in files.unique())


def entries(rows: pl.DataFrame) -> pl.DataFrame:
    """`rows` with exactly COLUMNS. Those that it lacks are NULL."""
    return rows.select((pl.col(n) if n in rows.columns else pl.lit(None)).cast(t).alias(n) for n, t in COLUMNS.items())


def canonical(name: str) -> str:
    """One spelling for accents, which macOS and other systems store differently. Stray bytes are escaped."""
    return unicodedata.normalize("NFC", name.encode(errors="surrogateescape").decode(errors="backslashreplace"))


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Distinct names, with 2 before 10."""

    def key(name: str) -> tuple[list[str | int], str]:
        return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name.casefold()))], name

    return sorted(set(names), key=key)


def file_stamp(path: Path) -> str:
    """Changes when a file does. The status time catches an edit that keeps the size and the modification time."""
    try:
        status = path.stat()
    except OSError:
        return "missing"
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
