"""Pixels to unit vectors, on one device."""

import ctypes
import logging
import platform
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from workbench import hints
from workbench.arrays import Floats, Pixels
from workbench.devices import is_out_of_memory
from workbench.errors import WorkbenchError
from workbench.features import towers
from workbench.features.encoders import Encoder

log = logging.getLogger("workbench")
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h


class Embedder:
    def __init__(self, encoder: Encoder, device: torch.device) -> None:
        self.encoder, self.device, self.on_cuda = encoder, device, device.type == "cuda"
        _keep_freed_memory()
        self.tower = towers.image_tower(encoder, device)
        # On a CPU, small batches keep the activations in cache.
        light = "B-32" in encoder.architecture or encoder.family == "resnet-int8"
        self.batch_size = {"cuda": 1024, "cpu": 16 if light else 8}.get(device.type, 64)

    def __call__(self, pixels: Pixels, *, mirrored: bool = False) -> Floats:
        """Vectors (n, d) for pixels (n, side, side, 3), which stay bytes until they are on the device."""
        return self.start(pixels, mirrored=mirrored)()

    @torch.inference_mode()
    def start(self, pixels: Pixels, *, mirrored: bool) -> Callable[[], Floats]:
        """Begin on the vectors. The function that this returns waits for them, and not for batches begun later."""
        parts: list[Tensor] = []
        done = 0
        while done < len(pixels):
            try:
                parts.append(self._embed(torch.from_numpy(pixels[done : done + self.batch_size]), mirrored))
                done += len(parts[-1])
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if self.batch_size == 1:
                    raise WorkbenchError(
                        f"The {self.device.type} device has no memory for even one image. "
                        "Free some, or set WORKBENCH_DEVICE=cpu."
                    ) from error
                self.batch_size //= 2
                log.info(f"The device ran out of memory. Going on with batches of {self.batch_size}.")
        arriving = torch.cat(parts).to("cpu", non_blocking=self.on_cuda)
        arrival = torch.cuda.current_stream(self.device).record_event() if self.on_cuda else None

        def collect() -> Floats:
            if arrival:
                arrival.synchronize()
            vectors = arriving.numpy()
            if not np.isfinite(vectors).all():
                raise WorkbenchError(
                    f"{self.encoder.name} gave NaN, which half precision can cause. "
                    f"Embed with {hints.option('exact', True)}."
                )
            return vectors

        return collect

    def _embed(self, pixels: Tensor, mirrored: bool) -> Tensor:
        # From pageable memory, the copy would wait for the batch before it.
        pixels = (pixels.pin_memory() if self.on_cuda else pixels).to(self.device, non_blocking=True)
        pixels = enlarge(pixels.flip(2) if mirrored else pixels, self.encoder.preprocessing.size)
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):  # float32 means float32
            vectors = self.tower(pixels)
        return functional.normalize(vectors.float(), dim=1)


def _keep_freed_memory() -> None:
    """glibc hands each batch's activations back to the system, and faulting them in again costs several percent."""
    if platform.libc_ver()[0] == "glibc":
        for setting, size in ((M_MMAP_THRESHOLD, 32 * 2**20), (M_TRIM_THRESHOLD, 256 * 2**20)):
            ctypes.CDLL(None).mallopt(setting, size)


def enlarge(pixels: Tensor, size: int) -> Tensor:
    """Pillow's bicubic resize of squares (n, side, side, 3): across, then down, rounding to bytes after each."""
    if pixels.shape[1] == size:
        return pixels
    if pixels.device.type == "cpu":  # torch has Pillow's own integer method, but for the CPU only
        planes = functional.interpolate(pixels.permute(0, 3, 1, 2), (size, size), mode="bicubic", antialias=True)
        return planes.permute(0, 2, 3, 1)
    return enlarge_by_products(pixels, size)


def enlarge_by_products(pixels: Tensor, size: int) -> Tensor:
    n, side = pixels.shape[:2]
    taps = _bicubic_taps(side, size, pixels.device)
    wide = (pixels.transpose(2, 3).float() @ taps.T).round_().clamp_(0, 255).transpose(2, 3)
    return (taps @ wide.reshape(n, side, -1)).round_().clamp_(0, 255).view(n, size, size, 3)


@cache
def _bicubic_taps(side: int, size: int, device: torch.device) -> Tensor:
    """(size, side): the weight of each old pixel in each new one."""
    identity = torch.eye(side)[None, None]
    return functional.interpolate(identity, (size, side), mode="bicubic", antialias=True)[0, 0].to(device)
