"""Storing what a source holds now as a data set's revision, with its splits and the user's edits."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from workbench import digests, hints, limits
from workbench.errors import WorkbenchError
from workbench.ingest import class_rules, corrections, metadata, remembered, sightings
from workbench.ingest.class_rules import ClassEdits, ClassRules
from workbench.ingest.corrections import Changes
from workbench.ingest.remembered import Remembered
from workbench.sampling import splits
from workbench.store import Store, Transaction, datasets, schema
from workbench.store.datasets import Dataset

log = logging.getLogger("workbench")
# Format 1 kept no list of revisions. Its current one is its highest, and tells where its test images came from.
_REVISIONS = """
    WITH supplied AS (
        FROM images ANTI JOIN assigned_splits USING (dataset, image_hash, split)
        WHERE dataset = $1 AND split = 'test' AND label IS NOT NULL
    )
    SELECT revision, content_hash, test_source FROM revisions WHERE dataset = $1
    UNION ALL
    SELECT revision, content_hash, CASE
        WHEN EXISTS (FROM supplied ANTI JOIN held_out_images USING (dataset, image_hash)) THEN 'test'
        WHEN EXISTS (FROM supplied) THEN 'validation'
        ELSE 'drawn' END
    FROM datasets ANTI JOIN revisions USING (dataset, revision) WHERE dataset = $1
"""
_UNLABELLED_IN_FORMAT_1 = """
    dataset = $1 AND split = 'train' AND NOT EXISTS (FROM seen_images WHERE dataset = $1) AND image_hash IN (
        SELECT image_hash FROM images WHERE dataset = $1 AND file_row IS NOT NULL
        GROUP BY image_hash HAVING count(label) = 0
    )
"""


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
    metadata: pl.DataFrame = field(default_factory=metadata.COLUMNS.to_frame)
    unsampled: Sequence[str] = ()  # the ids that the limit left out

    @property
    def skipped_ids(self) -> list[str]:
        return self.skipped["image_id"].to_list() if len(self.skipped) else []


@dataclass(frozen=True)
class Edits:
    """What the user changes in a data set. It remembers them, and they apply whenever the source is read."""

    corrections: Changes | None = None
    classes: ClassEdits = field(default_factory=ClassEdits)
    metadata: pl.DataFrame | None = None  # from `metadata.read`

    def __bool__(self) -> bool:
        return self.corrections is not None or bool(self.classes) or self.metadata is not None


def register(store: Store, name: str, contents: Contents, edits: Edits | None = None) -> Dataset:
    """Store what a source holds, as edited. Other images, labels or splits than before are another revision."""
    edits = edits or Edits()
    with store.write() as transaction:
        before, seen = datasets.find(transaction, name), sightings.load(transaction, name)
        history = transaction.sql(_REVISIONS, [name])
        _release_minus_one(transaction, name, contents)
        corrected, rules = _corrected(transaction, name, contents, edits, seen)

        # Splits come from the source's labels, so no edit moves an image. A source without any has no others.
        listed = contents.images if contents.images["label"].count() else corrected
        test_source = splits.source_of_test(listed)
        best_source = max([test_source, *history["test_source"]], key=splits.TEST_SOURCES.index)
        same_place = before is not None and before.source == contents.source
        _keep_splits(transaction, name, sightings.saved_again(seen, contents.images, same_place=same_place))
        rows = _with_splits(transaction, name, listed, listed is contents.images, lasting=test_source == best_source)

        once_tested = set(rules.apply(rows.filter(split="test")["label"].unique()))
        rows = rows.with_columns(_labels_and_reasons(corrected, rules))
        left_out, rows = rows.select("image_id", "reason").drop_nulls(), rows.filter(pl.col("reason").is_null())
        if rows.is_empty():
            raise WorkbenchError(f"Every image of {name!r} would be excluded or dropped. Nothing was changed.")
        classes = _classes(contents, corrected, rules)
        content_hash = digests.of_values(
            classes, digests.of_rows(rows.select("image_id", "image_hash", "split", "label", "unit"))
        )
        revision = _number(transaction, name, history, content_hash, best_source)
        notes = []
        if not before or revision != before.revision:
            notes = [*splits.notes(rows, test_source, once_tested), *_moves(transaction, name, rows, test_source)]

        dataset = Dataset(name, contents.source, revision, classes, contents.mirrorable, content_hash, contents.stamp)
        row = pl.DataFrame([vars(dataset)], schema_overrides={"classes": pl.List(pl.String)}).drop("name")
        transaction.replace("datasets", row, dataset=name)
        _store_images(transaction, name, contents, rows.drop("reason"), left_out)
        others = [*contents.skipped_ids, *contents.unsampled]
        given = metadata.update_given(transaction, name, edits.metadata, contents.images, others)
        metadata.save(transaction, name, metadata.combined(contents.metadata, given, rows))
        remembered.save(transaction, name, contents.options)
    for note in notes:
        log.info(note)
    return dataset


def _release_minus_one(transaction: Transaction, name: str, contents: Contents) -> None:
    """Format 1 took a Parquet file's class -1 for no label and put it all in train. Its splits are drawn again."""
    if "-1" in contents.classes:
        transaction.delete("assigned_splits", _UNLABELLED_IN_FORMAT_1, [name])


def _corrected(
    transaction: Transaction, name: str, contents: Contents, edits: Edits, seen: pl.DataFrame
) -> tuple[pl.DataFrame, ClassRules]:
    """Bring the stored corrections and class rules up to date. Returns the corrected images, and the rules."""
    stored = transaction.sql("SELECT * EXCLUDE (dataset) FROM corrections WHERE dataset = ?", [name])
    rules = class_rules.load(transaction, name)
    if rules.steps:
        rules = class_rules.follow(rules, sightings.renamed_classes(seen, contents.images, merges=False))
    stored, seen = sightings.follow(stored, seen, contents.images)
    rules = class_rules.declare(rules, edits.classes.declare, contents.classes)
    classes = rules.with_declared(contents.classes)
    rules = class_rules.edit(rules, edits.classes, [*classes, *stored["label"].drop_nulls().unique()])
    class_rules.save(transaction, name, rules)
    if edits.corrections:
        earlier = stored
        stored = corrections.merge(stored, edits.corrections, contents.images, contents.skipped_ids, classes, rules)
        seen = sightings.decide(seen, stored.join(earlier, on=stored.columns, how="anti", nulls_equal=True))
    transaction.replace("corrections", stored, dataset=name)
    transaction.replace("seen_images", seen, dataset=name)
    return corrections.relabel(contents.images, stored), rules


def _labels_and_reasons(corrected: pl.DataFrame, rules: ClassRules) -> pl.DataFrame:
    """Each image's final `label`, and the `reason` if the user left it out."""
    dropped = pl.col("label").is_not_null() & pl.col("final").is_null()
    reason = pl.when("excluded").then(pl.lit(corrections.EXCLUDED)).when(dropped).then(pl.lit(class_rules.DROPPED))
    return corrected.with_columns(final=rules.apply(corrected["label"])).select(label="final", reason=reason)


def _classes(contents: Contents, corrected: pl.DataFrame, rules: ClassRules) -> list[str]:
    """The declared classes, the source's without those that corrections emptied, and those that they added."""
    in_use = set(corrected.filter(~pl.col("excluded"))["label"].drop_nulls().unique())
    declared = rules.with_declared(contents.classes)[: len(rules.declared)]
    emptied = set(contents.images["label"].unique()) - in_use
    classes = rules.classes([*declared, *(name for name in contents.classes if name not in emptied), *sorted(in_use)])
    limits.check(len(classes), limits.CLASSES, "classes", "Check that the labels are not file names or ids.")
    return classes


def _keep_splits(transaction: Transaction, name: str, saved_again: pl.DataFrame) -> None:
    """Give the new content of a file that was saved again the split that was assigned to the former."""
    if saved_again.is_empty():
        return
    heirs = saved_again.select(dataset=pl.lit(name), image_hash="former", heir="image_hash")
    assigned, held = (
        transaction.sql(f"FROM {table} WHERE dataset = ?", [name]) for table in ("assigned_splits", "held_out_images")
    )

    def inherited(rows: pl.DataFrame) -> pl.DataFrame:
        found = rows.join(heirs, on=["dataset", "image_hash"]).with_columns(image_hash="heir").drop("heir")
        return found.join(rows, on="image_hash", how="anti").unique()

    transaction.insert("assigned_splits", inherited(assigned).sort("split").unique("image_hash", keep="first"))
    transaction.insert("held_out_images", inherited(held))


def _with_splits(
    transaction: Transaction, name: str, listed: pl.DataFrame, own_labels: bool, *, lasting: bool
) -> pl.DataFrame:
    """The images with their split and unit, and the split that was `supplied`. What is newly assigned is remembered.

    Images that are taken from a supplied split for testing stay there if that is `lasting`. It isn't while the source
    lacks test images that it once had, as when a drive is not mounted.
    """
    settled = transaction.sql("SELECT image_hash, split FROM assigned_splits WHERE dataset = ?", [name])
    earlier = transaction.sql(
        "SELECT image_hash, supplied, true AS held FROM held_out_images WHERE dataset = ?", [name]
    )
    key = listed.select("image_hash", supplied="split")
    held = key.join(earlier, on=key.columns, how="left", maintain_order="left")["held"].fill_null(False)
    rows, assigned = splits.assign(listed, settled, own_labels, held)
    transaction.insert("assigned_splits", assigned.with_columns(dataset=pl.lit(name)))
    if lasting:
        newly_held = key.filter(~held, rows["split"] == "test", pl.col("supplied") != "test").unique()
        transaction.insert("held_out_images", newly_held.with_columns(dataset=pl.lit(name)))
    return rows.with_columns(key["supplied"])


def _moves(transaction: Transaction, name: str, rows: pl.DataFrame, test_source: str) -> list[str]:
    """Notes on the images that are not where they were, or not where their source has them."""
    notes = []
    kept = rows.filter(~pl.col("supplied").is_in(["test", test_source]), split="test")
    if test_source != "drawn" and len(kept):
        notes.append(
            f"{len(kept):,} images that were held out earlier stay in test, since an assigned split never changes. "
            f"To use only the source's splits, add it under another {hints.option('name')}, which embeds nothing again."
        )
    before = transaction.sql(
        "SELECT DISTINCT image_hash, split FROM images WHERE dataset = ? AND label IS NOT NULL", [name]
    )
    arrived = rows.drop_nulls("label").join(before, on=before.columns, how="anti")
    if moved := len(before.join(rows, on=before.columns, how="anti").join(arrived, on="image_hash", how="semi")):
        notes.append(f"{moved:,} images changed their split, since the source's own splits changed.")
    return notes


def _number(transaction: Transaction, name: str, history: pl.DataFrame, content_hash: str, test_source: str) -> int:
    """The revision that has this content, or else one that never had any other."""
    numbers = dict(history.select("content_hash", "revision").rows())
    revision: int = numbers.get(content_hash, max(numbers.values(), default=0) + 1)
    row = pl.DataFrame([(revision, content_hash, test_source)], history.schema, orient="row")
    transaction.replace("revisions", pl.concat([history.filter(pl.col("revision") != revision), row]), dataset=name)
    return revision


def _store_images(
    transaction: Transaction, name: str, contents: Contents, rows: pl.DataFrame, left_out: pl.DataFrame
) -> None:
    stored = [column for column in schema.tables()["images"].columns if column != "dataset"]
    # These count in the content hash, as they did before they were found out, so finding one makes no revision.
    undecodable = transaction.sql("SELECT image_hash, min(reason) AS reason FROM undecodable_images GROUP BY ALL")
    rows = rows.with_row_index("position").join(undecodable, on="image_hash", how="left", maintain_order="left")
    skipped = [contents.skipped, left_out, rows.select("image_id", "reason").drop_nulls()]
    transaction.replace("images", rows.filter(pl.col("reason").is_null()).select(stored), dataset=name)
    transaction.replace("skipped_images", pl.concat(skipped, how="diagonal"), dataset=name)
    transaction.replace("unsampled_images", pl.DataFrame({"image_id": contents.unsampled}), dataset=name)
