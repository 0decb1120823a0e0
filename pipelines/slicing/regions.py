"""Regions of an embedding where a run is weak: found among half of the images, and confirmed on the other half.

A region is what lies beyond a border in one direction. Directions start at mistakes, and then turn toward images that
stand apart together, without regard to which are wrong. So a region is a kind of picture, and not a heap of hard ones.
"""

import numpy as np
import polars as pl

from workbench.arrays import Floats, Integers, Mask
from workbench.pipelines.slicing.candidates import Candidate, bar, tail_shares
from workbench.pipelines.slicing.conditions import SMALLEST, Column, Condition
from workbench.pipelines.slicing.evidence import Outcomes, log_likelihood_ratio

FEWEST_IMAGES = 50
DIMENSIONS = 32  # principal components in which directions are sought
FINE_DIMENSIONS = 128  # those in which they are then refined, with at least ten images for each
SAMPLE = 10_000  # images, at most, that the components and directions are fitted to
SEEDS = 48  # mistakes in each half that a direction starts at
STEPS = 12
APART = 2.0  # standard deviations beyond which an image pulls a direction
ALIKE = 0.7  # the cosine above which two directions count as one
NOMINEES = 4  # regions from each half that are put to the test


def confirmed(vectors: Floats, outcomes: Outcomes) -> tuple[list[tuple[Candidate, float]], int]:
    """The weak regions, each with its evidence on the half that didn't find it, and how many were put to that test."""
    if outcomes.totals[0] < FEWEST_IMAGES:
        return [], 0
    random = np.random.default_rng(0)
    sample = random.permutation(np.flatnonzero(outcomes.counted))[:SAMPLE]
    points = _whitened(vectors, outcomes.labels, sample)
    first_half = _first_half(outcomes, random)
    found, tried = [], 0
    for half in (first_half, ~first_half):
        finding, confirming = outcomes.among(half), outcomes.among(~half)
        for place, condition in enumerate(_nominees(points, sample, finding, random)):
            # The first has half of its half's part of the level, the second a quarter, and so on.
            region = Candidate("region", (condition,), bar(2 * 2 ** (place + 1)))
            if (evidence := confirming.evidence(region.members)) >= region.bar:
                found.append((region, evidence))
            tried += 1
    return found, tried


def _whitened(vectors: Floats, labels: Integers, sample: Integers) -> Floats:
    """The main components, each of variance 1, without the directions that tell classes apart.

    Those are taken from all images alike. Subtracting each one's class mean would make a region of the mislabelled.
    """
    mean = vectors[sample].mean(axis=0)
    centred = vectors[sample] - mean
    order = np.argsort(labels[sample])
    _, starts, sizes = np.unique(labels[sample][order], return_index=True, return_counts=True)
    between = np.stack([part.sum(axis=0) for part in np.split(centred[order], starts[1:])]) / np.sqrt(sizes)[:, None]
    by_class = np.linalg.svd(between, full_matrices=False)[2][: min(len(sizes) - 1, vectors.shape[1] // 4)]
    rest = np.eye(vectors.shape[1]) - by_class.T @ by_class
    variances, axes = np.linalg.eigh(rest @ (centred.T @ centred / len(sample)) @ rest)
    kept = np.flatnonzero(variances > 1e-6 * variances[-1] + 1e-12)[::-1][
        : max(DIMENSIONS, min(FINE_DIMENSIONS, len(sample) // 10))
    ]
    transform = (axes[:, kept] / np.sqrt(variances[kept])).astype(np.float32)
    return np.asarray(vectors @ transform - mean @ transform)


def _first_half(outcomes: Outcomes, random: np.random.Generator) -> Mask:
    """Every other unit, in a random order."""
    _, units = np.unique(outcomes.units, return_inverse=True)
    return np.asarray(random.permutation(units.max() + 1)[units] % 2 == 0)


def _nominees(points: Floats, sample: Integers, finding: Outcomes, random: np.random.Generator) -> list[Condition]:
    """The weakest regions by the images that `finding` counts, the weakest first."""
    seeds = random.permutation(np.flatnonzero(finding.wrong & finding.counted))[:SEEDS]
    if not len(seeds) or not points.shape[1] or finding.totals[0] < 2 * SMALLEST:
        return []
    toward_mistakes = (finding.tallies[1] - finding.tallies[2]).astype(np.float32) @ points
    rough = _grown(np.vstack([points[seeds], toward_mistakes])[:, :DIMENSIONS], points[sample, :DIMENSIONS])
    directions = _grown(np.pad(rough, ((0, 0), (0, points.shape[1] - rough.shape[1]))), points[sample])
    tallies, judged = finding.tallies[:, finding.counted], points[finding.counted]
    sizes = (tail_shares(len(judged)) * len(judged)).astype(int).clip(1)
    tails = (tallies[:, np.argsort(-(judged @ each))].cumsum(axis=1)[:, sizes - 1] for each in directions)
    scores = [log_likelihood_ratio(each, finding.totals).max() for each in tails]
    chosen: list[Floats] = []
    for direction in directions[np.argsort(-np.array(scores), kind="stable")]:
        if len(chosen) < NOMINEES and all(direction @ other < ALIKE for other in chosen):
            chosen.append(direction)
    regions = []
    for direction in chosen:
        numbers, codes = np.unique((points @ direction).astype(float), return_inverse=True)
        column = Column("region", "region", codes, pl.Series(numbers), numbers)
        regions.append(Condition(column, len(numbers) // 2, len(numbers)).fitted(finding))
    return regions


def _grown(directions: Floats, points: Floats) -> Floats:
    """Unit directions (seeds, d), each turned repeatedly toward the mean of the points that lie far out along it."""
    for _ in range(STEPS):
        directions = _unit(directions)
        directions = 1e-3 * directions + (directions @ points.T > APART).astype(np.float32) @ points
    return _unit(directions)


def _unit(rows: Floats) -> Floats:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12))
