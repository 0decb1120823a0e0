"""Signs of wrong labels: the audit's suspects for each class, and images in the middle of a class that looks alike."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from workbench.analysis.diagnosis.discriminant import Discriminant
from workbench.arrays import Floats, Integers, Mask
from workbench.heads import label_noise

FEWEST_TRUSTED = 5  # a class with fewer undoubted images keeps all of its own


@dataclass(frozen=True)
class SuspectCount:
    """The suspects on one side of a class: those with its label, or those of other labels that look like it."""

    count: int
    typical: int  # those that look as much like their suggested class as three quarters of its own images do
    among: int  # the images with its label, or those that look like it
    other: str  # the class that most of them involve
    separation: float  # of that class and this one, in standard deviations


@dataclass(frozen=True)
class Intruders:
    """The images of one label in the core of another class: the half of its images that look least like that label.

    Overlap thins out toward the core, and goes both ways. Labels that were flipped one way do neither.
    """

    count: int
    core: int  # the other class's own images there
    share: float  # of the label's images that are of the other class, if as many lie outside the core as of its own
    separation: float  # of the two, in standard deviations


def cleaned_logits(head: Discriminant) -> Floats:
    """A head learns systematic mistakes, so it is fitted again without the images whose label it doubts."""
    everything = np.ones((len(head.fold_numbers), len(head.labels)), bool)
    agrees = head.out_of_fold(everything).argmax(axis=1) == head.labels
    scarce = np.bincount(head.labels, agrees) < FEWEST_TRUSTED
    return head.out_of_fold(everything & (agrees | scarce[head.labels]))


def count(
    logits: Floats, labels: Integers, cleared: Mask, classes: list[str], wanted: list[str]
) -> dict[tuple[str, str], SuspectCount]:
    """By class and by the figure that its suspects lower, recall or precision. Logits assume equal class shares.

    The `cleared` images are those that the run gets right, which explain none of its errors.
    """
    noise = label_noise.estimate(logits, labels)
    suspect, called = noise.suspect & ~cleared, logits.argmax(axis=1)
    typical, found = _typical(logits, labels, called), {}
    for name in wanted:
        own = classes.index(name)
        for figure, side, other, among in (
            ("recall", labels, noise.rival, labels),
            ("precision", noise.rival, labels, np.where(suspect, noise.rival, called)),
        ):
            if (here := suspect & (side == own)).any():
                main = int(np.bincount(other[here]).argmax())
                n, deep, total = (int(each.sum()) for each in (here, here & typical, among == own))
                separation = _separation(logits, labels, own, main)
                found[name, figure] = SuspectCount(n, deep, total, classes[main], separation)
    return found


def intruders(
    logits: Floats, labels: Integers, classes: list[str], pairs: Iterable[tuple[str, str]]
) -> dict[tuple[str, str], Intruders]:
    """By label and other class, for both orders of each pair. Logits assume equal class shares."""
    found = {}
    for name, other in {ordered for pair in pairs if set(pair) <= set(classes) for ordered in (pair, pair[::-1])}:
        a, b = classes.index(name), classes.index(other)
        own, theirs = (logits[labels == label, b] - logits[labels == label, a] for label in (a, b))
        if len(own) and (theirs > 0).any():
            border = np.median(theirs[theirs > 0])
            inside, core = own >= border, theirs >= border
            share, separation = float(inside.mean() / core.mean()), _separation(logits, labels, a, b)
            found[name, other] = Intruders(int(inside.sum()), int(core.sum()), share, separation)
    return found


def _typical(logits: Floats, labels: Integers, called: Integers) -> Mask:
    """A hard image lies near the border. One with a wrong label lies anywhere among its true class."""
    second, first = np.partition(logits, -2, axis=1)[:, -2:].T
    depth, usual = first - second, np.full(logits.shape[1], np.inf)
    for label in np.unique(labels[called == labels]):
        usual[label] = np.quantile(depth[(called == label) & (labels == label)], 0.25)
    typical: Mask = depth >= usual[called]
    return typical


def _separation(logits: Floats, labels: Integers, a: int, b: int) -> float:
    """The distance between the two groups that the head sees among the images of both labels.

    The halves of one normal distribution are 2.65 apart.
    """
    pair = logits[np.isin(labels, (a, b))]
    scores = (pair[:, a] - pair[:, b])[np.isin(pair.argmax(axis=1), (a, b))]
    high, low = scores[scores > 0], scores[scores <= 0]
    if min(len(high), len(low)) < 2:
        return 0.0
    return float((high.mean() - low.mean()) / np.sqrt((high.var(ddof=1) + low.var(ddof=1)) / 2 + 1e-12))
