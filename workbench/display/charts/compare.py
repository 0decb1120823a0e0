"""What changes from one run, or one setting, to another."""

import altair as alt

from workbench.display import charts
from workbench.display.charts import BLUE, GREY, INK, ORANGE, Chart


def intervals() -> Chart:
    base = alt.Chart().encode(
        alt.X("low:Q", axis=charts.points_axis("B minus A, in points"), scale=alt.Scale(padding=20, nice=False)),
        charts.names("measure"),
        tooltip=[charts.share(field, field) for field in ("difference", "low", "high")],
    )
    return charts.by_rows(
        alt.Chart().mark_rule(color=GREY, strokeDash=[4, 4]).encode(x=alt.datum(0)),
        base.mark_rule(color=BLUE, strokeWidth=3).encode(x2="high:Q"),
        base.mark_circle(color=BLUE, size=130, opacity=1).encode(x="difference:Q"),
    )


def change(before: str, after: str, old: str, new: str) -> Chart:
    """For each class, a line from the field `before`, which the legend calls `old`, to the field `after`."""
    x = alt.X(f"{before}:Q", scale=alt.Scale(zero=False), axis=charts.percent_axis(None, grid=True))
    base = alt.Chart().encode(
        x, charts.names("class"), tooltip=["class:N", charts.share(before, old), charts.share(after, new)]
    )
    return charts.by_rows(
        base.mark_rule(color=GREY).encode(x2=f"{after}:Q"),
        charts.dots(base, {new: (BLUE, "circle"), old: (GREY, "diamond")}, after, before),
    )


def fixed_and_broken() -> Chart:
    images = alt.Axis(labelExpr="format(abs(datum.value), '.1~%')", title="Share of the class's images", tickCount=6)
    kinds = alt.Scale(domain=["Broken by B", "Fixed by B"], range=[ORANGE, BLUE])
    base = (
        alt.Chart()
        .transform_fold(["fixed", "broken"])
        .transform_calculate(
            signed="(datum.key == 'fixed' ? datum.value : -datum.value) / datum.support",
            kind="datum.key == 'fixed' ? 'Fixed by B' : 'Broken by B'",
        )
        .encode(
            alt.X("signed:Q", axis=images, scale=alt.Scale(padding=36, nice=False)),
            charts.names("class"),
            tooltip=["class:N", "fixed:Q", "broken:Q", charts.number("support", "images")],
        )
    )
    numbers = base.encode(text=alt.Text("value:Q", format=","))
    return charts.by_rows(
        base.mark_bar().encode(color=alt.Color("kind:N", scale=kinds, legend=charts.legend())),
        numbers.transform_filter("datum.signed > 0").mark_text(align="left", dx=4, color=INK),
        numbers.transform_filter("datum.signed < 0").mark_text(align="right", dx=-4, color=INK),
    )
