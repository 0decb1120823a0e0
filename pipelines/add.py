"""The job that turns a source into a data set."""

import logging
from dataclasses import replace

import polars as pl

from features import inventory
from features.sources import Source
from pipelines import progress
from workbench import WorkbenchError, Workspace, datasets, digests, limits
from workbench.datasets import Dataset
from workbench.errors import examples

log = logging.getLogger("workbench")


def default_name(source_name: str, limit: int | None) -> str:
    return source_name if limit is None else f"{source_name}-{limit}"


def add(workspace: Workspace, source: Source, *, name: str | None = None, limit: int | None = None) -> Dataset:
    """Add a source, or bring its data set up to date. Only files that changed are read again."""
    dataset_name = default_name(source.name, limit) if name is None else name
    if not dataset_name.strip():
        raise WorkbenchError("A data set's name can't be empty. Pass one with --name.")
    stamp = digests.of_values(source.stamp, limit)
    with workspace.store.read() as reader:
        before = datasets.find(reader, dataset_name)
        known = reader.sql(
            "SELECT file, file_row, file_stamp, image_hash FROM images WHERE dataset = ?", [dataset_name]
        )
    if before and before.source_stamp == stamp and source.is_intact(known["file"]):
        return before
    workspace.store.require_writable()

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
            f"Pass --name with another name, or with this one to replace them."
        )
    contents = datasets.Contents(source.origin, stamp, listing.classes, source.mirrorable, images, skipped)
    dataset = datasets.register(workspace.store, dataset_name, contents)
    workspace.sync()
    return dataset


def summary(workspace: Workspace, dataset: Dataset) -> str:
    """What a data set holds, in a sentence."""
    with workspace.store.read() as reader:
        counts = reader.sql(
            """SELECT CASE WHEN class IS NULL THEN 'unlabelled' ELSE split END AS part, sum(n)
               FROM class_counts WHERE dataset = ? GROUP BY part
               ORDER BY list_position(['train', 'validation', 'test', 'unlabelled'], part)""",
            [dataset.name],
        )
        [skipped] = reader.column("SELECT count(*) FROM skipped_images WHERE dataset = ?", [dataset.name])
    parts = ", ".join(f"{n:,} {part}" for part, n in counts.iter_rows())
    left_out = f" {skipped:,} skipped: see skipped_images for the reasons." if skipped else ""
    return f"{dataset.name} (revision {dataset.revision}): {len(dataset.classes):,} classes; {parts} images.{left_out}"


def _overlap(images: pl.DataFrame, known: pl.DataFrame) -> bool:
    """Whether a source at a new place is the old one, moved."""
    return images["image_hash"].is_in(known["image_hash"].implode()).any()
