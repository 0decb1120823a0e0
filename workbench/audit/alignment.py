"""Whether two sketches show the same pixels, once one is moved, stretched or mirrored to lie on the other.

A warp is (x scale, y scale, x shift, y shift), in coordinates that run from -1 to 1. A negative x scale mirrors.
"""

import itertools

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from workbench.arrays import Floats, Integers, Pixels

SCALES, SHIFTS = (0.8, 1, 1.25), (-0.25, -0.125, 0, 0.125, 0.25)  # of the warps that the search starts from
STEPS, LONGEST_STEP = 6, 0.08  # of Gauss-Newton
PAIRS_AT_A_TIME = 256


def agreement(sketches: Pixels, pairs: Integers) -> Floats:
    """For pairs of rows (n, 2) of sketches, the correlation of their fine detail under the best warp, either way."""
    found = np.empty(len(pairs), np.float32)
    for start in range(0, len(pairs), PAIRS_AT_A_TIME):
        block = slice(start, start + PAIRS_AT_A_TIME)
        first, second = torch.from_numpy(sketches[pairs[block].T].astype(np.float32))[:, :, None]
        warps = _rough(first, second)
        inverses = torch.cat([1 / warps[:, :2], -warps[:, 2:] / warps[:, :2]], dim=1)
        fixed, moving = torch.cat([first, second]), torch.cat([second, first])
        moved, inside = _warped(moving, _refined(fixed, moving, torch.cat([warps, inverses])))
        inside = -functional.max_pool2d(-inside, 3, 1)
        found[block] = _correlation(_detail(fixed), _detail(moved), inside).view(2, -1).amax(dim=0).numpy()
    return found


def _rough(fixed: Tensor, moving: Tensor) -> Tensor:
    """The best of a grid of warps for each pair, judged at half the size."""
    fixed, moving = functional.avg_pool2d(fixed, 2), functional.avg_pool2d(moving, 2)
    grid = torch.tensor([(m * s, s, x, y) for m, s, x, y in itertools.product((1, -1), SCALES, SHIFTS, SHIFTS)])
    moved, inside = _warped(moving.transpose(0, 1).expand(len(grid), -1, -1, -1), grid)
    return grid[_correlation(fixed.transpose(0, 1), moved, inside).argmax(dim=0)]


def _refined(fixed: Tensor, moving: Tensor, warps: Tensor) -> Tensor:
    """Lucas-Kanade: each step explains `fixed` by the warped sketch, its change with the warp, and a constant."""
    x, y = _coordinates(fixed.shape[-1])
    layers = torch.cat([moving, *torch.gradient(moving, spacing=2 / fixed.shape[-1], dim=(3, 2))], dim=1)
    for _ in range(STEPS):
        moved, inside = _warped(layers, warps)
        levels, dx, dy = moved.unbind(dim=1)
        terms = (torch.stack([dx * x, dy * y, dx, dy, levels, torch.ones_like(levels)], dim=1) * inside).flatten(2)
        normal = (terms @ terms.mT).double()
        normal += torch.diag_embed(1e-5 * normal.diagonal(dim1=1, dim2=2) + 1e-3)  # a flat sketch fits any warp
        change = torch.linalg.solve(normal, (terms @ fixed.flatten(1)[..., None]).double())[..., 0].float()
        warps = warps + (change[:, :4] / change[:, 4:5].clamp(min=0.1)).clamp(-LONGEST_STEP, LONGEST_STEP)
    return warps


def _coordinates(side: int) -> tuple[Tensor, ...]:
    centres = (2 * torch.arange(side) + 1) / side - 1
    return torch.meshgrid(centres, centres, indexing="xy")


def _warped(images: Tensor, warps: Tensor) -> tuple[Tensor, Tensor]:
    """Images (n, layers, side, side) under their warps, and 1 where a pixel came from inside the image."""
    side = images.shape[-1]
    places = torch.stack(_coordinates(side), dim=-1) * warps[:, None, None, :2] + warps[:, None, None, 2:]
    inside = (places.abs().amax(dim=-1) <= 1 - 0.5 / side)[:, None].float()
    return functional.grid_sample(images, places, padding_mode="border", align_corners=False), inside


def _detail(images: Tensor) -> Tensor:
    return images[..., 1:-1, 1:-1] - functional.avg_pool2d(images, 3, 1)


def _correlation(a: Tensor, b: Tensor, inside: Tensor) -> Tensor:
    def standardised(images: Tensor) -> Tensor:
        mean = (images * inside).sum(dim=(-2, -1), keepdim=True) / inside.sum(dim=(-2, -1), keepdim=True).clamp(min=1)
        return functional.normalize(((images - mean) * inside).flatten(-2), dim=-1, eps=1e-3)

    return (standardised(a) * standardised(b)).sum(dim=-1)
