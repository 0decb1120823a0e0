"""A network at the start of its training: random, or with pretrained weights that are all accounted for."""

from collections.abc import Callable

import torch
from safetensors.torch import load_file
from torch import nn

from workbench import hints
from workbench.devices import image_layout
from workbench.errors import WorkbenchError
from workbench.features.towers import timm_models
from workbench.features.towers.weights_file import load_body, readable
from workbench.features.weights import Weights
from workbench.pipelines.networks import architectures, backbones
from workbench.pipelines.networks.recipes import Recipe


def start(recipe: Recipe, classes: int, seed: int) -> nn.Module:
    weights = backbones.resolve(recipe.model, pretrained=recipe.pretrained).weights
    load = _loader(recipe.model, weights) if weights else None
    torch.manual_seed(seed)
    model = architectures.build(recipe.model, classes, recipe.size, load)
    if recipe.model.startswith("timm:"):
        _require_size(model, recipe)
    if recipe.batch_statistics:
        for name, layer in model.named_modules():
            if isinstance(layer, nn.BatchNorm2d) and "downsample" not in name:
                layer.track_running_stats = False
                layer.running_mean = layer.running_var = layer.num_batches_tracked = None
    return model


def hasten_statistics(model: nn.Module, steps: int) -> None:
    """In a run of under 50 steps, BatchNorm's running statistics would still be partly those that it began with."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d) and layer.momentum:
            layer.momentum = max(layer.momentum, min(0.5, 5 / steps))  # leaves under 1 % of them after ten steps


def place(model: nn.Module, device: torch.device) -> nn.Module:
    placed: nn.Module = model.to(device, memory_format=image_layout(device))  # type: ignore[call-overload]
    for layer in placed.modules():
        if device.type == "cpu" and _fails_channels_last(layer):
            layer.to(memory_format=torch.contiguous_format)
            layer.register_forward_pre_hook(lambda _, given: given[0].contiguous())
    return placed


def _fails_channels_last(layer: nn.Module) -> bool:
    """On a CPU, torch's backward pass corrupts memory in a strided 1×1 convolution of few channels, as in FastViT."""
    return isinstance(layer, nn.Conv2d) and layer.kernel_size == (1, 1) != layer.stride and layer.in_channels < 16


def _loader(model: str, weights: Weights) -> Callable[[nn.Module], None]:
    """A function that gives a network all its weights but those of the classifier, which is new."""
    path = weights.path()
    if model.startswith("timm:"):
        body = timm_models.load(model.removeprefix("timm:").partition("/")[0], weights).state_dict()
        return lambda network: load_body(network, body, path, network.state_dict().keys() - body.keys())
    head = ("fc.weight", "fc.bias")
    with readable(path):
        body = {name: tensor for name, tensor in load_file(path).items() if name not in head}
    return lambda network: load_body(network, body, path, head)


def _require_size(model: nn.Module, recipe: Recipe) -> None:
    try:
        with torch.no_grad():
            model.eval()(torch.zeros(1, 3, recipe.size, recipe.size))
    except (AssertionError, RuntimeError) as error:
        cause = next(iter(str(error).splitlines()), "")
        raise WorkbenchError(
            f"{recipe.model} can't take {recipe.size} px images ({cause}). Change {hints.option('size')}."
        ) from error
