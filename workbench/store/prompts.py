"""Prompts: templates filled with a wording for each class, and their vectors in the record."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from workbench import digests, hints, limits
from workbench.arrays import Floats
from workbench.errors import WorkbenchError, examples, unknown
from workbench.store import class_words, vectors
from workbench.store.record import Store
from workbench.store.transactions import Reader


@dataclass(frozen=True)
class Prompts:
    name: str  # of the set of templates
    templates: tuple[str, ...]
    classes: tuple[str, ...]
    words: tuple[str, ...]  # one per class

    @property
    def reworded(self) -> bool:
        return self.words != class_words.of(self.classes, {})

    @property
    def wording(self) -> str:
        """Identifies the words in `prompt_embeddings`."""
        return ("custom-" if self.reworded else "names-") + digests.of_values(self.classes, self.words)[:12]

    @property
    def label(self) -> str:
        return self.name + "-reworded" * self.reworded

    def texts(self, template: str) -> list[str]:
        return [template.replace("{}", word) for word in self.words]


def make(
    name: str, templates: Sequence[str], classes: Sequence[str], wording: Mapping[str, str] | None = None
) -> Prompts:
    """Check templates and wording. A class without a wording is called by its name, as a person would say it."""
    distinct = tuple(dict.fromkeys(template.strip() for template in templates if template.strip()))
    if not distinct:
        raise WorkbenchError("There is no template. Write one a line, as in: a photo of a {}.")
    limits.check(len(distinct), limits.TEMPLATES, "templates", "Use fewer.")
    if bare := [template for template in distinct if "{}" not in template]:
        raise WorkbenchError(f"A template needs {{}} where the class goes, and these have none: {examples(bare)}.")
    given = {unicodedata.normalize("NFC", name): word for name, word in (wording or {}).items()}
    for stranger in given.keys() - set(classes):
        raise unknown("class in the wording", stranger, classes)
    words = class_words.of(classes, given)
    if alike := class_words.twins(words):
        word = words[alike[0]].casefold()
        twins = [name for name, other in zip(classes, words, strict=True) if other.casefold() == word]
        raise WorkbenchError(
            f"The classes {examples(twins)} all read as {word!r}. Give each its own with {hints.option('wording')}."
        )
    return Prompts(name, distinct, tuple(classes), words)


def lacking(reader: Reader, dataset: str, encoder: str, prompts: Prompts) -> list[str]:
    cached = reader.column(
        "SELECT DISTINCT template FROM prompt_embeddings WHERE dataset = ? AND encoder = ? AND wording = ?",
        [dataset, encoder, prompts.wording],
    )
    return [template for template in prompts.templates if template not in cached]


def save(store: Store, dataset: str, identity: vectors.EncoderIdentity, prompts: Prompts, found: Floats) -> None:
    """Store the vectors (templates × classes, d) of the prompts, template by template."""
    rows = pl.DataFrame(
        [
            (t, name, text)
            for t in prompts.templates
            for name, text in zip(prompts.classes, prompts.texts(t), strict=True)
        ],
        ["template", "class", "text"],
        orient="row",
    ).with_columns(
        vector=pl.Series(found),
        dataset=pl.lit(dataset),
        encoder=pl.lit(identity.encoder),
        wording=pl.lit(prompts.wording),
    )
    with store.write() as transaction:
        vectors.register(transaction, identity, found.shape[1])
        new = rows.filter(pl.col("template").is_in(lacking(transaction, dataset, identity.encoder, prompts)))
        transaction.insert("prompt_embeddings", new.with_columns(chunk=transaction.next_part("prompt_embeddings")))


def load(reader: Reader, dataset: str, encoder: str, prompts: Prompts) -> Floats:
    """The cached vectors (templates, classes, d)."""
    rows = reader.sql(
        """SELECT vector FROM prompt_embeddings
           WHERE dataset = $dataset AND encoder = $encoder AND wording = $wording
               AND list_contains($templates, template)
           ORDER BY list_position($templates, template), list_position($classes, class)""",
        {
            "dataset": dataset,
            "encoder": encoder,
            "wording": prompts.wording,
            "templates": list(prompts.templates),
            "classes": list(prompts.classes),
        },
    )
    if len(rows) != len(prompts.templates) * len(prompts.classes):
        raise WorkbenchError(f"These prompts have no {encoder} vectors yet. {hints.call('prompts')} makes them.")
    return vectors.matrix(rows["vector"]).reshape(len(prompts.templates), len(prompts.classes), -1)


def stored_scale(reader: Reader, encoder: str) -> float | None:
    return next(iter(reader.column("SELECT scale FROM logit_scales WHERE encoder = ?", [encoder])), None)


def save_scale(store: Store, encoder: str, scale: float) -> None:
    with store.write() as transaction:
        transaction.replace("logit_scales", pl.DataFrame({"scale": [scale]}), encoder=encoder)
