"""Image properties in the record."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from workbench.store.record import Store
from workbench.store.transactions import Reader

KEYS = ("brightness", "contrast", "sharpness", "size", "shape", "greyscale", "camera", "date")
_MEASURED = pl.Schema(
    {"width": pl.Int32(), "height": pl.Int32()}
    | dict.fromkeys(("brightness", "contrast", "sharpness"), pl.Float32())
    | {"greyscale": pl.Boolean(), "camera": pl.String(), "date": pl.Date()}
)

Measured = Mapping[str, tuple[Any, ...]]  # by hash, in the order of the columns of `file_properties`


def are_lacking(reader: Reader, images: pl.DataFrame) -> pl.Series:
    """Whether each row's `image_hash` has no properties yet."""
    reader.connection.register("wanted", images.select("image_hash"))
    known = reader.sql("SELECT image_hash FROM file_properties SEMI JOIN wanted USING (image_hash)")
    return ~images["image_hash"].is_in(known["image_hash"].implode()).fill_null(True)


def save(store: Store, measured: Measured) -> None:
    """Store one chunk, leaving out what another command stored first."""
    if measured:
        rows = _rows(measured)
        with store.write() as transaction:
            new = rows.filter(are_lacking(transaction, rows))
            transaction.insert("file_properties", new.with_columns(chunk=transaction.next_part("file_properties")))


def load(reader: Reader, images: pl.DataFrame, unstored: Measured) -> pl.DataFrame:
    """image_hash and the columns of `image_properties`, for each content of `images` that was measured."""
    reader.connection.register("wanted", images.select("image_hash"))
    reader.connection.register("unstored", _rows(unstored))
    return reader.sql(
        """FROM (
               FROM properties_of('unstored')
               UNION ALL FROM properties_of('file_properties') ANTI JOIN unstored USING (image_hash)
           ) SEMI JOIN wanted USING (image_hash) ORDER BY image_hash"""
    )


def _rows(measured: Measured) -> pl.DataFrame:
    rows = pl.DataFrame([tuple(each) for each in measured.values()], _MEASURED, orient="row")
    return rows.insert_column(0, pl.Series("image_hash", list(measured), pl.String))
