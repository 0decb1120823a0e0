"""What every benchmark shares: its inputs, a timer and the table that it prints."""

import os
import platform
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import workbench
from workbench import Workspace
from workbench.store import locate


@dataclass
class Bench:
    data: Path
    filled: Path | None
    scratch: Path  # removed afterwards
    only: str
    _columns: tuple[str, ...] = field(default=(), init=False)

    def wants(self, name: str) -> bool:
        return re.search(self.only, name) is not None

    def empty(self, name: str = "empty") -> Workspace:
        shutil.rmtree(self.scratch / name, ignore_errors=True)
        return workbench.open(self.scratch / name, create=True)

    def cifar10(self) -> Workspace:
        """A copy of a workspace after the main job on all of CIFAR-10. The job runs first if it hasn't."""
        original = workbench.open(locate(self.filled), create=True)
        if self.filled is None:
            original.analyse(self.data / "cifar10")
        shutil.rmtree(self.scratch / "cifar10", ignore_errors=True)
        return workbench.open(shutil.copytree(original.store.root, self.scratch / "cifar10"))

    def row(self, **cells: object) -> None:
        """Print one row at once, under a new header if its columns differ from the last row's."""
        if tuple(cells) != self._columns:
            header = " | ".join(name.replace("_", " ") for name in cells)
            print("\n" * bool(self._columns) + f"| {header} |\n" + "|---" * len(cells) + "|")
            self._columns = tuple(cells)
        print("| " + " | ".join(map(_cell, cells.values())) + " |", flush=True)


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median wall time."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def hardware() -> str:
    import torch

    cpu = torch.cpu.get_capabilities().get("cpu_name") or platform.processor()
    gpu = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    return f"{cpu}, {os.cpu_count()} cores{gpu}; Python {platform.python_version()}, torch {torch.__version__}"


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def process(*arguments: object) -> tuple[float, float]:
    """The wall time of `python ARGUMENTS`, and its peak resident memory in MB."""
    # A child's peak starts at its parent's size, so a small process stands between.
    relay = (
        "import os, subprocess, sys, time; started = time.perf_counter(); "
        "child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL); _, status, usage = os.wait4(child.pid, 0); "
        "print(time.perf_counter() - started, usage.ru_maxrss); sys.exit(status != 0)"
    )
    done = subprocess.run(
        [sys.executable, "-c", relay, sys.executable, *map(str, arguments)], capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    took, peak = map(float, done.stdout.split())
    return took, peak / (2**20 if sys.platform == "darwin" else 2**10)


def command(ws: Workspace, *arguments: object) -> tuple[float, float]:
    """The same for a `workbench` command, from a cold start."""
    return process("-m", "workbench", *arguments, "--workspace", ws.store.root)
