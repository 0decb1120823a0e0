"""A stored run as one torch module in float32, from normalised images to logits, ready to be traced."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from workbench.analysis.familiarity import Reference
from workbench.features.encoders import Encoder
from workbench.features.preprocessing import Preprocessing
from workbench.features.towers import plain
from workbench.pipelines.inference import descriptions, joining
from workbench.pipelines.inference.classifier import Classifier
from workbench.pipelines.networks import architectures, pixels
from workbench.pipelines.networks.inference import require_running_statistics

OUTPUTS = ("logits", "probabilities", "unfamiliar", "unfamiliarity")


@dataclass(frozen=True)
class Graph:
    """`module` takes images (n, 3, size, size) for each of `inputs`, and gives the OUTPUTS."""

    module: nn.Module
    inputs: Mapping[str, Preprocessing]


def of(model: Classifier) -> Graph:
    run, config = model.run, model.run.config
    weights = {name: torch.tensor(array) for name, array in model.weights.items()}
    shift = torch.tensor(model.shift)
    body: nn.Module
    if model.is_head:
        body = HeadOnEncoder(model.encoder, weights)
        recipes, mirror = body.recipes, len(model.views) > 1
    else:
        require_running_statistics(run)
        network = architectures.build(config["model"], len(run.classes), config["size"])
        network.load_state_dict(weights)
        recipes = [replace(pixels.preprocessing(config["side"]), mean=tuple(config["mean"]), std=tuple(config["std"]))]
        body = EnlargingNetwork(network, config["size"])
        mirror, shift = config["mirror_averaging"], shift + torch.tensor(config["final_shift"])
    module = Scores(body, shift.float(), model.reference, mirror=mirror).eval().requires_grad_(False)
    return Graph(module, dict(zip(descriptions.numbered("images", len(recipes)), recipes, strict=True)))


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


class Renormalise(nn.Module):
    """Images that were normalised by one recipe, as another would have them."""

    def __init__(self, given: Preprocessing, wanted: Preprocessing) -> None:
        super().__init__()
        mean, std, new_mean, new_std = (
            torch.tensor(each).view(3, 1, 1) for each in (given.mean, given.std, wanted.mean, wanted.std)
        )
        self.scale, self.shift = nn.Buffer(std / new_std), nn.Buffer((mean - new_mean) / new_std)

    def forward(self, images: Tensor) -> Tensor:
        return images * self.scale + self.shift


class HeadOnEncoder(nn.Module):
    """Logits and unit vectors, from images for each of `recipes`. Parts that see the same pixels share an input."""

    def __init__(self, encoder: Encoder, weights: Mapping[str, Tensor]) -> None:
        super().__init__()
        seen = [joining.pixels_of(part) for part in encoder.parts]
        distinct = list(dict.fromkeys(seen))
        self.recipes = [encoder.parts[seen.index(each)].preprocessing for each in distinct]
        self.places = [distinct.index(each) for each in seen]
        self.parts = nn.ModuleList(
            nn.Sequential(Renormalise(self.recipes[place], part.preprocessing), UnitVectors(part))
            for part, place in zip(encoder.parts, self.places, strict=True)
        )
        self.head = nn.Linear(weights["weight"].shape[1], len(weights["bias"]))
        self.head.load_state_dict(weights)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        parts = [part(inputs[place]) for part, place in zip(self.parts, self.places, strict=True)]
        vectors = torch.cat(parts, dim=1) / math.sqrt(len(parts))
        return self.head(vectors), vectors


class EnlargingNetwork(nn.Module):
    def __init__(self, network: nn.Module, size: int) -> None:
        super().__init__()
        self.enlarge, self.network = nn.Upsample((size, size), mode="bilinear"), network

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return architectures.logits_and_vectors(self.network, self.enlarge(images))


class Scores(nn.Module):
    """`body`'s logits, averaged with those of the mirror image if need be, and shifted, with `Reference.scores`."""

    def __init__(self, body: nn.Module, shift: Tensor, reference: Reference, *, mirror: bool) -> None:
        super().__init__()
        self.body, self.shift, self.mirror = body, nn.Buffer(shift), mirror
        self.known, self.radii = nn.Buffer(torch.tensor(reference.vectors.T)), nn.Buffer(torch.tensor(reference.radii))

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        if self.mirror:
            logits, vectors = self.body(*(torch.cat([images, images.flip(3)]) for images in inputs))
            logits, vectors = logits.unflatten(0, (2, -1)).mean(dim=0), vectors.unflatten(0, (2, -1))[0]
        else:
            logits, vectors = self.body(*inputs)
        logits = logits + self.shift
        if len(self.radii):
            beyond = ((2 - 2 * vectors @ self.known).clamp(min=0).sqrt() - self.radii).amin(dim=1)
        else:
            beyond = torch.zeros_like(logits[:, 0])
        return logits, logits.softmax(dim=1), beyond > 0, beyond
