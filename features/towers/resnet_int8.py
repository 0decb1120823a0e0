"""A ResNet in 8-bit integers, on oneDNN's kernels for x86 CPUs.

The range of each activation comes from the BatchNorm statistics, not from sample images, so the model depends on its
weights alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import torch
from torch import Tensor

from workbench.devices import agrees, has_onednn
from workbench.errors import WorkbenchError
from workbench.features.preprocessing import Preprocessing
from workbench.features.towers import resnet
from workbench.features.towers.layers import Layer, Layers
from workbench.features.towers.weights_file import WeightsFile

DEVIATIONS = 6.0  # activations further than this above their channel's mean are clipped


@dataclass(frozen=True)
class Levels:
    """How bytes stand for an activation: (byte − zero) × step."""

    step: float
    zero: int = 0

    @staticmethod
    def covering(mean: Tensor, deviation: Tensor, *, signed: bool = False) -> "Levels":
        reach = float(((mean.abs() if signed else mean) + DEVIATIONS * deviation).max())
        return Levels(reach / 127, 128) if signed else Levels(reach / 255)


def resnet_int8(weights: WeightsFile, layers: Layers, recipe: Preprocessing) -> Callable[[Tensor], Tensor]:
    has = torch.cpu.get_capabilities()
    # Without VNNI, oneDNN's sums of products overflow 16 bits.
    if not (layers.device.type == "cpu" and has_onednn() and (has.get("avx512_vnni") or has.get("avx_vnni"))):
        raise WorkbenchError("-int8 runs on x86 CPUs with VNNI only. Leave it out, or set WORKBENCH_DEVICE=cpu on one.")
    if not _kernels_work():  # the plain path's vectors are others, and so have another name
        raise WorkbenchError(f"The 8-bit kernels of torch {torch.__version__} don't work here. Leave out -int8.")
    stem, blocks = resnet.read(weights)
    # The stem reads the pixels themselves. Its padding is the mean colour, which is what normalises to zero.
    grey, std = torch.tensor([recipe.mean, recipe.std])[..., None, None]
    kernel = stem.kernel / std
    stem = replace(stem, kernel=kernel, bias=stem.bias + (kernel * (128 / 255 - grey)).sum(dim=(1, 2, 3)))
    border, mean, deviation = kernel.shape[-1] // 2, stem.mean, stem.deviation
    canvas = (255 * grey.flatten()).round().byte().repeat(recipe.size + 2 * border, recipe.size + 2 * border, 1)
    levels = Levels.covering(mean, deviation)
    start, built = _convolution(stem, Levels(1 / 255, 128), levels, padded=False), []
    for (*first, last), shortcut in blocks:
        carried, projection, path = levels, None, []
        if shortcut:
            mean, deviation = shortcut.mean, shortcut.deviation
            carried = Levels.covering(mean, deviation, signed=True)
            projection = _convolution(shortcut, levels, carried)
        for folded in first:
            path.append(_convolution(folded, levels, levels := Levels.covering(folded.mean, folded.deviation)))
        mean, deviation = mean + last.mean, deviation.hypot(last.deviation)
        path.append(_convolution(last, levels, levels := Levels.covering(mean, deviation), carried))
        built.append((path, projection))

    def encode(pixels: Tensor) -> Tensor:
        framed = canvas.repeat(len(pixels), 1, 1, 1)
        framed[:, border:-border, border:-border] = pixels
        return resnet.finish(start(framed.permute(0, 3, 1, 2)), built)  # in steps, whose size unit length removes

    return encode


@cache
def _kernels_work() -> bool:
    """Whether a convolution that copies its input does so, also with that input added."""
    zeros, levels = torch.zeros(4), Levels(1.0)
    copy = resnet.Folded(torch.eye(4)[..., None, None], zeros, 1, zeros, zeros)
    x = torch.arange(64, dtype=torch.uint8).view(1, 4, 4, 4).permute(0, 3, 1, 2)
    return agrees(
        lambda: _convolution(copy, levels, levels, levels)(_convolution(copy, levels, levels)(x), x.clone()),
        lambda: 2 * x,
    )


def _convolution(
    folded: resnet.Folded, given: Levels, made: Levels, carried: Levels | None = None, *, padded: bool = True
) -> Layer:
    """Bytes to bytes, with a ReLU unless the result is signed."""
    steps = folded.kernel.abs().amax(dim=(1, 2, 3)).clamp(min=1e-8) / 127
    kernel = (folded.kernel / steps[:, None, None, None]).round().to(torch.int8)
    shape = [folded.stride] * 2, [kernel.shape[-1] // 2 * padded] * 2, [1, 1], 1
    packed = torch.ops.onednn.qconv_prepack(kernel, steps, given.step, given.zero, *shape, None)
    inputs = given.step, given.zero, packed, steps, torch.zeros(len(steps), dtype=torch.int64)
    outputs = folded.bias, *shape, made.step, made.zero, None
    activation = "none" if made.zero else "relu", (), ""
    added = (carried.step, carried.zero, "sum", 1.0) if carried else ()

    def convolve(x: Tensor, residual: Tensor | None = None) -> Tensor:
        y: Tensor = (
            torch.ops.onednn.qconv_pointwise(x, *inputs, *outputs, *activation)
            if residual is None
            else torch.ops.onednn.qconv2d_pointwise.binary(x, *inputs, residual, *outputs, *added, *activation)
        )
        return y

    return convolve
