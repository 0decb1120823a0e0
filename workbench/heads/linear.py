"""L2 logistic regression, with the penalty chosen on validation and then refitted on everything."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from workbench.arrays import Floats, Integers, Mask
from workbench.heads.matrix import Examples, Fitted, Head, balanced_loss, effective_count, require_valid_c
from workbench.heads.solver import Solution, Solver
from workbench.sampling.remedies import ABSENT, Remedy, log_prior

# scikit-learn's C, for vectors of unit length. The search climbs until validation stops improving.
GRID = (0.1, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0, 3000.0, 10_000.0)
UNCHOSEN_C = 100.0  # for data too small to validate on
ONE_FOLD_FROM = 2 * 10**6  # images × classes. From here on, one fold holds enough images to choose on
FINAL_TOLERANCE, SEARCH_TOLERANCE = 2e-5, 1e-3


@dataclass(frozen=True)
class Search:
    """How C is chosen: by the loss at the best of some temperatures, plus a pull toward the grid's start, in nats."""

    grid: Sequence[float] = GRID
    sharpenings: Sequence[float] = (1.0,)
    pull: float = 0.0

    def cost(self, logits: Floats, labels: Integers, cells: Integers, c: float) -> float:
        loss = min(balanced_loss(factor * logits, labels, cells) for factor in self.sharpenings)
        return effective_count(cells) * loss + self.pull * math.log(c / self.grid[0]) ** 2


USUAL = Search()


@dataclass(frozen=True)
class _Choice:
    c: float
    loss: float
    heads: list[Head]  # one per fold, with balanced logits
    state: Tensor
    converged: bool


class Problem:
    """Logistic regressions on one set of examples."""

    def __init__(self, examples: Examples, device: torch.device) -> None:
        self.examples = examples
        self.views, _, width = examples.vectors.shape
        labels = np.tile(examples.labels, self.views)
        vectors = examples.vectors.reshape(-1, width)
        self.scales = examples.scales() if len(examples.parts) > 1 else None
        vectors = vectors if self.scales is None else vectors * self.scales
        anchors = None if examples.anchors is None else np.tile(examples.anchors, (self.views, 1))
        self.solver = Solver(vectors, labels, examples.class_count, device, anchors)

    def solve(
        self, weights: Sequence[Floats], cs: Sequence[float], start: Tensor | None, tolerance: float
    ) -> tuple[list[Head], Solution]:
        """One head for each row of image weights. Its logits are corrected to assume equal class shares."""
        # For two classes scikit-learn penalises one vector, the difference of our two.
        penalties = (2 if self.examples.class_count == 2 else 1) / np.array(cs)
        solution = self.solver.solve(np.tile(np.array(weights), self.views), penalties, start, tolerance)
        matrices = solution.weight if self.scales is None else solution.weight * self.scales
        if self.examples.anchors is not None:
            return list(map(Head, matrices, solution.bias)), solution
        heads = []
        for weight, bias, row in zip(matrices, solution.bias, weights, strict=True):
            mass = np.bincount(self.examples.labels, row, self.examples.class_count)
            head = Head(weight * (mass > 0)[:, None], bias * (mass > 0))
            heads.append(head.shifted(np.where(mass > 0, -log_prior(mass), ABSENT)))
        return heads, solution

    def weights(self, remedy: Remedy, trains: Mask | None = None, without_fold: int | None = None) -> Floats:
        """Each image's weight, averaging 1 over those that train, like scikit-learn's balanced class weights."""
        used = np.ones(len(self.examples.labels), bool) if trains is None else trains
        if without_fold is not None:
            used = used & (self.examples.folds != without_fold)
        weights = self.examples.emphasis(remedy, used)
        scaled: Floats = (weights * used.sum() / weights.sum()).astype(self.examples.vectors.dtype)
        return scaled


def fit(
    examples: Examples, remedies: Sequence[Remedy], c: float | None, device: torch.device, search: Search = USUAL
) -> list[Fitted]:
    """One result per remedy. Remedies that weigh the images alike differ only in the bias, and share their fit.

    A full-batch fit has nothing to sample, so balanced-sampling is its expectation, inverse. And the bias is not
    penalised, so it absorbs the shift of balanced-softmax, which leaves exactly post-hoc.
    """
    require_valid_c(c)
    problem = Problem(examples, device)
    distinct = list({remedy.emphasis: remedy for remedy in remedies}.values())
    unit = 1 / (float(np.square(examples.vectors[0, :1000]).sum(axis=1).mean()) or 1)
    unit = 1 if abs(unit - 1) < 1e-3 else unit
    choices: list[_Choice | None] = [None] * len(distinct)
    start = None
    if examples.fold_numbers:
        grid = [[value * unit for value in search.grid] if c is None else [c]] * len(distinct)
        if c is None and len(examples.fold_numbers) > 1 and len(examples.labels) * examples.class_count > ONE_FOLD_FROM:
            first_fold = examples.holding_out(examples.folds == examples.fold_numbers[0])
            grid = [[choice.c] for choice in _choose(problem, first_fold, distinct, grid, search)]
        choices = list(_choose(problem, examples, distinct, grid, search))
        start = torch.stack([choice.state.mean(dim=0) for choice in choices if choice])
    chosen = [choice.c if choice else c or UNCHOSEN_C * unit for choice in choices]
    heads, solution = problem.solve([problem.weights(remedy) for remedy in distinct], chosen, start, FINAL_TOLERANCE)

    def assuming(head: Head, remedy: Remedy, counts: Integers) -> Head:
        return head.shifted(log_prior(remedy.prior(counts)))

    results, counts = [], examples.counts()
    for remedy in remedies:
        i = [other.emphasis for other in distinct].index(remedy.emphasis)
        logits = None
        if choice := choices[i]:
            folds = zip(choice.heads, examples.fold_numbers, strict=True)
            logits = examples.out_of_fold([assuming(head, remedy, examples.counts(fold)) for head, fold in folds])
        head, converged = assuming(heads[i], remedy, counts), solution.converged[i] and (not choice or choice.converged)
        findings = {"C": chosen[i]} | ({} if converged else {"converged": False})
        results.append(Fitted(head, counts, remedy.prior(counts), logits, findings))
    return results


def _choose(
    problem: Problem, examples: Examples, remedies: list[Remedy], grids: list[list[float]], search: Search
) -> list[_Choice]:
    """Each fold starts from its own last solution only, so it never learns of the images that it holds out."""
    folds, held = examples.fold_numbers, examples.held_out
    weights = [[problem.weights(remedy, without_fold=fold) for fold in folds] for remedy in remedies]
    best: dict[int, _Choice] = {}
    climbing = list(range(len(remedies)))
    for cs in zip(*grids, strict=True):
        start = torch.cat([best[i].state for i in climbing]) if best else None
        rows = [row for i in climbing for row in weights[i]]
        heads, solution = problem.solve(rows, [cs[i] for i in climbing for _ in folds], start, SEARCH_TOLERANCE)
        for place, i in enumerate(list(climbing)):
            own = slice(place * len(folds), (place + 1) * len(folds))
            loss = search.cost(examples.out_of_fold(heads[own]), examples.labels[held], examples.cells[held], cs[i])
            if i in best and loss >= best[i].loss:
                climbing.remove(i)
            else:
                best[i] = _Choice(cs[i], loss, heads[own], solution.state[own], all(solution.converged[own]))
        if not climbing:
            break
    return [best[i] for i in range(len(remedies))]
