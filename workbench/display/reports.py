"""Results as HTML, for a notebook or a page to send: no scripts, and nothing that loads from elsewhere."""

import tempfile
from functools import cache, partial
from pathlib import Path
from typing import Any

import jinja2
import polars as pl
import vl_convert
from markupsafe import Markup

from workbench import wording
from workbench.analysis.comparison import ComparisonReport
from workbench.analysis.report import RunReport
from workbench.audit.report import AuditReport
from workbench.display import charts, gallery
from workbench.display.charts import classes, compare, data, ranking, slices
from workbench.errors import WorkbenchError
from workbench.store import Store

FOLDER = Path(__file__).parent / "templates"
MARK = '<meta name="generator" content="workbench report">'
CLASSES, IMAGES = 50, 24  # the most that a report shows
TILE = 110  # pixels


def run(store: Store, report: RunReport) -> str:
    if not report.scores["n"]:
        return render("guesses.html", store, report.scores["dataset"], report=report)
    parts = {"matrix": confusion(report), "ranking": report.ranking}
    return render("run.html", store, report.scores["dataset"], report=report, **parts)


def comparison(store: Store, report: ComparisonReport, dataset: str) -> str:
    return render("comparison.html", store, dataset, report=report)


def audit(store: Store, report: AuditReport) -> str:
    return render("audit.html", store, report.dataset, report=report, image_map=image_map(report))


def images(store: Store, dataset: str, rows: pl.DataFrame, total: int, counted: str) -> str:
    return render("images.html", store, dataset, rows=rows, total=total, counted=counted)


def confusion(report: RunReport, *, shares: bool = False) -> charts.Chart:
    cells = report.rows("matrix")
    return charts.filled(classes.matrix(shares, cells["row_place"].n_unique(), False), cells)


def titled_confusion(report: RunReport, *, shares: bool) -> charts.Chart:
    """For a matrix that stands alone, and so must say itself what it counts."""
    basis = wording.scored_on(report.split, int(report.rows("matrix")["n"].sum()))
    titled: charts.Chart = confusion(report, shares=shares).properties(title=f"On {basis}")
    return titled


def image_map(report: AuditReport, *, by_error: bool = False) -> charts.Chart:
    rows = report.map_points()
    return charts.filled(data.image_map(by_error, len(rows) > data.DENSE_FROM), rows, width=800)


def write(path: Path, title: str, body: str) -> None:
    """Write a whole page. An earlier report is replaced, and any other file is left alone."""
    path = path.expanduser()
    if path.is_dir() or not path.parent.is_dir():
        raise WorkbenchError(f"Can't write {path}. Name a file in a folder that exists, such as report.html.")
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(1024)
        if start and MARK.encode() not in start:
            raise WorkbenchError(f"{path} exists and is not a report. Nothing was written: name another file.")
    page = _templates().get_template("page.html").render(mark=Markup(MARK), title=title, body=Markup(body))
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:  # so that a full disk leaves no half a page
        (draft := Path(folder, path.name)).write_text(page, encoding="utf-8")
        draft.replace(path)


def render(template: str, store: Store, dataset: str, **values: Any) -> str:
    style = "".join(file.read_text(encoding="utf-8") for file in (FOLDER / "report.css", gallery.STYLE))
    body = _templates().get_template(template).render(values, grid=partial(_grid, store, dataset))
    return f'<div class="workbench"><style>{style}</style>\n{body}</div>'


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters.update(percent=wording.percent, number=lambda n: "–" if n is None else f"{n:,}", svg=_svg)
    environment.filters.update(interval=wording.interval, points=wording.points)
    environment.globals.update(images_of=wording.images_of, ranking_charts=ranking, slice_charts=slices)
    environment.globals.update(filled=charts.filled, classes=classes, compare=compare, CLASSES=CLASSES, IMAGES=IMAGES)
    return environment


def _svg(chart: charts.Chart) -> Markup:
    """Vega draws the dashboard's chart here, so that the reader's browser needn't fetch it."""
    spec: dict[str, Any] = chart.to_dict(validate=False) | {"background": None}
    ink = {"labelColor": charts.INK, "titleColor": charts.INK}
    faint = {f"{part}Color": f"{charts.GREY}55" for part in ("grid", "domain", "tick")}
    for part, look in {"axis": ink | faint, "legend": ink, "view": {"stroke": None}}.items():
        spec["config"][part] = spec["config"].get(part, {}) | look
    drawn = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    return Markup(f'<div class="vega-chart">{drawn}</div>')


def _grid(store: Store, dataset: str, rows: pl.DataFrame) -> Markup:
    """Captions come from the columns that say something about an image."""
    captions = [
        "\n".join(_CAPTIONS[key](row[key]) for key in _CAPTIONS if row.get(key) is not None)
        for row in rows.iter_rows(named=True)
    ]
    return Markup(gallery.html(store, dataset, rows["image_id"].to_list(), captions, TILE))


_CAPTIONS: dict[str, Any] = {
    "label": str,
    "reason": str,
    "predicted": "→ {}".format,
    "mistaken_for": "→ {}".format,
    "suggested": "→ {}".format,
    "confidence": wording.percent,
    "probability": wording.percent,
    "similarity": "{:.3f}".format,
}
