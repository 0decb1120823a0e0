"""What jobs return. Each result answers for itself, and shows itself in a notebook."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl
from numpy.typing import NDArray

from workbench import hints
from workbench.analysis.comparison import ComparisonReport, verdict
from workbench.analysis.report import RunReport
from workbench.arrays import Floats
from workbench.audit.report import AuditReport
from workbench.errors import WorkbenchError, unknown
from workbench.store import Reader, Store, runs
from workbench.tables import matching
from workbench.wording import count, percent

if TYPE_CHECKING:
    from workbench.display.charts import Chart

PathLike = str | os.PathLike[str]
IMAGES_SHOWN = 48


@dataclass(frozen=True)
class Features:
    """One split's cached vectors (images, dimensions), each of unit length, in the source's order."""

    vectors: Floats
    labels: NDArray[Any]
    image_ids: NDArray[Any]


@dataclass(frozen=True, repr=False, eq=False)
class Images:
    """A grid of images. `rows` has an `image_id` for each, and `images[48:96]` turns the page."""

    store: Store
    dataset: str
    rows: pl.DataFrame

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice) -> "Images":
        return Images(self.store, self.dataset, self.rows[part])

    def __repr__(self) -> str:
        return f"<{count(len(self), 'image')} of {self.dataset}>\n{self.rows}"

    def _repr_html_(self) -> str:
        from workbench.display import reports

        return reports.images(self.store, self.dataset, self.rows.head(IMAGES_SHOWN), len(self))


class Run:
    """A stored run. It stays the same run when its default name passes to a newer one."""

    def __init__(self, store: Store, name: str) -> None:
        with store.read() as reader:
            stored = runs.get(reader, name)
        self.store, self.dataset, self.config = store, stored.dataset, stored.config
        self._id, self._first_name, self._classes = stored.run_id, name, stored.classes

    @property
    def name(self) -> str:
        with self.store.read() as reader:
            return self._name_in(reader)

    def _name_in(self, reader: Reader) -> str:
        for name in reader.column("SELECT run FROM runs WHERE run_id = ?", [self._id]):
            return str(name)
        raise WorkbenchError(f"The run {self._first_name!r} has been removed or replaced.")

    @property
    def scores(self) -> dict[str, Any]:
        """Its row of the leaderboard: accuracy, balanced_accuracy, macro_f1, worst_class, stale and more."""
        return self._report().scores

    @property
    def classes(self) -> pl.DataFrame:
        """Each class's precision and recall on the test images, worst first."""
        return self._report().classes.drop("place")

    @property
    def diagnosis(self) -> pl.DataFrame:
        """A row for each cause of each weak class, with its explanation."""
        return self._report().weak

    def confusion(self, *, shares: bool = False) -> "Chart":
        """The confusion matrix as an Altair chart, in counts or in percent of each row."""
        from workbench.display import reports

        return reports.confusion(self._report(), shares=shares)

    def mistakes(self, label: str | None = None, predicted: str | None = None) -> Images:
        """The test images that it gets wrong, most confident first, perhaps of one true or one predicted class."""
        with self.store.read() as reader:
            name = self._name_in(reader)
            runs.note_if_stale(reader, runs.get(reader, name))
        rows = RunReport(name, self.store.sql).rows(
            "mistakes", label=self._class(label), predicted=self._class(predicted)
        )
        return Images(self.store, self.dataset, rows)

    def guesses(self, predicted: str | None = None) -> Images:
        """For a run that had no labels to be scored on: what it calls each image, most confident first."""
        return Images(self.store, self.dataset, self._report().rows("guesses", predicted=self._class(predicted)))

    def predict(self, paths: Any, *, prior: Any = None, min_precision: float | None = None) -> pl.DataFrame:
        """Label images, given as files or folders: path, predicted, confidence, best_guess and note.

        A head also takes vectors: a table or a NumPy file, a frame, or a matrix.

        `prior` is the class shares to expect, as `Workspace.correct` takes them. With `min_precision`, the run abstains
        below each class's confidence threshold for that precision.
        """
        from workbench.pipelines.inference.predict import predict

        return predict(self.store, self.name, paths, prior=prior, min_precision=min_precision)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Run) and (self.store.root, self._id) == (other.store.root, other._id)

    def __hash__(self) -> int:
        return hash(self._id)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        scores = self.scores
        return f"<Run {scores['run']}: {percent(scores['balanced_accuracy'])} balanced accuracy>"

    def _repr_html_(self) -> str:
        from workbench.display import reports

        return reports.run(self.store, self._report())

    def _report(self) -> RunReport:
        return RunReport(self.name, self.store.sql)

    def _class(self, name: str | None) -> str | None:
        if name is None:
            return None
        if (known := matching.names([str(name)], self._classes).get(str(name))) is None:
            raise unknown("class", str(name), self._classes)
        return known


class Comparison:
    """Run `b` against run `a`, on the same images. Differences are b minus a."""

    def __init__(self, a: Run, b: Run, split: str, shared: bool) -> None:
        self.a, self.b, self._split, self._shared = a, b, split, shared
        with a.store.read() as reader:
            stored = [runs.get(reader, run._name_in(reader)) for run in (a, b)]
            for run in stored:
                runs.note_if_stale(reader, run)
        report = ComparisonReport(stored[0].name, stored[1].name, a.store.sql, split=split, shared=shared)
        if not shared and a.dataset == b.dataset and stored[0].test_images_hash != stored[1].test_images_hash:
            raise WorkbenchError(
                f"Runs {report.a!r} and {report.b!r} were scored on different images or labels. To use the images "
                f"that they have in common, pass {hints.option('shared', True)}."
            )
        self.scores = report.scores  # the row of `compare` in SQL
        self.verdict = str(verdict(report.a, report.b, self.scores))

    @property
    def classes(self) -> pl.DataFrame:
        """Each class's recall in both runs, by the size of its change."""
        return self._report().rows("classes")

    def fixed(self) -> Images:
        """The images that only b gets right."""
        return self._images(self.a, self.b)

    def broken(self) -> Images:
        """The images that only a gets right."""
        return self._images(self.b, self.a)

    def __repr__(self) -> str:
        return self.verdict

    def _repr_html_(self) -> str:
        from workbench.display import reports

        return reports.comparison(self.a.store, self._report(), self.a.dataset)

    def _report(self) -> ComparisonReport:
        with self.a.store.read() as reader:
            a, b = self.a._name_in(reader), self.b._name_in(reader)
        return ComparisonReport(a, b, self.a.store.sql, split=self._split, shared=self._shared)

    def _images(self, wrong: Run, right: Run) -> Images:
        rows = self._report().rows("images", wrong=wrong.name, right=right.name, classes=[])
        return Images(wrong.store, wrong.dataset, rows)


class Audit:
    """What the audit of a data set found, as it stood then."""

    def __init__(self, store: Store, dataset: str) -> None:
        self.store, self.dataset, self._report = store, dataset, AuditReport(dataset, store.sql)
        self.totals = self._report.totals
        self.suspects = self._report.rows("suspects")  # the most doubtful label first
        self.duplicates = self._report.rows("duplicates")
        self._report.map_points()  # kept, since the views are empty once the data set changes

    @property
    def accuracy(self) -> pl.DataFrame:
        """Each run's accuracy with and without the test images that have a copy in training."""
        return AuditReport(self.dataset, self.store.sql).rows("accuracy")

    def map(self, *, by_error: bool = False) -> "Chart":
        """The 2-D map as an Altair chart, coloured by class or by error."""
        from workbench.display import reports

        return reports.image_map(self._report, by_error=by_error)

    def __repr__(self) -> str:
        return f"{self._report.suspects_finding()}\n{self._report.duplicates_finding()}"

    def _repr_html_(self) -> str:
        from workbench.display import reports

        return reports.audit(self.store, self._report)
