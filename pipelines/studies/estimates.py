"""How long a study's tasks will take here, from a short rehearsal of each network and encoder."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
import torch

from workbench.devices import best_device
from workbench.features import extraction
from workbench.features.encoders import Encoder
from workbench.pipelines.networks import models, runner, train
from workbench.pipelines.networks.inputs import Inputs
from workbench.pipelines.networks.recipes import Recipe
from workbench.pipelines.networks.stepping import EAGER_STEPS, Objective, Step
from workbench.pipelines.studies.tasks import Task
from workbench.sampling import remedies, validation
from workbench.store import Store, vectors

OVERHEAD_SECONDS = 1.5  # per run, for loading and storing, and for fitting a head
REHEARSAL_SECONDS = 0.1
CPU_BATCH = 16  # a CPU's time per image hardly depends on the batch


def seconds(store: Store, dataset: str, tasks: Sequence[Task]) -> list[float]:
    """Each task's time if no run stops early. An image's vector counts for the first task that needs it."""
    with store.read() as reader:
        pool, test = validation.pool(reader, dataset), validation.test_images(reader, dataset)
    pool.require_two_classes()
    per_image: dict[object, float] = {}
    embedded: dict[tuple[str, bool], set[str]] = {}

    def network(request: train.NetworkRequest, images: int) -> float:
        recipe = request.recipe
        key = (recipe.model, recipe.size, recipe.batch_size)
        if key not in per_image:
            with runner.memory_explained(recipe):
                per_image[key] = _training(recipe, images)
        # A forward pass is a third of a step, but in float32.
        return per_image[key] * (recipe.epochs * images + len(test) * (1 + recipe.mirror_averaging))

    def embedding(encoder: Encoder, needs: list[tuple[pl.DataFrame, bool]]) -> float:
        count = 0
        for images, view in needs:
            with store.read() as reader:
                lacking = set(vectors.lacking(reader, encoder.name, images, mirrored=view)["image_hash"])
            counted = embedded.setdefault((encoder.name, view), set())
            count += len(lacking - counted)
            counted |= lacking
        if count and encoder not in per_image:
            per_image[encoder] = _embedding(encoder)
        return count * per_image.get(encoder, 0)

    found = []
    for task in tasks:
        request = task.request
        kept = pool.take(pool.rows_kept(request.imbalance, request.seed))
        if isinstance(request, train.NetworkRequest):
            found.append(OVERHEAD_SECONDS + network(request, len(kept.labels)))
            continue
        needs = [(test, view) for view in request.test_views]
        if task.row.is_seeded:
            needs += [(kept.images, view) for view in request.train_views]
        elif not task.row.mistake:
            needs += [(kept.images.filter(kept.folds(0) >= 0), view) for view in request.test_views]
        found.append(OVERHEAD_SECONDS + sum(embedding(part, needs) for part in request.encoder.parts))
    return found


def _training(recipe: Recipe, images: int) -> float:
    device = best_device()
    count = min(recipe.batch_size, images, CPU_BATCH if device.type == "cpu" else images)
    model = models.place(models.start(replace(recipe, pretrained=False), 2, 0), device).train()
    objective = Objective.of(remedies.named("none"), np.ones(2, np.int64), device)
    step = Step(model, recipe, Inputs((0.5,) * 3, (0.5,) * 3, recipe.size, device), objective)
    pixels = torch.randint(256, (count, recipe.size, recipe.size, 3), dtype=torch.uint8, device=device)
    targets = torch.zeros((count, 4), dtype=torch.int64, device=device)

    def work() -> None:
        step(pixels, targets, 0.0)
        step.totals.tolist()  # waits for the device

    return _typical(work, 1 + EAGER_STEPS * step.capturable) / count


def _embedding(encoder: Encoder) -> float:
    embedder, size = extraction.load(encoder), encoder.preprocessing.size
    pixels = np.random.default_rng(0).integers(256, size=(min(embedder.batch_size, 128), size, size, 3), dtype=np.uint8)
    return _typical(lambda: embedder(pixels), 1) / len(pixels)


def _typical(work: Callable[[], object], warm_ups: int) -> float:
    for _ in range(warm_ups):
        work()
    started, best = time.perf_counter(), math.inf
    while (now := time.perf_counter()) - started < REHEARSAL_SECONDS or best == math.inf:
        work()
        best = min(best, time.perf_counter() - now)
    return best
