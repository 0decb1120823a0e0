"""Precision against recall, as a class's threshold moves."""

from collections.abc import Sequence

import altair as alt

from workbench.display import charts
from workbench.display.charts import SERIES, Chart

DASHES = ([1, 0], [6, 3], [2, 2], [10, 3, 2, 3], [12, 6], [1, 4], [4, 4])  # so that colour isn't needed


def curves(classes: Sequence[str]) -> Chart:
    """A line for each class, and a dot where the run's `own` decisions lie."""
    # Vega looks a line's name up in a plain object, where "constructor" is taken. A leading space avoids that.
    whole, names = alt.Scale(domain=[0, 1]), [f" {name}" for name in classes]
    legend = charts.legend(columns=3, symbolType="stroke", symbolSize=500)
    base = alt.Chart().encode(
        alt.X("recall:Q", scale=whole, axis=charts.percent_axis("Recall")),
        alt.Y("precision:Q", scale=whole, axis=charts.percent_axis("Precision")),
        alt.Color("line:N", scale=alt.Scale(domain=names, range=SERIES), legend=legend),
    )
    tips = [alt.Tooltip("class:N"), charts.share("recall", "recall"), charts.share("precision", "precision")]
    curve = base.transform_filter("!datum.own")
    return alt.layer(
        curve.mark_line(interpolate="step-before").encode(
            strokeDash=alt.StrokeDash("line:N", scale=alt.Scale(domain=names, range=DASHES), legend=legend)
        ),
        curve.mark_circle(size=60, opacity=0).encode(tooltip=[*tips, alt.Tooltip("threshold:Q", format=".4~g")]),
        base.transform_filter("datum.own").mark_circle(size=110, opacity=1).encode(tooltip=tips),
        height=280,
        autosize=charts.FIT_WIDTH,
    ).transform_calculate(line="' ' + datum['class']")
