"""A run's report. The terminal, notebooks, the HTML page and the dashboard all show these rows and sentences."""

from pathlib import Path
from typing import Any

import polars as pl

from workbench.analysis.ranking import RankingReport
from workbench.analysis.shortcuts import ShortcutReport
from workbench.analysis.slices import SliceReport
from workbench.errors import examples
from workbench.store.queries import Fetch, Queries
from workbench.wording import REFIT, STALE, Finding, count, images_of, interval, percent, quoted, scored_on

ROOM = 12  # classes with a row of their own in a confusion matrix
PAIRS = 9
SMALL_TEST_CLASS = 30  # images. Below it, recall on validation is shown too
POOR_PRECISION = 0.75  # A class is named if even the high end of its precision's interval is below this
BASIS = {
    "all": "from the cross-validated predictions of all labelled images",
    "validation": "from validation or out-of-fold predictions",
    "test": "from test predictions, as the run has no others (confirm any fix on new images)",
}


class RunReport(Queries):
    """Each part is a statement of report.sql, and is fetched when it is first asked for.

    The parts are on `split`, which by default is 'all' for a cross-validated run and else 'test'.
    """

    def __init__(self, run: str, fetch: Fetch, split: str | None = None) -> None:
        file = Path(__file__).with_suffix(".sql")
        self.run = run
        self.split: str = Queries(file, fetch, run=run).rows("split").item() if split is None else split
        super().__init__(file, fetch, run=run, split=self.split, room=ROOM, pairs=PAIRS)
        self.ranking, self.slices = RankingReport(run, fetch), SliceReport(run, fetch)
        self.shortcuts = ShortcutReport(run, fetch)

    @property
    def scores(self) -> dict[str, Any]:
        """Its row of `leading_scores`."""
        return self.row("scores")

    @property
    def basis(self) -> str:
        """What those scores rest on."""
        return scored_on(self.scores["split"], self.scores["n"])

    @property
    def classes(self) -> pl.DataFrame:
        """Lowest recall first."""
        return self.rows("classes")

    def worst_classes(self, most: int) -> pl.DataFrame:
        """Where there is no room for all: those whose recall or precision is lowest, still in order of recall."""
        lower = pl.min_horizontal("recall", "precision")
        return self.classes.sort(lower, "place", nulls_last=True).head(most).sort("place")

    @property
    def weak(self) -> pl.DataFrame:
        """A row for each cause of each weak class, the likeliest first."""
        return self.rows("diagnosis")

    def causes(self, most: int) -> dict[str, list[dict[str, Any]]]:
        """Those rows for each of the weakest classes. `verdict` is the cause, with how sure it is."""
        rows = self.weak.with_columns(verdict=pl.concat_str("cause", "certainty", separator=", ", ignore_nulls=True))
        return {part["class"][0]: part.to_dicts() for part in rows.partition_by("class")[:most]}

    @property
    def blames_prior(self) -> bool:
        return "prior" in self.weak["cause"]

    def second_recall(self) -> tuple[str, str] | None:
        """The split whose recall is worth a column of its own beside this one's, and a sentence on it."""
        if self.split == "all":
            return "test", "Recall on test rests on the test split alone, which is one of the folds."
        if not self.classes["validation_recall"].count():
            return None
        if "shift" in self.weak["cause"]:
            return "validation", "Test is clearly worse than validation, so recall on validation overstates the run."
        if (self.classes["support"] < SMALL_TEST_CLASS).any():
            return "validation", "With so few test images, recall on validation is the steadier figure."
        return None

    def score_sentence(self) -> str:
        scores = self.scores
        balanced = f"{percent(scores['balanced_accuracy'])} ({interval(scores, 'balanced_accuracy')})"
        refit = f" {REFIT}" if scores["refit"] else ""
        return f"Balanced accuracy is {balanced}, on {self.basis}.{self._unlearnable()}{refit}"

    def _unlearnable(self) -> str:
        names = self.rows("unlearnable")["class"].to_list() if self.scores["split"] == "all" else []
        if not names:
            return ""
        classes = self.rows("classes", split="all")["recall"].count()
        without = self.scores["balanced_accuracy"] * classes / max(1, classes - len(names))
        return (
            f" That counts no recall for {examples(names, quote=quoted)}, whose images are one file or group, so that "
            f"none is left to learn from while they are scored. The other classes average {percent(without)}."
        )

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
            return Finding(
                f"All {images_of(self.split, scores['n'])} are right",
                f"The true accuracy may be as low as {percent(scores['accuracy_low'])}. {self.score_sentence()}{stale}",
            )
        return Finding(
            f"{mistake['n']:,} of {mistake['support']:,} {quoted(mistake['label'])} images "
            f"{'is' if mistake['n'] == 1 else 'are'} called {quoted(mistake['predicted'])}",
            f"{self.score_sentence()} Accuracy is {percent(scores['accuracy'])}, and the worst class, "
            f"{quoted(worst['class'])}, has {percent(worst['recall'])} recall ({interval(worst, 'recall')})."
            f"{self._poor_precision()}{stale}",
        )

    def _poor_precision(self) -> str:
        """About the class whose precision is most surely poor. The worst in recall is named anyway, so it goes last."""
        poor = self.classes.filter(pl.col("precision_high") < POOR_PRECISION)
        poor = poor.sort(pl.col("place") == 1, "precision_high", "place")
        if poor.is_empty():
            return ""
        first = poor.row(0, named=True)
        return (
            f" {quoted(first['class'])} has {percent(first['precision'])} precision: it is right for "
            f"{first['correct']:,} of the {first['predicted_count']:,} images that are called so."
        )

    def diagnosis_summary(self) -> str | None:
        """How many classes are weak, and on what evidence. None for a run that isn't diagnosed."""
        if not (split := self.row("diagnosed_on").get("split")):
            return None
        weak = self.weak["class"].n_unique()
        state = f"{count(weak, 'class is', 'classes are')} weak" if weak else "No class is weak"
        also = ", and from how the test images differ" if "shift" in self.weak["cause"] else ""
        return f"{state}, judging {BASIS[split]}{also}."

    def slice_note(self) -> str:
        """The weakest slice, and a shortcut that the run leans on. Empty if they haven't been looked for."""
        return " ".join(filter(None, [self.slices.lead(), self.shortcuts.lead()]))

    def leak_note(self) -> str | None:
        if not (leaks := self.row("leaks")):
            return None
        return (
            f"{leaks['leaked']:,} of the test images have a copy among the data set's training images. "
            f"Without them, test accuracy is {percent(leaks['accuracy_without'])}."
        )
