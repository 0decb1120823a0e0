"""Storing what a source holds now as a data set's next revision, with its splits and corrections."""

import logging
from dataclasses import dataclass, field

import polars as pl

from workbench import digests, limits
from workbench.errors import WorkbenchError
from workbench.ingest import corrections, remembered
from workbench.ingest.remembered import Remembered
from workbench.sampling import splits
from workbench.store import Store, Transaction, datasets, schema
from workbench.store.datasets import Dataset

log = logging.getLogger("workbench")
METADATA = pl.Schema(dict.fromkeys(("image_id", "key", "value"), pl.String))


@dataclass(frozen=True)
class Contents:
    """What a source holds now."""

    source: str
    stamp: str  # changes whenever the source may have
    classes: list[str]
    mirrorable: bool
    images: pl.DataFrame  # image_id, image_hash, split, label, group, file, file_row, file_stamp
    skipped: pl.DataFrame  # image_id, reason
    options: Remembered = field(default_factory=Remembered)
    metadata: pl.DataFrame = field(default_factory=METADATA.to_frame)


def register(store: Store, name: str, contents: Contents, changes: corrections.Changes | None = None) -> Dataset:
    """Store what a source holds, with its corrections, as a new revision if any image, label or split changed."""
    with store.write() as transaction:
        before = datasets.find(transaction, name)
        corrected = _corrected(transaction, name, contents, changes or corrections.Changes())
        rows, notes = _with_splits(transaction, name, contents.images, corrected)
        rows = rows.with_columns(corrected["label"], corrected["excluded"])
        excluded = rows.filter("excluded").select("image_id", reason=pl.lit(corrections.EXCLUDED))
        rows = rows.filter(~pl.col("excluded"))
        if rows.is_empty():
            raise WorkbenchError(f"The corrections exclude every image of {name!r}. Nothing was changed.")
        classes = _classes(contents, rows["label"])
        content_hash = digests.of_values(
            classes, digests.of_rows(rows.select("image_id", "image_hash", "split", "label", "unit"))
        )
        revision = before.revision + (content_hash != before.content_hash) if before else 1
        dataset = Dataset(name, contents.source, revision, classes, contents.mirrorable, content_hash, contents.stamp)
        row = pl.DataFrame([vars(dataset)], schema_overrides={"classes": pl.List(pl.String)}).drop("name")
        transaction.replace("datasets", row, dataset=name)
        stored = [column for column in schema.tables()["images"].columns if column != "dataset"]
        # These count in the content hash, as they did before they were found out, so finding one makes no revision.
        undecodable = transaction.sql("SELECT image_hash, min(reason) AS reason FROM undecodable_images GROUP BY ALL")
        rows = rows.with_row_index("position").join(undecodable, on="image_hash", how="left", maintain_order="left")
        skipped = [contents.skipped, excluded, rows.select("image_id", "reason").drop_nulls()]
        transaction.replace("images", rows.filter(pl.col("reason").is_null()).select(stored), dataset=name)
        transaction.replace("skipped_images", pl.concat(skipped, how="diagonal"), dataset=name)
        metadata = contents.metadata.drop_nulls().join(rows, on="image_id", how="semi")
        transaction.replace("image_metadata", metadata, dataset=name)
        remembered.save(transaction, name, contents.options)
    if dataset.classes and (not before or revision != before.revision):
        for note in notes:
            log.info(note)
    return dataset


def _with_splits(
    transaction: Transaction, name: str, listed: pl.DataFrame, corrected: pl.DataFrame
) -> tuple[pl.DataFrame, list[str]]:
    """The source's images with their split and unit, and notes for the user. What is newly assigned is remembered."""
    settled = transaction.sql("SELECT image_hash, split FROM assigned_splits WHERE dataset = ?", [name])
    earlier = transaction.sql(
        "SELECT image_hash, supplied, true AS held FROM held_out_images WHERE dataset = ?", [name]
    )
    key = listed.select("image_hash", supplied="split")
    held = key.join(earlier, on=key.columns, how="left", maintain_order="left")["held"].fill_null(False)
    # Splits come from the source's labels, so no correction moves an image. A source without any has no others.
    own_labels = listed["label"].count() > 0
    rows, assigned, notes = splits.assign(listed if own_labels else corrected, settled, own_labels, held)
    transaction.insert("assigned_splits", assigned.with_columns(dataset=pl.lit(name)))
    newly_held = key.filter(~held, rows["split"] == "test", pl.col("supplied") != "test").unique()
    transaction.insert("held_out_images", newly_held.with_columns(dataset=pl.lit(name)))

    before = datasets.images(transaction, name, labelled=True).select("image_hash", "split").unique()
    if moved := len(before.join(rows, on=before.columns, how="anti").join(rows, on="image_hash", how="semi")):
        notes.append(f"{moved:,} images changed their split, since the source's own splits changed.")
    return rows, notes


def _corrected(transaction: Transaction, name: str, contents: Contents, changes: corrections.Changes) -> pl.DataFrame:
    """Bring the stored corrections up to date, and apply them to the source's images."""
    stored = transaction.sql("SELECT * EXCLUDE (dataset) FROM corrections WHERE dataset = ?", [name])
    if len(stored):
        before = datasets.images(transaction, name)
        stored = corrections.follow_class_renames(stored, contents.images, before)
        stored = corrections.follow_renames(stored, contents.images, before)
    stored = corrections.merge(stored, changes, contents.images, contents.classes, contents.skipped)
    transaction.replace("corrections", stored, dataset=name)
    return corrections.relabel(contents.images, stored)


def _classes(contents: Contents, labels: pl.Series) -> list[str]:
    """The source's classes without those that corrections emptied, then those that they added."""
    in_use = set(labels.drop_nulls().unique())
    emptied = set(contents.images["label"].unique()) - in_use
    classes = [name for name in contents.classes if name not in emptied] + sorted(in_use - set(contents.classes))
    limits.check(len(classes), limits.CLASSES, "classes", "Check that the labels are not file names or ids.")
    return classes
