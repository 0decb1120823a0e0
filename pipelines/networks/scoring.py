"""A network's logits, in float32 so that they are the same in any batch and on any device."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor, nn

from workbench.arrays import Floats
from workbench.devices import is_out_of_memory
from workbench.pipelines.networks.architectures import logits_and_vectors
from workbench.pipelines.networks.inputs import Inputs

STUDY_BATCH = 100  # with batch statistics, the reference studies' test images go through this many at a time


class NetworkScorer:
    def __init__(
        self, model: nn.Module, prepare: Inputs, shift: Tensor, *, mirror_averaging: bool, batch_statistics: bool
    ) -> None:
        self.model, self.prepare, self.shift = model, prepare, shift
        self.mirror_averaging, self.batch_statistics = mirror_averaging, batch_statistics
        pixels = 2**17 if shift.is_cpu else 2**22  # on a CPU, small batches keep the activations in cache
        self.batch_size = STUDY_BATCH if batch_statistics else max(1, min(1000, pixels // prepare.size**2))

    def __call__(self, batches: Iterable[Tensor]) -> Floats:
        """Logits (images, classes) for batches of pixels (n, side, side, 3)."""
        return self._apply(lambda pixels: self._finished(self.model(self.prepare(pixels)), pixels), batches)

    def with_vectors(self, batches: Iterable[Tensor]) -> tuple[Floats, Floats]:
        """Also the unit vectors (images, d) that the last layer is given for the unmirrored images."""
        both = self._apply(self._side_by_side, batches)
        return both[:, : len(self.shift)], both[:, len(self.shift) :]

    @torch.no_grad()
    def _apply(self, function: Callable[[Tensor], Tensor], batches: Iterable[Tensor]) -> Floats:
        self.model.eval()
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            parts = [self._within_memory(function, pixels).cpu().numpy() for pixels in batches]
        return np.concatenate(parts)

    def _within_memory(self, function: Callable[[Tensor], Tensor], pixels: Tensor) -> Tensor:
        while True:
            try:
                return torch.cat([function(part) for part in pixels.split(self.batch_size)])
            except RuntimeError as error:
                if not is_out_of_memory(error) or self.batch_size == 1 or self.batch_statistics:
                    raise
                self.batch_size //= 2

    def _side_by_side(self, pixels: Tensor) -> Tensor:
        logits, vectors = logits_and_vectors(self.model, self.prepare(pixels))
        return torch.cat([self._finished(logits, pixels), vectors], dim=1)

    def _finished(self, logits: Tensor, pixels: Tensor) -> Tensor:
        if self.mirror_averaging:
            logits = (logits + self.model(self.prepare(pixels.flip(2)))) / 2
        return logits + self.shift
