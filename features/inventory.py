"""From a source's listing to a data set's contents: choosing, hashing and screening the images."""

from collections.abc import Callable

import polars as pl

from workbench import digests, limits
from workbench.features import decoding, reading
from workbench.features.sources import Listing


def sample(entries: pl.DataFrame, limit: int) -> pl.DataFrame:
    """`limit` entries, in proportion over splits and classes. Each gets one before any gets two."""
    limits.require_between("limit", limit, 1)
    shuffle = pl.Series([digests.of_bytes(image_id.encode()) for image_id in entries["image_id"]])
    rank, size = (value.over("split", "label") for value in (pl.col("shuffle").rank("ordinal"), pl.len()))
    # Sainte-Laguë's order of seats, so a smaller sample lies inside a larger one.
    seats = entries.with_columns(shuffle=shuffle).with_columns(seat=(rank > 1) * (rank - 0.5) / size).with_row_index()
    return seats.sort("seat", "shuffle").head(limit).sort("index").select(entries.columns)


def take(listing: Listing, known: pl.DataFrame, advance: Callable[[int], None]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The usable entries with their `image_hash`, and the others as (image_id, reason).

    `known` has the hash of each (file, file_row, file_stamp) that was read before, and those aren't read again.
    """
    key = ["file", "file_row", "file_stamp"]
    rows = listing.entries.join(known.unique(key), on=key, how="left", nulls_equal=True, maintain_order="left")
    rows = rows.with_columns(image_hash=pl.when(file=reading.VECTOR_ONLY).then("file_stamp").otherwise("image_hash"))
    new = rows["image_hash"].is_null().arg_true()
    advance(len(rows) - len(new))
    hashes: list[str | None] = []
    skipped = list(listing.skipped)
    handles = reading.fetch(rows[new].select("file", "file_row").iter_rows())
    for image_id, handle in zip(rows[new]["image_id"], handles, strict=True):
        try:
            decoding.screen(data := reading.read(handle))
            hashes.append(digests.of_bytes(data))
        except (reading.Unavailable, decoding.Undecodable) as reason:
            hashes.append(None)
            skipped.append((image_id, str(reason)))
        advance(1)
    rows = rows.with_columns(rows["image_hash"].scatter(new, pl.Series(hashes, dtype=pl.String)))
    reasons = pl.DataFrame(skipped, {"image_id": pl.String, "reason": pl.String}, orient="row")
    return rows.drop_nulls("image_hash"), reasons
