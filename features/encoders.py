"""What each encoder name stands for: an architecture, its weights and their preprocessing."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from workbench import hints
from workbench.errors import WorkbenchError, unknown
from workbench.features.preprocessing import CLIP_MEAN, CLIP_STD, IMAGENET_MEAN, IMAGENET_STD, Preprocessing
from workbench.features.sources.listing import file_stamp
from workbench.features.weights import Weights, hub_file
from workbench.store import Reader
from workbench.store.vectors import EncoderIdentity, part_names

_OPEN_CLIP_FILE, _TIMM_FILE = "open_clip_model.safetensors", "model.safetensors"
_OPEN_CLIP_CHECKPOINT, OPEN_CLIP_CONFIG = "open_clip_pytorch_model.bin", "open_clip_config.json"
HUB = "hf-hub:"
OWN = "supplied by the user"  # as an architecture
# How open_clip's `resize_mode` and timm's `crop_mode` fit a picture to the square, where they don't crop it.
_FITS: dict[str, Literal["pad", "squash"]] = {"squash": "squash", "longest": "pad", "border": "pad"}


@dataclass(frozen=True)
class Encoder:
    name: str
    family: Literal["clip", "dinov2", "resnet", "resnet-int8", "open_clip", "timm", "own", "joined"]
    architecture: str  # as open_clip or timm call it
    weights: Weights
    preprocessing: Preprocessing
    joins: tuple["Encoder", ...] = ()  # of `A+B`, which has no weights, preprocessing or identity but its parts'

    @property
    def parts(self) -> tuple["Encoder", ...]:
        return self.joins or (self,)

    @property
    def has_text(self) -> bool:
        return any(part.family in ("clip", "open_clip") for part in self.parts)

    @property
    def text_part(self) -> "Encoder":
        """The first part that reads text."""
        return next(part for part in self.parts if part.has_text)

    @property
    def is_own(self) -> bool:
        """Whether it, or a part, only names vectors that the user supplied, and so can't make more."""
        return any(part.family == "own" for part in self.parts)

    def identity(self) -> EncoderIdentity:
        """Fetches the weights if they aren't here yet."""
        assert not self.joins
        if self.is_own:
            return EncoderIdentity(self.name, OWN, "", "unit length", "")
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
    """The encoder of a name, which may end in `-padded` and then in `-fp32`, or of several joined by `+`."""
    if len(names := part_names(name)) > 1:
        return joined([resolve(each, exact=exact) for each in names])
    exact = exact or name.endswith("-fp32")
    name = name.removesuffix("-fp32")
    padded = name.endswith("-padded")
    name = name.removesuffix("-padded")
    name = name.replace(f"open_clip:{HUB}", HUB)
    library, _, rest = name.partition(":")
    model, _, weights = rest.partition("/")
    if name in BUILT_IN:
        encoder = BUILT_IN[name]
    elif name.startswith(HUB) and weights:
        encoder = _from_hub(rest)
    elif library == "open_clip" and weights:
        encoder = _from_open_clip(model, weights)
    elif library == "timm" and model:
        encoder = _from_timm(model, weights)
    else:
        raise unknown(
            "encoder", name, BUILT_IN, "Other models are named open_clip:MODEL/TAG, hf-hub:OWNER/NAME or timm:NAME."
        )
    if exact and encoder.family == "resnet-int8":
        raise WorkbenchError(
            f"{name} is never exact. Use {name.removesuffix('-int8')} with {hints.option('exact', True)}."
        )
    recipe = replace(encoder.preprocessing, exact=exact)
    if padded:
        recipe = replace(recipe, fit="pad", crop_pct=1.0)
    return replace(encoder, name=encoder.name + "-padded" * padded + "-fp32" * exact, preprocessing=recipe)


def joined(encoders: Sequence[Encoder]) -> Encoder:
    """The encoder whose vectors are these encoders' side by side. One alone stays what it is."""
    parts = tuple(part for encoder in encoders for part in encoder.parts)
    names = [part.name for part in parts]
    if len(set(names)) < len(names):
        raise WorkbenchError(f"{'+'.join(names)} names an encoder twice. Join different ones, as in clip-b32+dinov2-s.")
    if len(parts) == 1:
        return parts[0]
    return Encoder("+".join(names), "joined", "", Weights(""), Preprocessing((), ()), parts)


def own(name: str) -> Encoder:
    """What stands for the user's own vectors wherever an encoder does."""
    if not re.fullmatch(r"\w[\w.-]*", name) or re.sub(r"(-padded)?(-fp32)?$", "", name) in BUILT_IN:
        raise WorkbenchError(
            f"Vectors can't be called {name!r}. Use letters, digits, dots and hyphens, and no built-in encoder's name."
        )
    return Encoder(name, "own", OWN, Weights(""), Preprocessing((), ()))


def as_stored(reader: Reader, encoder: Encoder) -> Encoder:
    """The encoder with the preprocessing of its vectors here: format 1 cropped timm's like the built-in encoders'."""
    if encoder.joins:
        return joined([as_stored(reader, part) for part in encoder.parts])
    if encoder.family != "timm":
        return encoder
    padded = encoder.name.removesuffix("-fp32").endswith("-padded")
    earlier = replace(encoder.preprocessing, fit="pad" if padded else "crop", crop_pct=1.0)
    stored = reader.column("SELECT preprocessing FROM encoders WHERE encoder = ?", [encoder.name])
    return replace(encoder, preprocessing=earlier) if stored == [str(earlier)] else encoder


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
        safe = str(Path(file).with_suffix(".safetensors")) if file else _OPEN_CLIP_FILE
        weights = Weights(safe, repository, checkpoint=file or _OPEN_CLIP_CHECKPOINT)
    recipe = _open_clip_preprocessing(base, open_clip.get_model_config(base), config)
    return Encoder(f"open_clip:{model}/{tag}", "open_clip", twin if quick else base, weights, recipe)


def _from_hub(repository: str) -> Encoder:
    """An open_clip model that its repository describes."""
    name, file = HUB + repository, hub_file(repository, OPEN_CLIP_CONFIG)
    try:
        config = json.loads(file.read_bytes())
        recipe = _open_clip_preprocessing(name, config["model_cfg"], config.get("preprocess_cfg", {}))
    except (ValueError, KeyError, TypeError) as error:
        raise WorkbenchError(f"{file} doesn't describe an open_clip model ({error!r}).") from error
    weights = Weights(_OPEN_CLIP_FILE, repository, checkpoint=_OPEN_CLIP_CHECKPOINT)
    return Encoder(name, "open_clip", name, weights, recipe)


def _open_clip_preprocessing(name: str, model: Mapping[str, Any], config: Mapping[str, Any]) -> Preprocessing:
    size = model["vision_cfg"].get("image_size", Preprocessing.size) if "vision_cfg" in model else []
    if len(sides := {size} if isinstance(size, int) else set(size or [])) != 1:
        raise WorkbenchError(f"{name} has no image tower for squares of one size. Choose another model.")
    return Preprocessing(
        tuple(config.get("mean") or CLIP_MEAN),
        tuple(config.get("std") or CLIP_STD),
        sides.pop(),
        _FITS.get(config.get("resize_mode", ""), "crop"),
        "bilinear" if config.get("interpolation") == "bilinear" else "bicubic",
    )


def _from_timm(model: str, file: str) -> Encoder:
    import timm

    try:
        config = timm.models.get_pretrained_cfg(model, allow_unregistered=False)
    except RuntimeError as error:
        raise unknown("timm model", model, timm.list_pretrained()) from error
    if config.classifier is None:
        raise WorkbenchError(f"{model} gives a vector for each patch, not one for the image. Leave out its `_enc`.")
    if not file and not config.hf_hub_id:
        raise WorkbenchError(f"timm has no weights for {model} on the hub. Write timm:{model}/FILE.safetensors.")
    weights = _local(file) if file else Weights(_TIMM_FILE, config.hf_hub_id)
    recipe = Preprocessing(
        tuple(config.mean),
        tuple(config.std),
        config.input_size[-1],
        _FITS.get(config.crop_mode, "crop"),
        config.interpolation,
        crop_pct=config.crop_pct,
    )
    return Encoder(f"timm:{model}" + (f"/{weights.file}" if file else ""), "timm", model, weights, recipe)


def _local(file: str) -> Weights:
    path = Path(file).expanduser().absolute()
    if path.suffix != ".safetensors" or not path.is_file():
        raise WorkbenchError(f"There is no safetensors file at {path}. Other formats are never loaded.")
    return Weights(str(path), stamp=file_stamp(path))
