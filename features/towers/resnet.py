"""torchvision's ResNets up to the pooled features, for inference only, with BatchNorm folded into the convolutions."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from workbench.features.preprocessing import Preprocessing
from workbench.features.towers.layers import Layer, Layers
from workbench.features.towers.weights_file import WeightsFile

BATCH_NORM_EPS = 1e-5


@dataclass(frozen=True)
class Folded:
    """A convolution and its BatchNorm as one, and the mean and deviation that this gives each output channel."""

    kernel: Tensor
    bias: Tensor
    stride: int
    mean: Tensor
    deviation: Tensor


Block = tuple[list[Folded], Folded | None]  # the main path and the shortcut


def read(weights: WeightsFile) -> tuple[Folded, list[Block]]:
    """The stem and the blocks."""

    def folded(convolution: str, norm: str, stride: int) -> Folded:
        deviation, mean = weights.pair(norm)
        gain = deviation / (weights[f"{norm}.running_var"] + BATCH_NORM_EPS).sqrt()
        kernel = weights[f"{convolution}.weight"] * gain[:, None, None, None]
        return Folded(kernel, mean - gain * weights[f"{norm}.running_mean"], stride, mean, deviation.abs())

    def block(name: str, stride: int) -> Block:
        strides = (1, stride, 1) if f"{name}.conv3.weight" in weights else (stride, 1)
        path = [folded(f"{name}.conv{i}", f"{name}.bn{i}", step) for i, step in enumerate(strides, 1)]
        projects = f"{name}.downsample.0.weight" in weights
        return path, folded(f"{name}.downsample.0", f"{name}.downsample.1", stride) if projects else None

    stem = folded("conv1", "bn1", 2)
    blocks = [
        block(name, 2 if stage > 1 and name.endswith(".0") else 1)
        for stage in (1, 2, 3, 4)
        for name in weights.numbered(f"layer{stage}")
    ]
    weights.finish(spare=r"^fc\.|num_batches_tracked$")
    return stem, blocks


def max_pool(x: Tensor) -> Tensor:
    """3×3 with stride 2, on even sides. torch's own is slower, as it finds indices too, and fails on bytes."""
    for _ in range(2):
        pooled = torch.maximum(x[:, :, 0::2], x[:, :, 1::2])
        torch.maximum(pooled[:, :, 1:], x[:, :, 1:-1:2], out=pooled[:, :, 1:])
        x = pooled.transpose(2, 3)
    return x


def finish(x: Tensor, blocks: list[tuple[list[Layer], Layer | None]]) -> Tensor:
    """From the stem's output to the features."""
    x = max_pool(x)
    for (*first, last), shortcut in blocks:
        residual = shortcut(x) if shortcut else x
        for layer in first:
            x = layer(x)
        x = last(x, residual)
    return x.float().mean(dim=(2, 3))


def resnet(weights: WeightsFile, layers: Layers, recipe: Preprocessing) -> Callable[[Tensor], Tensor]:
    stem, blocks = read(weights)
    normalise = layers.normaliser(recipe.mean, recipe.std)
    start = layers.convolution(stem.kernel, stem.bias, stem.stride, "relu")
    built = [
        (
            [layers.convolution(c.kernel, c.bias, c.stride, "relu") for c in path],
            layers.convolution(shortcut.kernel, shortcut.bias, shortcut.stride, "none") if shortcut else None,
        )
        for path, shortcut in blocks
    ]
    return lambda pixels: finish(start(normalise(pixels)), built)
