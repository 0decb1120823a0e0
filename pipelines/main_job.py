"""`make features`: from images to a workspace with something on every page."""

import logging
from collections.abc import Sequence

from workbench import hints
from workbench.errors import WorkbenchError
from workbench.features import sources
from workbench.features.encoders import Encoder
from workbench.features.sources import digits
from workbench.features.sources.hub import HubUnavailable
from workbench.pipelines.embedding.embed import embed
from workbench.pipelines.fitting import prompts, sweep
from workbench.pipelines.fitting.fit import fit
from workbench.pipelines.fitting.head_requests import HeadRequest
from workbench.pipelines.inputs import add
from workbench.sampling import thinning, validation
from workbench.store import Store, datasets
from workbench.store.datasets import Dataset

log = logging.getLogger("workbench")
DEFAULT_SOURCE = "uoft-cs/cifar10"
LOPSIDED_FROM = 3  # largest class over smallest
SWEEP_IMBALANCES = ("longtail:10", "stairs", "longtail:100")
SWEEP_REMEDIES = ("none", "inverse", "inverse-sqrt", "balanced-softmax")


def add_default(store: Store, name: str | None, limit: int | None) -> Dataset:
    """CIFAR-10 from the hub or, if the hub can't serve it, the copy that is here or else the built-in digits."""
    store.create()
    try:
        return add.add(store, sources.locate(DEFAULT_SOURCE), name=name, limit=limit)
    except HubUnavailable as error:
        with store.read() as reader:
            before = datasets.find(reader, name or add.default_name("cifar10", limit))
        if before and before.source == DEFAULT_SOURCE:
            log.warning(f"The Hugging Face hub can't serve CIFAR-10 ({error.cause}). Using the copy added earlier.")
            return before
        log.warning(
            f"The Hugging Face hub can't serve CIFAR-10 ({error.cause}). Running the same job on scikit-learn's "
            f"built-in digits instead. For other images, give their folder"
            f"{hints.either(': make features DATA=FOLDER', '')}."
        )
    return add.add(store, digits.source(), limit=limit)


def run(store: Store, name: str, encoders: Sequence[Encoder]) -> None:
    """Store the standard runs, cheapest first, and publish each as it is done."""
    with store.read() as reader:
        pool = validation.pool(reader, name)
    log.info(add.describe(store, name).summary)
    pool.require_two_classes()
    counts = pool.counts[pool.counts > 0]
    lopsided = counts.max() >= LOPSIDED_FROM * counts.min()

    readers = [encoder for encoder in encoders if encoder.has_text]
    try:
        prompts.named(store, name)
    except WorkbenchError as error:
        log.warning(f"{error} Zero-shot and prompt heads are left out until {hints.call('fit')} is given one.")
        readers = []
    zero_shot = {
        encoder: [
            HeadRequest(name, "zeroshot", encoder, prompts.named(store, name, templates))
            for templates in ("bare", "photo", "clip7")
        ]
        for encoder in readers
    }
    for requests in zero_shot.values():
        names = [fit(store, request, test_only=True) for request in requests]
        if _is_first_result(store, name):
            log.info(f"The first results are in: {', '.join(names)}. Queries and the dashboard work from now on.")
    for encoder in encoders:
        embed(store, name, encoder)
        fit(store, HeadRequest(name, "linear", encoder))
        if encoder in readers:
            for request in (*zero_shot[encoder], HeadRequest(name, "prompt", encoder)):
                fit(store, request)
            prompts.analyse(store, name, encoder, prompts.named(store, name))
        if encoder == encoders[0]:
            for remedy in ("none", "balanced-softmax"):
                spec = thinning.NONE if lopsided else "stairs"
                fit(store, HeadRequest(name, "linear", encoder, imbalance=spec, remedy=remedy))
    imbalances = (thinning.NONE, "longtail:100") if lopsided else SWEEP_IMBALANCES
    sweep.sweep(store, name, encoders, imbalances, SWEEP_REMEDIES)
    if readers and pool.dataset.source == digits.NAME:
        log.info("CLIP's zero-shot is near chance on these 8×8 digits, which look nothing like its training images.")


def _is_first_result(store: Store, dataset: str) -> bool:
    return store.sql("FROM runs WHERE dataset = ? AND model <> 'zeroshot' LIMIT 1", [dataset]).is_empty()
