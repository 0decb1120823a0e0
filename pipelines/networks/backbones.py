"""What each model name stands for: its pretrained weights and the pixels that it expects."""

from dataclasses import dataclass

from workbench.errors import unknown
from workbench.features import encoders
from workbench.features.preprocessing import Preprocessing
from workbench.features.weights import Weights
from workbench.store.vectors import part_names

MODELS = ("cnn", "cnn-bn", "resnet18-cifar", "resnet18", "resnet50")
SMALL_SIZE = 32


@dataclass(frozen=True)
class Backbone:
    weights: Weights | None
    size: int
    mean: tuple[float, ...] | None = None  # None means those of the training images
    std: tuple[float, ...] | None = None


def resolve(model: str, *, pretrained: bool) -> Backbone:
    if model in ("cnn", "cnn-bn"):
        return Backbone(None, SMALL_SIZE)
    if model == "resnet18-cifar":
        weights, pixels = encoders.BUILT_IN["resnet18"].weights, Preprocessing((0.5,) * 3, (0.5,) * 3, SMALL_SIZE)
    elif model.startswith("timm:") and not pretrained:
        return _untrained_timm(model.removeprefix("timm:").partition("/")[0])
    elif model in MODELS or (model.startswith("timm:") and len(part_names(model)) == 1):
        encoder = encoders.resolve(model)
        weights, pixels = encoder.weights, encoder.preprocessing
    else:
        raise unknown("model", model, MODELS, "Other models are named timm:NAME.")
    return Backbone(weights if pretrained else None, pixels.size, pixels.mean, pixels.std)


def _untrained_timm(name: str) -> Backbone:
    """Any of timm's architectures, also one without published weights."""
    import timm

    try:
        config = timm.models.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError as error:
        raise unknown("timm model", name, timm.list_models()) from error
    return Backbone(None, config.input_size[-1], tuple(config.mean), tuple(config.std))
