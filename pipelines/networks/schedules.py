"""Learning rates and the stopping rule. Both follow from the epochs so far, so a resumed run needs no other state."""

import math
from collections.abc import Sequence

import numpy as np

from workbench.arrays import Floats, Integers

NAMES = ("constant", "cosine", "one-cycle", "plateau")
WARM_UP, FIRST_SHARE, LAST_SHARE = 0.3, 1 / 25, 1 / 25 / 1e4  # PyTorch's OneCycleLR
PLATEAU_PATIENCE, PLATEAU_FACTOR, PLATEAU_THRESHOLD = 3, 0.5, 1e-4  # ReduceLROnPlateau, as the cnn study sets it


def shares(name: str, steps: Integers, total: int, scores: Sequence[float]) -> Floats:
    """The share of the peak rate at each of `steps`, counted from 0, after epochs with these validation scores."""
    if name == "cosine":
        return _glide(1, 0, steps / total)
    if name == "one-cycle":
        peak = max(WARM_UP * total - 1, 1)
        falling = _glide(1, LAST_SHARE, (steps - peak) / max(total - 1 - peak, 1))
        return np.where(steps <= peak, _glide(FIRST_SHARE, 1, steps / peak), falling)
    return np.full(len(steps), PLATEAU_FACTOR ** _plateaus(scores) if name == "plateau" else 1.0)


def should_stop(scores: Sequence[float], patience: int) -> bool:
    return bool(patience and scores) and len(scores) - 1 - int(np.argmax(scores)) >= patience


def _glide(start: float, end: float, progress: Floats) -> Floats:
    values: Floats = end + (start - end) * (1 + np.cos(np.pi * progress)) / 2
    return values


def _plateaus(scores: Sequence[float]) -> int:
    best, waited, count = -math.inf, 0, 0
    for score in scores:
        best, waited = (score, 0) if score > best * (1 + PLATEAU_THRESHOLD) else (best, waited + 1)
        if waited > PLATEAU_PATIENCE:
            waited, count = 0, count + 1
    return count
