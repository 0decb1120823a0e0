"""Shortcuts: what measuring costs, how often one is found or imagined, and what `fit --balance-by` gains."""

import io
import time
from functools import partial

import numpy as np
import polars as pl
from PIL import ImageFilter
from sklearn.metrics import roc_auc_score

from benchmarks.measuring import Bench
from benchmarks.small_sets import NO_CLASSES, bench_workspace
from workbench import Workspace
from workbench.analysis import association
from workbench.features import decoding, encoders, extraction, measuring, reading
from workbench.features.preprocessing import prepare
from workbench.pipelines.embedding import properties
from workbench.pipelines.slicing import shortcuts
from workbench.store import datasets

ENCODER = "clip-b32"
SAMPLE, TRIALS, COLUMNS, SEEDS = 128, 200, 10, 5
# Two classes, a key that shows in the pixels, its value for the first class, and each one's training images.
PLANTS = {
    "solar": (("defect", "fine"), "cell_type", "mono", 200),
    "clothing": (("T-Shirt", "Longsleeve"), "brightness", None, 200),
}
AGREEING = {"solar": (0.8, 0.9, 0.95), "clothing": (0.9,)}


def run(bench: Bench) -> None:
    ws = bench_workspace(bench)
    for dataset in PLANTS:
        properties.of_dataset(ws.store, dataset)
    for name, measure in (("cost", cost), ("blur", blur)):
        if bench.wants(name):
            ws.add(bench.data / "cifar10", name="cifar10-sample", limit=SAMPLE)
            for dataset in ("photos", "clothing", "solar", "cifar10-sample"):
                measure(bench, ws, dataset)
    if bench.wants("alarms"):
        alarms(bench, ws)
    for dataset, shares in AGREEING.items():
        for agreeing in shares:
            if bench.wants(f"planted {dataset} {agreeing}"):
                planted(bench, ws, dataset, agreeing)


def sample(ws: Workspace, dataset: str) -> tuple[pl.DataFrame, list[tuple[str, reading.Handle]]]:
    with ws.store.read() as reader:
        images = datasets.images(reader, dataset).tail(SAMPLE)
    handles = reading.fetch(images.select("file", "file_row").iter_rows())
    return images, list(zip(images["image_hash"], handles, strict=True))


def blur(bench: Bench, ws: Workspace, dataset: str) -> None:
    """Each image as it is and blurred by 1 % of its side, or a pixel at least; each of those also dark, and faint."""
    is_sharp, sharpness = [], []
    for _, handle in sample(ws, dataset)[1]:
        picture = decoding.decode(reading.read(handle))
        for shown in (picture, picture.filter(ImageFilter.GaussianBlur(max(1, min(picture.size) / 100)))):
            for gain, lift in ((1, 0), (0.2, 0), (0.3, 150)):
                shown.point([round(gain * level + lift) for level in range(256)] * 3).save(file := io.BytesIO(), "BMP")
                is_sharp.append(shown is picture)
                sharpness.append(measuring.decode(file.getvalue())[1].sharpness)
    sharp, blurred = (float(np.median(np.compress(np.equal(is_sharp, side), sharpness))) for side in (True, False))
    bench.row(images=dataset, sharpness=sharp, blurred=blurred, AUROC=float(roc_auc_score(is_sharp, sharpness)))


def cost(bench: Bench, ws: Workspace, dataset: str) -> None:
    images, items = sample(ws, dataset)
    encoder = encoders.resolve(ENCODER)
    extraction.load(encoder)

    def cpu_ms(work: partial[object], repeats: int) -> float:
        times = []
        for _ in range(repeats):
            started = time.process_time()
            work()
            times.append(time.process_time() - started)
        return 1000 * min(times) / len(items)

    plain, measured = (cpu_ms(partial(prepare, items, encoder.preprocessing, m), 5) for m in ((), dict(items)))
    whole = cpu_ms(partial(list, extraction.extract(encoder, images)), 1)
    added = measured - plain
    bench.row(images=dataset, CPU_ms_to_embed=whole, CPU_ms_to_measure=added, share=f"{added / whole:.1%}")


def alarms(bench: Bench, ws: Workspace) -> None:
    """On clothing's labels and a real run's errors. The floor on a tie's strength could only lower these."""
    fitted = ws.fit("clothing", head="linear", encoder=ENCODER).name
    rows = ws.sql(
        """SELECT label, predicted = label AS correct, value AS sender FROM predictions_by(?, 'sender_id')
           WHERE NOT list_contains(?, label) ORDER BY image_id""",
        [fitted, list(NO_CLASSES)],
    )
    labels, senders = (np.unique(rows[name], return_inverse=True)[1] for name in ("label", "sender"))
    right, rng = rows["correct"].to_numpy(), np.random.default_rng(0)
    for name, units in (("image", np.arange(len(rows))), ("sender, as a group", senders)):
        predicts = leans = 0
        for _ in range(TRIALS):
            columns = (rng.geometric(rng.uniform(0.2, 0.7), len(rows)).clip(max=20)[units] for _ in range(COLUMNS))
            predicts += any(association.is_associated(c, labels, units, shortcuts.LEVEL / COLUMNS) for c in columns)
            agrees = rng.random(len(rows))[units] < 0.8
            leans += (association.leaning_p_value(agrees, right, labels, units) or 1) < shortcuts.LEVEL
        bench.row(
            random_for_each=name, said_to_predict=f"{predicts / TRIALS:.1%}", said_to_lean=f"{leans / TRIALS:.1%}"
        )


def planted(bench: Bench, ws: Workspace, dataset: str, agreeing: float) -> None:
    """Training images are picked so that a real column agrees with the label. The test split has four equal groups."""
    classes, key, value, size = PLANTS[dataset]
    images = ws.sql(
        """SELECT file AS path, label, value FROM images JOIN image_values USING (dataset, image_id)
           WHERE dataset = ? AND key = ? AND list_contains(?, label)
           QUALIFY row_number() OVER (PARTITION BY unit ORDER BY image_id) = 1 ORDER BY image_id""",
        [dataset, key, list(classes)],
    )
    number = pl.col("value").cast(pl.Float64)
    marked = pl.col("value") == value if value else number < number.median()
    images = images.select("path", "label", site=pl.when(marked).then(pl.lit("a")).otherwise(pl.lit("b")))
    agrees = (pl.col("site") == "a") == (pl.col("label") == classes[0])
    trains = pl.when(agrees).then(round(agreeing * size)).otherwise(size - round(agreeing * size))
    trials = []
    for seed in range(SEEDS):
        ranked = images.sample(fraction=1, shuffle=True, seed=seed).with_columns(
            place=pl.int_range(pl.len()).over("label", "site") - trains
        )
        tested = ranked.group_by("label", "site").agg(pl.col("place").max())["place"].min()
        chosen = ranked.filter(pl.col("place") <= tested).select(
            *images.columns, split=pl.when(pl.col("place") < 0).then(pl.lit("train")).otherwise(pl.lit("test"))
        )
        name = ws.add(chosen, name=f"planted-{dataset}-{agreeing}-{seed}").name
        plain = ws.fit(name, head="linear", encoder=ENCODER).name
        balanced = ws.fit(name, head="linear", encoder=ENCODER, balance_by="site").name
        before, after = (shortcuts.find(ws.store, each).shortcuts.filter(key="site") for each in (plain, balanced))
        scores = [ws.sql("SELECT accuracy FROM run_scores WHERE run = ?", [each]).item() for each in (plain, balanced)]
        worst = [rows["worst_accuracy"].first() for rows in (before, after)]
        trials.append((len(before), len(before.filter(verdict="leans")), *worst, *scores))
    found, leans, *shares = np.nanmean(np.array(trials, float), axis=0)
    names = ("worst_group", "worst_group_balanced", "accuracy", "accuracy_balanced")
    bench.row(
        planted=f"{dataset} by {key}, {agreeing:.0%}",
        found=f"{found:.0%}",
        leans=f"{leans:.0%}",
        **{name: f"{share:.1%}" for name, share in zip(names, shares, strict=True)},
    )
