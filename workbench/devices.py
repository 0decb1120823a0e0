"""Which device computes, and in which precision."""

import logging
import os
from collections.abc import Callable
from functools import cache
from typing import TypeVar

import torch
from torch import Tensor

from workbench.errors import unknown

T = TypeVar("T")


def best_device() -> torch.device:
    """CUDA, then Apple MPS, then the CPU, unless WORKBENCH_DEVICE names one."""
    if named := os.environ.get("WORKBENCH_DEVICE"):
        usable = {"cpu": True, "cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        if not usable.get(named):  # streams and graphs are made on the first GPU, so "cuda:1" would train nothing
            hint = "To choose among GPUs, set CUDA_VISIBLE_DEVICES." * named.startswith("cuda:")
            raise unknown("WORKBENCH_DEVICE on this machine", named, filter(usable.get, usable), hint)
        return torch.device(named)
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def wherever_it_fits(work: Callable[[torch.device], T]) -> T:
    """Do work that holds all its vectors at once on the best device or, if they don't fit there, on the CPU."""
    try:
        return work(best_device())
    except torch.OutOfMemoryError:
        logging.getLogger("workbench").info("The GPU ran out of memory. Going on with the CPU.")
    return work(torch.device("cpu"))


def fast_dtype(device: torch.device) -> torch.dtype:
    """The half precision that the hardware really has, or float32: emulated bfloat16 is slower than float32."""
    if device.type != "cpu":
        return torch.float16
    has = torch.cpu.get_capabilities()
    native = has.get("avx512_bf16") or has.get("amx_bf16")
    return torch.bfloat16 if native and has_onednn() else torch.float32


@cache
def has_onednn() -> bool:
    """Whether the CPU has oneDNN's x86 kernels, which use AVX-512 on every make of processor."""
    return bool(torch.cpu.get_capabilities()["architecture"] == "x86_64" and torch.backends.mkldnn.is_available())


def product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b.T, without gradients. On AMD processors oneDNN does this twice as fast as torch's default."""
    if a.is_cpu and a.dtype == torch.float32 and has_onednn():
        result: Tensor = torch.ops.mkldnn._linear_pointwise(a, b, None, "none", [], "")
        return result
    return a @ b.T
