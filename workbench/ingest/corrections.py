"""Relabelling and excluding images in the record, without touching the originals."""

import logging
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from workbench import hints, tables
from workbench.errors import WorkbenchError, examples, unknown
from workbench.ingest.class_rules import ClassRules
from workbench.tables import matching, missing

log = logging.getLogger("workbench")
ACTIONS = ("relabel", "exclude", "undo")
EXCLUDED = "excluded by a correction"
_ASKED = dict.fromkeys(("image_id", "action", "label"), pl.String)
_STORED = [*_ASKED, "source_label", "image_hash"]
_NEW_LABEL_COLUMNS = ("new_label", "corrected_label", "correct_label", *tables.LABEL_COLUMNS)


@dataclass(frozen=True)
class Changes:
    """What the user asks of a data set's corrections."""

    rows: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_ASKED))
    new_classes: bool = False  # otherwise a label that is no class is taken for a typing error
    forget: bool = False  # take all earlier ones back first


def changes_from(table: Any, new_classes: bool, forget: bool) -> Changes | None:
    """The changes that a user's options ask for, if any."""
    if table is None:
        return Changes(forget=True) if forget else None
    return Changes(read(table), new_classes, forget)


def read(source: Any) -> pl.DataFrame:
    """A table's image_id, action and label. A label alone means relabel, and a row with neither asks for nothing."""
    table = tables.read(source, (*tables.IMAGE_COLUMNS, "action", *_NEW_LABEL_COLUMNS))
    path = table.path
    image, action, label = (
        matching.heading(table.columns.columns, names)
        for names in (tables.IMAGE_COLUMNS, ["action"], _NEW_LABEL_COLUMNS)
    )
    if image is None or not (action or label):
        raise WorkbenchError(
            f"{path} needs the columns image_id, action and label, or image_id and label. "
            f"It has {examples(table.columns.columns, most=6)}."
        )
    given = table.texts(action)
    actions = matching.names(given.drop_nulls(), ACTIONS)
    for stranger in sorted(set(given.drop_nulls()) - actions.keys()):
        raise unknown(f"action in {path}:", stranger, ACTIONS)
    rows = pl.DataFrame([table.filled(image), given.replace(actions), table.texts(label)], list(_ASKED))
    # Beside rows that name their action, a label without one may well be the old label, left as it was.
    if given.count() and len(unclear := rows.filter(pl.col("action").is_null(), pl.col("label").is_not_null())):
        raise WorkbenchError(
            f"In {path}, these images have a label but no action: {examples(unclear['image_id'].to_list())}. "
            "Write relabel, or delete the row."
        )
    rows = rows.with_columns(pl.col("action").fill_null(pl.when(pl.col("label").is_not_null()).then(pl.lit("relabel"))))
    if blank := rows.filter(pl.col("label").is_null(), action="relabel")["image_id"].to_list():
        raise WorkbenchError(f"In {path}, these images are to be relabelled but have no label: {examples(blank)}.")
    return rows.drop_nulls("action").with_columns(label=pl.when(action="relabel").then("label"))


def merge(
    stored: pl.DataFrame,
    changes: Changes,
    images: pl.DataFrame,
    skipped: Sequence[str],
    classes: list[str],
    rules: ClassRules,
) -> pl.DataFrame:
    """The corrections after the changes, which are checked against the source's images and classes.

    They hold labels as they are before the `rules` apply.
    """
    stored = stored.clear() if changes.forget else stored
    if changes.rows.is_empty():
        return stored
    asked = changes.rows
    undoable = stored.join(asked.filter(action="undo"), on="image_id", how="semi")["image_id"]
    ids = matching.paths(asked["image_id"], [*images["image_id"], *skipped, *undoable])
    if strangers := [image_id for image_id in asked["image_id"] if image_id not in ids]:
        raise WorkbenchError(
            f"These images of the corrections are not in the data set: {examples(strangers)}. "
            f"Its ids look like {images['image_id'][0]!r}. Nothing was changed."
        )
    known = rules.origins([*classes, *stored["label"].drop_nulls()])
    asked = _without_gaps(asked, known)
    labels = matching.names(asked["label"].drop_nulls(), known)
    spellings: dict[str, str] = {}
    for label in asked["label"].drop_nulls().unique(maintain_order=True):
        if label not in labels:
            if known and not changes.new_classes:
                fix = f"To add a class, pass {hints.option('new_classes', True)}."
                raise unknown("class in the corrections:", label, known, fix)
            name = unicodedata.normalize("NFC", matching.unescaped(label))
            labels[label] = name if len(name) == 1 else spellings.setdefault(matching.name_key(name), name)
    asked = asked.with_columns(pl.col("image_id").replace(ids), pl.col("label").replace(labels)).unique()
    if twice := sorted(set(asked.filter(pl.col("image_id").is_duplicated())["image_id"])):
        raise WorkbenchError(f"These images have corrections that disagree: {examples(twice)}. Keep one row for each.")
    new = asked.filter(pl.col("action") != "undo")
    if unread := sorted(new.join(images, on="image_id", how="anti")["image_id"]):
        log.warning(f"These images can't be read, so their corrections were not stored: {examples(unread)}.")
        asked = asked.filter(~pl.col("image_id").is_in(unread))
    new = new.join(images.select("image_id", "image_hash", source_label="label"), on="image_id")
    new = new.filter((pl.col("action") == "exclude") | new["label"].ne_missing(rules.apply(new["source_label"])))
    new = new.with_columns(pl.col("label").replace(known))
    new = new.filter((pl.col("action") == "exclude") | pl.col("label").ne_missing(pl.col("source_label")))
    return pl.concat([stored.join(asked, on="image_id", how="anti"), new[_STORED]]).sort("image_id")


def _without_gaps(asked: pl.DataFrame, classes: Collection[str]) -> pl.DataFrame:
    """Labels as a source's are read: a word such as `nan` is none, unless a class is called so, and `1.0` is `1`."""
    written = asked["label"]
    is_class = written.is_in(list(matching.names(written.drop_nulls(), classes)))
    is_gap = ~is_class & (missing.as_null(written).is_null() | written.str.to_lowercase().is_in(missing.UNLABELLED))
    if gaps := asked.filter(is_gap)["image_id"].to_list():
        log.info(f"The corrections give these images no label, so they stay as they are: {examples(gaps)}.")
    asked = asked.with_columns(is_class=is_class).filter(~is_gap.fill_null(False))
    label = pl.when("is_class").then("label").otherwise(missing.as_integers(asked["label"]))
    return asked.with_columns(label).drop("is_class")


def relabel(images: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """The images with their corrected `label`, and whether each is `excluded`. A correction is for one content."""
    key = ["image_id", "image_hash"]
    asked = stored.select(*key, "action", "source_label", new="label")
    rows = images.join(asked, on=key, how="left", maintain_order="left")
    newer = pl.col("label").is_not_null() & pl.col("label").ne_missing(pl.col("source_label"))
    if overruled := rows.filter(newer, pl.col("label") != pl.col("new"))["image_id"].to_list():
        log.warning(f"The source relabelled these images after their correction, and wins: {examples(overruled)}.")
    label = pl.when(newer).then("label").otherwise(pl.coalesce("new", "label"))
    return rows.with_columns(label=label, excluded=pl.col("action").eq_missing("exclude")).drop(asked.columns[2:])
