"""Making runs: heads, sweeps, prompts, networks and studies."""

import os
from typing import TYPE_CHECKING, Literal

import polars as pl

from workbench import defaults
from workbench.api.base import Base, Names, listed
from workbench.api.results import PathLike, Run
from workbench.sampling import remedies, thinning
from workbench.store import datasets, runs

if TYPE_CHECKING:
    from workbench.pipelines.fitting.prompts import PromptScores, Templates, Wording
    from workbench.pipelines.studies.results import StudyResults


class LearningMethods(Base):
    def fit(
        self,
        dataset: str,
        *,
        head: str | None = None,
        encoder: str | None = None,
        templates: "Templates | None" = None,
        wording: "Wording | None" = None,
        mirror: str = "none",
        imbalance: str = thinning.NONE,
        remedy: str = remedies.DEFAULT,
        seed: int = 0,
        C: float | None = None,
        start: str = "text",
        balance_by: str | None = None,
        refit: bool = False,
        name: str | None = None,
        replace: bool = False,
    ) -> Run:
        """Fit a head on cached features and store it as a run.

        `head` is best, zeroshot, linear, prompt or gda: by default linear, or zeroshot while there are no labels.
        `templates` is a built-in set, a file or a list, and `wording` a file or a dictionary from classes to words.
        What has no vector yet is embedded first. `balance_by` is a metadata column: each pair of its values and the
        classes then counts equally. With `refit`, the weights learn from the test images too, for shipping.
        """
        from workbench.pipelines.embedding import choice
        from workbench.pipelines.fitting import best, fit, prompts
        from workbench.pipelines.fitting.head_requests import HeadRequest

        head = fit.usual_head(self.store, dataset) if head is None else head
        worded = templates is not None or wording is not None
        texts = prompts.named(self.store, dataset, templates, wording) if worded else None
        chosen = choice.one(self.store, dataset, encoder)
        request = HeadRequest(
            dataset, head, chosen, texts, mirror, imbalance, remedy, seed, C, start, balance_by=balance_by, refit=refit
        )
        with self._job_on(dataset):
            if head == "best" and encoder is None:
                request = best.with_encoders(self.store, request)
            return self.run(fit.fit(self.store, request, runs.Naming(name, replace)))

    def sweep(
        self,
        dataset: str,
        *,
        encoder: Names | None = None,
        imbalance: Names = defaults.SWEEP_IMBALANCES,
        remedy: Names = tuple(remedies.REMEDIES),
        repeats: int = defaults.SWEEP_REPEATS,
        mirror: str = "none",
        C: float | None = None,
        ray: str | None = None,
    ) -> pl.DataFrame:
        """Fit a linear head for each encoder, imbalance, remedy and seed.

        Returns their rows of `sweep_summary`.
        """
        from workbench.pipelines.embedding import choice, cluster
        from workbench.pipelines.fitting.sweep import sweep

        chosen = choice.several(self.store, dataset, listed("encoder", encoder))
        specs, names = listed("imbalance", imbalance), listed("remedy", remedy)
        with self._job_on(dataset), cluster.connect(ray) as workers:
            sweep(self.store, dataset, chosen, specs, names, repeats, mirror=mirror, c=C, workers=workers)
        return self.sql(
            """FROM sweep_summary
               WHERE dataset = ? AND list_contains(?, encoder) AND list_contains(?, imbalance)
                   AND list_contains(?, remedy) AND mirror = ? AND fixed_c IS NOT DISTINCT FROM ?""",
            [dataset, [each.name for each in chosen], specs, names, mirror, C],
        )

    def prompts(
        self,
        dataset: str,
        *,
        encoder: str | None = None,
        templates: "Templates | None" = None,
        wording: "Wording | None" = None,
    ) -> "PromptScores":
        """Score templates alone and in ensembles."""
        from workbench.pipelines.embedding import choice
        from workbench.pipelines.fitting import prompts

        with self._job_on(dataset):
            texts = prompts.named(self.store, dataset, templates, wording)
            return prompts.scores(self.store, dataset, choice.one(self.store, dataset, encoder), texts)

    def train(
        self,
        dataset: str,
        *,
        model: str = "resnet18",
        scratch: bool = False,
        epochs: int | None = None,
        imbalance: str = thinning.NONE,
        remedy: str = remedies.DEFAULT,
        seed: int = 0,
        size: int | None = None,
        batch_size: int | None = None,
        optimizer: str | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        schedule: str | None = None,
        patience: int | None = None,
        validation: bool | None = None,
        crop: bool | None = None,
        mirror: bool | None = None,
        smoothing: float | None = None,
        mirror_averaging: bool = False,
        name: str | None = None,
        replace: bool = False,
    ) -> Run:
        """Train a network end to end and store it as a run.

        A setting that is None is the model's usual one.
        """
        from workbench.pipelines.networks import train

        with self.store.read() as reader:
            known = datasets.get(reader, dataset)
        recipe = train.usual_recipe(
            known, model, pretrained=False if scratch else None, size=size, epochs=epochs, batch_size=batch_size,
            optimizer=optimizer, learning_rate=learning_rate, weight_decay=weight_decay, schedule=schedule,
            validation=validation, patience=patience, crop=crop, mirror=mirror, smoothing=smoothing,
            mirror_averaging=mirror_averaging,
        )  # fmt: skip
        request = train.NetworkRequest(dataset, recipe, imbalance, remedy, seed)
        with self._job_on(dataset):
            return self.run(train.train(self.store, request, runs.Naming(name, replace)))

    def study(
        self,
        name: PathLike,
        *,
        dataset: str | None = None,
        source: PathLike | None = None,
        repeats: int = 1,
        seed: int = 0,
        row: Names = (),
        kind: Literal["network", "head"] | None = None,
        dry_run: bool = False,
    ) -> "StudyResults":
        """Run a study's missing runs, and set ours beside the published figures."""
        from workbench.pipelines.studies import running

        rows = [row] if isinstance(row, str) else list(row)
        with self.store.job():
            return running.study(self.store, os.fspath(name), dataset, source, repeats, seed, rows, kind, dry=dry_run)
