"""How well a run ranks each class whatever the threshold, and the operating point that it is set for."""

from pathlib import Path

import polars as pl

from workbench.store.queries import Fetch, Queries

LISTED, DRAWN = 50, 5  # classes


class RankingReport(Queries):
    """The statements of ranking.sql, on the split that the run's figures rest on."""

    def __init__(self, run: str, fetch: Fetch) -> None:
        super().__init__(Path(__file__).with_suffix(".sql"), fetch, run=run, most=LISTED)

    @property
    def classes(self) -> pl.DataFrame:
        """Lowest average precision first. Empty for a run without logits."""
        return self.rows("classes")

    @property
    def drawn(self) -> list[str]:
        """The classes whose curves are shown unless others are asked for."""
        if not (point := self.row("operating_point").get("class")):
            return self.classes["class"].head(DRAWN).to_list()
        return [point]

    def operating_point(self) -> str | None:
        """What the run is set for, what that costs and how sure it is."""
        return self.row("operating_point").get("explanation")
