"""One run, class by class."""

import altair as alt

from workbench.display import charts
from workbench.display.charts import BLUE, GREY, INK, ORANGE, Chart

METRICS = {"Recall": (BLUE, "circle"), "Precision": (ORANGE, "diamond")}
MARGIN = {"top": 8, "right": 14, "bottom": 6, "left": 0}  # Vega measures slanted labels a little short
DRAWN = 15  # classes with a row of their own
FULL_ERROR = 0.3  # the share of a row at which a mistake's colour is full


def matrix(shares: bool, rows: int, clickable: bool) -> Chart:
    """Colour is a tint of the page's background, so the theme's own text stays readable on it."""
    across = charts.names_axis(16, title="Called", orient="top", labelAngle=-40, labelAlign="left", ticks=False)
    base = alt.Chart().encode(
        alt.X("predicted:N", sort=alt.EncodingSortField("column_place", "min"), axis=across),
        alt.Y(
            "label:N",
            sort=alt.EncodingSortField("row_place", "min"),
            axis=charts.names_axis(16, title="True class", ticks=False),
        ),
        tooltip=[
            alt.Tooltip("label:N", title="true class"),
            alt.Tooltip("predicted:N", title="called"),
            charts.number("n", "images"),
            charts.share("share", "of the row"),
        ],
    )
    cells = (
        base.transform_calculate(
            tint=f"datum.correct ? 0.55 * datum.share : 0.7 * sqrt(min(1, datum.share / {FULL_ERROR}))",
            cell="datum.label + ' called ' + datum.predicted + ': ' + datum.n",
        )
        .mark_rect(stroke=GREY, strokeOpacity=0.25, strokeWidth=0.5, cursor="pointer" if clickable else "default")
        .encode(
            fill=alt.Fill("correct:N", scale=alt.Scale(domain=[True, False], range=[BLUE, ORANGE]), legend=None),
            fillOpacity=alt.FillOpacity("tint:Q", scale=None),
            description="cell:N",
        )
    )
    share = "datum.share < 0.0995 ? format(100 * datum.share, '.1f') : format(100 * datum.share, '.0f')"
    count = "format(datum.n, datum.n < 10000 ? 'd' : '.3~s')"
    numbers = (
        base.transform_filter("datum.n > 0")
        .transform_calculate(number=share if shares else count)
        .mark_text(color=INK, fontSize=15 if rows <= 5 else 13 if rows <= 10 else 11, aria=False)
        .encode(text="number:N")
    )
    layers = [cells, numbers]
    if clickable:
        click = alt.selection_point(name="cell", fields=["label", "predicted"], toggle=False, clear=False)
        outline = base.transform_filter("datum.open").mark_rect(filled=False, stroke=INK, strokeWidth=2, aria=False)
        layers = [cells.add_params(click), numbers, outline]
    return alt.layer(*layers, height=min(max(370, 29 * rows), 110 * rows), autosize=charts.FIT_WIDTH, padding=MARGIN)


def _tooltip() -> list[alt.Tooltip]:
    return [
        alt.Tooltip("class:N"),
        charts.number("train_count", "training images"),
        charts.number("support", "scored images"),
        charts.share("recall", "recall"),
        charts.share("precision", "precision"),
    ]


def metrics() -> Chart:
    x = alt.X("recall_low:Q", scale=alt.Scale(zero=False), axis=charts.percent_axis(None, grid=True))
    base = alt.Chart().encode(x, charts.names("class"), tooltip=_tooltip())
    return charts.by_rows(
        base.mark_rule(color=BLUE, strokeWidth=2).encode(x2="recall_high:Q"),
        charts.dots(base, METRICS, "recall", "precision"),
    )


def against_training(named: bool) -> Chart:
    count = alt.X(
        "train_count:Q", title="Training images", scale=alt.Scale(type="symlog", nice=False, padding=30, zero=False)
    )
    ticks = [0, *(step * 10**power for power in range(8) for step in (1, 2, 5))]
    y = alt.Y("value:Q", scale=alt.Scale(zero=False), axis=charts.percent_axis(None))
    base = alt.Chart().encode(
        count.axis(values=ticks, format=",d", labelOverlap=True, labelBound=True), tooltip=_tooltip()
    )
    points = charts.dots(base, METRICS, "recall", "precision").encode(base.encoding.x, y)
    if not named:
        return alt.layer(points.mark_point(filled=True, size=25, opacity=0.55), height=380)
    worst = base.transform_filter("datum.place == 1").mark_text(align="left", dx=9, limit=110, color=INK)
    return alt.layer(points, worst.encode(y="recall:Q", text="class:N"), height=260, autosize=charts.FIT_WIDTH)


def pairs() -> Chart:
    ways = alt.Scale(domain=["As the arrow points", "The other way"], range=[ORANGE, GREY])
    both = "truncate(datum.label, 18, 'center') + ' → ' + truncate(datum.predicted, 18, 'center')"
    base = (
        alt.Chart()
        .transform_calculate(pair=f"datum.place + '. ' + {both}")
        .encode(
            charts.names("pair", letters=44),
            tooltip=[
                alt.Tooltip("label:N", title="true class"),
                alt.Tooltip("predicted:N", title="called"),
                charts.number("n", "images"),
                charts.number("other_way", "the other way"),
            ],
        )
    )
    bars = (
        base.transform_fold(["n", "other_way"])
        .transform_calculate(way=f"{ways.domain}[datum.key == 'n' ? 0 : 1]")
        .mark_bar()
        .encode(
            alt.X("value:Q", title="Images", axis=alt.Axis(format="d", tickMinStep=1, tickCount=5)),
            color=alt.Color("way:N", scale=ways, legend=charts.legend()),
            order="way:O",
        )
    )
    return charts.by_rows(bars, base.mark_text(align="left", dx=5, color=INK).encode(x="errors:Q", text="errors:Q"))


def calibration() -> Chart:
    whole = alt.Scale(domain=[0, 1])
    base = alt.Chart().encode(
        alt.X("confidence:Q", scale=whole, axis=charts.percent_axis("Confidence")),
        alt.Y("accuracy:Q", scale=whole, axis=charts.percent_axis("Right")),
        tooltip=[
            charts.share("confidence", "confidence"),
            charts.share("accuracy", "right"),
            charts.number("n", "images"),
        ],
    )
    ideal = alt.Chart().transform_sample(1).mark_rule(color=GREY, strokeDash=[4, 4])
    size = alt.Size("n:Q", scale=alt.Scale(type="sqrt", range=[15, 400]), legend=None)
    return alt.layer(
        ideal.encode(x=alt.datum(0), y=alt.datum(0), x2=alt.datum(1), y2=alt.datum(1)),
        base.mark_line(color=BLUE),
        base.mark_circle(color=BLUE, opacity=1).encode(size=size),
        height=250,
        autosize=charts.FIT_WIDTH,
    )
