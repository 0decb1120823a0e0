"""Where a run fails."""

import logging
from typing import TYPE_CHECKING, Literal, overload

import polars as pl

from workbench import hints
from workbench.analysis.shortcuts import ShortcutReport
from workbench.analysis.slices import SliceReport
from workbench.api.base import Base
from workbench.api.results import Images, Run
from workbench.errors import WorkbenchError, unknown
from workbench.store import Store, runs

if TYPE_CHECKING:
    from workbench.display.charts import Chart

log = logging.getLogger("workbench")


class Slices:
    """Where a run does worse than its classes predict, and the keys that give its labels away."""

    def __init__(self, store: Store, report: SliceReport, shortcuts: ShortcutReport) -> None:
        self.store, self._report, self._shortcuts = store, report, shortcuts
        self.weak = report.rows("weak")  # the run's rows of `weak_slices`

    @property
    def finding(self) -> str:
        return str(self._report.finding())

    @property
    def shortcuts(self) -> pl.DataFrame:
        """The run's rows of `shortcuts`."""
        return self._shortcuts.shortcuts

    def images(self, slice: int | str = 1) -> Images:
        """The images of a slice, given by its rank or its name. Mistakes come first."""
        by_rank = dict(self.weak.select("rank", "slice").iter_rows())
        if (name := by_rank.get(slice, slice)) not in by_rank.values():
            raise unknown("slice", slice, by_rank.values())
        return Images(self.store, self._report.dataset, self._report.rows("images", slice=name))

    def chart(self) -> "Chart":
        """Each weak slice's accuracy, with its interval and what its classes predict, as an Altair chart."""
        from workbench.display import charts
        from workbench.display.charts import slices

        return charts.filled(slices.weak(), self.weak)

    def shortcut_sentences(self) -> list[str]:
        return self._shortcuts.sentences()

    def __repr__(self) -> str:
        table = [str(self.weak)] if len(self.weak) else []
        return "\n".join([self.finding, *table, *self.shortcut_sentences()])

    def _repr_html_(self) -> str:
        from workbench.display import reports

        values = {"report": self._report, "shortcuts": self.shortcut_sentences(), "chart": self.chart()}
        return reports.render("slices.html", self.store, self._report.dataset, **values)


class SliceMethods(Base):
    @overload
    def slices(self, run: Run | str, *, by: None = None, hold_out: Literal[False] = False) -> Slices: ...
    @overload
    def slices(self, run: Run | str, *, by: str, hold_out: bool = False) -> pl.DataFrame: ...
    def slices(self, run: Run | str, *, by: str | None = None, hold_out: bool = False) -> Slices | pl.DataFrame:
        """Find where a run does worse than its classes predict, and its shortcuts.

        With `by`, a metadata column or a property, the result is a frame of scores for each of its values. With
        `hold_out` too, each value is scored by a head that was fitted without it.
        """
        from workbench.pipelines.slicing import finding, shortcuts

        if hold_out and by is None:
            example = hints.option("by", "site")
            raise WorkbenchError(f"{hints.option('hold_out', True)} needs a key whose values to leave out: {example}.")
        with self.store.read() as reader:
            stored = runs.get(reader, str(run))
            runs.note_if_stale(reader, stored)
        if by is not None and hold_out:
            return self._held_out(stored, by)
        with self.store.job():
            if by is not None:
                return finding.by_key(self.store, stored.name, by)
            return Slices(self.store, finding.find(self.store, stored.name), shortcuts.find(self.store, stored.name))

    def _held_out(self, run: runs.StoredRun, key: str) -> pl.DataFrame:
        from workbench.pipelines.slicing.hold_out import hold_out

        with self._job_on(run.dataset):
            report = hold_out(self.store, run.name, key)
        for sentence in report.sentences():
            log.info(sentence)
        return report.scores
