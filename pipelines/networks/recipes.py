"""How a network is trained: the settings, their defaults and their checks."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

from workbench.errors import WorkbenchError, unknown
from workbench.pipelines.networks import backbones, schedules

# The usual peak rate of each optimiser, from a random start and from pretrained weights, and its weight decay.
OPTIMIZERS = {"sgd": (0.05, 0.01, 5e-4), "adam": (1e-3, 1e-4, 0.0), "adamw": (1e-3, 1e-4, 0.05)}
SMALLEST_SIZE, LARGEST_SIZE = 8, 2048


@dataclass(frozen=True)
class Recipe:
    model: str
    pretrained: bool
    size: int  # pixels along each side
    epochs: int
    batch_size: int
    optimizer: str
    learning_rate: float
    weight_decay: float
    schedule: str
    momentum: float = 0.9  # for Adam and AdamW, the first beta
    validation: bool = True  # hold images out
    patience: int = 0  # stop after this many epochs without a gain on validation, and keep the best. 0 keeps the last
    crop: bool = True
    mirror: bool = True
    smoothing: float = 0.0
    mirror_averaging: bool = False
    batch_statistics: bool = False  # the reference studies' BatchNorm, with which a prediction depends on its batch

    def check(self) -> None:
        if self.schedule not in schedules.NAMES:
            raise unknown("schedule", self.schedule, schedules.NAMES)
        for holds, message in (
            (self.epochs >= 1, "The number of epochs must be at least 1."),
            (self.batch_size >= 2, "The batch size must be at least 2."),
            (SMALLEST_SIZE <= self.size <= LARGEST_SIZE, f"The size must be {SMALLEST_SIZE} to {LARGEST_SIZE} pixels."),
            (0 < self.learning_rate < 1e30, "The learning rate must be a number above 0."),
            (0 <= self.weight_decay < math.inf, "The weight decay must be 0 or more."),
            (0 <= self.momentum < 1, "The momentum must be at least 0 and below 1."),
            (0 <= self.smoothing < 1, "Label smoothing must be at least 0 and below 1."),
            (self.patience >= 0, "The patience can't be negative. 0 turns early stopping off."),
            (
                self.validation or not (self.patience or self.schedule == "plateau"),
                "Early stopping and the plateau schedule need validation images. Turn validation on, or them off.",
            ),
            (
                self.model == "resnet18-cifar" or not self.batch_statistics,
                "batch_statistics is for resnet18-cifar only.",
            ),
        ):
            if not holds:
                raise WorkbenchError(message)


class Diverged(WorkbenchError):
    def __init__(self, recipe: Recipe, epoch: int) -> None:
        super().__init__(
            f"Training diverged in epoch {epoch}: the network gave NaN or infinity, so nothing was stored. "
            f"Try a learning rate below {recipe.learning_rate:g}, such as {recipe.learning_rate / 10:g}."
        )


def make(model: str, **given: Any) -> Recipe:
    """The model's usual recipe, with the given settings in place. A setting that is None keeps its default."""
    floats = {field.name for field in fields(Recipe) if field.type is float}  # 0 and 0.0 are one run
    given = {name: float(value) if name in floats else value for name, value in given.items() if value is not None}
    backbone = backbones.resolve(model, pretrained=given.get("pretrained", True))
    pretrained = backbone.weights is not None
    if given.get("pretrained") and not pretrained:
        raise WorkbenchError(f"{model} has no pretrained weights. Leave out `pretrained`.")
    small = model.startswith("cnn")
    optimizer = given.get("optimizer", "adam" if small else "adamw" if model.startswith("timm:") else "sgd")
    if optimizer not in OPTIMIZERS:
        raise unknown("optimizer", optimizer, OPTIMIZERS)
    scratch_rate, tuning_rate, weight_decay = OPTIMIZERS[optimizer]
    usual = Recipe(
        model,
        pretrained,
        backbone.size,
        epochs=10 if pretrained else 30,
        batch_size=32 if backbone.size > backbones.SMALL_SIZE else 64 if small else 128,
        optimizer=optimizer,
        learning_rate=tuning_rate if pretrained else scratch_rate,
        weight_decay=weight_decay,
        schedule="one-cycle",
    )
    recipe = replace(usual, **given)
    recipe.check()
    return recipe
