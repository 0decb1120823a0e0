"""Whether the targets of `correct` hold on new images, over many draws of solar cells with 5 % defects."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.measuring import Bench
from benchmarks.small_sets import bench_workspace
from workbench import Workspace
from workbench.analysis.operating_points import costs, thresholds
from workbench.arrays import Floats, Integers
from workbench.devices import wherever_it_fits
from workbench.heads import linear
from workbench.heads.matrix import Examples
from workbench.sampling import remedies, validation

DRAWS = 50
SHARES = np.array([0.95, 0.05])
TARGETS = {"recall": (0.8, 0.9, 0.95), "precision": (0.5, 0.8, 0.9)}
MISS_COSTS = (5, 20, 100)


def run(bench: Bench) -> None:
    ws = bench_workspace(bench)
    for encoder in filter(bench.wants, ("dinov2-s", "clip-b32")):
        for cells in (1200, 300):
            measure(bench, encoder, list(draws(*_solar(ws, encoder), cells)))


def draws(vectors: Floats, labels: Integers, cells: int) -> Iterator[tuple[Floats, Integers, Floats, Integers]]:
    """A default head's validation logits and labels, and those of all the cells that the draw left out."""
    for seed in range(DRAWS):
        random = np.random.default_rng(seed)
        sizes = np.round(cells * SHARES).astype(int)
        drawn = np.concatenate([random.choice(np.flatnonzero(labels == i), n, False) for i, n in enumerate(sizes)])
        folds = validation.folds(labels[drawn], np.arange(cells), np.zeros(cells, bool), seed)
        examples = Examples(vectors[None, drawn], labels[drawn], folds, 2)
        [fitted] = wherever_it_fits(partial(linear.fit, examples, [remedies.named("balanced-softmax")], None))
        assert fitted.validation_logits is not None
        new = np.setdiff1d(np.arange(len(labels)), drawn)
        yield (
            fitted.validation_logits,
            examples.labels[examples.held_out],
            fitted.head.logits(vectors[new]),
            labels[new],
        )


def measure(bench: Bench, encoder: str, found: list[tuple[Floats, Integers, Floats, Integers]]) -> None:
    rates: dict[tuple[str, float, str], list[Floats]] = defaultdict(list)  # the share of each class that is flagged
    shown: dict[tuple[str, float], list[bool]] = defaultdict(list)
    for logits, labels, new_logits, new_labels in found:
        margins, new = logits[:, 1] - logits[:, 0], new_logits[:, 1] - new_logits[:, 0]
        ranked = np.argsort(-margins)
        hits, flagged = np.cumsum(labels[ranked]), np.arange(1, len(labels) + 1)
        cuts = {}
        for target in TARGETS["recall"]:
            cut = thresholds.for_recall(logits, labels, 1, target)
            cuts["recall", target] = cut.margin, margins[ranked][hits >= target * hits[-1]][0]
            shown["recall", target].append(cut.shown >= target)
        for target in TARGETS["precision"]:
            cut = thresholds.for_precision(logits, labels, 1, target, SHARES)
            cuts["precision", target] = cut.margin, margins[ranked][hits >= target * flagged].min(initial=margins.max())
            shown["precision", target].append(cut.shown >= target)
        for miss in MISS_COSTS:
            shift = costs.best_shift(logits, labels, np.full(2, 0.5), SHARES, np.array([[0, 1.0], [miss, 0]]))
            cuts["costs", miss] = shift[0] - shift[1], margins[ranked][(flagged - hits - miss * hits).argmin()]
        for key, both in cuts.items():
            for method, margin in zip(("ours", "plain"), both, strict=True):
                rates[*key, method].append(np.bincount(new_labels, new >= margin) / np.bincount(new_labels))
    where = {"encoder": encoder, "defects": int(found[0][1].sum())}
    for goal, target in shown:
        ours, plain = (_scores(np.array(rates[goal, target, method])) for method in ("ours", "plain"))
        vouched = np.array(shown[goal, target])
        bench.row(
            **where,
            target=f"{goal} {target}",
            said_to_be_shown=int(vouched.sum()),
            of_those_held=int((ours[goal] >= target)[vouched].sum()),
            held=f"{(ours[goal] >= target).sum()} of {len(found)}",
            plain_threshold_held=int((plain[goal] >= target).sum()),
            **{name: float(np.nanmean(values)) for name, values in ours.items()},
        )
    for miss in MISS_COSTS:
        ours_cost, plain_cost = (
            float(np.mean([SHARES @ (alarms, miss * (1 - recall)) for alarms, recall in rates["costs", miss, method]]))
            for method in ("ours", "plain")
        )
        bench.row(**where, cost_of_a_miss=miss, cost_per_image=ours_cost, with_the_cheapest_on_validation=plain_cost)


def _scores(rates: Floats) -> dict[str, Floats]:
    with np.errstate(invalid="ignore"):
        precision = SHARES[1] * rates[:, 1] / (rates @ SHARES)
    return {"recall": rates[:, 1], "precision": precision, "false_alarms": rates[:, 0]}


def _solar(ws: Workspace, encoder: str) -> tuple[Floats, Integers]:
    splits = [ws.features("solar", encoder, split) for split in ("train", "test")]
    labels = np.concatenate([each.labels for each in splits]) == "defect"
    return np.concatenate([each.vectors for each in splits]), labels.astype(np.int64)
