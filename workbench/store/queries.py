"""Named statements in `.sql` files. Their values are written in as literals, so that what is shown is what is run."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from string import Template
from typing import Any

import polars as pl

from workbench.store import schema

Fetch = Callable[[str], pl.DataFrame]


class Queries:
    """The statements of one file, each after `-- name: NAME`, with the `$values` that they share."""

    def __init__(self, file: Path, fetch: Fetch, **values: object) -> None:
        self._statements, self._fetch, self._values = _statements(file), cache(fetch), values

    def sql(self, name: str, /, **more: object) -> str:
        values = {key: schema.literal(value) for key, value in (self._values | more).items()}
        return Template(self._statements[name]).substitute(values)

    def rows(self, name: str, /, **more: object) -> pl.DataFrame:
        return self._fetch(self.sql(name, **more))

    def row(self, name: str, /, **more: object) -> dict[str, Any]:
        """The first row, or nothing."""
        return next(self.rows(name, **more).iter_rows(named=True), {})


@cache
def _statements(file: Path) -> dict[str, str]:
    _, *parts = re.split(r"^-- name: (\w+)\n", file.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return {name: body.strip() for name, body in zip(parts[::2], parts[1::2], strict=True)}
