"""Which device computes, and in which precision."""

import os

import torch


def best_device() -> torch.device:
    """CUDA, then Apple MPS, then the CPU, unless WORKBENCH_DEVICE names one."""
    if named := os.environ.get("WORKBENCH_DEVICE"):
        return torch.device(named)
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def fast_dtype(device: torch.device) -> torch.dtype:
    """The half precision that the hardware really has, or float32: emulated bfloat16 is slower than float32."""
    if device.type != "cpu":
        return torch.float16
    has = torch.cpu.get_capabilities()
    native = has.get("avx512_bf16") or has.get("amx_bf16")
    return torch.bfloat16 if native and torch.backends.mkldnn.is_available() else torch.float32
