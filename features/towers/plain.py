"""Any other model, run by open_clip or timm as they built it."""

from collections.abc import Callable
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from workbench.errors import WorkbenchError
from workbench.features.encoders import Encoder
from workbench.features.towers.layers import Layers
from workbench.features.towers.weights_file import readable


def load(encoder: Encoder, device: torch.device) -> Any:
    """The library's model in evaluation mode. Every weight must be there, and fit."""
    path = encoder.weights.path()
    try:
        with readable(path):
            if encoder.family == "timm":
                import timm

                model = timm.create_model(encoder.architecture)
                # Features come from below the classifier, which a fine-tuned file has in another size.
                head = model.pretrained_cfg["classifier"]
                heads = tuple(f"{name}." for name in ([head] if isinstance(head, str) else head))
                model.reset_classifier(0)
                model.load_state_dict({k: v for k, v in load_file(path).items() if not k.startswith(heads)})
            else:
                import open_clip

                model = open_clip.create_model(encoder.architecture, pretrained=str(path), require_pretrained=True)
    except (RuntimeError, AssertionError) as error:
        cause = " ".join(str(error).split())[:300]
        raise WorkbenchError(f"The weights at {path} don't fit {encoder.architecture}: {cause}") from error
    return model.eval().requires_grad_(False).to(device)


def image_tower(encoder: Encoder, layers: Layers) -> Callable[[Tensor], Tensor]:
    model, recipe = load(encoder, layers.device), encoder.preprocessing
    forward = model.encode_image if encoder.has_text else model
    normalise = Layers(layers.device, torch.float32).normaliser(recipe.mean, recipe.std)

    def encode(pixels: Tensor) -> Tensor:
        with torch.autocast(layers.device.type, layers.dtype, enabled=layers.dtype != torch.float32):
            vectors: Tensor = forward(normalise(pixels))
        return vectors

    return encode
