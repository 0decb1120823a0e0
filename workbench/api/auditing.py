"""Looking into a data set's images."""

import os
from typing import Any

import polars as pl

from workbench.api.base import Base
from workbench.api.results import Audit, Images, PathLike, Run
from workbench.errors import WorkbenchError
from workbench.store import datasets
from workbench.tables import frames


class AuditMethods(Base):
    def audit(self, dataset: str, *, encoder: str | None = None) -> Audit:
        """Find suspected label errors, duplicates and outliers, and map the images."""
        from workbench.pipelines.auditing import audit
        from workbench.pipelines.embedding import choice

        with self._job_on(dataset):
            audit.audit(self.store, dataset, choice.named(self.store, encoder) if encoder else None)
        return Audit(self.store, dataset)

    def search(
        self,
        dataset: str,
        text: str | None = None,
        *,
        like: PathLike | None = None,
        encoder: str | None = None,
        count: int = 20,
    ) -> pl.DataFrame:
        """Find a data set's images by text or by example."""
        from workbench.pipelines.auditing.search import find
        from workbench.pipelines.embedding import choice

        example = None if like is None else os.fspath(like)
        with self._job_on(dataset):
            return find(self.store, dataset, choice.one(self.store, dataset, encoder), text, example, count)

    def suggest(self, run: Run | str, class_: str, *, count: int = 50) -> pl.DataFrame:
        """Rank the unlabelled images most worth labelling for a weak class."""
        from workbench.pipelines.auditing.suggest import suggest

        with self._job_on(self.run(run).dataset):
            return suggest(self.store, str(run), str(class_), count)

    def images(self, dataset: str, rows: Any) -> Images:
        """A grid of a data set's images, from their ids or from any frame with a column `image_id`."""
        with self.store.read() as reader:
            datasets.get(reader, dataset)
        if not hasattr(rows, "columns"):
            rows = pl.DataFrame({"image_id": [rows] if isinstance(rows, str) else list(rows)}, {"image_id": pl.String})
        if "image_id" not in rows.columns:
            raise WorkbenchError("The frame needs a column called image_id.")
        return Images(self.store, dataset, frames.to_polars(rows))
