"""A run's accuracy where a key agrees with the label and where it doesn't."""

import altair as alt

from workbench.display import charts
from workbench.display.charts import BLUE, ORANGE, Chart

SIDES = {"agree": (BLUE, "circle"), "disagree": (ORANGE, "diamond")}


def sides() -> Chart:
    axis = charts.percent_axis("Accuracy, for the same mix of classes", grid=True)
    looks = charts.keyed("side", SIDES)
    base = alt.Chart().encode(
        alt.X("low:Q", axis=axis, scale=alt.Scale(zero=False)),
        charts.names("key", "rank"),
        yOffset="side:N",
        color=looks["color"],
        tooltip=[
            "key:N",
            "side:N",
            charts.number("n", "images"),
            *(charts.share(f, f) for f in ("accuracy", "low", "high")),
        ],
    )
    return charts.by_rows(
        base.mark_rule(strokeWidth=3).encode(x2="high:Q"),
        base.mark_point(filled=True, size=110, opacity=1).encode(x="accuracy:Q", shape=looks["shape"]),
    )
