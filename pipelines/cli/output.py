"""Results go to standard output, and notes to standard error."""

import json
import logging
import math
import re
import shlex
import shutil
import sys
import sysconfig
import textwrap
from decimal import Decimal
from pathlib import Path

import polars as pl
from rich.cells import cell_len

from pipelines.cli.options import Format
from workbench import Workspace, spreadsheets

WIDEST_LIST = 60  # characters of a vector in a table
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class NoteHandler(logging.Handler):
    """Looks standard error up for each note, since a progress bar redirects it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(inert(record.getMessage()), file=sys.stderr, flush=True)


def inert(text: str) -> str:
    """Text that can't steer a terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def say(text: str = "", indent: str = "") -> None:
    """A paragraph, wrapped for a terminal."""
    if sys.stdout.isatty():
        width = min(shutil.get_terminal_size().columns, 120) - len(indent)
        text = textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False)
    print(textwrap.indent(inert(text), indent))


def show(rows: pl.DataFrame, form: Format = "table", title: str | None = None) -> None:
    """Print rows. The title is for a person, so only a table gets it."""
    if form == "csv":
        sys.stdout.write(spreadsheets.to_csv(rows))
    elif form == "json":
        print(json.dumps(_plain(rows.to_dicts()), ensure_ascii=False, allow_nan=False))
    else:
        if title:
            say()
            say(title)
        for line in zip(*map(_column, rows), strict=True):
            print("  ".join(line).rstrip())


def command(workspace: Workspace, *arguments: str) -> str:
    """A `workbench` command that works as printed, whether or not its environment is activated."""
    elsewhere = workspace.store.root != Path("workspace").absolute()
    return shlex.join([program("workbench"), *arguments, *(["--workspace", short(workspace.store.root)] * elsewhere)])


def program(name: str) -> str:
    """How to call one of this environment's programs from here."""
    own = Path(sysconfig.get_path("scripts")) / name
    found = shutil.which(name)
    return name if not own.exists() or (found and own.samefile(found)) else short(own)


def short(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _column(column: pl.Series) -> list[str]:
    if column.dtype.is_float():
        cells = [None if value is None else _number(value) for value in column]
    else:
        cells = spreadsheets.as_text(column).to_list()
        if column.dtype.is_nested() and column.dtype != pl.List(pl.String):
            cells = [cell and textwrap.shorten(cell, WIDEST_LIST, placeholder=" …]") for cell in cells]
    texts = [inert("-" if cell is None else cell).replace("\n", "\\n") for cell in [column.name, *cells]]
    width = max(map(cell_len, texts))
    texts.insert(1, "-" * width)
    gaps = [" " * (width - cell_len(text)) for text in texts]
    return [gap + text if column.dtype.is_numeric() else text + gap for gap, text in zip(gaps, texts, strict=True)]


def _number(value: float) -> str:
    return f"{value:.1e}" if 0 < abs(value) < 5e-5 else f"{value:.4f}"


def _plain(value: object) -> object:
    """A value that JSON can hold."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)
