"""Junk planted in small sets of photos: how much of it the audit calls unfamiliar, and how much of the rest."""

import numpy as np

from benchmarks import small_sets
from benchmarks.label_suspects import JOINED, labelled
from workbench.audit import outliers

IMAGES, JUNK_SHARE, RARE_SHARE, SEEDS = 1000, 0.03, 0.02, range(1, 6)
JUNK_FROM = {"clothing": "photos", "solar": "photos", "photos": "clothing"}


def run(bench):
    ws = small_sets.bench_workspace(bench)
    for encoder in (JOINED, "clip-b32"):
        sets = {name: labelled(ws, name, encoder) for name in small_sets.SETS}
        for name, source in JUNK_FROM.items():
            found = {}
            for kind in ("scattered", "clump", "clump_in_one_class"):
                trials = [trial(*sets[name], *sets[source], kind, np.random.default_rng(seed)) for seed in SEEDS]
                found[kind] = float(np.mean([flagged[-junk:].mean() for flagged, junk, _ in trials]))
            clean = [trial(*sets[name], *sets[source], "none", np.random.default_rng(seed)) for seed in SEEDS]
            flagged, _, rare = (np.hstack(column) for column in zip(*clean, strict=True))
            of_rare = float(flagged[rare].mean()) if rare.any() else ""
            bench.row(data=name, encoder=encoder, **found, listed_without_junk=flagged.mean(), of_rare_classes=of_rare)


def trial(x, labels, junk_x, junk_labels, kind, random):
    """Who is flagged, the number of junk images, which come last, and who is of a rare class. A clump is one class."""
    rows, junk = random.permutation(len(x))[:IMAGES], random.permutation(len(junk_x))
    if kind.startswith("clump"):
        junk = junk[junk_labels[junk] == random.choice(junk_labels)]
    junk = junk[: 0 if kind == "none" else round(JUNK_SHARE * len(rows))]
    places = [np.bincount(labels[rows]).argmax()] if kind == "clump_in_one_class" else labels[rows]
    filed = np.r_[labels[rows], random.choice(places, len(junk))]
    flagged = outliers.strangeness(np.r_[x[rows], junk_x[junk]], filed) > outliers.FAR
    return flagged, len(junk), np.bincount(filed)[filed] <= RARE_SHARE * len(filed)
