"""Using a classifier, or handing it over."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from workbench.api.base import Base
from workbench.api.results import PathLike, Run

if TYPE_CHECKING:
    pass


class InferenceMethods(Base):
    def predict(
        self,
        run: Run | str,
        paths: PathLike | Iterable[PathLike],
        *,
        prior: Any = None,
        min_precision: float | None = None,
    ) -> pl.DataFrame:
        """Label new images with a head or a network.

        See `Run.predict`.
        """
        return self.run(run).predict(paths, prior=prior, min_precision=min_precision)

    def export(self, run: Run | str, folder: PathLike) -> list[Path]:
        """Write a run's weights, their description and a script that uses them without this project."""
        from workbench.pipelines.inference.export import export

        return export(self.store, str(run), Path(folder))
