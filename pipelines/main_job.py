"""`make features`: from images to a workspace with something on every page."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from workbench import hints
from workbench.analysis import summary
from workbench.audit.report import AuditReport
from workbench.errors import WorkbenchError
from workbench.features.encoders import Encoder
from workbench.features.sources import digits
from workbench.features.sources.hub import HubUnavailable
from workbench.pipelines.auditing import audit
from workbench.pipelines.embedding.embed import embed, repair
from workbench.pipelines.fitting import best, prompts, sweep
from workbench.pipelines.fitting.fit import fit
from workbench.pipelines.fitting.head_requests import HeadRequest
from workbench.pipelines.inputs import add
from workbench.pipelines.slicing import slices
from workbench.sampling import thinning, validation
from workbench.store import Store
from workbench.store.datasets import Dataset

log = logging.getLogger("workbench")
DEFAULT_SOURCE = "uoft-cs/cifar10"
ZERO_SHOT_TEMPLATES = ("bare", "photo", "clip7")
LOPSIDED_FROM = 3  # largest class over smallest
SWEEP_IMBALANCES = ("longtail:10", "stairs", "longtail:100")
SWEEP_REMEDIES = ("none", "inverse", "inverse-sqrt", "balanced-softmax")


def add_default(store: Store, name: str | None, limit: int | None) -> Dataset:
    """CIFAR-10 from the hub. If the hub can't serve it, the copy that is here or, if that will last, the digits."""
    store.create()
    try:
        return add.add_given(store, DEFAULT_SOURCE, name, limit, add.AddRequest())
    except HubUnavailable as error:
        if error.passing:
            raise
        log.warning(
            f"The Hugging Face hub can't serve CIFAR-10 ({error.cause}). Running the same job on scikit-learn's "
            f"built-in digits instead. For other images, give their folder"
            f"{hints.either(': make features DATA=FOLDER', '')}."
        )
    return add.add(store, digits.source(), limit=limit)


def run(store: Store, name: str, encoders: Sequence[Encoder]) -> None:
    """Store the standard runs, cheapest first, and publish each as it is done."""
    repair(store, name)
    with store.read() as reader:
        pool, is_scored = validation.pool(reader, name), validation.has_test_images(reader, name)
    log.info(add.describe(store, name).summary)
    validation.require_classes(pool.dataset)
    if not is_scored:
        _without_labels(store, name, encoders)
        return
    pool.require_two_classes()
    counts = pool.counts[pool.counts > 0]
    lopsided = counts.max() >= LOPSIDED_FROM * counts.min()

    readers = [encoder for encoder in encoders if encoder.has_text]
    try:
        prompts.named(store, name)
    except WorkbenchError as error:
        log.warning(f"{error} Zero-shot and prompt heads are left out until {hints.call('fit')} is given one.")
        readers = []
    failures: dict[Encoder, WorkbenchError] = {}

    @contextmanager
    def alone(encoder: Encoder) -> Iterator[None]:
        """One encoder's failure costs the others nothing."""
        try:
            yield
        except WorkbenchError as error:
            if len(encoders) == 1:
                raise
            failures[encoder] = error
            log.warning(f"Going on without {encoder.name}.")

    for encoder in readers:
        with alone(encoder):
            names = [fit(store, request, test_only=True) for request in _zero_shot(store, name, encoder)]
            if _is_first_result(store, name):
                log.info(f"The first results are in: {', '.join(names)}. Queries and the dashboard work from now on.")
    working: list[Encoder] = []
    for encoder in (encoder for encoder in encoders if encoder not in failures):
        with alone(encoder):
            _heads(store, name, encoder, reads_text=encoder in readers)
            for remedy in () if working else ("none", "balanced-softmax"):
                spec = thinning.NONE if lopsided else "stairs"
                fit(store, HeadRequest(name, "linear", encoder, imbalance=spec, remedy=remedy))
            working.append(encoder)
    imbalances = (thinning.NONE, "longtail:100") if lopsided else SWEEP_IMBALANCES
    sweep.sweep(store, name, working, imbalances, SWEEP_REMEDIES)
    if working:
        _best(store, name, working)
    if failures:
        reasons = " ".join(dict.fromkeys(map(str, failures.values())))
        kept = f" The runs of {', '.join(encoder.name for encoder in working)} are stored." if working else ""
        raise WorkbenchError(f"{', '.join(encoder.name for encoder in failures)} failed: {reasons}{kept}")
    if readers and pool.dataset.source == digits.NAME:
        log.info("CLIP's zero-shot is near chance on these 8×8 digits, which look nothing like its training images.")


def closing_words(store: Store, dataset: str) -> summary.Summary | None:
    """None for a data set without labels."""
    found = store.sql("SELECT run FROM leaderboard WHERE dataset = ? AND recommended", [dataset])["run"]
    return summary.of(found[0], store.sql, AuditReport(dataset, store.sql).headlines()) if len(found) else None


def _best(store: Store, name: str, encoders: Sequence[Encoder]) -> None:
    run = fit(store, best.with_encoders(store, HeadRequest(name, "best", encoders[0]), encoders))
    audit.audit(store, name)
    slices.prepare(store, run)


def _without_labels(store: Store, name: str, encoders: Sequence[Encoder]) -> None:
    """Zero-shot labels every image. Encoders that can't read text have nothing to learn from yet."""
    if not (readers := [encoder for encoder in encoders if encoder.has_text]):
        prompts.require_text(encoders[0])
    for encoder in readers:
        fit(store, HeadRequest(name, "zeroshot", encoder))
    audit.audit(store, name)


def _zero_shot(store: Store, name: str, encoder: Encoder) -> list[HeadRequest]:
    return [HeadRequest(name, "zeroshot", encoder, prompts.named(store, name, each)) for each in ZERO_SHOT_TEMPLATES]


def _heads(store: Store, name: str, encoder: Encoder, *, reads_text: bool) -> None:
    embed(store, name, encoder)
    fit(store, HeadRequest(name, "linear", encoder))
    if reads_text:
        for request in (*_zero_shot(store, name, encoder), HeadRequest(name, "prompt", encoder)):
            fit(store, request)
        prompts.analyse(store, name, encoder, prompts.named(store, name))


def _is_first_result(store: Store, dataset: str) -> bool:
    return store.sql("FROM runs WHERE dataset = ? AND model <> 'zeroshot' LIMIT 1", [dataset]).is_empty()
