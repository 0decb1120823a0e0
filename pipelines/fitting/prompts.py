"""The jobs that embed prompts and compare templates."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from workbench import defaults, hints, progress, tables
from workbench.analysis import ensembles
from workbench.arrays import Floats
from workbench.errors import WorkbenchError
from workbench.features import templates
from workbench.features.encoders import Encoder
from workbench.heads.matrix import CLIP_SCALE
from workbench.pipelines.embedding.embed import embed_selected
from workbench.sampling import thinning, validation
from workbench.store import Reader, Store, datasets, prompts, vectors
from workbench.store.prompts import Prompts
from workbench.store.queries import Queries

TRAINING_SAMPLE = 10_000  # images that selection is scored on
PROMPTS_PER_CHUNK = 2048
SCALE_ROUNDING = 2e-3  # CLIP's training caps the scale at 100, and a file holds its rounded logarithm

Templates = str | os.PathLike[str] | Sequence[str]
Wording = str | os.PathLike[str] | Mapping[str, str]


@dataclass(frozen=True)
class PromptScores:
    templates: pl.DataFrame  # each alone on test, and its Shapley contribution on training images
    sizes: pl.DataFrame  # test accuracy by the number of templates
    greedy: pl.DataFrame  # selection on training images


def named(store: Store, dataset: str, template_set: Templates | None = None, wording: Wording | None = None) -> Prompts:
    """The prompts of a built-in set, a file or a list of templates, with the classes' own names or other words."""
    with store.read() as reader:
        classes = datasets.get(reader, dataset).classes
    if isinstance(wording, str | os.PathLike):
        wording = tables.read_by_class(Path(wording), classes)
    template_set = defaults.TEMPLATES if template_set is None else template_set
    if isinstance(template_set, str | os.PathLike):
        return prompts.make(*templates.load(os.fspath(template_set)), classes, wording)
    return prompts.make("custom", template_set, classes, wording)


def prompt_vectors(store: Store, dataset: str, encoder: Encoder, wanted: Prompts) -> Floats:
    """The vectors (templates, classes, d), embedding the templates that aren't cached.

    Those of `A+B` are the text part's, with zeros for the other parts.
    """
    require_text(encoder)
    if encoder.joins:
        return _padded(store, dataset, encoder, prompt_vectors(store, dataset, encoder.text_part, wanted))
    with store.read() as reader:
        lacking = prompts.lacking(reader, dataset, encoder.name, wanted)
    if lacking:
        from workbench.features import texts

        step = max(1, PROMPTS_PER_CHUNK // len(wanted.classes))
        with progress.bar("Embedding prompts", len(lacking) * len(wanted.classes), "prompts") as advance:
            for first in range(0, len(lacking), step):
                chunk = replace(wanted, templates=tuple(lacking[first : first + step]))
                found = texts.embed(encoder, [text for t in chunk.templates for text in chunk.texts(t)], advance)
                prompts.save(store, dataset, encoder.identity(), chunk, found)
    with store.read() as reader:
        unrecorded = encoder.family != "clip" and prompts.stored_scale(reader, encoder.name) is None
        found = prompts.load(reader, dataset, encoder.name, wanted)
    if unrecorded and store.writable:
        prompts.save_scale(store, encoder.name, logit_scale(store, encoder))
    return found


def _padded(store: Store, dataset: str, encoder: Encoder, found: Floats) -> Floats:
    with store.read() as reader:
        known = reader.column("SELECT encoder FROM encoders")
    for part in encoder.parts:
        if part.name not in known:  # its first vector shows its width
            embed_selected(store, dataset, part, lambda reader: [(datasets.images(reader, dataset).head(1), (False,))])
    with store.read() as reader:
        widths = vectors.widths(reader, encoder.name)
    place = encoder.parts.index(encoder.text_part)
    return np.pad(found, [(0, 0), (0, 0), (sum(widths[:place]), sum(widths[place + 1 :]))])


def logit_scale(store: Store, encoder: Encoder) -> float:
    """What the encoder learned to multiply its cosines by. SigLIP's bias is left out: it cancels in the softmax."""
    if encoder.joins:  # makes up for the text part's shorter share of the image's vector
        return logit_scale(store, encoder.text_part) * math.sqrt(len(encoder.parts))
    if encoder.family == "clip":
        return CLIP_SCALE
    with store.read() as reader:
        if stored := prompts.stored_scale(reader, encoder.name):
            return stored
    from workbench.features.towers.weights_file import WeightsFile

    scale = math.exp(WeightsFile(encoder.weights.path())["logit_scale"].item())
    return CLIP_SCALE if math.isclose(scale, CLIP_SCALE, rel_tol=SCALE_ROUNDING) else scale


def require_text(encoder: Encoder) -> None:
    if not encoder.has_text:
        raise WorkbenchError(
            f"{encoder.name} has no text tower, so it can't read prompts. "
            f"Use {hints.option('encoder', 'clip-b32')}, or {hints.option('head', 'linear')}."
        )


def training_sample(reader: Reader, dataset: str) -> pl.DataFrame:
    """The training images that templates are chosen on: the same number from each class, as far as it has them."""
    pool = validation.pool(reader, dataset)
    pool.require_two_classes()
    return pool.images[
        np.sort(np.argsort(thinning.shuffled_ranks(pool.labels, seed=0), kind="stable")[:TRAINING_SAMPLE])
    ]


def scores(store: Store, dataset: str, encoder: Encoder, wanted: Prompts) -> PromptScores:
    analyse(store, dataset, encoder, wanted)
    key = {"dataset": dataset, "encoder": encoder.text_part.name, "template_set": wanted.label}
    queries = Queries(Path(__file__).with_suffix(".sql"), store.sql, **key)
    return PromptScores(*map(queries.rows, ("templates", "sizes", "greedy")))


def analyse(store: Store, dataset: str, encoder: Encoder, wanted: Prompts) -> None:
    """Fill the prompt tables for a set of templates, unless that is done. Those of `A+B` are its text part's."""
    require_text(encoder)
    encoder = encoder.text_part
    key = {"dataset": dataset, "encoder": encoder.name, "template_set": wanted.label}
    with store.read() as reader:
        record = {
            "revision": datasets.get(reader, dataset).revision,
            "templates": list(wanted.templates),
            "words": list(wanted.words),
            "exhaustive": len(wanted.templates) <= ensembles.EXHAUSTIVE_UP_TO,
        }
        stored = reader.row(
            """SELECT revision, templates, words, exhaustive FROM template_sets
               WHERE dataset = $dataset AND encoder = $encoder AND template_set = $template_set""",
            key,
        )
    if stored == record:
        return
    text = prompt_vectors(store, dataset, encoder, wanted)

    def select(reader: Reader) -> list[pl.DataFrame]:
        return [validation.test_images(reader, dataset), training_sample(reader, dataset)]

    embed_selected(store, dataset, encoder, lambda reader: [(images, (False,)) for images in select(reader)])
    with store.read() as reader:
        loaded = [
            (vectors.load(reader, dataset, encoder.name, images)[0], images["label"]) for images in select(reader)
        ]
    test, train = (
        ensembles.EnsembleScorer(text, found, validation.positions(labels, list(wanted.classes)))
        for found, labels in loaded
    )
    results = ensembles.analyse(wanted, train, test) | {"template_sets": pl.DataFrame([record])}
    with store.write() as transaction:
        for table, rows in results.items():
            transaction.replace(table, rows, **key)
