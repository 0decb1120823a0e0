"""Heads, sweeps and prompt ensembles beside scikit-learn and a DataLoader loop.

10 classes are CIFAR-10's 50,000 CLIP vectors. For 100 and 1,000 classes, k-means splits each of its classes, and the
labels are those clusters: real vectors with made-up labels.
"""

import math
import warnings
from functools import partial
from itertools import product

import numpy as np
import torch
from scipy.special import logsumexp
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.measuring import Bench, seconds
from tests import synthetic
from workbench.analysis import ensembles
from workbench.features import encoders
from workbench.heads import LinearProbe, PromptHead
from workbench.heads.matrix import unit
from workbench.pipelines.fitting import prompts
from workbench.sampling import remedies, thinning

C = 10.0  # what validation chooses for CLIP on CIFAR-10
IMBALANCES = ("stairs", "longtail:10", "longtail:100", "step:50")
SEEDS = 5
PROMPT_EPOCHS = {10: 30, 100: 5, 1000: 2}


def objective(model, x, y) -> float:
    logits = (x @ model.coef_.T.astype(np.float32) + model.intercept_).astype(np.float64)
    loss = (logsumexp(logits, axis=1) - logits[np.arange(len(y)), y]).sum()
    return float(loss + np.square(model.coef_, dtype=np.float64).sum() / (2 * C))


def split_classes(x, y, x_test, y_test, parts):
    fine, fine_test = y * parts, y_test * parts
    for label in range(10 * (parts > 1)):
        clusters = KMeans(parts, n_init=1, max_iter=5, init="random", random_state=0).fit(x[y == label])
        fine[y == label] += clusters.labels_
        fine_test[y_test == label] += clusters.predict(x_test[y_test == label])
    return fine, fine_test


def linear(bench, x, y, classes) -> None:
    ours = LinearProbe(C=C, remedy="none")
    took = seconds(lambda: ours.fit(x, y), repeats=3 if classes == 10 else 1)
    for name, options in {"default": {}, "converged": {"tol": 1e-7, "max_iter": 5000}}.items():
        peer = LogisticRegression(C=C, **options)
        peer_took = seconds(partial(peer.fit, x, y))
        excess = objective(ours, x, y) / objective(peer, x, y) - 1
        report(bench, f"linear head, scikit-learn {name}", classes, took, peer_took, f"objective {excess:+.3%}")


def prompt_loop(x, y, start, epochs) -> np.ndarray:
    vectors, log_scale = torch.tensor(start, requires_grad=True), torch.tensor(math.log(100.0), requires_grad=True)
    loader = DataLoader(TensorDataset(torch.from_numpy(x), torch.from_numpy(y)), 256, shuffle=True)
    optimiser = torch.optim.AdamW([{"params": [vectors]}, {"params": [log_scale], "weight_decay": 0}], 1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs * len(loader))
    for _, (batch, labels) in ((epoch, item) for epoch in range(epochs) for item in loader):
        logits = log_scale.exp() * batch @ torch.nn.functional.normalize(vectors).T
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(logits, labels).backward()
        optimiser.step()
        schedule.step()
        log_scale.data.clamp_(max=math.log(100))
    return unit(vectors.detach().numpy())


def prompt(bench, x, y, x_test, y_test, start) -> None:
    epochs, learned = PROMPT_EPOCHS[len(start)], []
    ours = PromptHead(start, np.arange(len(start)), "none", epochs)
    prompt_loop(x[:256], y[:256], start, 1)
    took, peer = seconds(lambda: ours.fit(x, y)), seconds(lambda: learned.append(prompt_loop(x, y, start, epochs)))
    accuracies = (
        f"accuracy {ours.score(x_test, y_test):.4f} and {((x_test @ learned[0].T).argmax(1) == y_test).mean():.4f}"
    )
    report(bench, f"prompt head, {epochs} epochs, DataLoader loop", len(start), took, peer, accuracies)


def sweeps(bench, x, y, x_test, y_test, classes) -> None:
    """The peer fits the cells of one seed, or of fewer with many classes, and its time is scaled up to all."""
    ws, names = bench.empty(), [f"{i:04}" for i in range(classes)]
    synthetic.add_vectors(ws, "sweep", names, {"train": (x, y), "test": (x_test, y_test)})
    seeds = SEEDS if classes < 1000 else 1
    job = partial(ws.sweep, "sweep", encoder="resnet18", imbalance=IMBALANCES, repeats=seeds)
    took = seconds(partial(job, C=C))
    cells = list(product(IMBALANCES, remedies.REMEDIES.values()))
    sampled = cells if classes == 10 else cells[::8]

    def loop() -> None:
        for spec, remedy in sampled:
            rows = thinning.subset(spec, names, y, 0)
            weights = remedy.image_weights(np.bincount(y[rows], minlength=classes))[y[rows]]
            LogisticRegression(C=C).fit(x[rows], y[rows], weights / weights.mean()).decision_function(x_test)

    count = len(cells) * seeds
    peer = seconds(loop) * count / len(sampled)
    report(bench, f"sweep of {count} cells, scikit-learn loop", classes, took, peer, f"peer timed on {len(sampled)}")
    if classes == 10:
        report(bench, "the same, choosing C per cell", classes, seconds(job), peer, "the peer is still given C")


def report(bench, work, classes, took, peer, note) -> None:
    ratio = f"{peer / took:.1f}×" if peer else ""
    bench.row(work=work, classes=classes, ours_s=took, peer_s=peer or "", ratio=ratio, note=note)


def run(bench: Bench) -> None:
    warnings.simplefilter("ignore")  # scikit-learn's default stops before it converges, and says so
    ws = bench.cifar10()
    train, test = (ws.features("cifar10", "clip-b32", split) for split in ("train", "test"))
    x, x_test = train.vectors, test.vectors
    coarse, coarse_test = (np.unique(part.labels, return_inverse=True)[1] for part in (train, test))
    text = prompts.prompt_vectors(ws.store, "cifar10", encoders.resolve("clip-b32"), prompts.named(ws.store, "cifar10"))
    LinearProbe(C=C).fit(x[:1000], coarse[:1000])
    for classes in (10, 100, 1000):
        y, y_test = split_classes(x, coarse, x_test, coarse_test, classes // 10)
        # A cluster's prompts are its class's, nudged toward the cluster's mean.
        means = np.array([x[y == c].mean(axis=0) if (y == c).any() else x.mean(axis=0) for c in range(classes)])
        nudge = means - means.reshape(10, -1, 512).mean(axis=1).repeat(classes // 10, axis=0)
        texts = unit(text.repeat(classes // 10, axis=1) + nudge / 2)
        if bench.wants(f"linear {classes} "):
            linear(bench, x, y, classes)
        if bench.wants(f"prompt {classes} "):
            prompt(bench, x, y, x_test, y_test, unit(texts.mean(axis=0)))
        if bench.wants(f"sweep {classes} "):
            sweeps(bench, x, y, x_test, y_test, classes)
        if bench.wants(f"ensembles {classes} "):
            took = seconds(lambda t=texts, y=y: ensembles.EnsembleScorer(t, x, y).correct(ensembles.all_subsets(7)))
            report(bench, "all 127 ensembles", classes, took, None, "")
