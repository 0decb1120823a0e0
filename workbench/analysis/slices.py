"""Where a run is weak, and how two runs differ by slice: the rows and sentences that every interface shows."""

from pathlib import Path
from typing import Any

import polars as pl

from workbench.store.queries import Fetch, Queries
from workbench.wording import STALE, Finding, count, percent, quoted, scored_on

ROOM = 15  # slices with a row of their own in a chart
STATEMENTS = Path(__file__).with_suffix(".sql")


class SliceReport(Queries):
    """One run's slices. Each part is a statement of slices.sql."""

    def __init__(self, run: str, fetch: Fetch) -> None:
        super().__init__(STATEMENTS, fetch, run=run)
        self.run = run

    @property
    def dataset(self) -> str:
        return str(self.row("run")["dataset"])

    @property
    def size(self) -> int:
        """The number of predictions to search."""
        return int(self.row("run").get("n", 0))

    @property
    def searched(self) -> bool:
        return bool(self.row("search"))

    @property
    def worst(self) -> dict[str, Any]:
        return self.row("weak") if self.searched else {}

    def lead(self) -> str | None:
        """A sentence for a run's report. None unless slices were tried."""
        if worst := self.worst:
            others = len(self.rows("weak")) - 1
            more = f" {count(others, 'more is', 'more are')} weak." if others else ""
            return f"The weakest slice is {quoted(worst['slice'], 120)}: {_scores(worst)}.{more}"
        if tried := self.row("search").get("tried"):
            return f"No slice is clearly weak, of {tried:,} tried."
        return None

    def finding(self) -> Finding:
        run, tried = self.row("run"), self.row("search")["tried"]
        stale = f" {STALE}" if run["stale"] else ""
        basis = f"{count(tried, 'slice was', 'slices were')} tried on {scored_on(run['split'], run['n'])}."
        if worst := self.worst:
            interval = f"Its 95 % interval is {percent(worst['accuracy_low'])} to {percent(worst['accuracy_high'])}."
            return Finding(f"{quoted(worst['slice'], 120)} is weak: {_scores(worst)}", f"{interval} {basis}{stale}")
        if tried:
            return Finding("No slice is clearly weak", f"{basis} A small or mild failure can still hide.{stale}")
        if run["accuracy"] == 1:
            return Finding(
                "No slice is weak", f"The run makes no mistake on {scored_on(run['split'], run['n'])}.{stale}"
            )
        return Finding(
            "There is nothing to slice by", f"That takes more images, with metadata, files or vectors.{stale}"
        )


class SliceChanges(Queries):
    """Run b against run a, on the weak slices of either and on the values of the metadata."""

    def __init__(self, a: str, b: str, fetch: Fetch, *, split: str = "test", shared: bool = False) -> None:
        super().__init__(STATEMENTS, fetch, a=a, b=b, split=split, shared=shared, room=ROOM)

    def summary(self) -> str | None:
        """None where there are no slices."""
        if (rows := self.rows("all_changes")).is_empty():
            return None
        better, worse = (len(rows.filter("clear", pl.col("difference") * side > 0)) for side in (1, -1))
        slices = count(len(rows), "slice")
        if not better and not worse:
            return f"No clear change in accuracy on {slices}, allowing for their number."
        return f"Of {slices}, B is clearly better on {better or 'none'} and clearly worse on {worse or 'none'}."


def _scores(row: dict[str, Any]) -> str:
    return (
        f"{percent(row['accuracy'])} right on {count(row['n'], 'image')}, "
        f"where their classes predict {percent(row['expected_accuracy'])}"
    )
