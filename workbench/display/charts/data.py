"""The 2-D map of a data set's images."""

import altair as alt

from workbench.display import charts
from workbench.display.charts import BLUE, GREY, ORANGE, Chart

OUTCOMES = {"Right": (BLUE, "circle"), "Wrong": (ORANGE, "cross"), "Not judged": (GREY, "square")}
DENSE_FROM = 500  # points


def image_map(by_error: bool, dense: bool) -> Chart:
    """A drag selects the `area` whose images are shown."""
    if by_error:
        looks = charts.keyed("outcome", OUTCOMES)
    else:
        key = charts.legend(columns=11)
        looks = {
            "color": alt.Color("group:N", scale=alt.Scale(scheme="tableau10"), legend=key),
            "shape": alt.Shape("group:N", legend=key),
        }
    loose = alt.Scale(zero=False, nice=False, padding=12)
    chart: Chart = (
        alt.Chart(height=560, autosize=charts.FIT_WIDTH)
        .mark_point(filled=True, size=36 if dense else 90, opacity=0.8, aria=False)
        .encode(
            alt.X("x:Q", scale=loose, axis=None),
            alt.Y("y:Q", scale=loose, axis=None),
            tooltip=["image_id:N", "split:N", "label:N", "predicted:N"],
            **looks,
        )
        .add_params(alt.selection_interval(name="area"))
    )
    return chart
