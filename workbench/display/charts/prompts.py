"""What each template is worth."""

import altair as alt

from workbench.display import charts
from workbench.display.charts import BLUE, GREY, INK, ORANGE, Chart

FULL_GAIN = 0.15  # of recall, at which a cell's colour is full


def heatmap() -> Chart:
    across = charts.names_axis(15, orient="top", labelAngle=0, ticks=False)
    base = alt.Chart().encode(
        alt.X("class:N", sort=alt.EncodingSortField("column_place", "min"), axis=across),
        charts.names("template", letters=40),
        tooltip=["template:N", "class:N", charts.share("recall", "recall"), charts.share("gain", "against its mean")],
    )
    cells = (
        base.transform_calculate(tint=f"0.7 * min(1, abs(datum.gain) / {FULL_GAIN})", better="datum.gain >= 0")
        .mark_rect(stroke=GREY, strokeOpacity=0.25, strokeWidth=0.5)
        .encode(
            fill=alt.Fill("better:N", scale=alt.Scale(domain=[True, False], range=[BLUE, ORANGE]), legend=None),
            fillOpacity=alt.FillOpacity("tint:Q", scale=None),
        )
    )
    return charts.by_rows(cells, base.mark_text(color=INK).encode(text=alt.Text("recall:Q", format=".0%")))


def sizes() -> Chart:
    base = alt.Chart().encode(
        alt.X(
            "size:Q",
            title="Templates",
            scale=alt.Scale(zero=False, nice=False),
            axis=alt.Axis(format="d", tickMinStep=1),
        ),
        alt.Y("accuracy:Q", scale=alt.Scale(zero=False), axis=charts.percent_axis(None)),
        tooltip=["size:Q", "ensembles:Q", charts.share("accuracy", "mean accuracy")],
    )
    return alt.layer(
        base.mark_area(color=BLUE, opacity=0.2).encode(y="accuracy_min:Q", y2="accuracy_max:Q"),
        base.mark_line(color=BLUE),
        base.mark_circle(color=BLUE, opacity=1, size=45),
        height=190,
        autosize=charts.FIT_WIDTH,
    )


def contributions() -> Chart:
    bars = (
        alt.Chart()
        .mark_bar()
        .encode(
            alt.X("above_mean:Q", axis=charts.points_axis("Points, against the mean")),
            charts.names("template", letters=34),
            color=alt.when("datum.above_mean >= 0").then(alt.value(BLUE)).otherwise(alt.value(ORANGE)),
            tooltip=["template:N", charts.share("contribution", "contribution")],
        )
    )
    return charts.by_rows(bars)


def drift() -> Chart:
    base = alt.Chart().encode(
        alt.X(
            "cosine:Q", title="Cosine with the text's vector", scale=alt.Scale(domainMax=1), axis=alt.Axis(tickCount=5)
        ),
        charts.names("class"),
        tooltip=["class:N", alt.Tooltip("cosine:Q", format=".3f"), charts.number("train_count", "training images")],
    )
    return charts.by_rows(
        base.mark_bar(color=BLUE),
        base.mark_text(align="left", dx=5, color=INK).encode(text=alt.Text("cosine:Q", format=".2f")),
    )
