"""CLIP's two towers and DINOv2, for inference only, built straight from their weights."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from workbench.features.preprocessing import Preprocessing
from workbench.features.towers.layers import Layer, Layers
from workbench.features.towers.weights_file import WeightsFile

HEAD_WIDTH = 64  # in every model here
QUICK_GELU = 1.702  # QuickGELU(x) = x·sigmoid(1.702x) = SiLU(1.702x) / 1.702
CLIP_EPS, DINOV2_EPS = 1e-5, 1e-6


@dataclass(frozen=True)
class Block:
    norm1: Callable[[Tensor], Tensor]
    qkv: Layer
    out: Layer
    norm2: Callable[[Tensor], Tensor]
    up: Layer
    down: Layer

    def __call__(self, x: Tensor, *, causal: bool = False, first_only: bool = False) -> Tensor:
        """x is (n, tokens, width). With `first_only`, only the class token is carried on."""
        q, k, v = self.qkv(self.norm1(x)).unflatten(-1, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        if first_only:
            q, x = q[:, :, :1], x[:, :1].contiguous()
        if x.dtype == torch.bfloat16 and not causal:  # on a CPU, twice as fast as the fused kernel at these lengths
            attended = (q * HEAD_WIDTH**-0.5 @ k.transpose(2, 3)).softmax(dim=-1) @ v
        else:
            attended = functional.scaled_dot_product_attention(q, k, v, is_causal=causal)
        x = self.out(attended.transpose(1, 2).flatten(2), x)
        return self.down(self.up(self.norm2(x)), x)


def clip_image(weights: WeightsFile, layers: Layers, recipe: Preprocessing) -> Callable[[Tensor], Tensor]:
    kernel, class_token, positions = (
        weights[f"visual.{name}"] for name in ("conv1.weight", "class_embedding", "positional_embedding")
    )
    embed = _embedding(layers, recipe, kernel, torch.zeros(len(kernel)), class_token, positions)
    first_norm, last_norm = (layers.norm(*weights.pair(f"visual.{name}"), CLIP_EPS) for name in ("ln_pre", "ln_post"))
    blocks = [_clip_block(weights, layers, name) for name in weights.numbered("visual.transformer.resblocks")]
    project = layers.linear(weights["visual.proj"].T)
    weights.finish(spare=r"^(?!visual\.)")
    return lambda pixels: project(last_norm(_class_token(blocks, first_norm(embed(pixels)))))


def clip_text(weights: WeightsFile, layers: Layers) -> Callable[[Tensor], Tensor]:
    words, positions = (layers.place(weights[name]) for name in ("token_embedding.weight", "positional_embedding"))
    blocks = [_clip_block(weights, layers, name) for name in weights.numbered("transformer.resblocks")]
    norm, project = layers.norm(*weights.pair("ln_final"), CLIP_EPS), layers.linear(weights["text_projection"].T)
    weights.finish(spare=r"^visual\.|^logit_scale$")

    def encode(tokens: Tensor) -> Tensor:
        ends = tokens.argmax(dim=1)  # the end-of-text token has the highest number
        length = int(ends.max()) + 1  # attention is causal, so the padding after it changes nothing
        x = words[tokens[:, :length]] + positions[:length]
        for block in blocks:
            x = block(x, causal=True)
        return project(norm(x[torch.arange(len(x)), ends]))

    return encode


def dinov2(weights: WeightsFile, layers: Layers, recipe: Preprocessing) -> Callable[[Tensor], Tensor]:
    kernel, bias = weights.pair("patch_embed.proj")
    positions = _resample(weights["pos_embed"][0], recipe.size // kernel.shape[-1])
    embed = _embedding(layers, recipe, kernel, bias, weights["cls_token"].flatten(), positions)

    def scaled(layer: str, gamma: str) -> Layer:
        """LayerScale folded into the layer before it."""
        (weight, bias), scale = weights.pair(layer), weights[gamma]
        return layers.linear(weight * scale[:, None], bias * scale)

    blocks = [
        Block(
            layers.norm(*weights.pair(f"{name}.norm1"), DINOV2_EPS),
            layers.linear(*weights.pair(f"{name}.attn.qkv")),
            scaled(f"{name}.attn.proj", f"{name}.ls1.gamma"),
            layers.norm(*weights.pair(f"{name}.norm2"), DINOV2_EPS),
            layers.linear(*weights.pair(f"{name}.mlp.fc1"), "gelu"),
            scaled(f"{name}.mlp.fc2", f"{name}.ls2.gamma"),
        )
        for name in weights.numbered("blocks")
    ]
    norm = layers.norm(*weights.pair("norm"), DINOV2_EPS)
    weights.finish(spare=r"^$")
    return lambda pixels: norm(_class_token(blocks, embed(pixels)))


def _clip_block(weights: WeightsFile, layers: Layers, name: str) -> Block:
    up, up_bias = weights.pair(f"{name}.mlp.c_fc")
    down, down_bias = weights.pair(f"{name}.mlp.c_proj")
    return Block(
        layers.norm(*weights.pair(f"{name}.ln_1"), CLIP_EPS),
        layers.linear(weights[f"{name}.attn.in_proj_weight"], weights[f"{name}.attn.in_proj_bias"]),
        layers.linear(*weights.pair(f"{name}.attn.out_proj")),
        layers.norm(*weights.pair(f"{name}.ln_2"), CLIP_EPS),
        layers.linear(up * QUICK_GELU, up_bias * QUICK_GELU, "swish"),
        layers.linear(down / QUICK_GELU, down_bias),
    )


def _embedding(
    layers: Layers, recipe: Preprocessing, kernel: Tensor, bias: Tensor, class_token: Tensor, positions: Tensor
) -> Callable[[Tensor], Tensor]:
    """Pixels to tokens. Patches don't overlap, so their convolution is one matrix product.

    The normalisation is folded into it. What is left, (level − 128) / 64, is exact in half precision, where rounding
    normalised pixels would cause a third of the whole error.
    """
    patch, grid = kernel.shape[-1], recipe.size // kernel.shape[-1]
    mean, std = torch.tensor([recipe.mean, recipe.std])
    kernel = kernel.permute(0, 2, 3, 1) / std
    bias = bias + (kernel * (128 / 255 - mean)).sum(dim=(1, 2, 3))
    project = layers.linear(kernel.flatten(1) * 64 / 255, bias)
    first, rest = layers.place(class_token + positions[0]), layers.place(positions[1:])

    def embed(pixels: Tensor) -> Tensor:
        n = len(pixels)
        patches = pixels.reshape(n, grid, patch, grid, patch * 3).transpose(2, 3)
        patches = patches.to(layers.dtype, memory_format=torch.contiguous_format, copy=True).sub_(128).div_(64)
        return torch.cat([first.expand(n, 1, -1), project(patches.view(n, grid * grid, -1)) + rest], dim=1)

    return embed


def _class_token(blocks: list[Block], x: Tensor) -> Tensor:
    for block in blocks:
        x = block(x, first_only=block is blocks[-1])
    return x[:, 0]


def _resample(positions: Tensor, grid: int) -> Tensor:
    """Position vectors (1 + old², width) for another grid, as timm resamples them."""
    old = round((len(positions) - 1) ** 0.5)
    plane = positions[1:].T.reshape(1, -1, old, old)
    plane = functional.interpolate(plane, (grid, grid), mode="bicubic", antialias=True)
    return torch.cat([positions[:1], plane.flatten(2)[0].T])
