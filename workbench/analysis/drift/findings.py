"""All the tests, in an order in which each finding may explain what a later test sees."""

from dataclasses import replace

import numpy as np
from scipy import stats

from workbench.analysis import familiarity
from workbench.analysis.drift import class_shares, embedding_move, property_moves, samples
from workbench.analysis.drift.samples import EXAMPLES, LEVEL, Measure, Rates, Sample
from workbench.arrays import Floats
from workbench.wording import count, percent

FAR_OUT = 0.995  # the quantile of held-out scores beyond which a few images are enough to tell
# Held-out scores come equally from each class, and the radii were fitted to them. So a fresh sample may have this many
# times as many high ones, and it is never held to under the share of unfamiliar images that `predict` allows itself.
TOLERANCE, ALLOWED = 2, 0.05


def compare(training: Sample, batch: Sample, classes: list[str], counts: Floats) -> list[Measure]:
    """The verdict, and then what it rests on. `counts` are the training images of each class."""
    size, unfamiliar = len(batch.images), _unfamiliar(training, batch)
    if any(each.moved for each in unfamiliar):  # what belongs to no class has no share, and is already explained
        familiar = replace(batch, images=batch.images.filter(~familiarity.unfamiliar(batch.scores)))
    else:
        familiar = batch
    can_estimate = len(familiar.images) and training.images["predicted"].count()
    shares = class_shares.measure(training.images, familiar.images, classes, counts) if can_estimate else []
    mixes = [counts]
    if shares and shares[0].moved:
        mixes.append(np.array([each.batch for each in shares[1:]]) * counts.sum())
    properties = property_moves.measure(training.images, batch.images, mixes)
    embedding = embedding_move.measure(training, familiar, mixes, [shown for each, shown in properties if each.moved])
    measures = [*unfamiliar, *(each for each, _ in properties), *embedding, *shares]
    p = min((each.p_value for each in measures if each.p_value is not None), default=1.0)
    verb = "clearly differs" if p <= LEVEL else "doesn't clearly differ"
    detail = f"The batch of {count(size, 'image')} {verb} from the {count(int(counts.sum()), 'training image')}."
    return [Measure("verdict", "images", counts.sum(), size, p_value=p, moved=p <= LEVEL, detail=detail), *measures]


def _unfamiliar(training: Sample, batch: Sample) -> list[Measure]:
    if not len(training.scores):
        return []
    cuts = np.array([0, max(0, np.quantile(training.scores, FAR_OUT, method="higher"))])
    usual, found = ((each.scores[:, None] > cuts).mean(axis=0) for each in (training, batch))
    sizes = [np.full(len(cuts), len(each.scores)) for each in (training, batch)]
    rates = Rates(np.clip(TOLERANCE * (usual + 1 / sizes[0]), [ALLOWED, 0], 1), sizes[0], found, sizes[1])
    p, flagged = samples.adjusted(rates.p_more().min(), len(cuts)), int(familiarity.unfamiliar(batch.scores).sum())
    low, high = stats.binomtest(flagged, len(batch.scores)).proportion_ci(1 - LEVEL, "wilson")
    strangest = batch.images["path"].gather(np.argsort(-batch.scores)[: min(flagged, EXAMPLES)]).to_list()
    measure = Measure("unfamiliar", "share", usual[0], found[0], low, high, p, examples=strangest)
    detail = f"{percent(found[0])} of the images are unlike any in training (up to {percent(ALLOWED, 0)} is usual)."
    return [replace(measure, moved=True, detail=detail) if p <= LEVEL else measure]
