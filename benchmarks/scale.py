"""Time and peak memory at the usual size and ten times it, on synthetic vectors of 512 dimensions.

Each step is a process of its own, so its memory includes Python and the libraries.
"""

import sys

import numpy as np
import polars as pl

import workbench
from benchmarks.measuring import Bench, command, process
from workbench.features import encoders
from workbench.features.extraction import Extracted
from workbench.heads.matrix import unit
from workbench.ingest import revisions
from workbench.pipelines.embedding import embed

SIZES = ((100_000, 10), (1_000_000, 10), (100_000, 100), (100_000, 1_000))  # vectors and classes
WIDTH, NOISE = 512, 0.25
STEPS = {
    "sync, from nothing": ("sync",),
    "sql over all vectors": ("sql", "SELECT avg(list_sum(vector)) FROM embeddings"),
    "fit --head linear": ("fit", "d", "--encoder", "resnet18", "--name", "r"),
    "fit --head gda": ("fit", "d", "--encoder", "resnet18", "--head", "gda"),
    "report RUN": ("report", "r"),
    "sql with_prior": ("sql", "SELECT avg((label = predicted)::INTEGER) FROM with_prior('r', 1)"),
}


class Noise:
    """Stands in for the encoder, so that the embedding job's own streaming is what is measured."""

    def extract(self, encoder, images, views):
        random = np.random.default_rng(0)
        centres = unit(random.standard_normal((1000, WIDTH), np.float32))
        for batch in images.iter_slices(256):
            noise = NOISE * random.standard_normal((len(batch), WIDTH), np.float32)
            found = unit(centres[batch["label"].cast(int).to_numpy()] + noise)
            yield Extracted(batch["image_hash"].to_list(), found[None], {}, {})


def register(ws: workbench.Workspace, count: int, classes: int) -> None:
    row, nothing = pl.col("file_row"), pl.lit(None, pl.String)
    images = pl.DataFrame({"file_row": np.arange(count)}).with_columns(
        image_id=row.cast(pl.String),
        image_hash=row.hash().cast(pl.String).str.zfill(32),
        split=pl.when(row < count // 10).then(pl.lit("test")).otherwise(pl.lit("train")),
        label=(row % classes).cast(pl.String),
        file=pl.lit("synthetic"),
        group=nothing,
        file_stamp=nothing,
    )
    names = list(map(str, range(classes)))
    revisions.register(ws.store, "d", revisions.Contents("synthetic", "", names, True, images, pl.DataFrame()))


def run(bench: Bench) -> None:
    columns: dict[str, dict[str, str]] = {}
    for count, classes in SIZES:
        if not bench.wants(size := f"{count:,} vectors, {classes:,} classes"):
            continue
        register(ws := bench.empty(), count, classes)
        figures = {"embed, without the encoder": process("-m", "benchmarks.scale", ws.store.root)}
        ws.store.replica.unlink()
        figures |= {name: command(ws, *arguments) for name, arguments in STEPS.items()}
        for name, (took, peak) in figures.items():
            columns.setdefault(name, {})[size] = f"{took:.1f} s, {peak:,.0f} MB"
    for name, cells in columns.items():
        bench.row(step=name, **cells)


if __name__ == "__main__":
    store = workbench.open(sys.argv[1]).store
    with store.job():
        embed.embed(store, "d", encoders.resolve("resnet18"), workers=Noise())
