"""A head's vectors in memory, and the fits that can be made of them: one, or one for each fold."""

from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from workbench.arrays import Floats, Integers
from workbench.heads.matrix import ClassVectors, Examples, Fitted, class_vectors
from workbench.pipelines.embedding.embed import embed_selected
from workbench.pipelines.fitting import prompts
from workbench.pipelines.fitting.head_requests import HeadRequest
from workbench.sampling import cross_validation, remedies, thinning, validation
from workbench.sampling.validation import Pool
from workbench.store import Reader, Store, runs, vectors

FOLD_VALIDATION_LOGITS = 2 * 10**6  # beyond this many, a fold keeps an equal sample of each class


@dataclass(frozen=True)
class HeadData:
    """Everything that one head is trained and scored on."""

    pool: Pool
    pool_vectors: Floats  # (views, images, d)
    test_images: pl.DataFrame
    test_vectors: Floats  # (images, d): the mean of the views
    widths: tuple[int, ...]  # of a joined encoder's parts

    def examples(self, request: HeadRequest) -> Examples:
        scored_views = min(len(request.train_views), len(request.test_views))
        folds, classes = self.pool.folds(request.seed), len(self.pool.dataset.classes)
        strata = self.pool.images["stratum"].to_numpy() if request.balance_by is not None else None
        return Examples(self.pool_vectors, self.pool.labels, folds, classes, scored_views, self.widths, strata)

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

    def fit(self, request: HeadRequest, text: ClassVectors | None) -> runs.Result:
        train = self.examples(request)
        return self.result(request.plan(self.pool.dataset), _fitted(request, train, text), train, 0)


@dataclass(frozen=True)
class Experiment:
    """A request with the vectors (views, images, d) of all labelled images, to train on some and score others."""

    request: HeadRequest
    text: ClassVectors | None
    everything: Pool
    vectors: Floats
    widths: tuple[int, ...] = ()

    def trial(self, trains: Integers, scored: Integers) -> runs.Result:
        """The whole job, thinning and choices included, as if these rows were the training and the test split."""
        request = self.request
        trains = trains[self.everything.take(trains).rows_kept(request.imbalance, request.seed)]
        return HeadData(
            self.everything.take(trains),
            self.vectors[: len(request.train_views)].take(trains, axis=1),
            self.everything.images[scored],
            self.vectors[: len(request.test_views), scored].mean(axis=0),
            self.widths,
        ).fit(request, self.text)

    def on_test(self) -> runs.Result:
        is_test = (self.everything.images["split"] == "test").to_numpy()
        return self.trial(np.flatnonzero(~is_test), np.flatnonzero(is_test))

    def folds(self) -> list[runs.Fold]:
        found = []
        for number, trains, scored in cross_validation.other_folds(self.everything):
            result = self.trial(trains, scored)
            assert result.test
            found.append(runs.Fold(number, result.test, result.validation and self._sampled(result.validation)))
        return found

    def refitted(self, result: runs.Result) -> runs.Result:
        """The same predictions, with the weights of a head that learned from every labelled image."""
        rows = np.arange(len(self.everything.labels))
        whole = self.trial(rows, rows[:0])
        return replace(result, weights=whole.weights, findings=whole.findings)

    def _sampled(self, scored: runs.Scored) -> runs.Scored:
        assert scored.logits is not None
        if scored.logits.size <= FOLD_VALIDATION_LOGITS:
            return scored
        classes = self.everything.dataset.classes
        ranks = thinning.shuffled_ranks(validation.positions(scored.images["label"], classes), seed=0)
        kept = ranks < max(validation.FOLDS, FOLD_VALIDATION_LOGITS // len(classes) ** 2)
        return runs.Scored(scored.images.filter(kept), scored.logits[kept])


def prepare(store: Store, request: HeadRequest) -> Experiment:
    """Embeds the labelled images that have no vector yet."""
    text, views = text_of(store, request), max(request.train_views, request.test_views, key=len)
    labelled = partial(cross_validation.labelled, dataset=request.dataset)
    embed_selected(store, request.dataset, request.encoder, lambda reader: [(labelled(reader).images, views)])
    with store.read() as reader:
        everything = _with_strata(reader, request, labelled(reader))
        found = vectors.load(reader, request.dataset, request.encoder.name, everything.images, views)
        return Experiment(request, text, everything, found, vectors.widths(reader, request.encoder.name))


def load_data(reader: Reader, request: HeadRequest, pool: Pool) -> HeadData:
    test = validation.test_images(reader, request.dataset)
    pool_vectors = vectors.load(reader, request.dataset, request.encoder.name, pool.images, request.train_views)
    widths = vectors.widths(reader, request.encoder.name)
    return HeadData(
        _with_strata(reader, request, pool), pool_vectors, test, mean_of_views(reader, request, test), widths
    )


def text_of(store: Store, request: HeadRequest) -> ClassVectors | None:
    if not request.prompts:
        return None
    found = prompts.prompt_vectors(store, request.dataset, request.encoder, request.prompts)
    return class_vectors(found, request.logit_scale)


def mean_of_views(reader: Reader, request: HeadRequest, images: pl.DataFrame) -> Floats:
    found = vectors.load(reader, request.dataset, request.encoder.name, images, request.test_views)
    mean: Floats = found[0] if len(found) == 1 else found.mean(axis=0)
    return mean


def _with_strata(reader: Reader, request: HeadRequest, pool: Pool) -> Pool:
    """The images without a value are a stratum too."""
    if request.balance_by is None:
        return pool
    images = pool.images.join(request.strata(reader), on="image_id", how="left", maintain_order="left")
    return replace(pool, images=images.with_columns(pl.col("stratum").fill_null(0)))


def _fitted(request: HeadRequest, train: Examples, text: ClassVectors | None) -> Fitted:
    if request.head == "zeroshot":
        assert text
        head, uniform = text.zero_shot, np.full(train.class_count, 1 / train.class_count)
        return Fitted(head, train.counts(), uniform, head.logits(train.scored(train.held_out)))
    from workbench.devices import wherever_it_fits
    from workbench.heads import best, gda, linear, prompt

    remedy = remedies.named(request.remedy)
    if request.head == "linear":
        return wherever_it_fits(partial(linear.fit, train, [remedy], request.c))[0]
    if request.head == "prompt":
        return wherever_it_fits(partial(prompt.fit, train, text, remedy, prompt.Hyperparameters(), request.seed))
    return wherever_it_fits(partial(best.fit if request.head == "best" else gda.fit, train, text, remedy))
