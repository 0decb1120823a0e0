"""The images of a data set that are nearest to a vector."""

import polars as pl

from workbench.arrays import Floats
from workbench.store import Reader


def nearest(
    reader: Reader, dataset: str, encoder: str, query: Floats, count: int, without: str | None = None
) -> pl.DataFrame:
    """image_id, split, label and cosine similarity, best first, leaving out the image whose id is `without`."""
    return reader.sql(
        """FROM images_near(?, ?, ?::FLOAT[]) WHERE image_id IS DISTINCT FROM ?
           ORDER BY similarity DESC, image_id LIMIT ?""",
        [dataset, encoder, query.tolist(), without, min(count, 2**31)],
    )
