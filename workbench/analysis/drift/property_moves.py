"""Properties of the files whose values have moved, in all of the batch or in a part of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from workbench.analysis.drift import samples
from workbench.analysis.drift.samples import EXAMPLES, LEVEL, Measure
from workbench.arrays import Floats
from workbench.wording import percent, quoted

# What lower and higher values are called. The date is left out, since new images always have new ones.
NUMBERS = {
    "brightness": ("darker", "brighter"),
    "contrast": ("flatter", "higher in contrast"),
    "sharpness": ("more blurred", "sharper"),
    "size": ("smaller", "larger"),
    "shape": ("narrower", "wider"),
}
KEYS = (*NUMBERS, "greyscale", "camera")
TAILS = (0, 0.05, 0.25, 0.5)  # of the training images. The thin ones see a few odd images, the thick ones a slight move
CAMERAS = 10


@dataclass(frozen=True)
class Event:
    holds: pl.Expr
    words: str  # that end "… of the images are"
    oddest_first: pl.Expr | None = None


def measure(training: pl.DataFrame, batch: pl.DataFrame, mixes: list[Floats]) -> list[tuple[Measure, pl.Expr]]:
    """A row for each property, with the images that show its move. It must have moved under each mix of classes."""
    if "brightness" not in batch.columns:
        return []
    training, batch = (each.drop_nulls("brightness") for each in (training, batch))
    if training.is_empty() or batch.is_empty():
        return []
    return [_measure(key, training, batch, mixes) for key in KEYS]


def _measure(key: str, training: pl.DataFrame, batch: pl.DataFrame, mixes: list[Floats]) -> tuple[Measure, pl.Expr]:
    events = _events(key, training[key])
    columns = [event.holds.alias(str(number)) for number, event in enumerate(events)]
    usual, found = (sparse.csr_array(each.select(columns).to_numpy()) for each in (training, batch))
    rates = [samples.rates(training, usual, found, mix) for mix in mixes]
    p_values = np.max([each.p_more() for each in rates], axis=0)
    best = int(np.lexsort((rates[0].usual - rates[0].found, p_values))[0])
    event, before, now = events[best], float(rates[0].usual[best]), float(rates[0].found[best])
    p = samples.adjusted(p_values[best], len(events) * len(KEYS))
    summary: Callable[[pl.Series], Any] = pl.Series.median if key in NUMBERS else pl.Series.mean
    old, new = (None if key == "camera" else summary(each[key]) for each in (training, batch))
    row = Measure("property", key, old, new, p_value=p)
    if p > LEVEL:
        return row, event.holds
    shown = batch.filter(event.holds)
    shown = shown if event.oddest_first is None else shown.sort(event.oddest_first, maintain_order=True)
    detail = f"{percent(now)} of the images are {event.words} (in training {percent(before)})."
    examples = shown["path"].head(EXAMPLES).to_list()
    return replace(row, moved=True, detail=detail, examples=examples), event.holds


def _events(key: str, usual: pl.Series) -> list[Event]:
    column = pl.col(key)
    if key == "greyscale":
        return [Event(column, "greyscale"), Event(~column, "in colour")]
    if key == "camera":
        counted = usual.drop_nulls().value_counts().sort("count", key, descending=True)
        known = counted.filter(pl.col("count") > 1)[key].head(CAMERAS).to_list()
        return [
            Event(column.is_null(), "without a camera's name"),
            Event(column.is_not_null() & ~column.is_in(known), "from a new or rare camera"),
            *(Event(column.eq_missing(name), f"from the camera {quoted(name)}") for name in known),
        ]
    lower, higher = NUMBERS[key]
    ranked = usual.sort()
    places = [int(tail * (len(ranked) - 1)) for tail in TAILS]
    lows, highs = (dict.fromkeys(each.gather(places)) for each in (ranked, ranked.reverse()))
    return [
        *(Event(column < cut, f"{lower}, with {key} below {_number(cut)}", column) for cut in lows),
        *(Event(column > cut, f"{higher}, with {key} above {_number(cut)}", -column) for cut in highs),
    ]


def _number(value: float) -> str:
    return f"{value:,} px" if isinstance(value, int) else f"{value:.3g}"
