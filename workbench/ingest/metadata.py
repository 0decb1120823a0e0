"""What else is known of each image: the source's own columns, and those that the user gives beside it."""

import logging
from collections.abc import Sequence
from typing import Any

import polars as pl

from workbench import hints, tables
from workbench.errors import WorkbenchError, examples
from workbench.ingest.remembered import takes_back
from workbench.store import Transaction, slices
from workbench.tables import matching, missing
from workbench.wording import count

log = logging.getLogger("workbench")
COLUMNS = pl.Schema(dict.fromkeys(("image_id", "key", "value"), pl.String))
CELL = ["image_id", "key"]
SAMPLE = 500  # cells of a column that are looked up


def read(source: Any) -> pl.DataFrame:
    """A table as text, with NULL for an empty cell. No rows stand for taking all given metadata back."""
    if takes_back(source):
        return pl.DataFrame()
    table = tables.read(source, tables.IMAGE_COLUMNS, any_header=True)
    table.require_rows()
    if len(names := table.columns.columns) < 2:
        raise WorkbenchError(f"{table.path} needs the column image_id and at least one other. It has {names[0]!r}.")
    return pl.DataFrame([table.texts(name).str.normalize("NFC") for name in names])


def update_given(
    transaction: Transaction, dataset: str, asked: pl.DataFrame | None, images: pl.DataFrame, others: Sequence[str]
) -> pl.DataFrame:
    """Bring `given_metadata` up to date with the source's images and the table that is `asked`, and return it.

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


def save(transaction: Transaction, dataset: str, cells: pl.DataFrame) -> None:
    """Replace a data set's `image_metadata`. Slices that were found in other cells are out of date."""
    stored = transaction.sql("SELECT * EXCLUDE (dataset) FROM image_metadata WHERE dataset = ?", [dataset])
    if len(stored) != len(cells) or len(stored.join(cells, on=stored.columns, how="anti")):
        transaction.replace("image_metadata", cells, dataset=dataset)
        slices.outdate(transaction, dataset)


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


def _matched(table: pl.DataFrame, known: list[str]) -> pl.DataFrame:
    """The cells under the source's own ids. A table often covers more images than a source has, which is no mistake."""
    by_name = _by_name(known)
    image = _image_column(table, known, by_name)
    if table[image].has_nulls():
        raise WorkbenchError(f"Some rows of the {hints.option('metadata')} have no {image}. Fill or delete them.")
    if image not in tables.IMAGE_COLUMNS and (image in by_name or image in known):
        raise WorkbenchError(f"The {hints.option('metadata')} needs a header row, as in image_id,site.")
    keys = [name for name in table.columns if name != image and not name.startswith(tables.UNNAMED)]
    if special := [key for key in keys if matching.heading([key], ("label", "split", "group"))]:
        log.info(f"As metadata, {examples(special)} can be queried, but changes no image's label, split or group.")
    rows = table[image].to_frame("image_id")
    cells = (rows.with_columns(key=pl.lit(key), value=missing.as_null(table[key])) for key in keys)
    asked = pl.concat([COLUMNS.to_frame(), *cells])
    written = table[image].unique(maintain_order=True).to_list()
    ids = matching.paths(written, known)
    if len(ids) < len(written):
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


def _image_column(table: pl.DataFrame, known: list[str], by_name: dict[str, str | None]) -> str:
    """The column that names images. Bare numbers count last, since any row's number seems to name 1.jpg."""
    usual = [name for wanted in tables.IMAGE_COLUMNS if (name := matching.heading(table.columns, [wanted]))]
    sample, ids = table.gather_every(len(table) // SAMPLE + 1), set(known)

    def evidence(name: str) -> tuple[int, int]:
        cells = set(map(matching.plain_path, sample[name].drop_nulls()))
        named = [cell for cell in cells if cell in ids or cell.rpartition("/")[2] in by_name]
        numbers = len(named) if name in (usual or table.columns[:1]) else 0
        return sum(not cell.isdecimal() for cell in named), numbers

    return max([*usual, *table.columns], key=evidence)


def _by_name(ids: list[str]) -> dict[str, str | None]:
    """The image that has each file name, with and without its extension. None where several have it."""
    owners: dict[str, str | None] = {}
    for image_id in ids:
        name = image_id.rpartition("/")[2]
        for text in {name, name.rpartition(".")[0]}:
            owners[text] = None if text in owners else image_id
    return owners
