"""A move of the mean vector that the other findings don't explain."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from workbench.analysis.drift import samples
from workbench.analysis.drift.samples import EXAMPLES, LEVEL, Measure, Sample
from workbench.arrays import Floats

MOST = 4_000  # images of each sample
SHUFFLES = 499
UNEXPLAINED = 0.25  # of the squared move: with less left, the other findings are said to explain it


def measure(training: Sample, batch: Sample, mixes: list[Floats], causes: Sequence[pl.Expr]) -> list[Measure]:
    """`causes` mark the images that other findings are about. A second mix of classes is the batch's own."""
    if training.vectors is None or batch.vectors is None:
        return []
    old, new = (each.images.drop_nulls("row") for each in (training, batch))
    if len(old) < 2 or new.is_empty():
        return []
    old, new = (each.sample(min(len(each), MOST), seed=0) for each in (old, new))
    vectors = _whitened(np.concatenate([training.vectors[old["row"]], batch.vectors[new["row"]]]))
    labels, units = old["label"].to_numpy(), old["unit"].to_numpy()
    own = vectors[: len(old)] - vectors[: len(old)].mean(axis=0)
    effect = max(1, np.square(samples.by_unit(units, np.ones(len(old))) @ own).sum() / (np.square(own).sum() + 1e-12))

    def contrast(mix: Floats) -> Floats:
        return np.concatenate([-samples.class_weights(labels, mix), np.full(len(new), 1 / len(new))], dtype=np.float32)

    p, whole = _test(vectors, contrast(mixes[0]), effect)
    explained = False
    if p <= LEVEL and (causes or len(mixes) > 1):
        if len(mixes) > 1:
            means = samples.by_unit(labels, samples.class_weights(labels, mixes[0] + mixes[1])) @ own
            directions = np.linalg.svd(means, full_matrices=False)[2][: max(1, min(len(means) - 1, own.shape[1] // 4))]
            vectors = vectors - (vectors @ directions.T.astype(np.float32)) @ directions.astype(np.float32)
        if causes:
            columns = [cause.fill_null(False).alias(str(number)) for number, cause in enumerate(causes)]
            marks = np.concatenate([each.select(columns).to_numpy() for each in (old, new)]).astype(np.float32)
            marks -= marks.mean(axis=0)
            vectors = vectors - marks @ (np.linalg.pinv(marks) @ vectors)
        p_left, left = _test(vectors, contrast(mixes[-1]), effect)
        explained = p_left > LEVEL or left < UNEXPLAINED * whole
        p = max(p, p_left)
    if p > LEVEL or explained:
        return [Measure("embedding", "unexplained move", p_value=None if explained else p)]
    furthest = np.argsort(-(vectors[len(old) :] @ (contrast(mixes[-1]) @ vectors)))[:EXAMPLES]
    detail = "The embedding has moved in a way that nothing else measured explains. These images moved furthest."
    examples = new["path"].gather(furthest).to_list()
    return [Measure("embedding", "unexplained move", p_value=p, moved=True, detail=detail, examples=examples)]


def _whitened(vectors: Floats) -> Floats:
    """Centred, with the directions in which images differ anyway damped. It doesn't know which sample a row is of."""
    centred = (vectors - vectors.mean(axis=0)).astype(np.float32)
    if centred.shape[1] > len(centred):
        centred = np.asarray(np.linalg.qr(centred.T, mode="r")).T
    variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
    whitened: Floats = centred @ (directions / np.sqrt(variances.clip(0) + variances.mean() + 1e-12))
    return whitened


def _test(vectors: Floats, contrast: Floats, effect: float) -> tuple[float, float]:
    """A permutation test of the squared distance between the samples' means, and how far that exceeds chance."""
    shuffled = np.random.default_rng(0).permuted(np.tile(contrast, (SHUFFLES, 1)), axis=1)
    found, chance = np.square(contrast @ vectors).sum(), np.square(shuffled @ vectors).sum(axis=1)
    # Fewer independent images have means that lie further apart.
    p = (1 + (effect * chance >= found * (1 - 1e-5)).sum()) / (1 + SHUFFLES)
    return samples.adjusted(p), float(found - effect * chance.mean())
