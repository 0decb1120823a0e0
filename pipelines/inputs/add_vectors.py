"""Storing the user's own vectors. Their name stands for one model, as an encoder's does, so they never mix."""

import logging
from typing import Any

import numpy as np
import polars as pl

from workbench import hints
from workbench.errors import WorkbenchError, examples
from workbench.features import encoders
from workbench.features.reading import VECTOR_ONLY
from workbench.features.sources import own_vectors
from workbench.store import Store, datasets, vectors
from workbench.tables import matching
from workbench.tables.vector_tables import VectorTable

log = logging.getLogger("workbench")

SAME = 0.99  # the cosine of one image's vector when it is computed again, even in another precision
CHUNK = 16_384


def save(store: Store, dataset: str, name: str, images: pl.DataFrame, given: VectorTable) -> pl.DataFrame:
    """Store the vectors of a source's images, and return those with the hashes that they go by.

    A row without a file keeps its earlier hash while its vector is all but the same, and with it its corrections.
    """
    rows = images.join(given.ids.to_frame().with_row_index("row"), on="image_id", maintain_order="left")
    with store.read() as reader:
        query = "SELECT image_id, image_hash AS earlier FROM seen_images WHERE dataset = ? AND absences = 0"
        rows = rows.join(reader.sql(query, [dataset]), on="image_id", how="left", maintain_order="left")
    may_keep = (pl.col("file") == VECTOR_ONLY) & pl.col("earlier").is_not_null() & given.has_ids
    agrees = _agreement(store, name, rows.with_columns(image_hash=pl.when(may_keep).then("earlier")), given)
    if 2 * (~agrees).sum() > agrees.count():  # a few may well be other images now
        _refuse(name, rows.filter(~agrees))
    rows = rows.with_columns(
        image_hash=pl.when(may_keep & agrees.fill_null(True)).then("earlier").otherwise("image_hash")
    )
    _store(store, name, rows, given)
    return rows.select(images.columns)


def attach(store: Store, dataset: str, name: str, source: Any) -> None:
    """Store vectors for the images of a data set that came from elsewhere, matched by id."""
    given = own_vectors.read(source, name)
    with store.read() as reader:
        images = datasets.images(reader, dataset)
    ids = given.ids.replace_strict(matching.paths(given.ids, images["image_id"]), default=None, return_dtype=pl.String)
    usable = ids.to_frame().with_row_index("row").filter(given.usable)
    if (rows := images.join(usable, on="image_id", maintain_order="left")).is_empty():
        raise WorkbenchError(
            f"{dataset!r} has other images than {given.table.path}: its ids look like {images['image_id'][0]!r}, not "
            f"{given.ids[0]!r}. To make a new data set, pass another {hints.option('name')}."
        )
    _store(store, name, rows, given)
    log.info(
        f"{len(rows):,} of the {len(images):,} images of {dataset!r} have their {name} vector from {given.table.path}. "
        "Its other rows and columns are not used."
    )


def _store(store: Store, name: str, rows: pl.DataFrame, given: VectorTable) -> None:
    rows = rows.unique("image_hash", keep="first", maintain_order=True)
    agrees = _agreement(store, name, rows, given)
    if not agrees.all():
        _refuse(name, rows.filter(~agrees))
    for chunk in rows.filter(agrees.is_null()).iter_slices(CHUNK):
        found = given.vectors[chunk["row"].to_numpy()]
        vectors.save(store, encoders.own(name).identity(), chunk["image_hash"].to_list(), found, mirrored=False)


def _agreement(store: Store, name: str, rows: pl.DataFrame, given: VectorTable) -> pl.Series:
    """Whether each row's vector is the one stored for its `image_hash`, or NULL where none is."""
    cosines = np.full(len(rows), np.nan)
    with store.read() as reader:
        for width in reader.column("SELECT dimensions FROM encoders WHERE encoder = ?", [name]):
            if width != given.vectors.shape[1]:
                _refuse(name, rows, f"have {width} dimensions, not {given.vectors.shape[1]}")
        known = rows.with_row_index("place").drop_nulls("image_hash")
        known = known.join(vectors.lacking(reader, name, known, mirrored=False), on="image_hash", how="anti")
        for block in known.iter_slices(vectors.ROWS_PER_READ):
            [stored] = vectors.load(reader, "", name, block)
            cosines[block["place"].to_numpy()] = np.einsum("ij,ij->i", stored, given.vectors[block["row"].to_numpy()])
    return pl.Series(cosines, nan_to_null=True) >= SAME


def _refuse(name: str, rows: pl.DataFrame, difference: str = "") -> None:
    difference = difference or f"differ from the new ones for {examples(rows['image_id'].to_list())}"
    raise WorkbenchError(
        f"The vectors called {name!r} in this workspace {difference}, and vectors never mix. Give the new ones another "
        f"name, or first remove the old ones with {hints.call('rm', 'encoder', name)}."
    )
