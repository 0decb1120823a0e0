"""A network at the start of its training: random, or with pretrained weights that are all accounted for."""

from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

from workbench import hints
from workbench.errors import WorkbenchError, examples
from workbench.features.towers.weights_file import readable
from workbench.pipelines.networks import architectures, backbones
from workbench.pipelines.networks.recipes import Recipe


def start(recipe: Recipe, classes: int, seed: int) -> nn.Module:
    weights = backbones.resolve(recipe.model, pretrained=recipe.pretrained).weights
    load = partial(load_pretrained, path=weights.path()) if weights else None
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
    placed: nn.Module = model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return placed


def load_pretrained(model: nn.Module, path: Path) -> None:
    """Load everything but the classifier, which is new. Any other weight that is missing or left over is an error."""
    head = getattr(model, "pretrained_cfg", {}).get("classifier", "fc")
    heads = tuple(f"{name}." for name in ([head] if isinstance(head, str) else head))
    with readable(path):
        body = {name: tensor for name, tensor in load_file(path).items() if not name.startswith(heads)}
    try:
        missing, extra = model.load_state_dict(body, strict=False)
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:300]
        raise WorkbenchError(f"The weights at {path} are another model's: {cause}") from error
    if missing := [name for name in missing if not name.startswith(heads)]:
        raise WorkbenchError(f"The weights at {path} lack {examples(missing)}. Only the classifier may be missing.")
    if extra:
        raise WorkbenchError(f"The weights at {path} are another model's: this one has no {examples(extra)}.")


def _require_size(model: nn.Module, recipe: Recipe) -> None:
    try:
        with torch.no_grad():
            model.eval()(torch.zeros(1, 3, recipe.size, recipe.size))
    except (AssertionError, RuntimeError) as error:
        cause = next(iter(str(error).splitlines()), "")
        raise WorkbenchError(
            f"{recipe.model} can't take {recipe.size} px images ({cause}). Change {hints.option('size')}."
        ) from error
