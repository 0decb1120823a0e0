"""What was found of a batch, as the rows and sentences that every interface shows."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import polars as pl

from workbench.analysis.drift.samples import Measure
from workbench.wording import percent

SCHEMA: dict[str, Any] = (
    {"kind": pl.String, "name": pl.String}
    | dict.fromkeys(("training", "batch", "low", "high", "p_value"), pl.Float64)
    | {"moved": pl.Boolean, "detail": pl.String, "examples": pl.List(pl.String)}
)
SMALL_BATCH = 50  # images, below which only a large change shows


@dataclass(frozen=True)
class DriftReport:
    run: str
    dataset: str
    measures: list[Measure]  # the verdict first
    places: pl.DataFrame  # path, image_hash, file and file_row of the examples that are images

    @cached_property
    def rows(self) -> pl.DataFrame:
        return pl.DataFrame([asdict(each) for each in self.measures], SCHEMA)

    @property
    def alarm(self) -> bool:
        return self.measures[0].moved

    @property
    def headline(self) -> str:
        return str(self.measures[0].detail)

    @property
    def findings(self) -> list[Measure]:
        return [each for each in self.measures[1:] if each.detail]

    @property
    def shares(self) -> pl.DataFrame:
        """The classes that moved first, and then by their share of the batch."""
        rows = self.rows.filter(kind="class").sort("moved", "batch", descending=True, maintain_order=True)
        return rows.select(pl.col("name").alias("class"), "training", "batch", "low", "high", "moved")

    @property
    def properties(self) -> pl.DataFrame:
        rows = self.rows.filter(kind="property")
        return rows.select(pl.col("name").alias("property"), "training", "batch", "p_value", "moved")

    def notes(self) -> list[str]:
        """What didn't move, and what the figures can't tell."""
        notes = [
            f"{percent(each.batch)} of the images are unfamiliar (95 % interval {percent(each.low)} to "
            f"{percent(each.high)}), which is not clearly more than usual."
            for each in self.measures
            if each.kind == "unfamiliar" and not each.moved
        ]
        moved = {each.kind for each in self.findings}
        if self.shares.is_empty():
            notes.append("Class shares can't be estimated without familiar images and held-out predictions.")
        elif moved - {"shares"}:
            which = "are those of the familiar images, and " if "unfamiliar" in moved else ""
            notes.append(f"The class shares {which}may be off: the run may err otherwise on images that have changed.")
        if not self.alarm and (self.measures[0].batch or 0) < SMALL_BATCH:
            notes.append("In so small a batch, only a large change would show.")
        return notes
