"""What each template is worth, alone and in ensembles."""

import math
from collections.abc import Iterable

import numpy as np
import polars as pl

from workbench.arrays import Floats, Integers, Mask
from workbench.store.prompts import Prompts

EXHAUSTIVE_UP_TO = 10  # templates, which have 1,023 subsets
SAMPLED_LOGITS = 5 * 10**8  # ensembles × classes × images, when there are more
GREEDY_STEPS = 16
_BLOCK, _KEPT_COSINES = 2**18, 2**27  # numbers at a time, and in memory


class EnsembleScorer:
    """Scores ensembles on one set of images. An ensemble's logit is a sum of cosines that are computed once."""

    def __init__(self, prompt_vectors: Floats, vectors: Floats, labels: Integers) -> None:
        """`prompt_vectors` is (templates, classes, d) and `vectors` is (images, d), all of unit length."""
        self.prompt_vectors, self.vectors, self.labels = prompt_vectors, vectors, labels
        templates, classes, _ = prompt_vectors.shape
        self.support = np.bincount(labels, minlength=classes)
        by_class = prompt_vectors.transpose(1, 0, 2)
        self.overlaps = by_class @ by_class.transpose(0, 2, 1)  # (classes, templates, templates)
        self.kept = list(self._cosines()) if templates * classes * len(labels) <= _KEPT_COSINES else None

    def correct(self, members: Mask) -> Integers:
        """The right answers per class (ensembles, classes) for membership masks (ensembles, templates)."""
        chosen = members.astype(np.float32)
        # (classes, ensembles, templates): each template's share in the class's normalised mean
        shares = chosen / np.sqrt(((chosen @ self.overlaps) * chosen).sum(axis=2, keepdims=True))
        counts = np.zeros((len(members), len(shares)), np.int64)
        for labels, cosines in self.kept or self._cosines():
            rows = max(1, _BLOCK // len(labels))
            for first in range(0, len(members), rows):
                group = slice(first, first + rows)
                counts[group] += self._correct(shares[:, group], cosines, labels)
        return counts

    def accuracy(self, correct: Integers) -> Floats:
        shares: Floats = correct.sum(axis=1) / self.support.sum()
        return shares

    def balanced_accuracy(self, correct: Integers) -> Floats:
        shares: Floats = (correct[:, self.support > 0] / self.support[self.support > 0]).mean(axis=1)
        return shares

    def _cosines(self) -> Iterable[tuple[Integers, Floats]]:
        """Blocks of labels, in order, and their images' cosines (classes, templates, images)."""
        templates, classes, width = self.prompt_vectors.shape
        flat = self.prompt_vectors.transpose(1, 0, 2).reshape(-1, width)
        order, size = np.argsort(self.labels, kind="stable"), max(64, min(2048, 2**24 // len(flat)))
        for first in range(0, len(order), size):
            rows = order[first : first + size]
            yield self.labels[rows], (flat @ self.vectors[rows].T).reshape(classes, templates, -1)

    @staticmethod
    def _correct(shares: Floats, cosines: Floats, labels: Integers) -> Integers:
        present, starts = np.unique(labels, return_index=True)
        spans = [slice(*ends) for ends in zip(starts, [*starts[1:], len(labels)], strict=True)]
        own = np.concatenate([shares[c] @ cosines[c, :, span] for c, span in zip(present, spans, strict=True)], axis=1)
        # A class can only win an image if its best template, at its largest total share, beats the label's worst logit.
        totals = shares.sum(axis=2)
        best = cosines.max(axis=1)
        reach = np.maximum(best * totals.max(axis=1, keepdims=True), best * totals.min(axis=1, keepdims=True))
        rivals = reach >= own.min(axis=0) - 1e-6
        rivals[labels, np.arange(len(labels))] = False
        own = np.ascontiguousarray(own.T)
        top = np.full_like(own, -np.inf)
        for c in np.flatnonzero(rivals.any(axis=1)):
            at = np.flatnonzero(rivals[c])
            top[at] = np.maximum(top[at], cosines[c][:, at].T @ shares[c].T)
        counts = np.zeros(shares.shape[1::-1], np.int64)
        counts[:, present] = np.add.reduceat(own > top, starts, axis=0, dtype=np.int64).T
        return counts


def all_subsets(templates: int) -> Mask:
    """Every non-empty subset. Row i holds the templates at the set bits of i + 1."""
    subsets: Mask = (np.arange(1, 2**templates)[:, None] >> np.arange(templates)) & 1 == 1
    return subsets


def analyse(prompts: Prompts, train: EnsembleScorer, test: EnsembleScorer) -> dict[str, pl.DataFrame]:
    """The rows of the prompt tables. Contributions and selection use `train` alone."""
    names, size = np.array(prompts.templates, dtype=object), len(prompts.templates)
    chance = 1 / (train.support > 0).sum()
    exhaustive = size <= EXHAUSTIVE_UP_TO

    def on_test(members: Mask) -> dict[str, Floats]:
        correct = test.correct(members)
        return {"accuracy": test.accuracy(correct), "balanced_accuracy": test.balanced_accuracy(correct)}

    members, values, contributions = (_exact_shapley if exhaustive else _sampled_shapley)(train, size, chance)
    order, steps, gains = _greedy(train, size)
    alone = [
        pl.DataFrame(
            {
                "template": np.repeat(names, len(prompts.classes)).tolist(),
                "class": list(prompts.classes) * size,
                "split": split,
                "support": np.tile(scorer.support, size),
                "correct": scorer.correct(np.eye(size, dtype=bool)).ravel(),
            }
        )
        for split, scorer in (("train", train), ("test", test))
    ]
    subsets = {"templates": [names[row].tolist() for row in members], "size": members.sum(axis=1)}
    greedy = {"template": names[order].tolist(), "chosen": np.arange(len(order)) <= gains.argmax()}
    return {
        "template_scores": pl.concat(alone),
        "ensemble_scores": pl.DataFrame(subsets | {"train_balanced_accuracy": values} | on_test(members)),
        "template_contributions": pl.DataFrame({"template": names.tolist(), "contribution": contributions}),
        "greedy_ensembles": pl.DataFrame(greedy | {"train_balanced_accuracy": gains} | on_test(steps)).with_row_index(
            "step", offset=1
        ),
    }


def _exact_shapley(scorer: EnsembleScorer, size: int, chance: float) -> tuple[Mask, Floats, Floats]:
    members = all_subsets(size)
    value = np.concatenate([[chance], scorer.balanced_accuracy(scorer.correct(members))])
    weight = np.array([1 / (size * math.comb(size - 1, n - 1)) for n in members.sum(axis=1)])
    subset = np.arange(1, 2**size)
    gains = [(weight * (value[subset] - value[subset & ~(1 << t)])).sum() for t in range(size)]
    return members, value[1:], np.array(gains)


def _sampled_shapley(scorer: EnsembleScorer, size: int, chance: float) -> tuple[Mask, Floats, Floats]:
    """Gains along random orders. Each template's large gain as the first is known exactly, so it isn't sampled."""
    rounds = int(np.clip(SAMPLED_LOGITS // (size * len(scorer.support) * len(scorer.labels)), 4, 64))
    places = np.random.default_rng(0).permuted(np.tile(np.arange(size), (rounds, 1)), axis=1)
    prefixes = (places[:, None, :] <= np.arange(size)[None, :, None]).reshape(-1, size)
    members, inverse = np.unique(np.concatenate([np.eye(size, dtype=bool), prefixes]), axis=0, return_inverse=True)
    values = scorer.balanced_accuracy(scorer.correct(members))
    alone, along = values[inverse[:size]], values[inverse[size:]].reshape(rounds, size)
    steps = np.diff(along, axis=1, prepend=along[:, :1])
    # Each template is equally likely at each place, so a place's mean gain is shared out evenly at the end.
    later = np.take_along_axis(steps - steps.mean(axis=0), places, axis=1).mean(axis=0)
    gains = (alone - chance) / size + later
    return members, values, gains + (along[0, -1] - chance - gains.sum()) / size


def _greedy(scorer: EnsembleScorer, size: int) -> tuple[list[int], Mask, Floats]:
    """The templates in the order taken, the ensemble after each step, and its score."""
    order: list[int] = []
    steps, scores = [np.zeros(size, bool)], []
    for _ in range(min(size, GREEDY_STEPS)):
        left = np.flatnonzero(~steps[-1])
        candidates = steps[-1] | np.eye(size, dtype=bool)[left]
        values = scorer.balanced_accuracy(scorer.correct(candidates))
        order.append(int(left[values.argmax()]))
        steps.append(candidates[values.argmax()])
        scores.append(values.max())
    return order, np.array(steps[1:]), np.array(scores)
