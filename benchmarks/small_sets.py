"""The small sets of real photos, embedded once for all the benchmarks that use them."""

import shutil

import workbench
from benchmarks.measuring import Bench
from workbench import Workspace
from workbench.store import locate

SETS = ("clothing", "solar", "photos")
ENCODERS = ("clip-b32", "dinov2-s", "resnet18")
NO_CLASSES = ("Not sure", "Other", "Skip")  # labels of clothing


def bench_workspace(bench: Bench) -> Workspace:
    """A copy of the workspace, to which the sets and their vectors are added first if it lacks them."""
    original = workbench.open(locate(bench.filled), create=True)
    for name in SETS:
        if original.sql("FROM datasets WHERE dataset = ?", [name]).is_empty():
            original.add(bench.data / name)
        original.embed(name, encoder=ENCODERS)
    shutil.rmtree(bench.scratch / "small", ignore_errors=True)
    return workbench.open(shutil.copytree(original.store.root, bench.scratch / "small"))
