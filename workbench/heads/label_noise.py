"""Which labels are suspect and how many are wrong, from the logits of heads that never trained on the images.

A head disagrees with a label because the image is hard or because the label is wrong. The first grows rare as the head
grows sure, and the second doesn't, so a mixture can tell their shares:

    P(label | image) = (1 - e) · p(label) + e · (λ · P(mistaken for a lookalike) + (1 - λ) · P(a slip at random))

p is the head's softmax at a fitted temperature. People err more on hard images, so the odds of e go as (1 - max p)^γ.
The temperature, e, λ and γ are fitted to the labels. Between two classes, errors that fade as the head grows sure
are just what hard images give, so γ is held toward 0 where the classes are few.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from workbench.arrays import Floats, Integers, Mask
from workbench.sampling.remedies import ABSENT, log_prior

# Uncorrected, a head blames rare classes for being rare. Fully corrected, it blames every image of a common class that
# looks a little like a rare one. On planted errors, the middle ranks better than either end.
RANKING_STRENGTH = 0.5
WORTH_A_LOOK = 0.2  # the chance of being wrong at which the suspects end. F1 is flat from 0.15 to 0.3
STEEPEST = 0.3  # γ of CIFAR-10N's human errors. Beyond it, wrong labels can't be told from hard images
PRIOR_WRONG, PRIOR_RIGHT = 1, 30  # imagined labels, which steady e on small data
FITTED_CELLS, FEWEST_FITTED = 300_000, 2_000  # logits and images that the fit looks at: plenty for four numbers
TYPICAL_DOUBT = 0.01  # 1 - max p. Only centres the formula, so that the fit takes few steps
WIDEST = 50.0  # gap between logits. It keeps probabilities from rounding to 0
ROWS_AT_A_TIME = 8192


@dataclass(frozen=True)
class LabelNoise:
    """A value for each image. One whose class the head doesn't know has the margin NaN and the chance 0."""

    margin: Floats  # log-odds of the label against its rival
    rival: Integers  # the strongest other class
    chance: Floats  # that the label is wrong. The sum estimates how many are

    @property
    def cut(self) -> float:
        """Suspects have a margin below this. They are as many as the labels that lose and are worth a look."""
        losing = self.margin < 0
        count = int((self.chance[losing] >= WORTH_A_LOOK).sum())
        return float(np.append(np.sort(self.margin[losing]), 0)[count])

    @property
    def suspect(self) -> Mask:
        below: Mask = self.margin < self.cut
        return below


def estimate(logits: Floats, labels: Integers, counts: Integers | None = None) -> LabelNoise:
    """From held-out logits (n, classes) that assume equal class shares. `counts` are the head's training images."""
    counts = np.bincount(labels, minlength=logits.shape[1]) if counts is None else counts
    margin, rival = margins(logits, labels, counts)
    chance, rows = np.zeros(len(labels)), np.flatnonzero(np.isfinite(margin))
    if len(rows):
        sample = np.random.default_rng(0).permutation(rows)[: max(FEWEST_FITTED, FITTED_CELLS // len(counts))]
        parameters = _fit(_Mixture(logits[sample], labels[sample], counts))
        for block in np.split(rows, range(ROWS_AT_A_TIME, len(rows), ROWS_AT_A_TIME)):
            right, wrong, _ = _Mixture(logits[block], labels[block], counts).at(parameters)
            chance[block] = wrong / (right + wrong)
    return LabelNoise(margin, rival, chance)


def margins(logits: Floats, labels: Integers, counts: Integers) -> tuple[Floats, Integers]:
    """Margins and rivals. One is negative only if the rival wins under equal shares too, so rarity never accuses."""
    (equal, equal_rival), (leaning, rival) = (_against_rival(each, labels) for each in (logits, logits + _lean(counts)))
    return np.where(equal >= 0, equal, leaning), np.where(equal >= 0, equal_rival, rival)


def _lean(counts: Integers) -> Floats:
    return ((1 - RANKING_STRENGTH) * log_prior(counts)).astype(np.float32)


def _against_rival(logits: Floats, labels: Integers) -> tuple[Floats, Integers]:
    rows, others = np.arange(len(labels)), logits.copy()
    own = logits[rows, labels]
    others[rows, labels] = -np.inf
    known = np.where(own > ABSENT / 2, own, np.nan)
    return known - others.max(axis=1, initial=ABSENT), others.argmax(axis=1)


class _Mixture:
    """The module's formula, for some images."""

    def __init__(self, logits: Floats, labels: Integers, counts: Integers) -> None:
        by_class = np.ascontiguousarray((logits + log_prior(counts)).T, np.float64)
        self.gaps = np.maximum(by_class - by_class.max(axis=0), -WIDEST)
        images = np.arange(len(labels))
        self.own, self.top = (labels, images), (by_class.argmax(axis=0), images)
        self.slips = softmax(_lean(counts).astype(np.float64))  # where a label lands at random
        self.choice = np.clip((1 / np.square(self.slips).sum() - 2) / 4, 0, 1)  # 0 for two classes, 1 from six

    def at(self, parameters: Floats) -> tuple[Floats, Floats, float]:
        """The probabilities of each label arising rightly and wrongly, and the mean of e."""
        log_scale, log_odds, lookalike_share, steepness = parameters
        steepness *= STEEPEST * self.choice
        p = np.exp(self.gaps * np.exp(log_scale))
        p[self.top] = 0
        others = p.sum(axis=0)  # so that 1 - max p doesn't round to 0
        p[self.top] = 1
        p /= 1 + others
        rest = 1 - p
        rest[self.top] = others / (1 + others)
        e = expit(log_odds + steepness * (np.log(rest[self.top]) - np.log(TYPICAL_DOUBT)))
        own, p[self.own] = p[self.own], 0
        lookalike = own * (p / rest).sum(axis=0)
        slip = self.slips[self.own[0]] * (1 / (1 - self.slips) @ p)
        return (1 - e) * own, e * (lookalike_share * lookalike + (1 - lookalike_share) * slip), float(e.mean())


def _fit(mixture: _Mixture) -> Floats:
    def loss(parameters: Floats) -> float:
        right, wrong, rate = mixture.at(parameters)
        prior = PRIOR_WRONG * np.log(rate) + PRIOR_RIGHT * np.log1p(-rate) - parameters[0] ** 2 / 2
        return float(-np.log(right + wrong).sum() - prior)

    bounds = [(-2, 2), (-12, 2), (0.05, 0.95), (0, 1)]
    best: Floats = minimize(loss, [0, -3, 0.5, 0.5], bounds=bounds, options={"ftol": 1e-7}).x
    return best
