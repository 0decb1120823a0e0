"""What `drift` found, as HTML."""

from pathlib import PurePath

import polars as pl
from markupsafe import Markup

from workbench.analysis.drift.report import DriftReport
from workbench.display import gallery, reports
from workbench.pipelines.inputs import thumbnails
from workbench.store import Store


def html(store: Store, report: DriftReport) -> str:
    def examples(paths: list[str]) -> Markup:
        if report.places.is_empty():  # vectors have only their ids
            return Markup('<p class="note">{}</p>').format(", ".join(paths))
        places = pl.DataFrame({"path": paths}).join(report.places, on="path", maintain_order="left")
        captions = [PurePath(path).name for path in paths]
        return Markup(gallery.of_pictures(paths, thumbnails.of_files(places), captions, reports.TILE))

    return reports.render("drift.html", store, report.dataset, report=report, examples=examples)
