"""What each encoder name stands for: an architecture, its weights and their preprocessing."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from workbench import hints
from workbench.errors import WorkbenchError, unknown
from workbench.features.preprocessing import CLIP_MEAN, CLIP_STD, IMAGENET_MEAN, IMAGENET_STD, Preprocessing
from workbench.features.sources.listing import file_stamp
from workbench.features.weights import Weights
from workbench.store.vectors import EncoderIdentity

_OPEN_CLIP_FILE, _TIMM_FILE = "open_clip_model.safetensors", "model.safetensors"


@dataclass(frozen=True)
class Encoder:
    name: str
    family: Literal["clip", "dinov2", "resnet", "resnet-int8", "open_clip", "timm"]  # the last two take the plain path
    architecture: str  # as open_clip or timm call it
    weights: Weights
    preprocessing: Preprocessing

    @property
    def has_text(self) -> bool:
        return self.family in ("clip", "open_clip")

    def identity(self) -> EncoderIdentity:
        """Fetches the weights if they aren't here yet."""
        weights_hash = self.weights.hash()
        return EncoderIdentity(self.name, self.architecture, str(self.weights), str(self.preprocessing), weights_hash)


def _clip(name: str, patch: int) -> Encoder:
    weights = Weights(_OPEN_CLIP_FILE, f"timm/vit_base_patch{patch}_clip_224.openai")
    return Encoder(name, "clip", f"ViT-B-{patch}-quickgelu", weights, Preprocessing(CLIP_MEAN, CLIP_STD))


def _timm(name: str, family: Literal["dinov2", "resnet", "resnet-int8"], model: str) -> Encoder:
    return Encoder(
        name, family, model, Weights(_TIMM_FILE, f"timm/{model}"), Preprocessing(IMAGENET_MEAN, IMAGENET_STD)
    )


BUILT_IN = {
    encoder.name: encoder
    for encoder in (
        _clip("clip-b32", 32),
        _clip("clip-b16", 16),
        _timm("resnet18", "resnet", "resnet18.tv_in1k"),
        _timm("resnet18-int8", "resnet-int8", "resnet18.tv_in1k"),
        _timm("resnet50", "resnet", "resnet50.tv_in1k"),
        _timm("dinov2-s", "dinov2", "vit_small_patch14_dinov2.lvd142m"),
        _timm("dinov2-b", "dinov2", "vit_base_patch14_dinov2.lvd142m"),
    )
}


def resolve(name: str, *, exact: bool = False) -> Encoder:
    """The encoder of a name, which may end in `-padded` and then in `-fp32`."""
    exact = exact or name.endswith("-fp32")
    name = name.removesuffix("-fp32")
    padded = name.endswith("-padded")
    name = name.removesuffix("-padded")
    library, _, rest = name.partition(":")
    model, _, weights = rest.partition("/")
    if name in BUILT_IN:
        encoder = BUILT_IN[name]
    elif library == "open_clip" and weights:
        encoder = _from_open_clip(model, weights)
    elif library == "timm" and model:
        encoder = _from_timm(model, weights)
    else:
        raise unknown("encoder", name, BUILT_IN, "Other models are named open_clip:MODEL/TAG or timm:NAME.")
    if exact and encoder.family == "resnet-int8":
        raise WorkbenchError(
            f"{name} is never exact. Use {name.removesuffix('-int8')} with {hints.option('exact', True)}."
        )
    recipe = replace(encoder.preprocessing, exact=exact, fit="pad" if padded else encoder.preprocessing.fit)
    return replace(encoder, name=encoder.name + "-padded" * padded + "-fp32" * exact, preprocessing=recipe)


def _from_open_clip(model: str, tag: str) -> Encoder:
    """The activation is the one that the tag was trained with, unless the model's name ends in -gelu on purpose."""
    import open_clip

    models = open_clip.list_models()
    base = re.sub(r"-(quick)?gelu$", "", model)
    if base not in models:
        raise unknown("open_clip model", model, models)
    twin = f"{base}-quickgelu"
    if tag.endswith(".safetensors"):
        if model == base and twin in models:
            raise WorkbenchError(
                f"A weights file doesn't say which activation it was trained with, and the wrong one costs accuracy. "
                f"Write open_clip:{twin}/FILE (OpenAI's models) or open_clip:{base}-gelu/FILE."
            )
        weights, quick = _local(tag), model == twin
        tag = weights.file
        # The architecture's published weights show how its images are usually prepared.
        known = open_clip.list_pretrained_tags_by_model(base)
        config = open_clip.get_pretrained_cfg(base, known[0]) if known else {}
    else:
        config = open_clip.get_pretrained_cfg(base, tag)
        if not config.get("hf_hub"):
            raise unknown(f"tag of {base}", tag, open_clip.list_pretrained_tags_by_model(base))
        if model == twin and not config.get("quick_gelu"):
            raise WorkbenchError(f"{tag} was not trained with QuickGELU. Write open_clip:{base}/{tag}.")
        quick = bool(config.get("quick_gelu")) and model != f"{base}-gelu"
        repository, _, file = config["hf_hub"].rpartition("/")
        weights = Weights(str(Path(file).with_suffix(".safetensors")) if file else _OPEN_CLIP_FILE, repository)
    vision = open_clip.get_model_config(base).get("vision_cfg", {})
    if not isinstance(size := vision.get("image_size"), int):
        raise WorkbenchError(f"{base} has no image tower for squares of one size. Choose another model.")
    recipe = Preprocessing(
        tuple(config.get("mean", CLIP_MEAN)),
        tuple(config.get("std", CLIP_STD)),
        size,
        "squash" if config.get("resize_mode") == "squash" else "crop",
        config.get("interpolation", "bicubic"),
    )
    return Encoder(f"open_clip:{model}/{tag}", "open_clip", twin if quick else base, weights, recipe)


def _from_timm(model: str, file: str) -> Encoder:
    import timm

    try:
        config = timm.models.get_pretrained_cfg(model, allow_unregistered=False)
    except RuntimeError as error:
        raise unknown("timm model", model, timm.list_pretrained()) from error
    if not file and not config.hf_hub_id:
        raise WorkbenchError(f"timm has no weights for {model} on the hub. Write timm:{model}/FILE.safetensors.")
    weights = _local(file) if file else Weights(_TIMM_FILE, config.hf_hub_id)
    recipe = Preprocessing(tuple(config.mean), tuple(config.std), config.input_size[-1], "crop", config.interpolation)
    return Encoder(f"timm:{model}" + (f"/{weights.file}" if file else ""), "timm", model, weights, recipe)


def _local(file: str) -> Weights:
    path = Path(file).expanduser().absolute()
    if path.suffix != ".safetensors" or not path.is_file():
        raise WorkbenchError(f"There is no safetensors file at {path}. Other formats are never loaded.")
    return Weights(str(path), stamp=file_stamp(path))
