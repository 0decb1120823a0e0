"""A stored network's logits for new images."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

import numpy as np
import polars as pl
import torch

from workbench import hints
from workbench.arrays import Floats
from workbench.devices import best_device
from workbench.errors import WorkbenchError
from workbench.features.extraction import Decoding, Extracted
from workbench.pipelines.networks import architectures, models, pixels
from workbench.pipelines.networks.inputs import Inputs
from workbench.pipelines.networks.scoring import NetworkScorer
from workbench.store import runs


def predict(
    run: runs.StoredRun, weights: Mapping[str, Any], images: pl.DataFrame
) -> Iterator[tuple[Extracted, Floats]]:
    """The last layer's vectors and the logits (images, classes) of the rows (image_hash, file, file_row), in order."""
    require_running_statistics(run)
    config, device = run.config, best_device()
    on_cpu = device.type == "cpu"
    recipe = pixels.preprocessing(config["side"])
    with closing(Decoding(images, recipe, 32 if on_cpu else 256, overlap=not on_cpu)) as batches:
        model = architectures.build(config["model"], len(run.classes), config["size"])
        model.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        score = NetworkScorer(
            models.place(model, device),
            Inputs(config["mean"], config["std"], config["size"], device),
            torch.tensor(config["final_shift"], device=device),
            mirror_averaging=config["mirror_averaging"],
            batch_statistics=False,
        )
        for batch in batches:
            logits = found = np.empty((0, len(run.classes)), np.float32)
            if batch.hashes:
                logits, found = score.with_vectors([torch.from_numpy(batch.pixels).to(device)])
            yield Extracted(batch.hashes, found[None], batch.undecodable, batch.unavailable, batch.properties), logits


def require_running_statistics(run: runs.StoredRun) -> None:
    if run.config["batch_statistics"]:
        raise WorkbenchError(
            f"{run.name!r} follows a reference study, whose BatchNorm uses each batch's own statistics. Its answer for "
            "an image would depend on the images beside it, so it can't classify new ones. "
            f"Train one that can with {hints.call('train', run.dataset, model='resnet18-cifar')}."
        )
