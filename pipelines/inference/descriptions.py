"""What an export says of a run, of its head and of its encoder, as JSON values."""

from dataclasses import asdict
from typing import Any

from workbench.features.encoders import Encoder
from workbench.features.preprocessing import OVERSAMPLING, Preprocessing
from workbench.pipelines.inference.classifier import Classifier

LOCAL_ENCODER = "encoder.safetensors"


def of_run(model: Classifier) -> dict[str, Any]:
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


def of_head(model: Classifier) -> dict[str, Any]:
    return {
        "formula": "logits = unit_vector @ weight.T + bias + logit_shift",
        "average_with_mirror": len(model.views) > 1,
    }


def of_encoder(encoder: Encoder) -> dict[str, Any]:
    return {
        "encoder": {
            "library": "open_clip" if encoder.has_text else "timm",
            "architecture": encoder.architecture,
            "repository": encoder.weights.repository,
            "file": encoder.weights.file if encoder.weights.repository else LOCAL_ENCODER,
        },
        "preprocessing": of_preprocessing(encoder.preprocessing),
    }


def of_preprocessing(recipe: Preprocessing) -> dict[str, Any]:
    """The recipe that `pictures.model_input` takes."""
    steps = asdict(recipe)
    exact = steps.pop("exact")
    return steps | {"jpeg_at_least": None if exact else round(OVERSAMPLING * recipe.size)}
