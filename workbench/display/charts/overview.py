"""The leaderboard, and the sizes of the classes."""

import altair as alt

from workbench.display import charts
from workbench.display.charts import BLUE, GREY, INK, ORANGE, Chart


def leaders() -> Chart:
    looks = {
        "Balanced accuracy, with its 95 % interval": (BLUE, "circle"),
        "Accuracy": (GREY, "diamond"),
        "Recall of the worst class": (ORANGE, "triangle-up"),
    }
    x = alt.X(
        "worst_recall:Q", scale=alt.Scale(zero=False, padding=95, nice=False), axis=charts.percent_axis(None, grid=True)
    )
    base = alt.Chart().encode(
        x,
        charts.names("run", letters=64),
        tooltip=[
            "run:N",
            charts.share("accuracy", "accuracy"),
            charts.share("balanced_accuracy", "balanced accuracy"),
            alt.Tooltip("worst_class:N", title="worst class"),
            charts.share("worst_recall", "its recall"),
        ],
    )
    return charts.by_rows(
        base.mark_rule(color=GREY, opacity=0.35).encode(x2="accuracy:Q"),
        base.mark_rule(color=BLUE, strokeWidth=3).encode(x="balanced_accuracy_low:Q", x2="balanced_accuracy_high:Q"),
        charts.dots(base, looks, "balanced_accuracy", "accuracy", "worst_recall"),
        base.transform_calculate(start="min(datum.balanced_accuracy_low, datum.worst_recall)")
        .mark_text(align="right", dx=-9, limit=85, color=INK)
        .encode(x="start:Q", text="worst_class:N"),
        base.transform_calculate(end="max(datum.balanced_accuracy_high, datum.accuracy)")
        .mark_text(align="left", dx=8, color=INK)
        .encode(x="end:Q", text=alt.Text("balanced_accuracy:Q", format=".1%")),
    )


def class_sizes(named: bool) -> Chart:
    splits = alt.Scale(domain=["train", "validation", "test"], range=[BLUE, GREY, ORANGE])
    base = alt.Chart().encode(
        color=alt.Color("split:N", scale=splits, legend=charts.legend()),
        order=alt.Order("split:N", sort="descending"),
        tooltip=["class:N", "split:N", charts.number("n", "images")],
    )
    if not named:
        rank = alt.X("place:Q", title="Classes, largest first", scale=alt.Scale(nice=False, zero=False))
        return alt.layer(base.mark_area(interpolate="step").encode(rank, alt.Y("n:Q", title="Images")), height=300)
    totals = alt.Chart().transform_aggregate(total="max(total)", place="min(place)", groupby=["class"])
    return charts.by_rows(
        base.mark_bar().encode(alt.X("n:Q", title="Images", axis=alt.Axis(tickCount=8)), charts.names("class")),
        totals.mark_text(align="left", dx=5, color=INK).encode(
            alt.X("total:Q"), charts.names("class"), text=alt.Text("total:Q", format=",")
        ),
    )
