"""How a data set's source is read, which the data set remembers from one `add` to the next."""

import os
from dataclasses import dataclass

import polars as pl

from workbench.store import Reader, Transaction


@dataclass(frozen=True)
class Remembered:
    """A row of `source_options`. None stands for the default."""

    image_limit: int | None = None
    label_column: str | None = None
    pattern: str | None = None
    unlisted: bool | None = None
    vectors: str | None = None


def takes_back(value: object) -> bool:
    """Whether an option's value asks to forget the one that is remembered."""
    return isinstance(value, str | os.PathLike) and os.fspath(value) in ("", "none")


def load(reader: Reader, dataset: str) -> Remembered:
    row = reader.row("SELECT * EXCLUDE (dataset) FROM source_options WHERE dataset = ?", [dataset])
    return Remembered(**row or {})


def save(transaction: Transaction, dataset: str, options: Remembered) -> None:
    chosen = {name: value for name, value in vars(options).items() if value is not None}
    transaction.replace("source_options", pl.DataFrame([chosen | {"dataset": dataset}]), dataset=dataset)
