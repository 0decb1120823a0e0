"""A stored run as one torch module in float32, from normalised images to logits, ready to be traced."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from workbench.features.encoders import Encoder
from workbench.features.preprocessing import Preprocessing
from workbench.features.towers import plain
from workbench.pipelines.inference.classifier import Classifier
from workbench.pipelines.networks import architectures, pixels
from workbench.pipelines.networks.inference import require_running_statistics


@dataclass(frozen=True)
class Graph:
    """`module` takes images (n, 3, size, size) for each of `inputs`, and gives logits and probabilities."""

    module: nn.Module
    inputs: Mapping[str, Preprocessing]


def of(model: Classifier) -> Graph:
    run, config = model.run, model.run.config
    weights = {name: torch.tensor(array) for name, array in model.weights.items()}
    shift = torch.tensor(config.get("logit_shift", 0.0))
    body: nn.Module
    if model.is_head:
        recipe, mirror = model.encoder.preprocessing, len(model.views) > 1
        head = nn.Linear(weights["weight"].shape[1], len(run.classes))
        head.load_state_dict(weights)
        body = nn.Sequential(UnitVectors(model.encoder), head)
    else:
        require_running_statistics(run)
        network = architectures.build(config["model"], len(run.classes), config["size"])
        network.load_state_dict(weights)
        recipe = replace(pixels.preprocessing(config["side"]), mean=tuple(config["mean"]), std=tuple(config["std"]))
        body = nn.Sequential(nn.Upsample((config["size"],) * 2, mode="bilinear"), network)
        mirror, shift = config["mirror_averaging"], shift + torch.tensor(config["final_shift"])
    return Graph(Scores(body, shift.float(), mirror=mirror).eval().requires_grad_(False), {"images": recipe})


class UnitVectors(nn.Module):
    """An encoder as open_clip or timm builds it. The workbench's own towers use kernels that ONNX lacks."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        stock = plain.load(replace(encoder, family="open_clip" if encoder.has_text else "timm"), torch.device("cpu"))
        if encoder.family == "dinov2":
            stock.set_input_size(img_size=(encoder.preprocessing.size,) * 2)
        self.tower: Any = stock.visual if encoder.has_text else stock

    def forward(self, images: Tensor) -> Tensor:
        return functional.normalize(self.tower(images), dim=1)


class Scores(nn.Module):
    """`body`'s logits, averaged with those of the mirror image if need be, and shifted."""

    def __init__(self, body: nn.Module, shift: Tensor, *, mirror: bool) -> None:
        super().__init__()
        self.body, self.shift, self.mirror = body, nn.Buffer(shift), mirror

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        if self.mirror:
            both = self.body(*(torch.cat([images, images.flip(3)]) for images in inputs))
            logits = both.unflatten(0, (2, -1)).mean(dim=0) + self.shift
        else:
            logits = self.body(*inputs) + self.shift
        return logits, logits.softmax(dim=1)
