"""Any other model, run by open_clip or timm as they built it."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from workbench.errors import WorkbenchError
from workbench.features.encoders import HUB, OPEN_CLIP_CONFIG, Encoder
from workbench.features.towers import timm_models
from workbench.features.towers.layers import Layers
from workbench.features.towers.weights_file import readable
from workbench.features.weights import hub_file


def load(encoder: Encoder, device: torch.device) -> Any:
    """The library's model in evaluation mode. Every weight must be there, and fit."""
    model = timm_models.load(encoder.architecture, encoder.weights) if encoder.family == "timm" else _open_clip(encoder)
    return model.eval().requires_grad_(False).to(device)


def _open_clip(encoder: Encoder) -> Any:
    import open_clip

    name, path = encoder.architecture, encoder.weights.path()
    try:
        with readable(path), tempfile.TemporaryDirectory() as folder:
            if not name.startswith(HUB):
                return open_clip.create_model(name, pretrained=str(path), require_pretrained=True)
            # By its own name, open_clip would fetch the newest weights, and not those whose hash is stored.
            for file in (path, hub_file(name.removeprefix(HUB), OPEN_CLIP_CONFIG)):
                Path(folder, file.name).symlink_to(file.resolve())
            return open_clip.create_model(f"local-dir:{folder}", require_pretrained=True)
    except (RuntimeError, AssertionError, TypeError, ValueError, OSError) as error:  # the last from the hub
        raise WorkbenchError(f"Can't build {name} from {path}: {' '.join(str(error).split())[:300]}") from error


def image_tower(encoder: Encoder, layers: Layers) -> Callable[[Tensor], Tensor]:
    model, recipe = load(encoder, layers.device), encoder.preprocessing
    forward = model.encode_image if encoder.has_text else model
    normalise = Layers(layers.device, torch.float32).normaliser(recipe.mean, recipe.std)

    def encode(pixels: Tensor) -> Tensor:
        with torch.autocast(layers.device.type, layers.dtype, enabled=layers.dtype != torch.float32):
            vectors: Tensor = forward(normalise(pixels))
        return vectors

    return encode
