"""Small copies of a data set's images, read from their source."""

import base64
import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from features import decoding, reading
from workbench import Workspace

SIDE = 192  # pixels: a tile on a screen of double density


@dataclass(frozen=True)
class Missing:
    reason: str


def of_images(workspace: Workspace, dataset: str, image_ids: Sequence[str]) -> list[str | Missing]:
    """A data URL for each image, or why it can't be shown. An image that has changed is never passed off as the old."""
    places = workspace.sql(
        """SELECT image_id, image_hash, file, file_row FROM images
           WHERE dataset = ? AND image_id IN (SELECT unnest(?::VARCHAR[])) ORDER BY file, file_row""",
        [dataset, list(image_ids)],
    )
    with ThreadPoolExecutor() as pool:
        made = pool.map(_thumbnail, reading.fetch(places.select("file", "file_row").rows()), places["image_hash"])
        found = dict(zip(places["image_id"], made, strict=True))
    return [found.get(image_id, Missing("no longer in the data set")) for image_id in image_ids]


def _thumbnail(handle: reading.Handle, image_hash: str) -> str | Missing:
    try:
        image = decoding.decode(reading.read(handle, image_hash), at_least=SIDE)
    except (reading.Unavailable, decoding.Undecodable) as error:
        return Missing(str(error))
    image.thumbnail((SIDE, SIDE))
    kind = "jpeg" if max(image.size) == SIDE else "png"  # JPEG would smear a tiny image
    image.save(file := io.BytesIO(), kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
