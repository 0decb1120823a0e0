"""Altair charts without data, which the dashboard or `filled` gives a query's rows. This module has their look."""

from collections.abc import Mapping
from typing import Any

import altair as alt
import polars as pl

# Blue against orange survives every common colour blindness, and each of these reads on light and on dark.
BLUE, ORANGE, GREY = "#3d8be0", "#e8820c", "#8b929c"
SERIES = (BLUE, ORANGE, "#1aa583", "#cc79a7", GREY, "#c9b218", "#7fcdf2")
INK = "currentColor"  # the theme's text colour
ROW_HEIGHT = 26
WIDTH = 620  # of a chart that has no column to fill
LOOK: dict[str, Any] = {
    "text": {"fontSize": 12},
    "axis": {"labelPadding": 6, "titlePadding": 8},
    "legend": {"offset": 6, "padding": 0},
}
FIT_WIDTH = alt.AutoSizeParams(type="fit-x", contains="padding")  # leaves `height` to the plot itself

Chart = alt.Chart | alt.LayerChart | alt.FacetChart | alt.HConcatChart | alt.VConcatChart


def filled(chart: Chart, rows: pl.DataFrame, width: int = WIDTH) -> Chart:
    """A chart that stands by itself, outside the dashboard."""
    whole: Chart = chart.properties(data=alt.InlineData(values=rows.to_dicts()), width=width).configure(**LOOK)
    return whole


def names_axis(letters: int = 24, **more: Any) -> alt.Axis:
    """An axis of users' names. A long one loses its middle, since names tend to differ at an end."""
    shortened = f"truncate(datum.label, {letters}, 'center')"
    more.setdefault("title", None)
    more |= {"labelColor": INK, "labelFontSize": 13, "labelFlush": False, "labelPadding": 8}
    return alt.Axis(labelExpr=shortened, labelLimit=12 * letters, labelOverlap=False, maxExtent=12 * letters, **more)


def percent_axis(title: str | None, **more: Any) -> alt.Axis:
    more.setdefault("tickCount", 5)
    return alt.Axis(format=".1~%", title=title, **more)


def points_axis(title: str) -> alt.Axis:
    """For differences between shares."""
    return alt.Axis(labelExpr="format(100 * datum.value, datum.value ? '+.2~f' : 'd')", title=title, tickCount=6)


def names(field: str, order: str = "place", letters: int = 24) -> alt.Y:
    """A row for each name, in the order of another field."""
    return alt.Y(f"{field}:N", sort=alt.EncodingSortField(order, "min"), axis=names_axis(letters, ticks=False))


def legend(**more: Any) -> alt.Legend:
    return alt.Legend(orient="top", title=None, direction="horizontal", labelLimit=260, **more)


def keyed(field: str, looks: Mapping[str, tuple[str, str]], **more: Any) -> dict[str, Any]:
    """A colour and a shape for each value of a field, so that neither has to be told by colour alone."""
    colours, shapes = zip(*looks.values(), strict=True)
    return {
        "color": alt.Color(f"{field}:N", scale=alt.Scale(domain=list(looks), range=colours), legend=legend(**more)),
        "shape": alt.Shape(f"{field}:N", scale=alt.Scale(domain=list(looks), range=shapes), legend=legend(**more)),
    }


def by_rows(*layers: Any) -> alt.LayerChart:
    """Layers that share rows of names, as high as those need."""
    return alt.LayerChart(layer=layers, height=alt.Step(ROW_HEIGHT), autosize=FIT_WIDTH)


def share(field: str, title: str) -> alt.Tooltip:
    return alt.Tooltip(f"{field}:Q", title=title, format=".2%")


def number(field: str, title: str) -> alt.Tooltip:
    return alt.Tooltip(f"{field}:Q", title=title, format=",")


def dots(base: alt.Chart, looks: Mapping[str, tuple[str, str]], *fields: str) -> alt.Chart:
    """A dot for each field, named and drawn as `looks` says. The first lies on top."""
    x = base.encoding.x.copy()
    x.shorthand = "value:Q"
    chart: alt.Chart = (
        base.transform_fold(list(reversed(fields)), ["field", "value"])
        .transform_calculate(series=f"{list(looks)}[indexof({list(fields)}, datum.field)]")
        .mark_point(filled=True, size=90, opacity=1)
        .encode(x=x, **keyed("series", looks))
    )
    return chart
