"""Images that a user names by path, outside any data set."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from workbench import progress
from workbench.errors import WorkbenchError
from workbench.features import inventory, reading, sources
from workbench.features.reading import archives
from workbench.features.sources import Listing, folders, walking
from workbench.features.sources.listing import canonical, entries


def find(paths: Sequence[Path]) -> pl.DataFrame:
    """path, file and file_row of every image at or below the paths, with its image_hash or the reason it has none."""
    listed = pl.concat([_entries(path.expanduser()) for path in paths]).unique("image_id", maintain_order=True)
    nothing = listed.select("file", "file_row", "file_stamp", image_hash=pl.lit(None, pl.String)).clear()
    misnamed = [(path, folders.NOT_UTF8) for path in listed.filter(pl.col("file").is_null())["image_id"]]
    with progress.bar("Reading images", len(listed)) as advance:
        usable, skipped = inventory.take(Listing(listed.drop_nulls("file"), [], misnamed), nothing, advance)
    return (
        listed.join(usable.select("image_id", "image_hash"), on="image_id", how="left", maintain_order="left")
        .join(skipped, on="image_id", how="left", maintain_order="left")
        .select(pl.col("image_id").alias("path"), "image_hash", "file", "file_row", "reason")
    )


def _entries(path: Path) -> pl.DataFrame:
    if not path.exists():
        raise WorkbenchError(f"There is no file or folder at {path}.")
    if path.is_file() and archives.is_archive(path.name):
        members = folders.archive_tree(path.absolute()).images
        rows = pl.DataFrame(list(members.values()), folders.PLACES, orient="row")
        return entries(rows.with_columns(image_id=pl.Series([canonical(f"{path}/{name}") for name in members])))
    files = [path]
    if path.is_dir():
        below = walking.walk(path)
        files = [path / file for file in below if walking.is_image(file)]
        if not files and any(file.endswith(".parquet") for file in below):
            rows = sources.locate(str(path)).listing().entries
            return entries(rows.with_columns(image_id=canonical(f"{path}/") + pl.col("image_id")))
        if not files:
            raise WorkbenchError(f"There are no images in {path}.")
    names = (reading.path_text(file.absolute()) for file in files)
    stored = pl.Series([name if walking.is_utf8(name) else None for name in names], dtype=pl.String)
    return entries(pl.DataFrame({"image_id": [canonical(str(file)) for file in files], "file": stored}))
