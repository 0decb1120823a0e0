"""The job that writes a run's classifier into a folder, for use without this project."""

import json
import shutil
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.numpy

from workbench.errors import WorkbenchError, examples
from workbench.features.preprocessing import OVERSAMPLING
from workbench.pipelines.inference import classifier
from workbench.pipelines.inference.classifier import Classifier
from workbench.store import Store

HEAD_EXAMPLE = Path(__file__).parent / "head_example.py.txt"
LOCAL_ENCODER = "encoder.safetensors"


def export(store: Store, run_name: str, folder: Path) -> list[Path]:
    """Write model.safetensors, model.json and example.py, and return their paths. No file is ever overwritten."""
    model = classifier.load(store, run_name)
    copies: dict[str, Path] = {}
    if model.is_head:
        details, example = _describe_head(model), HEAD_EXAMPLE.read_text(encoding="utf-8")
        if model.encoder.weights.repository is None:
            copies[LOCAL_ENCODER] = model.encoder.weights.path()
    else:
        from workbench.pipelines.networks import exporting

        details, example = exporting.describe(model.run), exporting.example(model.run)
    description = json.dumps(details | _describe_run(model), indent=2, ensure_ascii=False) + "\n"
    contents = {
        "model.safetensors": safetensors.numpy.save(model.weights),
        "model.json": description.encode(),
        "example.py": example.encode(),
    }
    folder = folder.expanduser()
    if folder.exists() and not folder.is_dir():
        raise WorkbenchError(f"{folder} is a file. Name a folder to export into.")
    if taken := [name for name in (*contents, *copies) if (folder / name).exists() or (folder / name).is_symlink()]:
        raise WorkbenchError(f"{folder} already has {examples(taken)}. Nothing was written: name another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    # Files get their names once all are whole, so a full disk leaves nothing in the way of another try.
    with tempfile.TemporaryDirectory(prefix=".export-", dir=folder) as draft:
        for name, data in contents.items():
            Path(draft, name).write_bytes(data)
        for name, source in copies.items():
            shutil.copyfile(source, Path(draft, name))
        for name in (*contents, *copies):
            Path(draft, name).rename(folder / name)
    return [folder / name for name in (*contents, *copies)]


def _describe_run(model: Classifier) -> dict[str, Any]:
    run = model.run
    scores = model.store.sql("SELECT n, accuracy, balanced_accuracy FROM run_scores WHERE run = ?", [run.name])
    return {
        "run": run.name,
        "dataset": run.dataset,
        "classes": run.classes,
        "logit_shift": run.config.get("logit_shift", [0.0] * len(run.classes)),
        "prior": None if run.prior is None else run.prior.tolist(),
        "train_counts": None if run.train_counts is None else run.train_counts.tolist(),
        "test": scores.row(0, named=True),
    }


def _describe_head(model: Classifier) -> dict[str, Any]:
    encoder = model.encoder
    recipe = asdict(encoder.preprocessing)
    exact = recipe.pop("exact")
    return {
        "formula": "logits = unit_vector @ weight.T + bias + logit_shift",
        "encoder": {
            "library": "open_clip" if encoder.has_text else "timm",
            "architecture": encoder.architecture,
            "repository": encoder.weights.repository,
            "file": encoder.weights.file if encoder.weights.repository else LOCAL_ENCODER,
        },
        "preprocessing": recipe | {"jpeg_at_least": None if exact else round(OVERSAMPLING * recipe["size"])},
        "average_with_mirror": len(model.views) > 1,
    }
