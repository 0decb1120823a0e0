"""Moving a run's decisions, as a new run."""

from collections.abc import Mapping, Sequence
from typing import Any

from workbench.api.base import Base
from workbench.api.results import PathLike, Run
from workbench.store import runs


class CorrectingMethods(Base):
    def correct(
        self,
        run: Run | str,
        *,
        prior: PathLike | Mapping[str, float] | None = None,
        strength: float | None = None,
        balance: float | None = None,
        recall: str | Sequence[str] | Mapping[str, float] | None = None,
        precision: str | Sequence[str] | Mapping[str, float] | None = None,
        costs: Any = None,
        name: str | None = None,
        replace: bool = False,
    ) -> Run:
        """Move a run's prior, or set it for a recall, a precision or costs, and store the result as a run.

        `prior` is uniform (the default), train, estimate, or a share for each class. `balance` is a setting of the
        prior slider. `recall` and `precision` are "defect=0.95" or {"defect": 0.95}. `costs` is a file, a frame,
        {class: cost of a miss} or {(label, predicted): cost}. With these three, `prior` is the class shares to expect.
        """
        from workbench.pipelines.fitting.correct import correct

        ways = {"strength": strength, "balance": balance, "recall": recall, "precision": precision, "costs": costs}
        given = {way: value for way, value in ways.items() if value is not None}
        with self.store.job():
            return self.run(correct(self.store, str(run), prior, given, runs.Naming(name, replace)))
