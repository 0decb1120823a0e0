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
from workbench.ingest import remembered, revisions
from workbench.ingest.corrections import EXCLUDED, Changes
from workbench.ingest.remembered import Remembered
from workbench.store import Store, datasets
from workbench.store.datasets import Dataset
from workbench.tables.frames import is_path

log = logging.getLogger("workbench")
NONE = "none"  # as an option's value, takes back the one that is remembered


@dataclass(frozen=True, repr=False)
class Added:
    """A data set as `add` left it."""

    name: str
    revision: int
    classes: list[str]
    summary: str

    def __repr__(self) -> str:
        return self.summary


@dataclass(frozen=True)
class AddRequest:
    """What the user asks of a data set. What is None stays as the data set remembers it."""

    label_column: str | None = None  # empty to have it found again
    pattern: str | None = None  # empty or NONE to take it back
    unlisted: bool | None = None
    changes: Changes | None = None

    def over(self, stored: Remembered) -> ReadOptions:
        label_column = stored.label_column if self.label_column is None else self.label_column
        pattern = stored.pattern if self.pattern is None else self.pattern
        unlisted = stored.unlisted if self.unlisted is None else self.unlisted
        return ReadOptions(label_column or None, None if pattern == NONE else pattern or None, bool(unlisted))


def default_name(source_name: str, limit: int | None) -> str:
    return source_name if limit is None else f"{source_name}-{limit}"


def add_given(store: Store, given: Any, name: str | None, limit: int | None, request: AddRequest) -> Dataset:
    """Add what a user gave as a source: a place, a frame or a data set's name. A mistyped one creates no workspace."""
    origin, name, limit = _resolve(store, given, name, limit, prefer_dataset=request.changes is not None)
    path = Path(origin).expanduser()
    likely_name = name or default_name(path.resolve().name if path.is_dir() else path.stem, limit)
    return add(store, _locate(store, origin, likely_name, request), name=name, limit=limit, request=request)


def _resolve(
    store: Store, given: Any, name: str | None, limit: int | None, *, prefer_dataset: bool
) -> tuple[str, str | None, int | None]:
    """The origin, name and limit to add with. A path that exists comes before a data set, unless `prefer_dataset`."""
    if not is_path(given):
        if name is None:
            raise WorkbenchError(f"A {type(given).__name__} has no name of its own. Pass {hints.option('name')}.")
        store.create()
        store.require_writable()
        return str(frames.save(given, store.frames).relative_to(store.root)), name, limit
    text = os.fspath(given)
    is_here = Path(text).expanduser().exists()
    before, stored = _stored(store, text) if prefer_dataset or not is_here else (None, Remembered())
    if before is None:
        return text, name, limit
    origin = before.source
    if Path(origin).is_absolute() and not Path(origin).exists():
        if is_here:
            return text, name, limit
        raise WorkbenchError(
            f"{text!r} was added from {origin}, which is gone. Give its new place, with {hints.option('name', text)}."
        )
    if limit in (None, stored.image_limit):
        return origin, text if name is None else name, stored.image_limit
    return origin, f"{text}-{limit}" if name is None and origin.startswith(datasets.INSIDE) else name, limit


def _stored(store: Store, name: str) -> tuple[Dataset | None, Remembered]:
    if not store.exists():
        return None, Remembered()
    with store.read() as reader:
        return datasets.find(reader, name), remembered.load(reader, name)


def _locate(store: Store, origin: str, name: str, request: AddRequest, found: Source | None = None) -> Source:
    """The source, read as the data set `name` remembers. One at a new place that can't be read so starts afresh."""

    def read(options: ReadOptions) -> Source:
        if found and found.options == options:
            return found
        if origin.startswith(datasets.INSIDE):
            return frames.source(store.root / origin, options)
        return sources.locate(origin, options)

    before, stored = _stored(store, name)
    options, afresh = request.over(stored), request.over(Remembered())
    try:
        return read(options)
    except WorkbenchError:
        if options == afresh or (before and before.source in (origin, str(Path(origin).expanduser().resolve()))):
            raise
    return read(afresh)


def add(
    store: Store,
    source: Source,
    *,
    name: str | None = None,
    limit: int | None = None,
    request: AddRequest | None = None,
) -> Dataset:
    """Add a source, or bring its data set up to date. Only files that changed are read again.

    What the data set remembers applies again, after any changes that the `request` makes to it.
    """
    dataset_name = default_name(source.name, limit) if name is None else name
    if not dataset_name.strip():
        raise WorkbenchError(f"A data set's name can't be empty. Pass one with {hints.option('name')}.")
    request = request or AddRequest(
        source.options.label_column, source.options.pattern, source.options.unlisted or None
    )
    inside = f"{store.root}/{datasets.INSIDE}"
    origin = source.origin.replace(inside, datasets.INSIDE, 1)
    source = _locate(store, origin, dataset_name, request, source)
    options = Remembered(limit, source.options.label_column, source.options.pattern, source.options.unlisted or None)
    store.create()
    with store.read() as reader:
        before = datasets.find(reader, dataset_name)
        known = reader.sql(
            f"SELECT {datasets.FILE}, file_row, file_stamp, image_hash FROM images WHERE dataset = ?", [dataset_name]
        )
    stamp = digests.of_values(source.stamp, vars(options))
    if request.changes is None and before and before.source_stamp == stamp and source.is_intact(known["file"]):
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
    images = images.with_columns(pl.col("file").str.replace(inside, datasets.INSIDE, literal=True))
    contents = revisions.Contents(
        origin, stamp, listing.classes, source.mirrorable, images, skipped, options, listing.metadata
    )
    return revisions.register(store, dataset_name, contents, request.changes)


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
