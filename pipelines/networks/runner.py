"""From a data set's images to a trained network's result."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

import numpy as np
import polars as pl
import torch

from workbench import digests, hints
from workbench.analysis import familiarity
from workbench.arrays import Integers
from workbench.devices import best_device, is_out_of_memory
from workbench.errors import WorkbenchError, examples
from workbench.pipelines.networks import backbones, loop, models, pixels
from workbench.pipelines.networks.checkpoints import Checkpoint
from workbench.pipelines.networks.inputs import Inputs
from workbench.pipelines.networks.loop import Epoch, TrainingData
from workbench.pipelines.networks.pixels import Decoded, PixelCache
from workbench.pipelines.networks.recipes import Diverged, Recipe
from workbench.pipelines.networks.scoring import NetworkScorer
from workbench.pipelines.networks.stepping import Objective, Step
from workbench.sampling import remedies, validation
from workbench.sampling.validation import Pool
from workbench.store import Store, datasets, runs, schema

log = logging.getLogger("workbench")


def run(store: Store, plan: runs.Plan, recipe: Recipe, checkpoint: Checkpoint, cache: PixelCache | None) -> runs.Result:
    with memory_explained(recipe):
        return _run(store, plan, recipe, checkpoint, cache or PixelCache(), best_device())


@contextmanager
def memory_explained(recipe: Recipe) -> Iterator[None]:
    """For a lack of memory that splitting the batches did not cure."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        device = best_device().type
        raise WorkbenchError(
            f"The {device} device has no memory for {recipe.model} at {recipe.size} px. Free some, lower "
            f"{hints.option('size')} or {hints.option('batch_size')}, or choose a smaller model."
            + " WORKBENCH_DEVICE=cpu works too."
            * (device != "cpu")
        ) from error


def _run(
    store: Store, plan: runs.Plan, recipe: Recipe, checkpoint: Checkpoint, cache: PixelCache, device: torch.device
) -> runs.Result:
    assert plan.remedy is not None and plan.seed is not None
    with store.read() as reader:
        classes = datasets.get(reader, plan.dataset).classes
    model = models.place(models.start(recipe, len(classes), plan.seed), device)
    pool, decoded, test, test_pixels = _decode(store, plan, recipe, cache, device)

    held = pool.folds(plan.seed) == 0 if recipe.validation else np.zeros(len(pool.labels), bool)
    train, held_out = np.flatnonzero(~held), np.flatnonzero(held)
    test_order = np.arange(len(test))
    if recipe.batch_statistics and _is_grouped(pool.labels):
        # The statistics of a batch of one class would erase what marks that class.
        random = np.random.default_rng(0)
        test_order, held_out = random.permutation(test_order), random.permutation(held_out)
    if not len(held_out) and (recipe.patience or recipe.schedule == "plateau"):
        log.warning("There are too few images to hold any out, so every epoch runs and the last is kept.")
    counts, remedy = pool.take(train).counts, remedies.named(plan.remedy)
    if unseen := [name for name, count in zip(classes, counts, strict=True) if not count]:
        log.warning(f"{examples(unseen)} had no training images and will never be predicted.")
    rates = remedy.sampling_rates(counts)
    chances = None if rates is None else rates[pool.labels[train]] / (rates * counts).sum()
    images_hash = digests.of_rows(pool.images.select("image_hash", "label").with_row_index())
    data = TrainingData(decoded, pool.labels, train, held_out, chances, plan.seed, images_hash)

    models.hasten_statistics(model, recipe.epochs * math.ceil(len(train) / recipe.batch_size))
    backbone = backbones.resolve(recipe.model, pretrained=recipe.pretrained)
    mean, std = (backbone.mean, backbone.std) if backbone.mean and backbone.std else decoded.statistics(train)
    prepare, objective = Inputs(mean, std, recipe.size, device), Objective.of(remedy, counts, device)
    score = NetworkScorer(
        model,
        prepare,
        objective.final_shift,
        mirror_averaging=recipe.mirror_averaging,
        batch_statistics=recipe.batch_statistics,
    )
    curve, kept = loop.fit(Step(model, recipe, prepare, objective), score, data, checkpoint, plan.default_name)

    started = time.perf_counter()
    logits = score(test_pixels.batches(test_order, score.batch_size))[test_order.argsort()]
    if not np.isfinite(logits).all():
        raise Diverged(recipe, kept)
    _warn_of_no_progress(curve, len(classes))
    held_logits = score(decoded.batches(held_out, score.batch_size))[held_out.argsort()] if len(held_out) else None
    weights = {name: tensor.cpu().numpy() for name, tensor in model.state_dict().items()}
    if not recipe.batch_statistics:  # only then can it predict
        known = familiarity.sample(pool.labels)
        _, found = score.with_vectors(decoded.batches(known, score.batch_size))
        weights |= familiarity.build(found, pool.labels[known], pool.images["unit"].to_numpy()[known]).as_weights()
    findings = {"kept_epoch": kept, "side": decoded.side, "mean": mean, "std": std, "device": device.type}
    rows = pl.DataFrame(map(asdict, curve), dict.fromkeys(Epoch.__annotations__, pl.Float64)).cast({"epoch": pl.Int32})
    rows = rows.with_columns(kept=pl.col("epoch") == kept)
    return runs.Result(
        plan,
        classes,
        runs.Scored(test, logits),
        sum(epoch.seconds for epoch in curve) + time.perf_counter() - started,
        None if held_logits is None else runs.Scored(pool.images[np.sort(held_out)], held_logits),
        counts,
        remedy.prior(counts),
        findings | {"final_shift": objective.final_shift.tolist()},
        weights,
        {
            table: rows.select(pl.selectors.by_name(schema.tables()[table].columns, require_all=False))
            for table in ("epochs", "network_epochs")
        },
    )


def _decode(
    store: Store, plan: runs.Plan, recipe: Recipe, cache: PixelCache, device: torch.device
) -> tuple[Pool, Decoded, pl.DataFrame, Decoded]:
    """The images to learn from and to test on. One that doesn't decode is skipped, which can change the choice."""
    assert plan.imbalance is not None and plan.seed is not None
    while True:
        with store.read() as reader:
            if datasets.get(reader, plan.dataset).revision != plan.revision:
                raise WorkbenchError(f"{plan.dataset!r} was added again meanwhile. Repeat the command.")
            pool, test = validation.pool(reader, plan.dataset), validation.test_images(reader, plan.dataset)
        pool.require_two_classes()
        pool = pool.take(pool.rows_kept(plan.imbalance, plan.seed))
        side = pixels.kept_side(pool.images, recipe.size)
        tested, trained = (cache.get(images, side, device, store.scratch) for images in (test, pool.images))
        if unavailable := tested.unavailable | trained.unavailable:
            lost = pl.concat([pool.images, test]).filter(pl.col("image_hash").is_in(list(unavailable)))
            reasons = [f"{name}: {unavailable[key]}" for name, key in lost.select("image_id", "image_hash").rows()]
            raise WorkbenchError(
                f"Some images of {plan.dataset!r} changed or went missing since it was added: {examples(reasons)}. "
                f"Put these back, or run {hints.call('add')} on the source again."
            )
        if not (undecodable := tested.undecodable | trained.undecodable):
            return pool, trained, test, tested
        datasets.skip(store, undecodable)


def _is_grouped(labels: Integers) -> bool:
    """Whether the source lists its images class by class: neighbours differ under half as often as by chance."""
    shares = np.bincount(labels) / len(labels)
    return bool((labels[1:] != labels[:-1]).mean() < (1 - shares @ shares) / 2)


def _warn_of_no_progress(curve: list[Epoch], classes: int) -> None:
    if (loss := curve[-1].train_loss) > 2 * math.log(classes):
        log.warning(
            f"The training loss ended at {loss:.3g}, where guessing gives {math.log(classes):.3g}, so the network "
            "diverged or has not begun to learn. Try a lower learning rate."
        )
