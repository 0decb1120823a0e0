"""A run's accuracy on slices of its images, and the change from one run to another."""

import altair as alt

from workbench.display import charts
from workbench.display.charts import BLUE, GREY, ORANGE, Chart

LETTERS = 44  # of a slice's name


def weak() -> Chart:
    """For rows of `weak_slices`."""
    return accuracies("slice", "rank", ORANGE, LETTERS)


def accuracies(name: str, order: str, colour: str = BLUE, letters: int = 32) -> Chart:
    """Each row's accuracy with its interval, beside what its classes predict."""
    x = alt.X("accuracy_low:Q", scale=alt.Scale(zero=False), axis=charts.percent_axis(None, grid=True))
    shares = [charts.share("accuracy", "accuracy"), charts.share("expected_accuracy", "expected")]
    base = alt.Chart().encode(
        x, charts.names(name, order, letters), tooltip=[f"{name}:N", charts.number("n", "images"), *shares]
    )
    looks = {"Accuracy": (colour, "circle"), "Expected from its classes": (GREY, "diamond")}
    return charts.by_rows(
        base.mark_rule(color=colour, strokeWidth=2).encode(x2="accuracy_high:Q"),
        charts.dots(base, looks, "accuracy", "expected_accuracy"),
    )


def changes() -> Chart:
    """For rows of `compare_slices` with a `place`."""
    looks = {"Clear": (BLUE, "circle"), "Could be chance": (GREY, "diamond")}
    keyed = charts.keyed("verdict", looks)
    shares = [charts.share("accuracy_a", "A"), charts.share("accuracy_b", "B")]
    base = (
        alt.Chart()
        .transform_calculate(verdict="datum.clear ? 'Clear' : 'Could be chance'")
        .encode(
            alt.X("low:Q", axis=charts.points_axis("Accuracy of B minus A, in points"), scale=alt.Scale(padding=20)),
            charts.names("slice", letters=LETTERS),
            tooltip=["slice:N", charts.number("n", "images"), *shares, "fixed:Q", "broken:Q"],
        )
    )
    return charts.by_rows(
        alt.Chart().mark_rule(color=GREY, strokeDash=[4, 4]).encode(x=alt.datum(0)),
        base.mark_rule(color=GREY, strokeWidth=2).encode(x2="high:Q"),
        base.mark_point(filled=True, size=90, opacity=1).encode(x="difference:Q", **keyed),
    )
