"""The Python face of a workspace."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
from numpy.typing import ArrayLike, NDArray

from workbench import database, datasets, imports, replica, runs, vectors
from workbench.arrays import Floats
from workbench.database import Parameters
from workbench.errors import WorkbenchError
from workbench.store import Store

log = logging.getLogger("workbench")


@dataclass(frozen=True)
class Features:
    """One split's cached vectors (images, dimensions), each of unit length, in the source's order."""

    vectors: Floats
    labels: NDArray[Any]
    image_ids: NDArray[Any]


class Workspace:
    """A folder of results. It holds no connection between calls, so it never gets in a pipeline's way."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._obstacle: str | None = None

    def __repr__(self) -> str:
        return f"workbench.open({str(self.store.root)!r})"

    def sql(self, query: str, parameters: Parameters = ()) -> pl.DataFrame:
        """The result of a query on the record, which is opened read-only."""
        try:
            with self.store.read() as reader:
                return reader.sql(query, parameters)
        except duckdb.Error as error:
            raise WorkbenchError(database.message(error)) from error

    def features(
        self, dataset: str, encoder: str, split: str, *, mirrored: bool = False, unlabelled: bool = False
    ) -> Features:
        """The vectors of a split's labelled images or, with `unlabelled`, of its other images."""
        with self.store.read() as reader:
            datasets.get(reader, dataset)
            images = datasets.images(reader, dataset, [split]).filter(pl.col("label").is_null() == unlabelled)
            [found] = vectors.load(reader, dataset, encoder, images, (mirrored,))
        return Features(found, images["label"].to_numpy(), images["image_id"].to_numpy())

    def add_run(
        self,
        name: str,
        dataset: str,
        *,
        image_ids: ArrayLike,
        classes: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        probabilities: ArrayLike | None = None,
        predicted: ArrayLike | None = None,
        train_counts: Mapping[str, int] | Sequence[int] | str | None = None,
        out_of_fold: bool = False,
        replace: bool = False,
    ) -> str:
        """Store another model's predictions, given as `logits`, `probabilities` or `predicted` class names.

        Rows are matched by `image_ids` and columns by `classes`. Every labelled test image needs a row. Rows of the
        validation split become validation predictions, on which choices are made. Those of training images do so only
        with `out_of_fold`, which says that the model never saw them. `train_counts` (per class, or "dataset") is what
        the model was trained on without a remedy, and enables prior correction.
        """
        given = imports.Predictions(image_ids, classes, logits, probabilities, predicted, out_of_fold=out_of_fold)
        stored = imports.add_run(self.store, dataset, given, runs.Naming(name, replace), train_counts)
        self.sync()
        return stored

    def sync(self) -> bool:
        """Bring `workbench.duckdb` up to date. If it is held, say by whom and return False."""
        obstacle = replica.sync(self.store)
        if obstacle and obstacle != self._obstacle:
            log.warning(
                f"The results are stored, but {self.store.replica} is behind: {obstacle}. "
                "The next writing command, or `workbench sync`, catches up once it is free."
            )
        self._obstacle = obstacle
        return obstacle is None


def locate(path: str | os.PathLike[str] | None = None) -> Path:
    """The workspace's folder: `path`, else WORKBENCH_WORKSPACE, else ./workspace."""
    return Path(path or os.environ.get("WORKBENCH_WORKSPACE") or "workspace").expanduser().absolute()


def open(path: str | os.PathLike[str] | None = None, *, create: bool = False) -> Workspace:
    """Open the workspace at `path`, else at WORKBENCH_WORKSPACE, else at ./workspace."""
    store = Store(locate(path))
    store.prepare(create=create)
    return Workspace(store)
