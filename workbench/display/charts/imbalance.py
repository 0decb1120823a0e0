"""What imbalance costs, and what each remedy and each prior gives back."""

import altair as alt

from workbench.display import charts
from workbench.display.charts import BLUE, GREY, INK, ORANGE, Chart

REMEDIES = {
    "none": (ORANGE, "square"),
    "inverse-sqrt": (charts.SERIES[2], "triangle-up"),
    "effective-number": (charts.SERIES[5], "triangle-right"),
    "inverse": (charts.SERIES[3], "diamond"),
    "balanced-sampling": (GREY, "triangle-down"),
    "balanced-softmax": (BLUE, "circle"),
    "post-hoc": (charts.SERIES[6], "cross"),
}


def moved(lowest: float) -> Chart:
    """Recall and precision at the slider's setting, each on a line from the run's own."""
    looks = {"Recall": (BLUE, "circle"), "Precision": (ORANGE, "diamond")}
    x = alt.X(
        "recall:Q",
        scale=alt.Scale(domain=[lowest, 1], nice=False, zero=False),
        axis=charts.percent_axis(None, grid=True),
    )
    base = (
        alt.Chart()
        .transform_calculate(name="datum.class + ' (' + format(datum.train_count, ',') + ')'")
        .encode(
            x,
            charts.names("name", letters=28),
            tooltip=[
                "class:N",
                charts.share("recall", "recall"),
                charts.share("own_recall", "at the run's own prior"),
                charts.share("precision", "precision"),
                charts.share("own_precision", "at the run's own prior "),
            ],
        )
    )
    trails = [
        base.mark_rule(color=colour, opacity=0.5, strokeWidth=3, yOffset=offset, y2Offset=offset).encode(
            x=f"{field}:Q", x2=f"own_{field}:Q"
        )
        for field, colour, offset in (("precision", ORANGE, 5), ("recall", BLUE, -5))
    ]
    points = charts.dots(base, looks, "recall", "precision").mark_point(
        filled=True, size=90, opacity=1, yOffset=alt.expr("datum.field == 'recall' ? -5 : 5")
    )
    return charts.by_rows(*trails, points).properties(height=alt.Step(38))


def sweep(remedies: tuple[str, ...], low: float, high: float) -> Chart:
    looks = {name: look for name, look in REMEDIES.items() if name in remedies}
    keys = charts.keyed("remedy", looks, columns=4, symbolSize=70, symbolOpacity=1)
    steps = alt.Axis(title="Imbalance (largest class : smallest)", labelAngle=0, labelExpr="split(datum.label, '\\n')")
    base = (
        alt.Chart()
        .transform_calculate(step="datum.imbalance + '\\n' + format(datum.imbalance_ratio, ',.0f') + ' : 1'")
        .encode(
            alt.X(
                "step:N",
                sort=alt.EncodingSortField("imbalance_ratio", "min"),
                axis=steps,
                scale=alt.Scale(paddingInner=0.75, paddingOuter=0.3),
            ),
            alt.Y(
                "balanced_accuracy:Q",
                scale=alt.Scale(domain=[low, high], padding=8, zero=False),
                axis=charts.percent_axis(None),
            ),
            xOffset=alt.XOffset("remedy:N", scale=alt.Scale(domain=list(looks))),
            color=keys["color"],
            tooltip=[
                "remedy:N",
                charts.share("balanced_accuracy", "balanced accuracy"),
                charts.share("balanced_accuracy_sd", "standard deviation"),
                charts.share("accuracy", "accuracy"),
                "seeds:Q",
            ],
        )
    )
    return alt.layer(
        base.mark_line(strokeWidth=1.5),
        base.mark_bar(width=14, opacity=0.4).encode(y="balanced_accuracy_min:Q", y2="balanced_accuracy_max:Q"),
        base.mark_point(filled=True, size=45, opacity=1).encode(shape=keys["shape"]),
        height=260,
        autosize=charts.FIT_WIDTH,
    )


def thirds() -> Chart:
    looks = {"Smallest third of the classes": (ORANGE, "triangle-up"), "Largest third": (BLUE, "circle")}
    base = alt.Chart().encode(
        alt.X("rare_recall:Q", scale=alt.Scale(zero=False), axis=charts.percent_axis("Recall", grid=True)),
        charts.names("remedy"),
        tooltip=["remedy:N", charts.share("rare_recall", "rare"), charts.share("frequent_recall", "frequent")],
    )
    return charts.by_rows(
        base.mark_rule(color=GREY).encode(x2="frequent_recall:Q"),
        charts.dots(base, looks, "rare_recall", "frequent_recall"),
    ).properties(height=alt.Step(36))


def absorbed() -> Chart:
    def named(field: str) -> str:
        return f"truncate(datum.{field}, 16, 'center') + ' (' + format(datum.{field}_count, ',') + ')'"

    base = (
        alt.Chart()
        .transform_calculate(pair=f"datum.place + '. ' + {named('label')} + ' → ' + {named('predicted')}")
        .encode(
            alt.X("share:Q", axis=charts.percent_axis("Share of the class's test images")),
            charts.names("pair", letters=56),
            tooltip=["label:N", "predicted:N", charts.share("share", "share")],
        )
    )
    return charts.by_rows(
        base.mark_bar(color=ORANGE),
        base.mark_text(align="left", dx=5, color=INK).encode(text=alt.Text("share:Q", format=".1%")),
    )
