"""Label suspects and the estimate of wrong labels on small sets of photos, beside cleanlab."""

import numpy as np
import torch
from scipy.special import softmax

from benchmarks import small_sets
from workbench.audit import label_errors
from workbench.heads import linear
from workbench.heads.matrix import Examples
from workbench.sampling import remedies, validation

CPU = torch.device("cpu")
JOINED = "clip-b32+dinov2-s"
IMAGES, WRONG_SHARE, SEEDS = 1000, 0.05, (1, 2, 3)


def run(bench):
    ws = small_sets.bench_workspace(bench)
    for name in small_sets.SETS:
        x, truth = labelled(ws, name, JOINED)
        for share in (0, WRONG_SHARE):
            trials = []
            for random in map(np.random.default_rng, SEEDS):
                rows, count = random.permutation(len(x))[:IMAGES], truth.max() + 1
                other = (truth[rows] + random.integers(1, count, len(rows))) % count
                labels = np.where(random.random(len(rows)) < share, other, truth[rows])
                trials.append(compared(x[rows], labels, truth[rows]))
            bench.row(data=name, **{key: float(np.mean([trial[key] for trial in trials])) for key in trials[0]})


def labelled(ws, name, encoder):
    """The vectors and class positions of all images of real classes."""
    parts = [ws.features(name, encoder, split) for split in ("train", "test")]
    x, labels = (np.concatenate([getattr(part, column) for part in parts]) for column in ("vectors", "labels"))
    real = ~np.isin(labels, small_sets.NO_CLASSES)
    return x[real], np.unique(labels[real], return_inverse=True)[1]


def compared(x, labels, truth, scored=slice(None)):
    """Each default list's F1. cleanlab gets the out-of-fold probabilities of the same tuned head on the same folds."""
    from cleanlab.filter import find_label_issues

    folds = validation.folds(labels, np.arange(len(x)), np.zeros(len(x), bool), 0, holdout=False)
    data = Examples(x[None], labels, folds, int(labels.max()) + 1)
    found, wrong = label_errors.judge(data, x[:0], labels[:0], CPU), (labels != truth)[scored]
    ours, theirs = (found.margin < label_errors.cut(found))[scored], np.zeros(len(x), bool)
    [plain], held = linear.fit(data, [remedies.named("none")], None, CPU), data.held_out
    theirs[held] = find_label_issues(labels[held], softmax(plain.validation_logits, axis=1), n_jobs=1)

    def f1(listed):
        return float(2 * (listed & wrong).sum() / max(1, listed.sum() + wrong.sum()))

    return {
        "images": len(wrong),
        "wrong": int(wrong.sum()),
        "estimate": round(found.chance[scored].sum()),
        "listed": int(ours.sum()),
        "F1": f1(ours),
        "cleanlab_listed": int(theirs[scored].sum()),
        "cleanlab_F1": f1(theirs[scored]),
    }
