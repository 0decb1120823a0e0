"""Using a classifier, or handing it over."""

import os
from pathlib import Path
from typing import Any

import polars as pl

from workbench import hints
from workbench.api.base import Base
from workbench.api.results import PathLike, Run
from workbench.errors import WorkbenchError


class InferenceMethods(Base):
    def predict(
        self,
        run: Run | str,
        paths: Any,
        *,
        prior: Any = None,
        min_precision: float | None = None,
    ) -> pl.DataFrame:
        """Label new images with a head or a network.

        See `Run.predict`.
        """
        return self.run(run).predict(paths, prior=prior, min_precision=min_precision)

    def export(
        self,
        run: Run | PathLike | None = None,
        folder: PathLike | None = None,
        *,
        dataset: str | None = None,
        onnx: bool = False,
    ) -> list[Path]:
        """Write a run's classifier, or a corrected data set with its splits, for use without this project.

        `export(run, folder)` writes weights, their description and an example script; with `onnx`, one ONNX file.
        `export(folder, dataset=name)` writes class folders, or a list if the name ends in .csv.
        Returns what was written. Nothing is ever overwritten.
        """
        from workbench.pipelines.inference import export, export_dataset

        match [given for given in (run, folder) if given is not None], dataset:
            case [name, str() | os.PathLike() as place], None if place:
                job = export.export_onnx if onnx else export.export
                return job(self.store, str(name), Path(place).expanduser())
            case [str() | os.PathLike() as place], str() if place and not onnx:
                return export_dataset.export(self.store, str(dataset), Path(place).expanduser())
        of_run, of_dataset = hints.call("export", "RUN", "FOLDER"), hints.call("export", "FOLDER", dataset="DATASET")
        raise WorkbenchError(
            f"Export either a run, with {of_run} and perhaps {hints.option('onnx', True)}, "
            f"or a data set, with {of_dataset}."
        )
