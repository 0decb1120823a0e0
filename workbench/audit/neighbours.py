"""Each vector's nearest neighbours among the others, without comparing all pairs.

Many vectors are divided into cells by k-means, and each is compared with the members of its nearest cells only. That is
an inverted-file index, with one difference: all the queries are known, so a cell answers them in one matrix product.
With √(PROBES · n) cells the time grows as n^1.5, and the memory as n.
"""

import math

import numpy as np
import torch
from torch import Tensor

from workbench.arrays import Floats, Integers
from workbench.devices import product

EXACT_UP_TO = 16_384  # vectors. So few are compared all with all in about a second
PROBES = 8
SMALLEST_CELL = 256  # members on average. Smaller products are no faster
TRAINING_PER_CELL, TRAINING_ROUNDS = 24, 4  # of k-means. The cells need to be even, not the best
BLOCK = 2**21  # similarities in memory at a time


def nearest(vectors: Floats, count: int, device: torch.device) -> tuple[Integers, Floats]:
    """For unit vectors (n, d), the rows and cosine similarities (n, count) of their neighbours, nearest first.

    Where a vector has fewer than `count` neighbours, the rest have row -1 and similarity -1.
    """
    x = torch.from_numpy(vectors).to(device)
    rows = torch.full((len(x), count), -1, device=device)
    similarities = x.new_full((len(x), count), -1)
    for members, visitors in _cells(x):
        inside = x[members]
        for queries in visitors.split(max(1, BLOCK // len(members))):
            scores = product(x[queries], inside)
            place = torch.searchsorted(members, queries).clamp_(max=len(members) - 1)
            own = (members[place] == queries).nonzero().flatten()
            scores[own, place[own]] = -torch.inf
            # Selecting costs more than multiplying, and most visits to a further cell improve on nothing.
            improves = scores.amax(dim=1) > similarities[queries, -1]
            queries = queries[improves]
            best, found = torch.cat([similarities[queries], scores[improves]], dim=1).topk(count)
            kept = rows[queries].gather(1, found.clamp(max=count - 1))
            rows[queries] = torch.where(found < count, kept, members[(found - count).clamp(min=0)])
            similarities[queries] = best
    return rows.cpu().numpy(), similarities.cpu().numpy()


def _cells(x: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Pairs of a cell's members, in order, and rows that search it. The members' own search comes first."""
    if len(x) <= EXACT_UP_TO:
        everything = torch.arange(len(x), device=x.device)
        return [(everything, everything)] if len(x) else []
    cells = min(math.isqrt(PROBES * len(x)), len(x) // SMALLEST_CELL)
    closest = _closest(x, _centres(x, cells), PROBES)

    def rows_by_cell(choices: Tensor) -> list[Tensor]:
        flat = choices.flatten()
        return list((flat.argsort(stable=True) // choices.shape[1]).split(flat.bincount(minlength=cells).tolist()))

    members, visitors = rows_by_cell(closest[:, :1]), rows_by_cell(closest[:, 1:])
    visits = [*zip(members, members, strict=True), *zip(members, visitors, strict=True)]
    return [(inside, queries) for inside, queries in visits if len(inside) and len(queries)]


def _centres(x: Tensor, cells: int) -> Tensor:
    """Spherical k-means on a sample."""
    sample = x[torch.from_numpy(np.random.default_rng(0).choice(len(x), TRAINING_PER_CELL * cells, replace=False))]
    centres = sample[:cells]
    for _ in range(TRAINING_ROUNDS):
        sums = (centres * 1e-6).index_add_(0, _closest(sample, centres, 1).flatten(), sample)  # an empty cell stays put
        centres = torch.nn.functional.normalize(sums, dim=1)
    return centres


def _closest(x: Tensor, centres: Tensor, count: int) -> Tensor:
    closest = torch.empty(len(x), count, dtype=torch.long, device=x.device)
    step = max(1, BLOCK // len(centres))
    for block, out in zip(x.split(step), closest.split(step), strict=True):
        out.copy_(product(block, centres).topk(count).indices)
    return closest
