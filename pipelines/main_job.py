"""`make features`: from images to a workspace with something on every page."""

import logging
from collections.abc import Sequence

from features import sources
from features.encoders import Encoder
from features.sources import digits
from features.sources.hub import HubUnavailable
from pipelines import add, prompts, sweep
from pipelines.embed import embed
from pipelines.fit import fit
from pipelines.head_requests import Request
from workbench import WorkbenchError, Workspace, datasets, imbalance, validation
from workbench.datasets import Dataset

log = logging.getLogger("workbench")
DEFAULT_SOURCE = "uoft-cs/cifar10"
ENCODERS = ("clip-b32", "resnet18")
LOPSIDED_FROM = 3  # largest class over smallest
SWEEP_IMBALANCES = ("longtail:10", "stairs", "longtail:100")
SWEEP_REMEDIES = ("none", "inverse", "inverse-sqrt", "balanced-softmax")


def add_default(workspace: Workspace, name: str | None, limit: int | None) -> Dataset:
    """CIFAR-10 from the hub or, if the hub can't serve it, the copy that is here or else the built-in digits."""
    try:
        return add.add(workspace, sources.locate(DEFAULT_SOURCE), name=name, limit=limit)
    except HubUnavailable as error:
        with workspace.store.read() as reader:
            before = datasets.find(reader, name or add.default_name("cifar10", limit))
        if before and before.source == DEFAULT_SOURCE:
            log.warning(f"The Hugging Face hub can't serve CIFAR-10 ({error.cause}). Using the copy added earlier.")
            return before
        log.warning(
            f"The Hugging Face hub can't serve CIFAR-10 ({error.cause}). Running the same job on scikit-learn's "
            "built-in digits instead. For other images, give a folder: make features DATA=FOLDER."
        )
    return add.add(workspace, digits.source(), limit=limit)


def run(workspace: Workspace, dataset: Dataset, encoders: Sequence[Encoder]) -> None:
    """Store the standard runs, cheapest first, and publish each as it is done."""
    name = dataset.name
    with workspace.store.read() as reader:
        pool = validation.pool(reader, name)
        pool.require_two_classes()
    counts = pool.counts[pool.counts > 0]
    lopsided = counts.max() >= LOPSIDED_FROM * counts.min()

    readers = [encoder for encoder in encoders if encoder.has_text]
    try:
        prompts.named(workspace, name)
    except WorkbenchError as error:
        log.warning(f"{error} Zero-shot and prompt heads are left out until `workbench fit` is given one.")
        readers = []
    zero_shot = {
        encoder: [
            Request(name, "zeroshot", encoder, prompts.named(workspace, name, templates))
            for templates in ("bare", "photo", "clip7")
        ]
        for encoder in readers
    }
    for requests in zero_shot.values():
        names = [fit(workspace, request, test_only=True) for request in requests]
        if _is_first_result(workspace, name):
            log.info(f"The first results are in: {', '.join(names)}. Queries and the dashboard work from now on.")
    for encoder in encoders:
        embed(workspace, name, encoder)
        fit(workspace, Request(name, "linear", encoder))
        if encoder in readers:
            for request in (*zero_shot[encoder], Request(name, "prompt", encoder)):
                fit(workspace, request)
            prompts.analyse(workspace, name, encoder, prompts.named(workspace, name))
        if encoder == encoders[0]:
            for remedy in ("none", "balanced-softmax"):
                spec = imbalance.NONE if lopsided else "stairs"
                fit(workspace, Request(name, "linear", encoder, imbalance=spec, remedy=remedy))
    imbalances = (imbalance.NONE, "longtail:100") if lopsided else SWEEP_IMBALANCES
    sweep.sweep(workspace, name, encoders, imbalances, SWEEP_REMEDIES)
    workspace.sync()


def _is_first_result(workspace: Workspace, dataset: str) -> bool:
    return workspace.sql("FROM runs WHERE dataset = ? AND model <> 'zeroshot' LIMIT 1", [dataset]).is_empty()
