"""What else is known of each image: the source's own columns, and those that the user gives beside it."""

import logging
from collections.abc import Sequence
from typing import Any

import polars as pl

from workbench import hints, tables
from workbench.errors import WorkbenchError, examples
from workbench.ingest.remembered import takes_back
from workbench.store import Transaction
from workbench.tables import matching
from workbench.wording import count

log = logging.getLogger("workbench")
COLUMNS = pl.Schema(dict.fromkeys(("image_id", "key", "value"), pl.String))
CELL = ["image_id", "key"]


def read(source: Any) -> pl.DataFrame:
    """A table's cells as COLUMNS, with NULL for an empty one. No rows stand for taking all given metadata back."""
    if takes_back(source):
        return COLUMNS.to_frame()
    table = tables.read(source, tables.IMAGE_COLUMNS)
    table.require_rows()
    names = table.columns.columns
    image = matching.heading(names, tables.IMAGE_COLUMNS)
    keys = [name for name in names if name != image and not name.startswith(tables.UNNAMED)]
    if image is None or not keys:
        raise WorkbenchError(
            f"{table.path} needs the column image_id and at least one other. It has {examples(names, most=6)}."
        )
    if special := [key for key in keys if matching.heading([key], ("label", "split", "group"))]:
        log.info(f"As metadata, {examples(special)} can be queried, but changes no image's label, split or group.")
    ids = pl.DataFrame({"image_id": table.filled(image)})
    return pl.concat(ids.with_columns(key=pl.lit(key), value=table.texts(key)) for key in keys)


def update_given(
    transaction: Transaction, dataset: str, asked: pl.DataFrame | None, images: pl.DataFrame, others: Sequence[str]
) -> pl.DataFrame:
    """Bring `given_metadata` up to date with the source's images and the cells that are `asked`, and return it.

    `others` are the ids of the source's images that weren't read. A new cell replaces the old, and an empty one
    removes it.
    """
    given = transaction.sql("SELECT * EXCLUDE (dataset) FROM given_metadata WHERE dataset = ?", [dataset])
    if asked is None and given.is_empty():
        return given.select(*COLUMNS)
    images = images.select("image_id", "image_hash")
    given = _follow_renames(given, images)
    if asked is not None and asked.is_empty():
        given = given.clear()
    elif asked is not None:
        asked = _matched(asked, [*images["image_id"], *others])
        given = pl.concat([given.join(asked, on=CELL, how="anti"), asked.drop_nulls()], how="diagonal")
    given = given.update(images, on="image_id")
    transaction.replace("given_metadata", given, dataset=dataset)
    return given.select(*COLUMNS)


def combined(own: pl.DataFrame, given: pl.DataFrame, images: pl.DataFrame) -> pl.DataFrame:
    """The rows of `image_metadata`."""
    rows = pl.concat([own.drop_nulls().join(given, on=CELL, how="anti"), given])
    return rows.join(images, on="image_id", how="semi")


def _follow_renames(given: pl.DataFrame, images: pl.DataFrame) -> pl.DataFrame:
    """Pass the cells of a file that is gone to one with its content that has none. Others stay with their path."""
    files = given.select(images.columns).unique()
    gone = files.join(images, on=images.columns, how="anti").sort("image_id")
    new = images.join(files, on=images.columns, how="anti").sort("image_id")
    twin = pl.int_range(pl.len()).over("image_hash").alias("twin")
    moves = gone.with_columns(twin).join(new.with_columns(twin), on=["image_hash", "twin"])
    moves = moves.select("image_id", "image_hash", new_id="image_id_right")
    given = given.join(moves, on=images.columns, how="left")
    given = given.filter(pl.col("new_id").is_not_null() | ~pl.col("image_id").is_in(moves["new_id"].implode()))
    return given.with_columns(image_id=pl.coalesce("new_id", "image_id")).drop("new_id")


def _matched(asked: pl.DataFrame, known: list[str]) -> pl.DataFrame:
    """The cells under the source's own ids. A table often covers more images than a source has, which is no mistake."""
    written = asked["image_id"].unique(maintain_order=True).to_list()
    ids = matching.paths(written, known)
    if len(ids) < len(written):
        by_name = _by_name(known)
        ids = {text: owner for text in written if (owner := by_name.get(matching.plain_path(text)))} | ids
    strangers = [image_id for image_id in written if image_id not in ids]
    if not ids:
        raise WorkbenchError(
            f"None of the images of the {hints.option('metadata')} is in the data set: {examples(strangers)}. "
            f"Its ids look like {known[0]!r}. Nothing was changed."
        )
    asked = asked.with_columns(pl.col("image_id").replace_strict(ids, default=None)).drop_nulls("image_id")
    asked = asked.group_by(CELL).agg(pl.col("value").drop_nulls().unique())
    if twice := sorted(set(asked.filter(pl.col("value").list.len() > 1)["image_id"])):
        raise WorkbenchError(f"These images have metadata that disagrees: {examples(twice)}. Keep one row for each.")
    if strangers:
        log.warning(
            f"Ignored the metadata of {count(len(strangers), 'image')} that the source lacks: {examples(strangers)}."
        )
    return asked.with_columns(pl.col("value").list.first())


def _by_name(ids: list[str]) -> dict[str, str | None]:
    """The image that has each file name, with and without its extension. None where several have it."""
    owners: dict[str, str | None] = {}
    for image_id in ids:
        name = image_id.rpartition("/")[2]
        for text in {name, name.rpartition(".")[0]}:
            owners[text] = None if text in owners else image_id
    return owners
