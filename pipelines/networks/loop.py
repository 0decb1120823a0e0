"""The training loop: epochs, validation, early stopping and resuming."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np
import torch
from scipy.special import log_softmax
from torch import Tensor

from workbench import progress
from workbench.arrays import Floats, Integers
from workbench.pipelines.networks import inputs, schedules
from workbench.pipelines.networks.checkpoints import Checkpoint
from workbench.pipelines.networks.pixels import Decoded
from workbench.pipelines.networks.recipes import Diverged
from workbench.pipelines.networks.scoring import NetworkScorer
from workbench.pipelines.networks.stepping import Step

log = logging.getLogger("workbench")
STEPS_BETWEEN_LOOKS = 50  # at the loss on a GPU, since each look waits for the device
SECONDS_BETWEEN_NOTES = 5


@dataclass(frozen=True)
class TrainingData:
    """What a network learns from. `train` and `held_out` are rows of `pixels` and `labels`."""

    pixels: Decoded
    labels: Integers
    train: Integers
    held_out: Integers
    chances: Floats | None  # of drawing each row of `train`. None means one plain pass per epoch
    seed: int
    images_hash: str


@dataclass(frozen=True)
class Epoch:
    epoch: int
    learning_rate: float  # of its first step
    train_loss: float
    train_accuracy: float
    seconds: float
    validation_loss: float | None = None
    validation_accuracy: float | None = None
    validation_balanced_accuracy: float | None = None


def fit(
    step: Step, score: NetworkScorer, data: TrainingData, checkpoint: Checkpoint, title: str
) -> tuple[list[Epoch], int]:
    """Train `step.model` and leave it as it was after the kept epoch. Returns the epochs and that one's number."""
    recipe = step.recipe
    curve: list[Epoch] = []
    state = step.state()
    stops_early = recipe.patience and len(data.held_out)
    best = {f"best.{name}": tensor.clone() for name, tensor in step.model.state_dict().items() if stops_early}
    if saved := checkpoint.load(data.images_hash):
        _copy(saved[0], state | best)
        curve = [Epoch(**row) for row in saved[1]]
        log.info(f"Resuming {title} after epoch {len(curve)}.")

    noted = time.monotonic()
    per_epoch = math.prod(_shape(data, recipe.batch_size))
    with progress.bar(f"Training {title}", (recipe.epochs - len(curve)) * per_epoch) as advance:
        while len(curve) < recipe.epochs and not schedules.should_stop(_scores(curve), recipe.patience):
            started = time.perf_counter()
            trained = train_epoch(step, data, len(curve) + 1, _scores(curve), advance)
            validated = _validate(score, data) if len(data.held_out) else ()
            if not np.isfinite(validated).all():
                raise Diverged(recipe, len(curve) + 1)
            curve.append(Epoch(len(curve) + 1, *trained, time.perf_counter() - started, *validated))
            if best and _best(curve) is curve[-1]:
                _copy(step.model.state_dict(prefix="best."), best)
            checkpoint.save(data.images_hash, state | best, [asdict(epoch) for epoch in curve])
            if time.monotonic() - noted > SECONDS_BETWEEN_NOTES:
                noted = time.monotonic()
                log.info(_note(curve[-1], recipe.epochs))
    if not best:
        return curve, len(curve)
    _copy(best, step.model.state_dict(prefix="best."))
    return curve, _best(curve).epoch


def train_epoch(
    step: Step, data: TrainingData, epoch: int, scores: list[float], advance: Callable[[int], None]
) -> tuple[float, float, float]:
    """One pass, whose every random draw follows from the seed and its number. Returns its rate, loss and accuracy."""
    recipe, random = step.recipe, np.random.default_rng([data.seed, epoch])
    steps, batch_size = _shape(data, recipe.batch_size)
    if data.chances is None:
        # The first images come again to fill the last batch, so that every step has one shape.
        rows = np.resize(random.permutation(data.train), steps * batch_size)
    else:
        rows = random.choice(data.train, steps * batch_size, p=data.chances)
    moves = inputs.draw_moves(random, len(rows), data.pixels.side, crop=recipe.crop, mirror=recipe.mirror)
    targets = torch.from_numpy(np.column_stack([data.labels[rows], moves])).to(step.device)
    numbers = np.arange((epoch - 1) * steps, epoch * steps)
    rates = (recipe.learning_rate * schedules.shares(recipe.schedule, numbers, recipe.epochs * steps, scores)).tolist()
    torch.manual_seed(random.integers(2**63))

    step.model.train()
    step.totals.zero_()
    batches = zip(data.pixels.batches(rows, batch_size), targets.split(batch_size), rates, strict=True)
    for done, batch in enumerate(batches, 1):
        step(*batch)
        advance(batch_size)
        if (step.totals.is_cpu or done % STEPS_BETWEEN_LOOKS == 0 or done == steps) and not step.totals[0].isfinite():
            raise Diverged(recipe, epoch)
    loss, correct = step.totals.tolist()
    return rates[0], loss / steps, correct / len(rows)


def _shape(data: TrainingData, batch_size: int) -> tuple[int, int]:
    """The steps of an epoch, and the images in each."""
    return math.ceil(len(data.train) / batch_size), min(batch_size, len(data.train))


def _validate(score: NetworkScorer, data: TrainingData) -> tuple[float, ...]:
    logits = score(data.pixels.batches(data.held_out, score.batch_size))
    labels = data.labels[data.held_out]
    right, support = logits.argmax(axis=1) == labels, np.bincount(labels)
    recalls = np.bincount(labels, right)[support > 0] / support[support > 0]
    loss = -log_softmax(logits, axis=1)[np.arange(len(labels)), labels].mean()
    # Rounded, so that the order of a sum is never a gain.
    return float(loss), float(right.mean()), round(float(recalls.mean()), 12)


def _scores(curve: list[Epoch]) -> list[float]:
    """Balanced accuracy, since choosing on plain accuracy would undo a remedy. With equal classes they are the same."""
    return [epoch.validation_balanced_accuracy for epoch in curve if epoch.validation_balanced_accuracy is not None]


def _best(curve: list[Epoch]) -> Epoch:
    return max(curve, key=lambda epoch: (epoch.validation_balanced_accuracy, -(epoch.validation_loss or 0)))


def _copy(source: dict[str, Tensor], target: dict[str, Tensor]) -> None:
    for name, tensor in target.items():
        tensor.copy_(source[name])


def _note(epoch: Epoch, epochs: int) -> str:
    validation = "" if epoch.validation_accuracy is None else f", validation {epoch.validation_accuracy:.1%}"
    return (
        f"Epoch {epoch.epoch}/{epochs}: loss {epoch.train_loss:.3f}, accuracy {epoch.train_accuracy:.1%}{validation}."
    )
