"""Python calls on CIFAR-10 with 1,000 and 10,000 runs stored, and whole commands from a cold start."""

import statistics
from functools import partial

import workbench
from benchmarks.dashboard import fill
from benchmarks.measuring import Bench, command, seconds
from workbench.pipelines.fitting import prompts

PLAIN, FIXED = (f"cifar10/clip-b32/linear/stairs/{remedy}" for remedy in ("none", "balanced-softmax"))
QUERIES = {
    "leaderboard": "FROM leaderboard",
    "class_metrics of a run": f"FROM class_metrics WHERE run = '{PLAIN}'",
    "confusion of a run": f"FROM confusion WHERE run = '{PLAIN}'",
    "with_prior and its metrics": f"""
        WITH p AS (FROM with_prior('{PLAIN}', 1)), c AS (FROM confusion_of('p')) FROM class_metrics_of('c')""",
    "compare": f"FROM compare('{PLAIN}', '{FIXED}')",
    "calibration": f"FROM calibration('{PLAIN}')",
    "sweep_summary": "FROM sweep_summary",
}


def calls(bench: Bench, ws: workbench.Workspace) -> None:
    test = ws.features("cifar10", "clip-b32", "test")
    classes, templates = sorted(set(test.labels)), list(prompts.named(ws.store, "cifar10").templates)
    names = (f"added/{number}" for number in range(100))
    work = {name: partial(ws.sql, query) for name, query in QUERIES.items()} | {
        "prompt_ensemble, 7 templates": partial(ws.sql, "FROM prompt_ensemble('cifar10', 'clip-b32', ?)", [templates]),
        "workbench.open": partial(workbench.open, ws.store.root),
        "features, 50,000 × 512": partial(ws.features, "cifar10", "clip-b32", "train"),
        "add_run, 10,000 × 10": lambda: ws.add_run(
            next(names), "cifar10", image_ids=test.image_ids, classes=classes, logits=test.vectors[:, :10]
        ),
    }
    times: dict[str, list[float]] = {name: [] for name in work}
    for total in (1_000, 10_000):
        fill(ws, total)
        for name, call in work.items():
            times[name].append(1000 * seconds(call, repeats=7))
    for name, (usual, tenfold) in times.items():
        bench.row(call=name, **{"ms,_1,000_runs": usual, "ms,_10,000_runs": tenfold})


def commands(bench: Bench, ws: workbench.Workspace) -> None:
    source = bench.data / "cifar10"
    ws.add(source)
    for arguments in (
        ["--help"],
        ["sql", "FROM leaderboard"],
        ["report"],
        ["report", PLAIN],
        ["compare", PLAIN, FIXED],
        ["features", source],
    ):
        times, peaks = zip(*(command(ws, *arguments) for _ in range(5)), strict=True)
        show(bench, arguments, statistics.median(times), max(peaks))
    for arguments in (
        ["fit", "cifar10", "--head", "linear", "--seed", 1],
        ["fit", "cifar10", "--head", "linear", "--imbalance", "stairs", "--remedy", "none", "--seed", 1],
        ["fit", "cifar10", "--head", "prompt", "--seed", 1],
        ["fit", "cifar10", "--head", "gda"],
        ["prompts", "cifar10", "--templates", "clip80"],
        ["correct", PLAIN],
        ["audit", "cifar10"],
        ["suggest", PLAIN, "--class", "truck"],
        ["predict", FIXED, bench.data / "photos" / "tulips"],
        ["export", FIXED, bench.scratch / "exported"],
        ["rm", "run", PLAIN, "--yes"],
    ):
        show(bench, arguments, *command(ws, *arguments))


def show(bench: Bench, arguments: list, took: float, peak: float) -> None:
    words = ("RUN" if word in (PLAIN, FIXED) else getattr(word, "name", str(word)) for word in arguments)
    bench.row(command=f"`{' '.join(words)}`", seconds=took, peak_MB=peak)


def run(bench: Bench) -> None:
    if bench.wants("commands"):
        commands(bench, bench.cifar10())
    if bench.wants("calls"):
        calls(bench, bench.cifar10())
