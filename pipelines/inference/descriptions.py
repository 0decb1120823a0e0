"""What an export says of a run, of its head and of its encoder, as JSON values."""

from dataclasses import asdict
from typing import Any

from workbench.features.encoders import Encoder
from workbench.features.preprocessing import Preprocessing
from workbench.pipelines.inference.classifier import Classifier

UNFAMILIAR = "the unmirrored unit_vector is further from each of `vectors` than that one's entry in `radii`"


def of_run(model: Classifier) -> dict[str, Any]:
    run = model.run
    scores = model.store.sql("SELECT n, accuracy, balanced_accuracy FROM run_scores WHERE run = ?", [run.name])
    return {
        "run": run.name,
        "dataset": run.dataset,
        "classes": run.classes,
        "logit_shift": run.config.get("logit_shift", [0.0] * len(run.classes)),
        "correction": run.config.get("correction"),
        "unfamiliar": UNFAMILIAR if model.reference.is_calibrated else None,
        "prior": None if run.prior is None else run.prior.tolist(),
        "train_counts": None if run.train_counts is None else run.train_counts.tolist(),
        "test": scores.row(0, named=True),
    }


def of_head(model: Classifier) -> dict[str, Any]:
    """A plain encoder is described at the top level, and each of `A+B` under `parts`."""
    head = {
        "formula": "logits = unit_vector @ weight.T + bias + logit_shift",
        "average_with_mirror": len(model.views) > 1,
    }
    encoder = model.encoder
    parts = [
        {"name": part.name.partition("//")[0], "dimensions": width} | ({} if part.is_own else _of_encoder(part, file))
        for part, width, file in zip(encoder.parts, model.widths, local_files(encoder), strict=True)
    ]
    if not encoder.joins:
        return head | parts[0]
    return head | {"unit_vector": "the parts' unit vectors side by side, divided by sqrt(len(parts))", "parts": parts}


def local_files(encoder: Encoder) -> list[str]:
    """What each part's weights are called in an export, if they came from a local file."""
    return [f"{name}.safetensors" for name in numbered("encoder", len(encoder.parts))]


def numbered(name: str, count: int) -> list[str]:
    return [name, *(f"{name}_{number}" for number in range(2, count + 1))]


def _of_encoder(encoder: Encoder, local_file: str) -> dict[str, Any]:
    return {
        "encoder": {
            "library": "open_clip" if encoder.has_text else "timm",
            "architecture": encoder.architecture,
            "repository": encoder.weights.repository,
            "file": encoder.weights.file if encoder.weights.repository else local_file,
        },
        "preprocessing": of_preprocessing(encoder.preprocessing),
    }


def of_preprocessing(recipe: Preprocessing) -> dict[str, Any]:
    """The recipe that `pictures.model_input` takes."""
    steps = asdict(recipe)
    del steps["exact"]
    return steps | {"jpeg_at_least": recipe.jpeg_at_least}
