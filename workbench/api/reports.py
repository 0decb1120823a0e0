"""Reading results."""

from pathlib import Path

import polars as pl

from workbench import hints
from workbench.api.base import Base
from workbench.api.results import Comparison, PathLike, Run
from workbench.errors import WorkbenchError


class ReportMethods(Base):
    def report(self, run: Run | str | None = None, *, html: PathLike | None = None) -> Run | pl.DataFrame:
        """Give the leaderboard, or one run's classes and diagnosis.

        With `html`, the run's report is also written there as one self-contained page.
        """
        if run is None:
            if html is not None:
                raise WorkbenchError(f"{hints.option('html')} writes one run's page. Name the run.")
            return self.sql("FROM leaderboard")
        found = self.run(run)
        found._look_into()
        if html is not None:
            from workbench.display import reports

            reports.write(Path(html), found.name, found._repr_html_())
        return found

    def compare(
        self,
        a: Run | str,
        b: Run | str,
        *,
        split: str | None = None,
        shared: bool = False,
        html: PathLike | None = None,
    ) -> Comparison:
        """Test whether run B is better than run A.

        `split` is all, test or validation. By default it is all if both runs are cross-validated, and else test.
        With `html`, the comparison is also written there as one self-contained page.
        """
        found = Comparison(self.run(a), self.run(b), split, shared)
        if html is not None:
            from workbench.display import reports

            reports.write(Path(html), f"{found.b} against {found.a}", found._repr_html_())
        return found
