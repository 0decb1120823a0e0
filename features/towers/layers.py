"""Inference layers with their activation and residual sum fused in, where the device has a kernel for that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Literal, Protocol

import torch
from torch import Tensor
from torch.nn import functional

from workbench.devices import agrees, has_onednn

Activation = Literal["none", "relu", "gelu", "swish"]
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda x: x,
    "relu": torch.relu_,
    "gelu": functional.gelu,
    "swish": functional.silu,
}


class Layer(Protocol):
    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor: ...


@dataclass(frozen=True)
class Layers:
    """Makes layers from float32 weights, for one device and precision."""

    device: torch.device
    dtype: torch.dtype
    onednn: bool = False  # use its fused kernels, which are private to torch

    @staticmethod
    def fastest(device: torch.device, dtype: torch.dtype) -> "Layers":
        return Layers(device, dtype, device.type == "cpu" and has_onednn() and _fused_kernels_work(dtype))

    def place(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device).to(self.dtype).contiguous()

    def normaliser(self, mean: Sequence[float], std: Sequence[float]) -> Callable[[Tensor], Tensor]:
        """Pixels (n, side, side, 3) to normalised, channels-last images (n, 3, side, side)."""
        means, stds = torch.tensor([mean, std], device=self.device)

        def normalise(pixels: Tensor) -> Tensor:
            side = pixels.shape[2]
            # Whole rows at a time: a last dimension of 3 would keep the arithmetic from being vectorised.
            rows = torch.addcmul((-means / stds).repeat(side), pixels.flatten(2), (1 / (255 * stds)).repeat(side))
            return rows.to(self.dtype).view(-1, side, side, 3).permute(0, 3, 1, 2)

        return normalise

    def norm(self, weight: Tensor, bias: Tensor, eps: float) -> Callable[[Tensor], Tensor]:
        weight, bias = self.place(weight), self.place(bias)
        return lambda x: functional.layer_norm(x, weight.shape, weight, bias, eps)

    def linear(self, weight: Tensor, bias: Tensor | None = None, activation: Activation = "none") -> Layer:
        """activation(x @ weight.T + bias), or x @ weight.T + bias + residual."""
        weight, bias = self.place(weight), None if bias is None else self.place(bias)

        def plain(x: Tensor, residual: Tensor | None = None) -> Tensor:
            y = functional.linear(x, weight, bias)
            return _ACTIVATIONS[activation](y) if residual is None else y.add_(residual)

        if not self.onednn:
            return plain
        packed = torch.ops.mkldnn._reorder_linear_weight(weight, 1600)  # rows: a batch of 32 images of 50 tokens
        algorithm = "none" if activation == "gelu" else ""  # "none" is the exact GELU

        def fused(x: Tensor, residual: Tensor | None = None) -> Tensor:
            kernel = torch.ops.mkldnn._linear_pointwise
            y: Tensor = (
                kernel(x, packed, bias, activation, [], algorithm)
                if residual is None
                else kernel.binary(x, residual, packed, bias, "add")
            )
            return y

        return fused

    def convolution(self, weight: Tensor, bias: Tensor, stride: int, activation: Activation) -> Layer:
        """activation(convolution(x) + residual), padded to keep the size, on channels-last images."""
        weight, bias = self.place(weight).contiguous(memory_format=torch.channels_last), self.place(bias)
        padding, strides, dilation = [weight.shape[-1] // 2] * 2, [stride] * 2, [1, 1]

        def plain(x: Tensor, residual: Tensor | None = None) -> Tensor:
            y = functional.conv2d(x, weight, bias, strides, padding)
            return _ACTIVATIONS[activation](y if residual is None else y.add_(residual))

        def by_cudnn(x: Tensor, residual: Tensor | None = None) -> Tensor:
            if residual is None:
                return torch.cudnn_convolution_relu(x, weight, bias, strides, padding, dilation, 1)
            return torch.cudnn_convolution_add_relu(x, weight, residual, 1, bias, strides, padding, dilation, 1)

        if not self.onednn:
            return by_cudnn if weight.is_cuda and torch.version.cuda and activation == "relu" else plain
        shape = (padding, strides, dilation, 1)
        ops = torch.ops.mkldnn

        @lru_cache(maxsize=2)
        def packed_for(size: torch.Size) -> Tensor:
            """The best layout depends on the input's size, and oneDNN would redo any other on every call."""
            laid_out: Tensor = ops._reorder_convolution_weight(weight, *shape, list(size))
            return laid_out

        def fused(x: Tensor, residual: Tensor | None = None) -> Tensor:
            packed = packed_for(x.shape)
            y: Tensor = (
                ops._convolution_pointwise(x, packed, bias, *shape, activation, [], "")
                if residual is None
                else ops._convolution_pointwise_.binary(residual, x, packed, bias, *shape, "add", 1, activation, [], "")
            )
            return y

        return fused


@cache
def _fused_kernels_work(dtype: torch.dtype) -> bool:
    """Whether each kind of fused layer gives what the plain one does."""

    def outputs(*, onednn: bool) -> Tensor:
        layers = Layers(torch.device("cpu"), dtype, onednn)
        numbers = torch.arange(288.0).sin()
        kernel, bias = numbers[:144].view(4, 4, 3, 3) / 4, numbers[:4]
        rows = layers.place(numbers.view(-1, 4))
        images = rows.view(2, 6, 6, 4).permute(0, 3, 1, 2)
        linear = partial(layers.linear, kernel[:, :, 0, 0], bias)
        convolution = partial(layers.convolution, kernel, bias, 1)
        found = [linear("gelu")(rows), linear("swish")(rows), linear()(rows, rows.clone())]
        found += [convolution("none")(images), convolution("relu")(images, images.clone())]
        return torch.cat([each.flatten() for each in found])

    return agrees(partial(outputs, onednn=True), partial(outputs, onednn=False))
