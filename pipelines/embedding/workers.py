"""Where a job computes: in this process, or on a cluster."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar

import polars as pl

from workbench.features import extraction
from workbench.features.encoders import Encoder
from workbench.features.extraction import Extracted

S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")


class Workers(Protocol):
    def extract(self, encoder: Encoder, images: pl.DataFrame, views: tuple[bool, ...]) -> Iterator[Extracted]:
        """The vectors of the rows (image_hash, file, file_row), in order."""

    def map(self, function: Callable[[S, T], R], shared: S, items: Iterable[T]) -> Iterator[R]:
        """function(shared, item) for each item, in order."""


class _Here:
    extract = staticmethod(extraction.extract)

    def map(self, function: Callable[[S, T], R], shared: S, items: Iterable[T]) -> Iterator[R]:
        return (function(shared, item) for item in items)


HERE: Workers = _Here()
