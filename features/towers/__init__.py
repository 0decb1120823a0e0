"""The networks that turn pixels and texts into vectors. Importing this imports torch."""

from collections.abc import Callable

import torch
from torch import Tensor

from workbench.devices import fast_dtype
from workbench.features.encoders import Encoder
from workbench.features.towers import plain, resnet, resnet_int8, transformer
from workbench.features.towers.layers import Layers
from workbench.features.towers.weights_file import WeightsFile

Tower = Callable[[Tensor], Tensor]
_TUNED = {
    "clip": transformer.clip_image,
    "dinov2": transformer.dinov2,
    "resnet": resnet.resnet,
    "resnet-int8": resnet_int8.resnet_int8,
}


def image_tower(encoder: Encoder, device: torch.device) -> Tower:
    """A function from pixels (n, size, size, 3), with levels from 0 to 255, to vectors (n, d)."""
    layers = Layers.fastest(device, torch.float32 if encoder.preprocessing.exact else fast_dtype(device))
    if encoder.family not in _TUNED:
        return plain.image_tower(encoder, layers)
    return _TUNED[encoder.family](WeightsFile(encoder.weights.path()), layers, encoder.preprocessing)


def text_tower(encoder: Encoder, device: torch.device) -> Tower:
    """A function from token numbers (n, context) to vectors (n, d), in float32."""
    if encoder.family == "clip":
        return transformer.clip_text(WeightsFile(encoder.weights.path()), Layers.fastest(device, torch.float32))
    tower: Tower = plain.load(encoder, device).encode_text
    return tower
