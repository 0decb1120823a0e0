"""Workspaces that are hard to show."""

import numpy as np

from tests import synthetic
from workbench.features import encoders
from workbench.pipelines.fitting import sweep
from workbench.pipelines.fitting.fit import fit
from workbench.pipelines.fitting.head_requests import HeadRequest
from workbench.store import runs

HOSTILE = [
    "<img src=/stray/a onerror=alert(1)>",
    "![b](/stray/b) **bold** :red[c] $x$ `d`",
    "O'Brien'); DROP TABLE runs; -- $run",
    '=HYPERLINK("x")',
    "constructor",
    "a.b[0] \\ {} 猫",
    "a name that goes on and on, " * 5 + "first",
    "a name that goes on and on, " * 5 + "second",
]
DATASET = "it's <b>$1</b> *set*"


def with_heads(ws, name, train, classes=None, noise=0.45):
    """A data set with two heads, named after its first classes, and a sweep."""
    classes = synthetic.add_dataset(ws, name, train, classes=classes, noise=noise)
    encoder = encoders.resolve("resnet18")
    names = [f"{name}: {classes[0]}", f"{name}: {classes[1]}"]
    for remedy, run in zip(("none", "balanced-softmax"), names, strict=True):
        fit(ws.store, HeadRequest(name, "linear", encoder, remedy=remedy, c=10), runs.Naming(run))
    sweep.sweep(ws.store, name, [encoder], ["none", "shots:5"], ["none", "inverse"], repeats=2, c=10)
    return names


def with_many_classes(ws, size=1000):
    centres = np.random.default_rng(0).normal(size=(size, 16))
    counts = np.linspace(8, 1, size).round().astype(int)
    synthetic.add_dataset(ws, "many", counts, [2] * size, centres=centres)
    return [
        synthetic.add_random_run(ws, name, "many", skill, seed, train_counts="dataset")
        for seed, (name, skill) in enumerate({"weak": 3.5, "strong": 4.5}.items())
    ]
