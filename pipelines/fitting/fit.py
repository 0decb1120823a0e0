"""The job that fits one head on cached features and stores it as a run."""

import logging
import time
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
import polars as pl

from workbench import hints
from workbench.analysis import diagnosis
from workbench.arrays import Floats
from workbench.errors import examples
from workbench.heads.matrix import NOT_CONVERGED, ClassVectors, Examples, Fitted, class_vectors, converged
from workbench.pipelines.embedding.embed import Views, embed_selected, require_same_weights
from workbench.pipelines.fitting import prompts as prompt_jobs
from workbench.pipelines.fitting.head_requests import HeadRequest
from workbench.sampling import remedies, validation
from workbench.sampling.validation import Pool
from workbench.store import Reader, Store, datasets, runs, vectors

log = logging.getLogger("workbench")


@dataclass(frozen=True)
class HeadData:
    """Everything that a head is trained and scored on."""

    pool: Pool
    pool_vectors: Floats  # (views, images, d)
    test_images: pl.DataFrame
    test_vectors: Floats  # (images, d): the mean of the views

    def examples(self, request: HeadRequest) -> Examples:
        scored_views = min(len(request.train_views), len(request.test_views))
        folds = self.pool.folds(request.seed)
        return Examples(self.pool_vectors, self.pool.labels, folds, len(self.pool.dataset.classes), scored_views)

    def result(self, plan: runs.Plan, fitted: Fitted, train: Examples, seconds: float) -> runs.Result:
        logits = fitted.validation_logits
        return runs.Result(
            plan,
            self.pool.dataset.classes,
            runs.Scored(self.test_images, fitted.head.logits(self.test_vectors)),
            seconds,
            None if logits is None else runs.Scored(self.pool.images[train.held_out], logits),
            fitted.train_counts,
            fitted.prior,
            fitted.findings,
            asdict(fitted.head),
            fitted.tables,
        )


def fit(
    store: Store, request: HeadRequest, naming: runs.Naming = runs.DEFAULT_NAMING, *, test_only: bool = False
) -> str:
    """Fit, store and diagnose a head, embedding whatever it lacks. Returns the run's name.

    `test_only` stops a zero-shot run once its test predictions are published. A later call does the rest.
    """
    with store.read() as reader:
        dataset = datasets.get(reader, request.dataset)
        validation.require_classes(dataset)
        if request.head != "zeroshot":
            validation.test_images(reader, dataset.name)
    request.check(dataset)
    request = request.with_text(store)
    with store.read() as reader:
        require_same_weights(reader, request.encoder)
        name = runs.existing(reader, request.plan(dataset), naming)
    if name is None:
        store.require_writable()
        result = _zero_shot(store, request) if request.head == "zeroshot" else _train(store, request)
        [name] = runs.save(store, [result], naming)
        note_unconverged([result])
    if not test_only:
        if request.head == "zeroshot":
            _validate_zero_shot(store, request, name)
        diagnosis.diagnose(store, name)
    return name


def usual_head(store: Store, dataset: str) -> str:
    with store.read() as reader:
        datasets.get(reader, dataset)
        is_labelled = reader.column("FROM images WHERE dataset = ? AND label IS NOT NULL LIMIT 1", [dataset])
    return "linear" if is_labelled else "zeroshot"


def note_unconverged(results: list[runs.Result]) -> None:
    if names := [result.plan.default_name for result in results if not converged(result.findings)]:
        log.warning(f"{examples(names)}: {NOT_CONVERGED} A smaller {hints.option('C')} converges sooner.")


def load_data(reader: Reader, request: HeadRequest, pool: Pool) -> HeadData:
    test = validation.test_images(reader, request.dataset)
    pool_vectors = vectors.load(reader, request.dataset, request.encoder.name, pool.images, request.train_views)
    return HeadData(pool, pool_vectors, test, _mean_of_views(reader, request, test))


def _train(store: Store, request: HeadRequest) -> runs.Result:
    def subset(reader: Reader) -> Pool:
        pool = validation.pool(reader, request.dataset)
        pool.require_two_classes()
        return pool.take(pool.rows_kept(request.imbalance, request.seed))

    def needs(reader: Reader) -> list[tuple[pl.DataFrame, Views]]:
        test = validation.test_images(reader, request.dataset)
        return [(test, request.test_views), (subset(reader).images, request.train_views)]

    text = _text(store, request) if request.prompts else None
    embed_selected(store, request.dataset, request.encoder, needs)
    with store.read() as reader:
        data = load_data(reader, request, subset(reader))
    from workbench.devices import wherever_it_fits
    from workbench.heads import gda, linear, prompt

    started = time.perf_counter()
    train, remedy = data.examples(request), remedies.named(request.remedy)
    if request.head == "linear":
        [fitted] = wherever_it_fits(partial(linear.fit, train, [remedy], request.c))
    elif request.head == "prompt":
        fitted = wherever_it_fits(partial(prompt.fit, train, text, remedy, prompt.Hyperparameters(), request.seed))
    else:
        fitted = wherever_it_fits(partial(gda.fit, train, text, remedy))
    dataset = data.pool.dataset
    if unseen := [name for name, share in zip(dataset.classes, fitted.prior, strict=True) if not share]:
        log.warning(
            f"{examples(unseen)} had no training images and will never be predicted. "
            f"With a CLIP encoder, {hints.option('head', 'gda')} and {hints.option('head', 'zeroshot')} "
            "know a class from its name."
        )
    return data.result(request.plan(dataset), fitted, train, time.perf_counter() - started)


def _zero_shot(store: Store, request: HeadRequest) -> runs.Result:
    """Scored on the test images or, where none has a label, applied to all that have none."""

    def chosen(reader: Reader) -> pl.DataFrame:
        if validation.has_test_images(reader, request.dataset):
            return validation.test_images(reader, request.dataset)
        unlabelled = datasets.images(reader, request.dataset).filter(pl.col("label").is_null())
        return unlabelled if len(unlabelled) else validation.test_images(reader, request.dataset)

    head = _text(store, request).zero_shot
    embed_selected(store, request.dataset, request.encoder, lambda reader: [(chosen(reader), request.test_views)])
    started = time.perf_counter()
    with store.read() as reader:
        dataset, images = datasets.get(reader, request.dataset), chosen(reader)
        found = _mean_of_views(reader, request, images)
    answers, uniform = runs.Scored(images, head.logits(found)), np.full(len(head.bias), 1 / len(head.bias))
    test, unlabelled = (None, answers) if images["label"].has_nulls() else (answers, None)
    seconds = time.perf_counter() - started
    return runs.Result(
        request.plan(dataset),
        dataset.classes,
        test,
        seconds,
        prior=uniform,
        weights=asdict(head),
        unlabelled=unlabelled,
    )


def _validate_zero_shot(store: Store, request: HeadRequest, name: str) -> None:
    """Score the images that a trained head would hold out, so that both can be compared without the test split."""

    def held_out(reader: Reader) -> pl.DataFrame:
        pool = validation.pool(reader, request.dataset)
        return pool.images.filter(pool.folds(seed=0) >= 0) if len(pool.images) else pool.images

    with store.read() as reader:
        if runs.has_validation(reader, runs.get(reader, name)) or held_out(reader).is_empty():
            return
    embed_selected(store, request.dataset, request.encoder, lambda reader: [(held_out(reader), request.test_views)])
    with store.read() as reader:
        images = held_out(reader)
        found = _mean_of_views(reader, request, images)
    runs.complete(store, name, runs.Scored(images, _text(store, request).zero_shot.logits(found)), ())


def _text(store: Store, request: HeadRequest) -> ClassVectors:
    assert request.prompts
    found = prompt_jobs.prompt_vectors(store, request.dataset, request.encoder, request.prompts)
    return class_vectors(found, request.logit_scale)


def _mean_of_views(reader: Reader, request: HeadRequest, images: pl.DataFrame) -> Floats:
    found = vectors.load(reader, request.dataset, request.encoder.name, images, request.test_views)
    mean: Floats = found[0] if len(found) == 1 else found.mean(axis=0)
    return mean
