"""Finding the deep images that format 1 decoded wrongly, and forgetting what it made of them."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from weakref import WeakSet

import numpy as np
import polars as pl
from PIL import Image

from workbench import progress
from workbench.features import decoding, pictures, reading
from workbench.features.sources.listing import file_stamp
from workbench.store import Reader, Store, Transaction, datasets
from workbench.wording import count

log = logging.getLogger("workbench")
_AMONG = "image_hash IN (SELECT unnest(?::VARCHAR[]))"
_MAY_BE_DEEP = re.compile(rb"II|MM|....ftyp|\x89PNG.{20}\x10", re.DOTALL)  # how TIFF, HEIC and 16-bit PNG begin
_all_checked: WeakSet[Store] = WeakSet()  # the table never grows, and one job asks many times


def unchecked(reader: Reader, images: pl.DataFrame) -> pl.DataFrame:
    """The rows of `images` whose stored vectors may be wrong."""
    return images.join(reader.sql("FROM unchecked_images"), on="image_hash", how="semi", maintain_order="left")


def among(images: pl.DataFrame) -> list[str]:
    """The hashes of the rows (image_hash, file, file_row) that were decoded wrongly."""
    return [image_hash for image_hash, wrong in _verdicts(images) if wrong]


def forget(store: Store, dataset: str) -> pl.DataFrame:
    """Check those of a data set's images that are due and can be read.

    Returns the vectors that it deleted, as rows of encoder, mirrored, image_hash, file and file_row.
    """
    if store in _all_checked:
        return pl.DataFrame()
    with store.read() as reader:
        if not reader.column("FROM unchecked_images LIMIT 1"):
            _all_checked.add(store)
        due = reader.sql(
            f"""SELECT DISTINCT ON (image_hash) image_hash, {datasets.FILE}, file_row, file_stamp
                FROM images SEMI JOIN unchecked_images USING (image_hash) WHERE dataset = ? ORDER BY position""",
            [dataset],
        )
    if due.is_empty() or not store.writable or (due := _online(due)).is_empty():
        return pl.DataFrame()
    verdicts: dict[str, bool] = {}
    with progress.bar(f"Checking {dataset} for deep images, once", len(due)) as advance:
        for image_hash, is_wrong in _verdicts(due):
            verdicts[image_hash] = is_wrong
            advance(1)
    if not verdicts:
        return pl.DataFrame()
    with store.write() as transaction:  # another command may have been quicker
        wrong = unchecked(transaction, due.filter(pl.col("image_hash").replace_strict(verdicts, default=False)))
        transaction.delete("unchecked_images", _AMONG, [list(verdicts)])
        if wrong.is_empty():
            return pl.DataFrame()
        hashes = [wrong["image_hash"].to_list()]
        lost = transaction.sql(f"SELECT encoder, mirrored, image_hash FROM embeddings WHERE {_AMONG}", hashes)
        transaction.delete("embeddings", _AMONG, hashes)
        transaction.delete("sketches", _AMONG, hashes)
        for name in transaction.column(f"SELECT DISTINCT dataset FROM images WHERE {_AMONG}", hashes):
            _renumber(transaction, name)
    log.warning(
        f"An earlier version lost the picture in {count(len(wrong), 'deep image')} of {dataset!r}. "
        "Their vectors are made again, and the runs from before are stale."
    )
    return wrong.join(lost, on="image_hash", maintain_order="left")


def _renumber(transaction: Transaction, dataset: str) -> None:
    """Give a data set's revisions numbers that no run, audit or checkpoint has, which makes all of those stale."""
    tables = {name: transaction.sql(f"FROM {name} WHERE dataset = ?", [dataset]) for name in ("datasets", "revisions")}
    highest = max(number for rows in tables.values() for number in rows["revision"])
    for name, rows in tables.items():
        transaction.replace(name, rows.with_columns(pl.col("revision") + highest), dataset=dataset)


def _online(images: pl.DataFrame) -> pl.DataFrame:
    """Without the rows whose folder or table is absent, so that an unmounted drive costs no look for each image."""
    place = pl.when(pl.col("file_row").is_null()).then(pl.col("file").str.replace("[^/]*$", "")).otherwise("file")
    places = images.select(place.unique()).to_series()
    present = [each for each in places if each == reading.DIGITS or Path(reading.system_path(each)).exists()]
    return images.filter(place.is_in(present))


def _verdicts(images: pl.DataFrame) -> Iterator[tuple[str, bool]]:
    """For each image that can be read, its hash and whether it was decoded wrongly."""
    handles = reading.fetch(images.select("file", "file_row").iter_rows())
    for row, handle in zip(images.iter_rows(named=True), handles, strict=True):
        with suppress(reading.Unavailable, OSError):
            if isinstance(handle, Path) and file_stamp(handle) == row.get("file_stamp") and not _may_be_deep(handle):
                yield row["image_hash"], False
            else:
                yield row["image_hash"], _was_misread(reading.read(handle, row["image_hash"]))


def _may_be_deep(path: Path) -> bool:
    with path.open("rb") as file:
        return _MAY_BE_DEEP.match(file.read(32)) is not None


def _was_misread(data: bytes) -> bool:
    with suppress(decoding.Undecodable), decoding.opened(data) as image:
        return pictures.is_deep(image) and _as_format_1(image).tobytes() != decoding.decode(data).tobytes()
    return False  # format 1 made no picture of it either


def _as_format_1(image: Image.Image) -> Image.Image:
    """The picture that format 1 made of a deep image."""
    if pictures.upright(image).mode.startswith(("I", "F")):
        levels = np.nan_to_num(np.asarray(image, np.float32))
        white = (1 if levels.max() <= 1 else 255) if image.mode == "F" else 65_535
        grey = (levels * (255 / white)).round().clip(0, 255).astype(np.uint8)
        grey[levels == image.info.get("transparency", np.nan)] = 255
        image = Image.fromarray(grey)
    return pictures.flatten(image)
