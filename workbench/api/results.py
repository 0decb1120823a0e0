"""What jobs return. Each result answers for itself, and shows itself in a notebook."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl
from numpy.typing import NDArray

from workbench import hints
from workbench.analysis import diagnosis
from workbench.analysis.comparison import ComparisonReport
from workbench.analysis.report import RunReport
from workbench.arrays import Floats
from workbench.audit.report import AuditReport
from workbench.errors import WorkbenchError, unknown
from workbench.store import Reader, Store, runs
from workbench.tables import matching
from workbench.wording import count, images_of, percent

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
    split: str | None = None  # of the predictions that the rows come from

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice) -> "Images":
        return Images(self.store, self.dataset, self.rows[part], self.split)

    def __repr__(self) -> str:
        return f"<{self._counted()} of {self.dataset}>\n{self.rows}"

    def _repr_html_(self) -> str:
        from workbench.display import reports

        return reports.images(self.store, self.dataset, self.rows.head(IMAGES_SHOWN), len(self), self._counted())

    def _counted(self) -> str:
        return count(len(self), "image") if self.split is None else images_of(self.split, len(self))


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
        """Its row of the leaderboard: accuracy, balanced_accuracy, macro_f1, worst_class, stale and more.

        Those are on the test images. all_balanced_accuracy and the like are cross-validated, or None.
        """
        return self._report().row("leaderboard")

    @property
    def classes(self) -> pl.DataFrame:
        """Each class's precision and recall on the test images, worst first.

        A cross-validated run also has them on all labelled images, as all_precision, all_recall and so on.
        """
        report = self._report("test")
        rows = report.classes.drop("place", "test_recall", "precision_high")
        if (on_all := report.rows("all_classes")).is_empty():
            return rows
        on_all = on_all.select("class", pl.exclude("class").name.prefix("all_"))
        return rows.join(on_all, on="class", how="left", maintain_order="left")

    @property
    def diagnosis(self) -> pl.DataFrame:
        """A row for each cause of each weak class, the likeliest first: how sure it is, why, and the next step."""
        self._diagnose()
        return self._report().weak.drop("run", "dataset", "job", "options")

    def confusion(self, *, shares: bool = False, split: str | None = None) -> "Chart":
        """The confusion matrix as an Altair chart, in counts or in percent of each row.

        `split` is all, test or validation. By default it is all for a cross-validated run, and else test.
        """
        from workbench.display import reports

        return reports.titled_confusion(self._report(split), shares=shares)

    def mistakes(self, label: str | None = None, predicted: str | None = None, *, split: str | None = None) -> Images:
        """The images that it gets wrong, most confident first, perhaps of one true or one predicted class.

        `split` is as for `confusion`.
        """
        with self.store.read() as reader:
            name = self._name_in(reader)
            runs.note_if_stale(reader, runs.get(reader, name))
        report = RunReport(name, self.store.sql, split)
        rows = report.rows("mistakes", label=self._class(label), predicted=self._class(predicted))
        return Images(self.store, self.dataset, rows, report.split)

    def guesses(self, predicted: str | None = None) -> Images:
        """For a run that had no labels to be scored on: what it calls each image, most confident first."""
        return Images(self.store, self.dataset, self._report().rows("guesses", predicted=self._class(predicted)))

    def predict(self, paths: Any, *, prior: Any = None, min_precision: float | None = None) -> pl.DataFrame:
        """Label images, given as files or folders: path, predicted, confidence, best_guess, note and unfamiliar.

        A head also takes vectors: a table or a NumPy file, a frame, or a matrix.

        `prior` is the class shares to expect, as `Workspace.correct` takes them. With `min_precision`, the run abstains
        on unfamiliar images, which are unlike its training images, and below each class's confidence threshold for that
        precision.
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
        scores = self._report().scores
        images = images_of(scores["split"], scores["n"])
        return f"<Run {scores['run']}: {percent(scores['balanced_accuracy'])} balanced accuracy on {images}>"

    def _repr_html_(self) -> str:
        from workbench.display import reports

        self._look_into()
        return reports.run(self.store, self._report())

    def _report(self, split: str | None = None) -> RunReport:
        return RunReport(self.name, self.store.sql, split)

    def _diagnose(self) -> None:
        """A sweep cell is diagnosed once somebody looks at it, and an outdated diagnosis is redone then."""
        if self.store.writable:
            diagnosis.diagnose(self.store, self.name)

    def _find_slices(self) -> None:
        from workbench.pipelines.slicing import slices

        slices.find_if_quick(self.store, self.name)

    def _look_into(self) -> None:
        """Work out what a report shows beyond the stored predictions."""
        self._diagnose()
        self._find_slices()

    def _class(self, name: str | None) -> str | None:
        if name is None:
            return None
        if (known := matching.names([str(name)], self._classes).get(str(name))) is None:
            raise unknown("class", str(name), self._classes)
        return known


class Comparison:
    """Run `b` against run `a`, on the same images of `split`. Differences are b minus a."""

    def __init__(self, a: Run, b: Run, split: str | None, shared: bool) -> None:
        self.a, self.b, self._asked, self._shared = a, b, split, shared
        with a.store.read() as reader:
            for run in (a, b):
                runs.note_if_stale(reader, runs.get(reader, run._name_in(reader)))
        report = self._report()
        if not shared and a.dataset == b.dataset and not report.runs["same_test_images"]:
            raise WorkbenchError(
                f"Runs {report.a!r} and {report.b!r} were scored on different images or labels. To use the images "
                f"that they have in common, pass {hints.option('shared', True)}."
            )
        self.split = report.split
        self.scores = report.scores  # the row of `compare` in SQL
        self.verdict = str(report.finding(report.a, report.b))

    @property
    def classes(self) -> pl.DataFrame:
        """Each class's recall in both runs, by the size of its change."""
        return self._report().rows("classes")

    @property
    def slices(self) -> pl.DataFrame:
        """Both runs' accuracy on the weak slices of either, and on each value of the metadata."""
        return self._with_slices().slices.rows("all_changes")

    def fixed(self, *, split: str | None = None) -> Images:
        """The images that only b gets right, on the comparison's split or on another."""
        return self._images("fixed", split)

    def broken(self, *, split: str | None = None) -> Images:
        """The images that only a gets right."""
        return self._images("broken", split)

    def __repr__(self) -> str:
        return self.verdict

    def _repr_html_(self) -> str:
        from workbench.display import reports

        return reports.comparison(self.a.store, self._with_slices(), self.a.dataset)

    def _report(self, split: str | None = None) -> ComparisonReport:
        with self.a.store.read() as reader:
            a, b = self.a._name_in(reader), self.b._name_in(reader)
        split = self._asked if split is None else split
        return ComparisonReport(a, b, self.a.store.sql, split=split, shared=self._shared)

    def _with_slices(self) -> ComparisonReport:
        for run in (self.a, self.b):
            run._find_slices()
        return self._report()

    def _images(self, kind: str, split: str | None) -> Images:
        report = self._report(split)
        return Images(self.a.store, self.a.dataset, report.changed(kind), report.split)


class Audit:
    """What the audit of a data set found, as it stood then."""

    def __init__(self, store: Store, dataset: str) -> None:
        self.store, self.dataset, self._report = store, dataset, AuditReport(dataset, store.sql)
        self.totals = self._report.totals
        self.suspects = self._report.rows("suspects")  # the most doubtful label first
        self.duplicates = self._report.rows("duplicates")
        self.outliers = self._report.rows("outliers")  # the clearest first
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
        report = self._report
        return f"{report.suspects_finding()}\n{report.duplicates_finding()}\n{report.outliers_finding()}"

    def _repr_html_(self) -> str:
        from workbench.display import reports

        return reports.audit(self.store, self._report)
