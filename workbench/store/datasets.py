"""Data sets in the record: their images, revisions and skipped files."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from workbench import hints
from workbench.errors import WorkbenchError, unknown
from workbench.store.record import Store
from workbench.store.transactions import Reader

log = logging.getLogger("workbench")

SPLITS = ("train", "validation", "test")
# A frame that was saved in the workspace has its path stored from there, so that the workspace can move.
INSIDE = ".store/"
FILE = f"CASE WHEN starts_with(file, '{INSIDE}') THEN getvariable('root') || '/' ELSE '' END || file AS file"


@dataclass(frozen=True)
class Dataset:
    name: str
    source: str
    revision: int
    classes: list[str]
    mirrorable: bool
    content_hash: str
    source_stamp: str


def find(reader: Reader, name: str) -> Dataset | None:
    if not isinstance(name, str):
        raise WorkbenchError(f"A data set is given by its name, as text, and not as {type(name).__name__}.")
    row = reader.row("SELECT dataset AS name, * EXCLUDE (dataset) FROM datasets WHERE dataset = ?", [name])
    return Dataset(**row) if row else None


def get(reader: Reader, name: str) -> Dataset:
    if dataset := find(reader, name):
        return dataset
    raise unknown("data set", name, reader.column("SELECT dataset FROM datasets"), f"{hints.call('add')} adds one.")


def images(reader: Reader, name: str, wanted: Sequence[str] = SPLITS, *, labelled: bool = False) -> pl.DataFrame:
    """The rows of `images` in the wanted splits, in the source's order."""
    for split in wanted:
        if split not in SPLITS:
            raise unknown("split", split, SPLITS)
    return reader.sql(
        f"""SELECT image_id, image_hash, split, label, unit, {FILE}, file_row FROM images
           WHERE dataset = ? AND list_contains(?, split) AND (label IS NOT NULL OR NOT ?)
           ORDER BY position""",
        [name, list(wanted), labelled],
    )


def skip(store: Store, reasons: dict[str, str]) -> None:
    """Move images that turned out not to decode, given by hash, to `skipped_images` in every data set."""
    where = "image_hash IN (SELECT unnest(?))"
    with store.write() as transaction:
        rows = transaction.sql(f"SELECT dataset, image_id, image_hash FROM images WHERE {where}", [list(reasons)])
        reason = pl.col("image_hash").replace(reasons)
        transaction.insert("skipped_images", rows.select("dataset", "image_id", reason=reason))
        transaction.insert("undecodable_images", rows.select("dataset", "image_hash", reason=reason).unique())
        transaction.delete("images", where, [list(reasons)])
    for image_id, why in rows.select("image_id", reason).unique(maintain_order=True).head(5).iter_rows():
        log.warning(f"Skipped {image_id!r}: {why}. It is listed in skipped_images.")


def picked(reader: Reader, name: str) -> list[str]:
    return reader.column("SELECT image_hash FROM picked_images WHERE dataset = ?", [name])


def mark_picked(store: Store, name: str, image_ids: Sequence[str]) -> None:
    """Remember which of these images a model picked while they had no label."""
    with store.write() as transaction:
        new = transaction.sql(
            """SELECT DISTINCT dataset, image_hash FROM images ANTI JOIN picked_images USING (dataset, image_hash)
               WHERE dataset = ? AND label IS NULL AND image_id IN (SELECT unnest(?))""",
            [name, list(image_ids)],
        )
        transaction.insert("picked_images", new)


def require_mirrorable(dataset: Dataset) -> None:
    if not dataset.mirrorable:
        raise WorkbenchError(
            f"A mirror image of {dataset.name!r} is not of the same class. Leave out {hints.option('mirror')}."
        )
