"""A run's report. The terminal, notebooks, the HTML page and the dashboard all show these rows and sentences."""

from pathlib import Path
from typing import Any

import polars as pl

from workbench.store.queries import Fetch, Queries
from workbench.wording import STALE, Finding, count, percent, quoted

ROOM = 12  # classes with a row of their own in a confusion matrix
PAIRS = 9
SMALL_TEST_CLASS = 30  # images. Below it, recall on validation is shown too
BASIS = {
    "validation": "from validation or out-of-fold predictions",
    "test": "from test predictions, as the run has no others (confirm any fix on new images)",
}


class RunReport(Queries):
    """Each part is a statement of report.sql, and is fetched when it is first asked for."""

    def __init__(self, run: str, fetch: Fetch) -> None:
        super().__init__(Path(__file__).with_suffix(".sql"), fetch, run=run, room=ROOM, pairs=PAIRS)
        self.run = run

    @property
    def scores(self) -> dict[str, Any]:
        return self.row("scores")

    @property
    def classes(self) -> pl.DataFrame:
        """Worst first."""
        return self.rows("classes")

    @property
    def weak(self) -> pl.DataFrame:
        """A row for each cause of each weak class."""
        return self.rows("diagnosis").drop_nulls("cause")

    @property
    def has_few_test_images(self) -> bool:
        return bool((self.classes["support"] < SMALL_TEST_CLASS).any() and self.classes["validation_recall"].count())

    @property
    def blames_prior(self) -> bool:
        return "prior" in self.weak["cause"]

    def finding(self) -> Finding:
        scores, mistake, worst = self.scores, self.row("main_mistake"), self.row("classes")
        stale = f" {STALE}" if scores["stale"] else ""
        if not scores["n"]:
            guessed = self.rows("guessed_classes")
            name, most, _ = guessed.row(0)
            return Finding(
                f"{most:,} of {guessed['images'].sum():,} images are called {quoted(name)}",
                "No test image has a label, so there is nothing to score. "
                f"The table unlabelled_predictions has every answer.{stale}",
            )
        if not mistake:
            low = percent(scores["accuracy_low"])
            return Finding(
                f"All {scores['n']:,} test images are right", f"The true accuracy may be as low as {low}.{stale}"
            )
        return Finding(
            f"{mistake['n']:,} of {mistake['support']:,} {quoted(mistake['label'])} images "
            f"{'is' if mistake['n'] == 1 else 'are'} called {quoted(mistake['predicted'])}",
            f"Accuracy is {percent(scores['accuracy'])}, and the worst class, {quoted(worst['class'])}, has "
            f"{percent(worst['recall'])} recall (95 % interval {percent(worst['recall_low'])} to "
            f"{percent(worst['recall_high'])}).{stale}",
        )

    def diagnosis_summary(self) -> str | None:
        """How many classes are weak, and on what evidence. None for a run that isn't diagnosed."""
        if not (first := self.row("diagnosis")):
            return None
        weak = self.weak["class"].n_unique()
        state = f"{count(weak, 'class is', 'classes are')} weak" if weak else "No class is weak"
        return f"{state}, judging {BASIS[first['split']]}."

    def leak_note(self) -> str | None:
        if not (leaks := self.row("leaks")):
            return None
        return (
            f"{leaks['leaked']:,} of the test images have a copy among the data set's training images. "
            f"Without them, accuracy is {percent(leaks['accuracy_without'])}."
        )
