"""The job that turns a source into a data set."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from workbench import digests, hints, limits, progress
from workbench.errors import WorkbenchError, examples
from workbench.features import inventory, sources
from workbench.features.sources import ReadOptions, Source, frames
from workbench.ingest import revisions
from workbench.ingest.corrections import EXCLUDED, Changes
from workbench.store import Store, datasets
from workbench.store.datasets import Dataset
from workbench.tables.frames import is_path

log = logging.getLogger("workbench")


@dataclass(frozen=True, repr=False)
class Added:
    """A data set as `add` left it."""

    name: str
    revision: int
    classes: list[str]
    summary: str

    def __repr__(self) -> str:
        return self.summary


def default_name(source_name: str, limit: int | None) -> str:
    return source_name if limit is None else f"{source_name}-{limit}"


def resolve(
    store: Store, given: Any, name: str | None, limit: int | None, label_column: str | None, *, prefer_dataset: bool
) -> tuple[Source, str | None, int | None]:
    """The source, name and limit to add with. A data set's name stands for its stored source and options.

    A path that exists comes first, unless `prefer_dataset`. A mistyped one creates no workspace.
    """
    if not is_path(given):
        if name is None:
            raise WorkbenchError(f"A {type(given).__name__} has no name of its own. Pass {hints.option('name')}.")
        store.create()
        store.require_writable()
        return frames.source(frames.save(given, store.frames), ReadOptions(label_column)), name, limit
    text, stored = os.fspath(given), None
    if store.exists() and (prefer_dataset or not Path(text).expanduser().exists()):
        with store.read() as reader:
            stored = reader.row("FROM datasets LEFT JOIN source_options USING (dataset) WHERE dataset = ?", [text])
    if stored is None:
        return sources.locate(text, ReadOptions(label_column)), name, limit
    origin = stored["source"]
    if Path(origin).is_absolute() and not Path(origin).exists():
        if Path(text).expanduser().exists():
            return sources.locate(text, ReadOptions(label_column)), name, limit
        raise WorkbenchError(
            f"{text!r} was added from {origin}, which is gone. Give its new place, with {hints.option('name', text)}."
        )
    source = _stored_source(store, origin, label_column or stored["label_column"])
    if limit in (None, stored["image_limit"]):
        return source, text if name is None else name, stored["image_limit"]
    return source, f"{text}-{limit}" if name is None and origin.startswith(datasets.INSIDE) else name, limit


def _stored_source(store: Store, origin: str, label_column: str | None) -> Source:
    if origin.startswith(datasets.INSIDE):
        return frames.source(store.root / origin, ReadOptions(label_column))
    return sources.locate(origin, ReadOptions(label_column))


def add(
    store: Store,
    source: Source,
    *,
    name: str | None = None,
    limit: int | None = None,
    changes: Changes | None = None,
) -> Dataset:
    """Add a source, or bring its data set up to date. Only files that changed are read again.

    Earlier corrections apply again, after any `changes` to them.
    """
    dataset_name = default_name(source.name, limit) if name is None else name
    if not dataset_name.strip():
        raise WorkbenchError(f"A data set's name can't be empty. Pass one with {hints.option('name')}.")
    store.create()
    with store.read() as reader:
        before = datasets.find(reader, dataset_name)
        chosen = reader.column("SELECT label_column FROM source_options WHERE dataset = ?", [dataset_name])
        known = reader.sql(
            f"SELECT {datasets.FILE}, file_row, file_stamp, image_hash FROM images WHERE dataset = ?", [dataset_name]
        )
    if any(chosen) and source.options.label_column is None and before and before.source == source.origin:
        source = sources.locate(source.origin, ReadOptions(chosen[0]))
    stamp = digests.of_values(source.stamp, limit, source.options.label_column)
    if changes is None and before and before.source_stamp == stamp and source.is_intact(known["file"]):
        return before
    store.require_writable()

    listing = source.listing()
    limits.check(len(listing.classes), limits.CLASSES, "classes", "Check that the labels are not file names or ids.")
    if limit is not None:
        listing = replace(listing, entries=inventory.sample(listing.entries, limit))
    with progress.bar(f"Reading {dataset_name}", len(listing.entries)) as advance:
        images, skipped = inventory.take(listing, known, advance)
    if images.is_empty():
        reasons = [f"{image_id}: {reason}" for image_id, reason in skipped.iter_rows()]
        raise WorkbenchError(f"{source.origin} holds no readable image. {examples(reasons)}".strip())
    if before and name is None and before.source != source.origin and not _overlap(images, known):
        raise WorkbenchError(
            f"The data set {dataset_name!r} holds other images, from {before.source}. "
            f"Pass {hints.option('name')} with another name, or with this one to replace them."
        )
    inside = f"{store.root}/{datasets.INSIDE}"
    origin = source.origin.replace(inside, datasets.INSIDE, 1)
    images = images.with_columns(pl.col("file").str.replace(inside, datasets.INSIDE, literal=True))
    contents = revisions.Contents(
        origin, stamp, listing.classes, source.mirrorable, images, skipped, limit, source.options.label_column
    )
    return revisions.register(store, dataset_name, contents, changes)


def describe(store: Store, name: str) -> Added:
    with store.read() as reader:
        dataset = datasets.get(reader, name)
        counts = reader.sql(
            """SELECT CASE WHEN class IS NULL THEN 'unlabelled' ELSE split END AS part, sum(n)
               FROM class_counts WHERE dataset = ? GROUP BY part
               ORDER BY list_position(['train', 'validation', 'test', 'unlabelled'], part)""",
            [dataset.name],
        )
        skipped, excluded, relabelled = reader.sql(
            """SELECT count(*) FILTER (reason <> $2), count(*) FILTER (reason = $2),
                      (SELECT count(*) FROM corrections JOIN images USING (dataset, image_id, image_hash, label)
                       WHERE dataset = $1)
               FROM skipped_images WHERE dataset = $1""",
            [dataset.name, EXCLUDED],
        ).row(0)
    parts = ", ".join(f"{n:,} {part}" for part, n in counts.iter_rows())
    left_out = f" {skipped:,} skipped: see skipped_images for the reasons." if skipped else ""
    corrected = f" Corrections: {relabelled:,} relabelled, {excluded:,} excluded." if relabelled or excluded else ""
    held = f"{len(dataset.classes):,} classes; {parts} images"
    summary = f"{dataset.name} (revision {dataset.revision}): {held}.{left_out}{corrected}"
    return Added(dataset.name, dataset.revision, dataset.classes, summary)


def _overlap(images: pl.DataFrame, known: pl.DataFrame) -> bool:
    """Whether a source at a new place is the old one, moved."""
    return images["image_hash"].is_in(known["image_hash"].implode()).any()
