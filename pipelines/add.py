"""The job that turns a source into a data set."""

import logging
import shlex
from dataclasses import replace
from pathlib import Path

import polars as pl

import workbench
from features import inventory, sources
from features.sources import Source
from pipelines import progress
from workbench import WorkbenchError, Workspace, datasets, digests, limits
from workbench.corrections import EXCLUDED, Changes
from workbench.datasets import Dataset
from workbench.errors import examples
from workbench.store import Store
from workbench.workspace import locate

log = logging.getLogger("workbench")


def default_name(source_name: str, limit: int | None) -> str:
    return source_name if limit is None else f"{source_name}-{limit}"


def resolve(
    workspace: Path | None,
    text: str,
    name: str | None = None,
    limit: int | None = None,
    label_column: str | None = None,
    *,
    prefer_dataset: bool = False,
) -> tuple[Source, str | None, int | None]:
    """The source, name and limit to add with. A data set's name stands for its stored source and options.

    A path that exists comes first, unless `prefer_dataset`. No workspace is created.
    """
    stored = None
    if Store(locate(workspace)).record.exists() and (prefer_dataset or not Path(text).expanduser().exists()):
        with workbench.open(workspace).store.read() as reader:
            stored = reader.row("FROM datasets LEFT JOIN source_options USING (dataset) WHERE dataset = ?", [text])
    if stored is None:
        return sources.locate(text, label_column), name, limit
    origin = stored["source"]
    if Path(origin).is_absolute() and not Path(origin).exists():
        if Path(text).expanduser().exists():
            return sources.locate(text, label_column), name, limit
        raise WorkbenchError(
            f"{text!r} was added from {origin}, which is gone. Give its new place, with --name {shlex.quote(text)}."
        )
    source = sources.locate(origin, label_column or stored["label_column"])
    if limit in (None, stored["image_limit"]):
        return source, text if name is None else name, stored["image_limit"]
    return source, name, limit


def add(
    workspace: Workspace,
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
        raise WorkbenchError("A data set's name can't be empty. Pass one with --name.")
    with workspace.store.read() as reader:
        before = datasets.find(reader, dataset_name)
        chosen = reader.column("SELECT label_column FROM source_options WHERE dataset = ?", [dataset_name])
        known = reader.sql(
            "SELECT file, file_row, file_stamp, image_hash FROM images WHERE dataset = ?", [dataset_name]
        )
    if any(chosen) and source.label_column is None and before and before.source == source.origin:
        source = sources.locate(source.origin, chosen[0])
    stamp = digests.of_values(source.stamp, limit, source.label_column)
    if changes is None and before and before.source_stamp == stamp and source.is_intact(known["file"]):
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
    contents = datasets.Contents(
        source.origin, stamp, listing.classes, source.mirrorable, images, skipped, limit, source.label_column
    )
    dataset = datasets.register(workspace.store, dataset_name, contents, changes)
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
    return f"{dataset.name} (revision {dataset.revision}): {held}.{left_out}{corrected}"


def _overlap(images: pl.DataFrame, known: pl.DataFrame) -> bool:
    """Whether a source at a new place is the old one, moved."""
    return images["image_hash"].is_in(known["image_hash"].implode()).any()
