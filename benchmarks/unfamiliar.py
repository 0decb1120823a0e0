"""How much junk is marked unfamiliar, at how many false alarms, and what that costs `predict`."""

import time

import numpy as np

from benchmarks import small_sets
from workbench.analysis import familiarity
from workbench.pipelines.inference import classifier
from workbench.sampling import cross_validation, thinning
from workbench.store import vectors

ENCODERS = ("clip-b32+dinov2-s", "dinov2-s", "clip-b32", "resnet18")
TRIALS = 10
JUNK_PER_SET = 150
NEW_PER_CLASS = 100
# Data set, and the training images of its largest and smallest class. A class gives at most two thirds of its own.
CASES = (
    ("clothing", 3, 3),
    ("clothing", 100, 4),
    ("clothing", 700, 15),
    ("photos", 5, 5),
    ("photos", 70, 5),
    ("solar", 400, 15),
    ("solar", 1200, 60),
)


def run(bench):
    ws = small_sets.bench_workspace(bench)
    ws.embed(ws.add(bench.data / "cifar10", name="junk", limit=JUNK_PER_SET).name, encoder=ENCODERS)
    for encoder in ENCODERS:
        sets = {name: labelled(ws, name, encoder) for name in (*small_sets.SETS, "junk")}
        for name, most, fewest in CASES:
            if bench.wants(f"{encoder} {name}"):
                junk = np.vstack([found[:JUNK_PER_SET] for other, (found, *_) in sets.items() if other != name])
                trials = np.array([trial(*sets[name], junk, most, fewest, seed) for seed in range(TRIALS)])
                images, caught, alarms, common, rare = trials.mean(axis=0) * [1, 100, 100, 100, 100]
                bench.row(
                    encoder=encoder,
                    data=name,
                    training_images=round(images),
                    junk_caught=f"{caught:.1f}",
                    false_alarms=f"{alarms:.1f}",
                    in_common_classes=f"{common:.1f}",
                    in_rare_classes=f"{rare:.1f}",
                )
    if bench.wants("time"):
        model = classifier.load(ws.store, ws.fit("clothing", encoder=ENCODERS[0], C=1).name)
        started = time.process_time()
        bench.row(reference_vectors=len(model.reference.vectors), cpu_seconds=time.process_time() - started)


def labelled(ws, name, encoder):
    """The vectors, class positions and units of the real classes' images, shuffled."""
    with ws.store.read() as reader:
        pool = cross_validation.labelled(reader, name)
        real = np.flatnonzero(~pool.images["label"].is_in(small_sets.NO_CLASSES).to_numpy())
        pool = pool.take(np.random.default_rng(0).permutation(real))
        [found] = vectors.load(reader, name, encoder, pool.images)
    return found, np.unique(pool.labels, return_inverse=True)[1], pool.images["unit"].to_numpy()


def trial(found, labels, units, junk, most, fewest, seed):
    """The training images, the share of junk caught, and the false alarms: in all, in common and in rare classes."""
    counts, rank = np.bincount(labels), thinning.shuffled_ranks(labels, seed)
    place = np.argsort(np.argsort(-counts))
    kept = np.minimum(np.geomspace(most, fewest, len(counts)).round()[place], counts * 2 // 3)[labels]
    train = np.flatnonzero(rank < kept)
    new = np.flatnonzero((rank < kept + NEW_PER_CLASS) & ~np.isin(units, units[train]))
    known = train[familiarity.sample(labels[train])]
    reference = familiarity.build(found[known], labels[known], units[known])
    alarms = familiarity.unfamiliar(reference.scores(found[new]))
    is_rare = place[labels[new]] >= len(counts) / 2
    caught = familiarity.unfamiliar(reference.scores(junk)).mean()
    return len(train), caught, alarms.mean(), alarms[~is_rare].mean(), alarms[is_rare].mean()
