"""Taking things in: 12-megapixel photos beside a stock loop, an import, and `add` at two sizes."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

from benchmarks.measuring import Bench, seconds
from workbench.features import encoders, extraction
from workbench.store import datasets, vectors

PHOTOS, PHOTO_SIZE = 64, (4000, 3000)
FILES = 10_000
GRAIN = 4  # a sensor's noise in grey levels, without which an enlarged photo is a smaller file than a camera's


def large_photos(bench: Bench) -> Path:
    """The sample photos, enlarged and given grain."""
    (folder := bench.scratch / "large").mkdir()
    noise = np.random.default_rng(0).normal(0, GRAIN, (*PHOTO_SIZE[::-1], 1)).astype(np.int16)

    def enlarge(file: Path) -> None:
        pixels = np.asarray(Image.open(file).convert("RGB").resize(PHOTO_SIZE, Image.Resampling.BICUBIC))
        Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8)).save(folder / file.name, quality=92)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(enlarge, sorted((bench.data / "photos").glob("*/*.jpg"))[::3][:PHOTOS]))
    return folder


def photos(bench: Bench) -> None:
    """Both models are warm. Ours includes `add` and storing; the stock loop runs with and without loader processes."""
    import torch
    from torch.utils.data import DataLoader

    from benchmarks.extraction import Files, stock_model
    from workbench.devices import best_device

    folder, ws, encoder, device = large_photos(bench), bench.empty(), encoders.resolve("clip-b32"), best_device()
    extraction.load(encoder)(np.zeros((16, 224, 224, 3), np.uint8))
    encoder.identity()
    ours = PHOTOS / seconds(lambda: ws.embed(ws.add(folder).name, encoder=encoder.name))
    with ws.store.read() as reader:
        images = datasets.images(reader, folder.name)
        [stored] = vectors.load(reader, folder.name, encoder.name, images)

    files, model = Files([Path(file).read_bytes() for file in images["file"]], encoder), stock_model(encoder).to(device)
    parts = []
    with torch.no_grad():
        model(torch.zeros(8, 3, 224, 224, device=device))
        for workers in (0, os.cpu_count()):
            loader = DataLoader(files, 16, num_workers=workers)
            stock = PHOTOS / seconds(lambda loader=loader: parts.extend(model(batch.to(device)) for batch in loader))
            cosines = (stored * torch.nn.functional.normalize(torch.cat(parts)).cpu().numpy()).sum(axis=1)
            parts.clear()
            bench.row(
                photos=f"{PHOTOS} of 12 MP, {np.mean([len(file) for file in files.files]) / 1e6:.1f} MB each",
                ours_per_second=ours,
                stock_per_second=stock,
                stock_workers=workers,
                ratio=ours / stock,
                mean_cosine=f"{cosines.mean():.5f}",
                least_cosine=f"{cosines.min():.5f}",
            )


def imports(bench: Bench) -> None:
    """In process, from the file to a stored run, its diagnosis and the replica."""
    ws, names = bench.empty(), (f"run{number}" for number in itertools.count())
    ws.add(bench.data / "cifar10")
    clean = bench.data / "predictions" / "cifar10-test-probabilities.csv"
    rows = pl.read_csv(clean)
    rows.write_parquet(bench.scratch / "p.parquet")
    retyped = rows.with_columns(pl.col("image_id").str.replace("/", "\\"))
    (bench.scratch / "p.csv").write_text(retyped.write_csv(separator=";", decimal_comma=True), encoding="utf-16")
    files = {
        "CSV": clean,
        "CSV in UTF-16, with decimal commas and backslashes": bench.scratch / "p.csv",
        "Parquet": bench.scratch / "p.parquet",
    }
    for form, file in files.items():
        took = seconds(lambda file=file: ws.import_("cifar10", file, name=next(names)), 7)
        bench.row(import_from=form, rows=len(rows), seconds=took)
    given = {"image_ids": rows["image_id"], "classes": rows.columns[1:], "probabilities": rows[:, 1:].to_numpy()}
    took = seconds(lambda: ws.add_run(next(names), "cifar10", **given), 7)
    bench.row(import_from="add_run", rows=len(rows), seconds=took)


def adding(bench: Bench, count: int) -> None:
    """Tiny distinct files in 100 classes, so that the time is the bookkeeping's and not the disk's."""
    root, ws = bench.scratch / f"files-{count}", bench.empty()
    ids = [f"class{number % 100}/{number}.png" for number in range(count + 10)]

    def write(numbers: range) -> None:
        for number in numbers:
            (root / ids[number]).parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (8, 8), number).save(root / ids[number])

    def took(source: Path = root, corrections: pl.DataFrame | None = None) -> float:
        return seconds(lambda: ws.add(source, corrections=corrections))

    write(range(count))
    first, unchanged = took(), took()
    write(range(count, count + 10))
    more = took()
    corrected = took(corrections=pl.DataFrame({"image_id": ids[:100], "action": "relabel", "label": "class0"}))
    pl.DataFrame({"path": ids, "label": [path.partition("/")[0] for path in ids]}).write_csv(root / "list.csv")
    bench.row(
        add_files=count,
        first_seconds=first,
        unchanged=unchanged,
        ten_more=more,
        hundred_corrections=corrected,
        from_a_list=took(root / "list.csv"),
    )


def run(bench: Bench) -> None:
    if bench.wants("photos"):
        photos(bench)
    if bench.wants("import"):
        imports(bench)
    for count in (FILES, 10 * FILES):
        if bench.wants(f"add {count} files"):
            adding(bench, count)
