"""Which device computes, and in which precision."""

import logging
import os
import re
import warnings
from collections.abc import Callable
from functools import cache
from typing import TypeVar

import loky
import torch
from torch import Tensor
from torch.nn import functional

from workbench.errors import WorkbenchError, unknown

log = logging.getLogger("workbench")
T = TypeVar("T")


def best_device() -> torch.device:
    """CUDA, then Apple MPS, then the CPU, unless WORKBENCH_DEVICE names one. A GPU that can't compute is left out."""
    _keep_to_cpu_quota()
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if named := os.environ.get("WORKBENCH_DEVICE"):
        if not present.get(named):  # streams and graphs are made on the first GPU, so "cuda:1" would train nothing
            hint = "To choose among GPUs, set CUDA_VISIBLE_DEVICES." if named.startswith("cuda:") else ""
            raise unknown("WORKBENCH_DEVICE on this machine", named, filter(present.get, present), hint)
        if not _computes(named):
            raise WorkbenchError(f"WORKBENCH_DEVICE is {named}, which can't compute here. Unset it to use the CPU.")
        return torch.device(named)
    return torch.device(next(name for name in present if present[name] and _computes(name)))


@cache
def _computes(device: str) -> bool:
    """torch calls a GPU available even if it has no kernels for one so old, and then fails at the first of them."""
    if device == "cpu":
        return True
    try:
        with warnings.catch_warnings(action="ignore"):  # torch's own, on the same subject
            x = torch.ones(1, 1, 2, 2, device=device)
            functional.conv2d(x @ x, x).item()
    except Exception as error:
        cause = next(iter(str(error).splitlines()), type(error).__name__)
        log.warning(
            f"The {device} device is not used, since torch {torch.__version__} can't compute on it ({cause}). "
            "If it is an old GPU, install a build of torch that supports it: https://pytorch.org/get-started/locally/"
        )
        return False
    return True


@cache
def _keep_to_cpu_quota() -> None:
    """torch starts a thread for each of the host's cores, and in a container those use up the quota by waiting."""
    if "OMP_NUM_THREADS" not in os.environ and torch.get_num_threads() > (allowed := loky.cpu_count()):
        torch.set_num_threads(allowed)


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA's allocator has a class for this. MPS, cuBLAS, cuDNN and the CPU say it in words."""
    words = "out of memory|Invalid buffer size|Insufficient Memory|ALLOC_FAILED|can't allocate memory"
    return isinstance(error, torch.OutOfMemoryError) or re.search(words, str(error)) is not None


def wherever_it_fits(work: Callable[[torch.device], T]) -> T:
    """Do work that holds all its vectors at once on the best device or, if they don't fit there, on the CPU."""
    if (device := best_device()).type != "cpu":
        try:
            return work(device)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            log.info("The GPU ran out of memory. Going on with the CPU.")
    return work(torch.device("cpu"))


def image_layout(device: torch.device) -> torch.memory_format:
    """Channels last is faster, but on MPS it gives wrong gradients through BatchNorm (pytorch/pytorch#175189)."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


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


def agrees(fast: Callable[[], Tensor], plain: Callable[[], Tensor]) -> bool:
    """Try one of torch's private operators, which any release may remove or change, against the public ones."""
    try:
        found, expected = fast().float(), plain().float()
    except Exception as error:
        log.debug(f"One of oneDNN's operators is not used: {error}")
        return False
    # The tolerance is bfloat16's rounding. torch.testing would take half a second to import.
    return found.shape == expected.shape and torch.allclose(found, expected, rtol=0.03, atol=0.03)


def product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b.T, without gradients. On AMD processors oneDNN does this twice as fast as torch's default."""
    return _onednn_product(a, b) if a.is_cpu and a.dtype == torch.float32 and _has_onednn_product() else a @ b.T


def _onednn_product(a: Tensor, b: Tensor) -> Tensor:
    result: Tensor = torch.ops.mkldnn._linear_pointwise(a, b, None, "none", [], "")
    return result


@cache
def _has_onednn_product() -> bool:
    a, b = torch.linspace(-1, 1, 20, dtype=torch.float32).view(5, 4).split([2, 3])
    return has_onednn() and agrees(lambda: _onednn_product(a, b), lambda: a @ b.T)
