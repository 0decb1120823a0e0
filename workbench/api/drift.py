"""How new images differ from the training data."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.api.base import Base
from workbench.api.results import PathLike, Run
from workbench.store import Store

if TYPE_CHECKING:
    from workbench.analysis.drift.report import DriftReport


class Drift:
    """Whether a batch differs from a run's training images, and how."""

    def __init__(self, store: Store, report: "DriftReport") -> None:
        self.store, self.report = store, report
        self.alarm = report.alarm
        self.rows = report.rows  # everything that was measured, with example images
        self.shares = report.shares  # each class's share of the training images and, with an interval, of the batch
        self.properties = report.properties

    def __repr__(self) -> str:
        details = [str(each.detail) for each in self.report.findings]
        table = [str(self.shares)] if len(self.shares) else []
        return "\n".join([self.report.headline, *details, *self.report.notes(), *table])

    def _repr_html_(self) -> str:
        from workbench.display import drift

        return drift.html(self.store, self.report)


class DriftMethods(Base):
    def drift(self, run: Run | str, paths: Any, *, html: PathLike | None = None) -> Drift:
        """Say whether a batch of new images differs from a run's training images, and how.

        `paths` are what `predict` takes, vectors too. With `html`, the result is also written there as one page.
        """
        from workbench.pipelines.inference.drift import drift

        found = Drift(self.store, drift(self.store, self.run(run).name, paths))
        if html is not None:
            from workbench.display import reports

            reports.write(Path(html), f"Drift from {found.report.run}", found._repr_html_())
        return found
