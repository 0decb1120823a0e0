"""Imbalance on purpose: which training images a spec such as `longtail:100` keeps."""

import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from workbench.arrays import Floats, Integers
from workbench.errors import WorkbenchError, unknown

NONE = "none"
STAIRS = np.array([100, 50, 25, 10, 2])  # percent kept, for each fifth of the classes
FORMS = (NONE, "stairs", "longtail:100", "step:50", "shots:16", "keep:cat=0.1,dog=0.5")
_ROUNDING = 1e-9  # 100 × 0.29 is 28.999… in floating point


def kept_counts(spec: str, classes: Sequence[str], available: Integers) -> Integers:
    """How many images each class keeps: at least 1 where it has any, and never more than it has."""
    kind, _, argument = str(spec).partition(":")
    size = len(classes)
    rank = np.arange(size)
    if spec == NONE:
        return available
    if spec == "stairs":
        wanted = available * STAIRS[5 * rank // size] / 100
    elif kind == "longtail":
        wanted = available.max() * _ratio(spec, argument) ** (-rank / max(size - 1, 1))
    elif kind == "step":
        wanted = available.max() / np.where(rank < (size + 1) // 2, 1, _ratio(spec, argument))
    elif kind == "shots":
        if not argument.isdecimal() or int(argument) < 1:
            raise WorkbenchError(f"{spec!r} needs a whole number of images per class, as in shots:16.")
        wanted = np.full(size, min(int(argument), available.max()))
    elif kind == "keep":
        wanted = available * _shares(argument, classes)
    else:
        raise unknown("imbalance", spec, FORMS)
    counts: Integers = np.minimum(available, np.maximum(1, np.floor(wanted + _ROUNDING).astype(np.int64)))
    return counts


def subset(spec: str, classes: Sequence[str], labels: Integers, seed: int) -> Integers:
    """The rows to keep, in order. For one seed, a harsher subset lies inside a milder one."""
    counts = kept_counts(spec, classes, np.bincount(labels, minlength=len(classes)))
    return np.flatnonzero(shuffled_ranks(labels, seed) < counts[labels])


def shuffled_ranks(labels: Integers, seed: int) -> Integers:
    """Each row's rank, from 0, in a shuffle of its class."""
    return ranks(labels, np.random.default_rng(seed).permutation(len(labels)))


def ranks(labels: Integers, keys: Floats | Integers) -> Integers:
    """Each row's rank, from 0, when its class is sorted by `keys`."""
    order = np.lexsort((keys, labels))
    rank = np.empty(len(labels), np.int64)
    rank[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return rank


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _ratio(spec: str, argument: str) -> float:
    if not 1 <= (ratio := _number(argument)) < math.inf:
        raise WorkbenchError(f"{spec!r} needs a ratio of at least 1, largest class over smallest, as in longtail:100.")
    return ratio


def _shares(argument: str, classes: Sequence[str]) -> list[float]:
    pair = r"(.+?)=([^,=]*)(?:,|$)"  # a class name may hold commas and equals signs
    pairs = re.findall(pair, unicodedata.normalize("NFC", argument))
    if not pairs or re.sub(pair, "", argument):
        raise WorkbenchError(f"Can't read keep:{argument}. Write it as keep:cat=0.1,dog=0.5.")
    shares = dict.fromkeys(classes, 1.0)
    for written, share in pairs:
        name = written if written in shares else written.strip()
        if name not in shares:
            raise unknown("class", name, classes)
        shares[name] = _number(share)
        if not 0 < shares[name] <= 1:
            raise WorkbenchError(f"The share of {name!r} to keep must be above 0 and at most 1, not {share!r}.")
    return list(shares.values())
