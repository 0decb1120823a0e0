"""python -m benchmarks [NAME...] --data FOLDER: prints each benchmark's table in Markdown."""

import argparse
import importlib
import os
import pkgutil
import tempfile
from pathlib import Path

import benchmarks
from benchmarks.measuring import Bench, hardware

SUPPORT = {"__main__", "measuring", "planting", "small_sets"}
NAMES = [m.name for m in pkgutil.iter_modules(benchmarks.__path__) if m.name not in SUPPORT]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(NAMES)} (default: all)")
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("WORKBENCH_TEST_DATA"), help="has cifar10/, photos/"
    )
    parser.add_argument("--workspace", type=Path, help="one with the data's vectors; it gains those that it lacks")
    parser.add_argument("--only", default="", help="measure just the rows whose name matches this regular expression")
    arguments = parser.parse_args()
    if arguments.data is None or not (arguments.data / "cifar10").is_dir():
        parser.error("--data (make bench DATA=...) must hold cifar10/ and photos/: see docs/architecture.md")
    if strangers := set(arguments.names) - set(NAMES):
        parser.error(f"unknown benchmark {', '.join(strangers)}; choose from {', '.join(NAMES)}")
    print(hardware(), flush=True)
    for name in arguments.names or NAMES:
        print(f"\n## {name}\n", flush=True)
        with tempfile.TemporaryDirectory(prefix="workbench-bench-") as scratch:
            bench = Bench(arguments.data.resolve(), arguments.workspace, Path(scratch), arguments.only)
            importlib.import_module(f"benchmarks.{name}").run(bench)


if __name__ == "__main__":
    main()
