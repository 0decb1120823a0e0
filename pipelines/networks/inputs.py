"""From bytes on the device to what a network takes: crop, mirror, normalisation and enlargement."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from workbench.arrays import Integers
from workbench.devices import image_layout

PADDING_SHARE = 8  # a crop moves by up to an eighth of the side: 4 of CIFAR's 32 pixels


class Inputs:
    def __init__(self, mean: Sequence[float], std: Sequence[float], size: int, device: torch.device) -> None:
        centre, spread = (torch.tensor(values, device=device).view(3, 1, 1) for values in (mean, std))
        self.scale, self.shift, self.size = 1 / (255 * spread), -centre / spread, size

    def __call__(self, pixels: Tensor) -> Tensor:
        """Images (n, 3, size, size), in the device's layout, for pixels (n, side, side, 3)."""
        images = torch.addcmul(self.shift, pixels.permute(0, 3, 1, 2).float(), self.scale)
        if pixels.shape[1] != self.size:
            images = functional.interpolate(images, (self.size, self.size), mode="bilinear")
        return images.contiguous(memory_format=image_layout(images.device))


def draw_moves(random: np.random.Generator, count: int, side: int, *, crop: bool, mirror: bool) -> Integers:
    """(count, 3): how far each image's window moves down and right, and whether it is mirrored."""
    reach = side // PADDING_SHARE * crop
    return np.column_stack([random.integers(-reach, reach + 1, (count, 2)), random.integers(0, 1 + mirror, count)])


def move(pixels: Tensor, moves: Tensor) -> Tensor:
    """Crop each image of (n, side, side, 3) from its black-padded self, and mirror it, in one gather."""
    n, side = pixels.shape[:2]
    reach = side // PADDING_SHARE
    padded = functional.pad(pixels, (0, 0, reach, reach, reach, reach))
    along = torch.arange(reach, reach + side, device=pixels.device)
    rows = moves[:, :1] + along
    columns = moves[:, 1:2] + torch.where(moves[:, 2:] > 0, along.flip(0), along)
    return padded[torch.arange(n, device=pixels.device)[:, None, None], rows[:, :, None], columns[:, None]]
