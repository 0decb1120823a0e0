"""Altair charts without data, which `dashboards.figures` fills with a query's rows. This module has their look."""

from typing import Any

import altair as alt

# Blue against orange survives every common colour blindness, and each of these reads on light and on dark.
BLUE, ORANGE, GREY = "#3d8be0", "#e8820c", "#8b929c"
SERIES = (BLUE, ORANGE, "#1aa583", "#cc79a7", GREY, "#c9b218", "#7fcdf2")
INK = "currentColor"  # the theme's text colour
ROW_HEIGHT = 26

Chart = alt.Chart | alt.LayerChart | alt.FacetChart | alt.HConcatChart | alt.VConcatChart


def names_axis(letters: int = 24, **more: Any) -> alt.Axis:
    """An axis of users' names. A long one loses its middle, since names tend to differ at an end."""
    shortened = f"truncate(datum.label, {letters}, 'center')"
    return alt.Axis(labelExpr=shortened, labelLimit=12 * letters, labelOverlap=False, **({"title": None} | more))


def percent_axis(title: str | None, **more: Any) -> alt.Axis:
    return alt.Axis(format=".1~%", title=title, **({"tickCount": 5} | more))


def share(field: str, title: str) -> alt.Tooltip:
    return alt.Tooltip(f"{field}:Q", title=title, format=".2%")


def number(field: str, title: str) -> alt.Tooltip:
    return alt.Tooltip(f"{field}:Q", title=title, format=",")
