"""Moving a run's decisions, as a new run."""

from collections.abc import Mapping

from workbench.api.base import Base
from workbench.api.results import PathLike, Run
from workbench.store import runs


class CorrectingMethods(Base):
    def correct(
        self,
        run: Run | str,
        *,
        prior: PathLike | Mapping[str, float] = "uniform",
        strength: float | None = None,
        balance: float | None = None,
        name: str | None = None,
        replace: bool = False,
    ) -> Run:
        """Correct a run's prior and store the result as a run.

        `prior` is uniform, train, estimate, or a share for each class. `balance` is a setting of the prior slider.
        """
        from workbench.pipelines.fitting.correct import correct

        with self.store.job():
            return self.run(correct(self.store, str(run), prior, strength, balance, runs.Naming(name, replace)))
