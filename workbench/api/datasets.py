"""Taking in images and predictions, and embedding the images."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import polars as pl
from numpy.typing import ArrayLike

from workbench import defaults, hints
from workbench.api.base import Base, Names, listed
from workbench.api.results import Features, PathLike, Run
from workbench.errors import WorkbenchError
from workbench.ingest import class_rules, imported_runs
from workbench.ingest.corrections import changes_from
from workbench.ingest.metadata import read as read_metadata
from workbench.ingest.revisions import Edits
from workbench.notes import log
from workbench.store import datasets, runs
from workbench.store.vectors import load as load_vectors
from workbench.store.vectors import part_names

if TYPE_CHECKING:
    from workbench.pipelines.inputs.add import Added


class DatasetMethods(Base):
    def add(
        self,
        source: Any,
        *,
        name: str | None = None,
        limit: int | None = None,
        label_column: str | None = None,
        pattern: str | None = None,
        unlisted: bool | None = None,
        vectors: str | None = None,
        metadata: Any = None,
        classes: PathLike | Sequence[str] | None = None,
        rename_class: Mapping[str, str] | Names | None = None,
        drop_class: Names | None = None,
        restore_class: Names | None = None,
        corrections: Any = None,
        new_classes: bool = False,
        forget_corrections: bool = False,
    ) -> "Added":
        """Add a source as a data set, bring it up to date, or correct it.

        A source is a folder, a table, a hub id or a data set's name; or, with `name`, a Polars or pandas frame or a
        `datasets.Dataset`. `corrections` is a file or a frame of image_id, action and label, and `metadata` one of
        image_id and any other columns. `rename_class` is a dict, or strings such as "kitten=cat". The data set
        remembers all of these, and "none" takes back a `pattern`, `metadata` or `classes`.

        With `vectors`, the source holds your own embeddings, which go by that name: a table, a frame or a NumPy file,
        or a dict of arrays such as {"vectors": X, "labels": y, "ids": ids}.
        """
        from workbench.pipelines.embedding.embed import repair
        from workbench.pipelines.inputs import add
        from workbench.pipelines.slicing import slices

        edits = Edits(
            changes_from(corrections, new_classes, forget_corrections),
            class_rules.edits_from(classes, rename_class, drop_class, restore_class),
            None if metadata is None else read_metadata(metadata),
        )
        request = add.AddRequest(label_column, pattern, unlisted, edits, vectors)
        with self.store.job():
            dataset = add.add_given(self.store, source, name, limit, request).name
            repair(self.store, dataset)
            slices.refresh(self.store, dataset)
            return add.describe(self.store, dataset)

    def analyse(
        self,
        source: Any = None,
        *,
        name: str | None = None,
        limit: int | None = None,
        label_column: str | None = None,
        pattern: str | None = None,
        unlisted: bool | None = None,
        vectors: str | None = None,
        metadata: Any = None,
        classes: PathLike | Sequence[str] | None = None,
        rename_class: Mapping[str, str] | Names | None = None,
        drop_class: Names | None = None,
        restore_class: Names | None = None,
        encoder: Names | None = None,
    ) -> pl.DataFrame:
        """Embed a source's images and store the standard runs.

        The source is any that `add` takes, and by default CIFAR-10. Returns the data set's current leaderboard.
        """
        from workbench.pipelines import main_job
        from workbench.pipelines.embedding import choice

        names = listed("encoder", vectors if encoder is None else encoder)
        for each in {part for name in names or () for part in part_names(str(name))} - {vectors}:
            choice.named(self.store, each)  # a mistake fails before any image is read
        options: dict[str, Any] = {
            "label_column": label_column,
            "pattern": pattern,
            "unlisted": unlisted,
            "vectors": vectors,
            "metadata": metadata,
            "classes": classes,
            "rename_class": rename_class,
            "drop_class": drop_class,
            "restore_class": restore_class,
        }
        if source is None and (given := [option for option, value in options.items() if value is not None]):
            raise WorkbenchError(f"{hints.option(given[0])} needs a source. Name the folder, table or data set.")
        with self.store.job():
            if source is None:
                dataset = main_job.add_default(self.store, name, limit).name
            else:
                dataset = self.add(source, name=name, limit=limit, **options).name
            main_job.run(self.store, dataset, choice.several(self.store, dataset, names, defaults.MAIN_ENCODERS))
        # The command prints these words itself, below the leaderboard.
        if hints.either(False, True) and (closing := main_job.closing_words(self.store, dataset)):
            log.info("\n".join(closing.paragraphs))
        return self.sql(
            "FROM leaderboard WHERE dataset = ? AND NOT stale ORDER BY balanced_accuracy DESC, run", [dataset]
        )

    def import_(
        self,
        dataset: str,
        file: Any,
        *,
        name: str,
        train_counts: Any = None,
        classes: PathLike | Sequence[str] | None = None,
        in_order: bool = False,
        scores: Literal["probabilities", "logits"] | None = None,
        out_of_fold: bool = False,
        replace: bool = False,
    ) -> Run:
        """Store and diagnose the predictions of a model from elsewhere.

        `file` is a table, a NumPy file or a frame. `add_run` takes arrays.
        """
        from workbench.pipelines.inputs.import_run import from_table

        with self.store.job():
            layout: dict[str, Any] = {"classes": classes, "in_order": in_order, "scores": scores}
            naming = runs.Naming(name, replace)
            return self.run(
                from_table(self.store, dataset, file, naming, train_counts, out_of_fold=out_of_fold, **layout)
            )

    def add_run(
        self,
        name: str,
        dataset: str,
        *,
        image_ids: ArrayLike,
        classes: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        probabilities: ArrayLike | None = None,
        predicted: ArrayLike | None = None,
        train_counts: Mapping[str, int] | Sequence[int] | str | None = None,
        out_of_fold: bool = False,
        replace: bool = False,
    ) -> str:
        """Store and diagnose another model's `logits`, `probabilities` or `predicted` classes. Returns the run's name.

        Rows are matched by `image_ids` and columns by `classes`. Every labelled test image needs a row. Rows of the
        validation split become validation predictions, on which choices are made. Those of training images do so only
        with `out_of_fold`, which says that the model never saw them. `train_counts` (per class, or "dataset") is what
        the model was trained on without a remedy, and enables prior correction.
        """
        from workbench.pipelines.inputs.import_run import from_arrays

        given = imported_runs.Predictions(image_ids, classes, logits, probabilities, predicted, out_of_fold=out_of_fold)
        with self.store.job():
            target = imported_runs.ImportTarget.of(self.store, dataset)
            return from_arrays(self.store, target, given, runs.Naming(name, replace), train_counts)

    def embed(
        self,
        dataset: str,
        *,
        encoder: Names | None = None,
        split: Names = datasets.SPLITS,
        mirror: bool = False,
        exact: bool = False,
        ray: str | None = None,
    ) -> dict[str, int]:
        """Embed the images that have no vector yet.

        Returns the number of new vectors for each encoder, or for each part of `A+B`.
        """
        from workbench.pipelines.embedding import choice, cluster
        from workbench.pipelines.embedding.embed import embed

        chosen, splits = (
            choice.several(self.store, dataset, listed("encoder", encoder), exact=exact),
            listed("split", split),
        )
        with self._job_on(dataset), cluster.connect(ray) as workers:
            return {
                e.name: embed(self.store, dataset, e, split_names=splits, mirror=mirror, workers=workers)
                for e in dict.fromkeys(part for each in chosen for part in each.parts)
            }

    def features(
        self, dataset: str, encoder: str, split: str, *, mirrored: bool = False, unlabelled: bool = False
    ) -> Features:
        """The cached vectors of a split's labelled images or, with `unlabelled`, of its other images."""
        from workbench.pipelines.embedding.embed import repair

        repair(self.store, dataset)
        with self.store.read() as reader:
            datasets.get(reader, dataset)
            images = datasets.images(reader, dataset, [split]).filter(pl.col("label").is_null() == unlabelled)
            [found] = load_vectors(reader, dataset, encoder, images, (mirrored,))
        return Features(found, images["label"].to_numpy(), images["image_id"].to_numpy())
