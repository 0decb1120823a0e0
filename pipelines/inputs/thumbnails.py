"""Small copies of a data set's images, read from their source."""

import base64
import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import polars as pl

from workbench.features import decoding, reading
from workbench.store import Store, datasets

SIDE = 192  # pixels: a tile on a screen of double density
KEPT = 2_000  # thumbnails, of about 15 kB


@dataclass(frozen=True)
class Missing:
    reason: str


_kept: dict[str, str | Missing] = {}  # by content, since a page is drawn again with every new result


def of_images(store: Store, dataset: str, image_ids: Sequence[str]) -> list[str | Missing]:
    """A data URL for each image, or why it can't be shown. An image that has changed is never passed off as the old."""
    places = store.sql(
        f"""SELECT image_id, image_hash, {datasets.FILE}, file_row FROM images
           WHERE dataset = ? AND image_id IN (SELECT unnest(?::VARCHAR[])) ORDER BY file, file_row""",
        [dataset, list(image_ids)],
    )
    found = dict(zip(places["image_id"], of_files(places), strict=True))
    return [found.get(image_id, Missing("no longer in the data set")) for image_id in image_ids]


def of_files(places: pl.DataFrame) -> list[str | Missing]:
    """The same for rows (image_hash, file, file_row)."""
    made = {key: picture for key in places["image_hash"] if (picture := _kept.get(key))}
    new = places.filter(~places["image_hash"].is_in(list(made)))
    with ThreadPoolExecutor() as pool:
        pictures = pool.map(_thumbnail, reading.fetch(new.select("file", "file_row").rows()), new["image_hash"])
        made |= zip(new["image_hash"], pictures, strict=True)
    if len(_kept) > KEPT:
        _kept.clear()
    _kept.update((key, picture) for key, picture in made.items() if isinstance(picture, str))
    return [made[key] for key in places["image_hash"]]


def _thumbnail(handle: reading.Handle, image_hash: str) -> str | Missing:
    try:
        image = decoding.decode(reading.read(handle, image_hash), at_least=SIDE)
    except (reading.Unavailable, decoding.Undecodable) as error:
        return Missing(str(error))
    image.thumbnail((SIDE, SIDE))
    kind = "jpeg" if max(image.size) == SIDE else "png"  # JPEG would smear a tiny image
    image.save(file := io.BytesIO(), kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
