"""torchvision's ResNets up to the pooled features, for inference only, with BatchNorm folded into the convolutions."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional

from features.preprocessing import Preprocessing
from features.towers.checkpoint import Checkpoint
from features.towers.layers import Activation, Layer, Layers

BATCH_NORM_EPS = 1e-5


def resnet(weights: Checkpoint, layers: Layers, recipe: Preprocessing) -> Callable[[Tensor], Tensor]:
    def folded(convolution: str, norm: str, stride: int, activation: Activation = "relu") -> Layer:
        gain, shift = weights.pair(norm)
        gain = gain / (weights[f"{norm}.running_var"] + BATCH_NORM_EPS).sqrt()
        kernel = weights[f"{convolution}.weight"] * gain[:, None, None, None]
        return layers.convolution(kernel, shift - gain * weights[f"{norm}.running_mean"], stride, activation)

    def block(name: str, stride: int) -> tuple[list[Layer], Layer | None]:
        strides = (1, stride, 1) if f"{name}.conv3.weight" in weights else (stride, 1)
        path = [folded(f"{name}.conv{i}", f"{name}.bn{i}", step) for i, step in enumerate(strides, 1)]
        if f"{name}.downsample.0.weight" not in weights:
            return path, None
        return path, folded(f"{name}.downsample.0", f"{name}.downsample.1", stride, "none")

    normalise, stem = layers.normaliser(recipe.mean, recipe.std), folded("conv1", "bn1", 2)
    blocks = [
        block(name, 2 if stage > 1 and name.endswith(".0") else 1)
        for stage in (1, 2, 3, 4)
        for name in weights.numbered(f"layer{stage}")
    ]
    weights.finish(spare=r"^fc\.|num_batches_tracked$")

    def encode(pixels: Tensor) -> Tensor:
        x = functional.max_pool2d(stem(normalise(pixels)), 3, 2, 1)
        for (*first, last), shortcut in blocks:
            residual = shortcut(x) if shortcut else x
            for layer in first:
                x = layer(x)
            x = last(x, residual)
        return x.float().mean(dim=(2, 3))

    return encode
