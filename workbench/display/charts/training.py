"""Curves over the epochs, with a colour for each run."""

import altair as alt

from workbench.display import charts
from workbench.display.charts import SERIES, Chart

SPLITS = alt.Scale(domain=["validation", "train", "balanced"], range=[[1, 0], [4, 4], [1, 3]])
HEIGHT = 240


def accuracy() -> Chart:
    return _by_split(["train_accuracy", "validation_accuracy", "balanced_where_different"], charts.percent_axis(None))


def loss() -> Chart:
    return _by_split(["train_loss", "validation_loss"], alt.Axis(title=None, format=".3~g", tickCount=5))


def gap() -> Chart:
    base = _base().encode(alt.Y("gap:Q", axis=charts.points_axis("Points")))
    return _layers(base.mark_line(), base)


def learning_rate() -> Chart:
    base = _base().encode(alt.Y("learning_rate:Q", axis=alt.Axis(title=None, format="~g", tickCount=5)))
    return _layers(base.mark_line(interpolate="step-after"), base)


def _base() -> alt.Chart:
    in_order = alt.EncodingSortField("place", "min")
    names = charts.legend(columns=2, labelExpr="truncate(datum.label, 34, 'center')", symbolType="circle")
    chart: alt.Chart = alt.Chart().encode(
        alt.X("epoch:Q", title="Epoch", scale=alt.Scale(zero=False, nice=False, padding=10)).axis(
            format="d", tickMinStep=1, tickCount=8
        ),
        alt.Color("name:N", sort=in_order, scale=alt.Scale(range=SERIES), legend=names),
        tooltip=[
            alt.Tooltip("run:N"),
            charts.number("epoch", "epoch"),
            charts.share("train_accuracy", "training accuracy"),
            charts.share("validation_accuracy", "validation accuracy"),
            charts.share("validation_balanced_accuracy", "balanced, on validation"),
            alt.Tooltip("train_loss:Q", title="training loss", format=".3f"),
            alt.Tooltip("validation_loss:Q", title="validation loss", format=".3f"),
            alt.Tooltip("learning_rate:Q", title="learning rate", format=".3~g"),
        ],
    )
    return chart


def _by_split(columns: list[str], axis: alt.Axis) -> Chart:
    """A line for each column, whose first word is one of SPLITS."""
    base = (
        _base()
        .transform_fold(list(columns))
        .transform_filter("isValid(datum.value)")
        .transform_calculate(split="split(datum.key, '_')[0]")
        .encode(alt.Y("value:Q", scale=alt.Scale(zero=False), axis=axis))
    )
    return _layers(base.mark_line().encode(strokeDash=alt.StrokeDash("split:N", scale=SPLITS, legend=None)), base)


def _layers(line: alt.Chart, base: alt.Chart) -> Chart:
    """The line, a small dot for each epoch, a large one for the kept epoch, and a rule where the rate dropped."""
    drops = _base().transform_filter("datum.dropped").mark_rule(strokeDash=[1, 3], strokeWidth=1.5)
    kept = base.transform_filter("datum.kept").mark_circle(size=110, opacity=1)
    return alt.layer(drops, line, base.mark_circle(size=16, opacity=1), kept, height=HEIGHT, autosize=charts.FIT_WIDTH)
