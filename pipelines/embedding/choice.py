"""Which encoder a job means, in a workspace that may also hold the user's own vectors."""

import re
from collections.abc import Sequence
from contextlib import suppress

import polars as pl

from workbench import defaults, hints
from workbench.errors import WorkbenchError
from workbench.features import encoders
from workbench.features.encoders import Encoder
from workbench.ingest import remembered
from workbench.store import Store, datasets, vectors


def named(store: Store, name: str, *, exact: bool = False) -> Encoder:
    if not isinstance(name, str):
        raise WorkbenchError(f"{hints.option('encoder')} takes one name here, not {name!r}.")
    if len(names := vectors.part_names(name)) > 1:
        return encoders.joined([named(store, each, exact=exact) for each in names])
    if name not in encoders.BUILT_IN and store.exists():
        with store.read() as reader:
            if name in reader.column("SELECT encoder FROM encoders WHERE architecture = ?", [encoders.OWN]):
                return encoders.own(name)
    return encoders.resolve(name, exact=exact)


def several(
    store: Store,
    dataset: str,
    names: Sequence[str] | None,
    usual: Sequence[str] = (defaults.ENCODER,),
    *,
    exact: bool = False,
) -> list[Encoder]:
    """Without names: the vectors that the data set came as, or else the usual encoders."""
    if names is None:
        with store.read() as reader:
            own = remembered.load(reader, dataset).vectors
        names = [own] if own else usual
    return [named(store, name, exact=exact) for name in names]


def one(store: Store, dataset: str, name: str | None) -> Encoder:
    return several(store, dataset, None if name is None else [name])[0]


def cached(store: Store, dataset: str, images: pl.DataFrame | None = None, *, mirrored: bool = False) -> list[Encoder]:
    """The plain encoders with a vector for each of these images, or of the data set's. No weights are loaded.

    The built-in ones come first, in their usual order. One whose weights file is gone is left out.
    """
    with store.read() as reader:
        images = datasets.images(reader, dataset) if images is None else images
        stored = reader.column("SELECT encoder FROM encoders ORDER BY encoder") if len(images) else []
        names = [name for name in stored if vectors.lacking(reader, name, images, mirrored=mirrored).is_empty()]
    places = {name: place for place, name in enumerate(encoders.BUILT_IN)}
    found = []
    for name in sorted(names, key=lambda name: places.get(_model(name), len(places))):
        with suppress(WorkbenchError):
            found.append(named(store, name))
    return found


def worth_joining(candidates: Sequence[Encoder]) -> list[Encoder]:
    """One variant of each model, the plainest, and no ResNet beside a stronger model: it adds nothing to those."""
    plainest: dict[str, Encoder] = {}
    for encoder in sorted(candidates, key=lambda encoder: ("-int8" in encoder.name, len(encoder.name))):
        plainest.setdefault(encoder.name if encoder.is_own else _model(encoder.name), encoder)
    kept = [encoder for encoder in candidates if encoder in plainest.values()]
    others = [encoder for encoder in kept if not encoder.architecture.startswith("resnet")]
    return kept if all(encoder.is_own for encoder in others) else others


def _model(name: str) -> str:
    return re.sub(r"(-int8)?(-padded)?(-fp32)?$", "", name)
