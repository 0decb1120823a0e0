"""The jobs that embed prompts and compare templates."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from features import templates
from features.encoders import Encoder
from pipelines import progress
from pipelines.embed import embed_selected
from workbench import WorkbenchError, Workspace, datasets, ensembles, imbalance, prompts, tables, validation, vectors
from workbench.arrays import Floats
from workbench.prompts import Prompts
from workbench.store import Reader

TRAINING_SAMPLE = 10_000  # images that selection is scored on
PROMPTS_PER_CHUNK = 2048


def named(
    workspace: Workspace, dataset: str, template_set: str = templates.DEFAULT, wording: Path | None = None
) -> Prompts:
    """The prompts of --templates and --wording."""
    with workspace.store.read() as reader:
        classes = datasets.get(reader, dataset).classes
    words = tables.read_by_class(wording, classes) if wording else None
    return prompts.make(*templates.load(template_set), classes, words)


def prompt_vectors(workspace: Workspace, dataset: str, encoder: Encoder, wanted: Prompts) -> Floats:
    """The vectors (templates, classes, d), embedding the templates that aren't cached."""
    require_text(encoder)
    with workspace.store.read() as reader:
        lacking = prompts.lacking(reader, dataset, encoder.name, wanted)
    if lacking:
        from features import texts

        step = max(1, PROMPTS_PER_CHUNK // len(wanted.classes))
        with progress.bar("Embedding prompts", len(lacking) * len(wanted.classes), "prompts") as advance:
            for first in range(0, len(lacking), step):
                chunk = replace(wanted, templates=tuple(lacking[first : first + step]))
                found = texts.embed(encoder, [text for t in chunk.templates for text in chunk.texts(t)], advance)
                prompts.save(workspace.store, dataset, encoder.identity(), chunk, found)
    with workspace.store.read() as reader:
        return prompts.load(reader, dataset, encoder.name, wanted)


def require_text(encoder: Encoder) -> None:
    if not encoder.has_text:
        raise WorkbenchError(
            f"{encoder.name} has no text tower, so it can't read prompts. Use --encoder clip-b32, or --head linear."
        )


def training_sample(reader: Reader, dataset: str) -> pl.DataFrame:
    """The training images that templates are chosen on: the same number from each class, as far as it has them."""
    pool = validation.pool(reader, dataset)
    pool.require_two_classes()
    return pool.images[np.sort(np.argsort(imbalance.turns(pool.labels, seed=0), kind="stable")[:TRAINING_SAMPLE])]


def analyse(workspace: Workspace, dataset: str, encoder: Encoder, wanted: Prompts) -> str:
    """Fill the prompt tables for a set of templates, unless that is done. Returns its `template_set`."""
    key = {"dataset": dataset, "encoder": encoder.name, "template_set": wanted.label}
    with workspace.store.read() as reader:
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
        return wanted.label
    text = prompt_vectors(workspace, dataset, encoder, wanted)

    def select(reader: Reader) -> list[pl.DataFrame]:
        return [validation.test_images(reader, dataset), training_sample(reader, dataset)]

    embed_selected(workspace, dataset, encoder, lambda reader: [(images, (False,)) for images in select(reader)])
    with workspace.store.read() as reader:
        loaded = [
            (vectors.load(reader, dataset, encoder.name, images)[0], images["label"]) for images in select(reader)
        ]
    test, train = (
        ensembles.Scorer(text, found, validation.positions(labels, list(wanted.classes))) for found, labels in loaded
    )
    results = ensembles.analyse(wanted, train, test) | {"template_sets": pl.DataFrame([record])}
    with workspace.store.write() as transaction:
        for table, rows in results.items():
            transaction.replace(table, rows, **key)
    workspace.sync()
    return wanted.label
