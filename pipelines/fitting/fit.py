"""The job that fits one head on cached features and stores it as a run."""

import logging
import time
from dataclasses import asdict, replace

import numpy as np
import polars as pl

from workbench import hints
from workbench.analysis import diagnosis
from workbench.errors import examples
from workbench.heads.matrix import NOT_CONVERGED, Head, converged
from workbench.pipelines.embedding import properties
from workbench.pipelines.embedding.embed import Views, embed_selected, require_same_weights
from workbench.pipelines.fitting import best, experiments
from workbench.pipelines.fitting.experiments import HeadData
from workbench.pipelines.fitting.head_requests import HeadRequest
from workbench.sampling import cross_validation, validation
from workbench.sampling.validation import Pool
from workbench.store import Reader, Store, datasets, runs, slices, vectors

log = logging.getLogger("workbench")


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
        in_folds = cross_validation.is_due(reader, dataset.name)
    if request.head == "best":
        request = best.with_what_is_there(store, request)
    request.check(dataset)
    if request.balance_by is not None:
        with store.read() as reader:
            is_known = request.balance_by in slices.keys(reader, dataset.name)
        if not is_known:  # it may be a property that is yet to be measured
            properties.of_dataset(store, dataset.name)
    request = request.settled(store)
    with store.read() as reader:
        require_same_weights(reader, request.encoder)
        name = runs.existing(reader, request.plan(dataset), naming)
    if name is None:
        store.require_writable()
        result = _zero_shot(store, request) if request.head == "zeroshot" else _train(store, request, in_folds=in_folds)
        [name] = runs.save(store, [result], naming)
        note_unconverged([result])
    elif request.is_open and naming.name is None and store.writable:  # DATASET/best is the run that we recommend
        name = runs.return_name(store, name, request.plan(dataset))
    if not test_only:
        if in_folds:
            _cross_validate(store, request, name)
        elif request.head == "zeroshot":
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


def _train(store: Store, request: HeadRequest, *, in_folds: bool) -> runs.Result:
    with store.read() as reader:
        pool = validation.pool(reader, request.dataset)
    pool.require_two_classes()
    if in_folds or request.refit:
        experiment = experiments.prepare(store, request)
        experiment.everything.require_two_classes()
        started = time.perf_counter()
        result = replace(experiment.on_test(), folds=experiment.folds() if in_folds else ())
        result = experiment.refitted(result) if request.refit else result
    else:
        text, data = experiments.text_of(store, request), _subset_data(store, request)
        started = time.perf_counter()
        result = data.fit(request, text)
    if request.head == "best":
        with store.read() as reader:
            result = best.without_idle_parts(result, request.encoder, vectors.widths(reader, request.encoder.name))
    assert result.prior is not None
    if unseen := [name for name, share in zip(result.classes, result.prior, strict=True) if not share]:
        log.warning(
            f"{examples(unseen)} had no training images and will never be predicted. "
            f"With a CLIP encoder, {hints.option('head', 'best')}, gda and zeroshot "
            "know a class from its name."
        )
    return replace(result, seconds=time.perf_counter() - started)


def _cross_validate(store: Store, request: HeadRequest, name: str) -> None:
    """Add the folds to a run that was stored without them."""
    with store.read() as reader:
        if runs.is_cross_validated(reader, runs.get(reader, name)) or not store.writable:
            return
    experiment = experiments.prepare(store, request)
    held_out = experiment.on_test().validation if request.head == "zeroshot" else None
    runs.complete(store, name, held_out, experiment.folds())


def _subset_data(store: Store, request: HeadRequest) -> HeadData:
    """Only the images that thinning keeps are embedded."""

    def subset(reader: Reader) -> Pool:
        pool = validation.pool(reader, request.dataset)
        pool.require_two_classes()
        return pool.take(pool.rows_kept(request.imbalance, request.seed))

    def needs(reader: Reader) -> list[tuple[pl.DataFrame, Views]]:
        test = validation.test_images(reader, request.dataset)
        return [(test, request.test_views), (subset(reader).images, request.train_views)]

    embed_selected(store, request.dataset, request.encoder, needs)
    with store.read() as reader:
        return experiments.load_data(reader, request, subset(reader))


def _zero_shot(store: Store, request: HeadRequest) -> runs.Result:
    """Scored on the test images or, where none has a label, applied to all that have none."""

    def chosen(reader: Reader) -> pl.DataFrame:
        if validation.has_test_images(reader, request.dataset):
            return validation.test_images(reader, request.dataset)
        unlabelled = datasets.images(reader, request.dataset).filter(pl.col("label").is_null())
        return unlabelled if len(unlabelled) else validation.test_images(reader, request.dataset)

    head = _text_head(store, request)
    embed_selected(store, request.dataset, request.encoder, lambda reader: [(chosen(reader), request.test_views)])
    started = time.perf_counter()
    with store.read() as reader:
        dataset, images = datasets.get(reader, request.dataset), chosen(reader)
        found = experiments.mean_of_views(reader, request, images)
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
        found = experiments.mean_of_views(reader, request, images)
    runs.complete(store, name, runs.Scored(images, _text_head(store, request).logits(found)), ())


def _text_head(store: Store, request: HeadRequest) -> Head:
    text = experiments.text_of(store, request)
    assert text
    return text.zero_shot
