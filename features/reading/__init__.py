"""Getting an image's bytes from where it lives: a file of its own, an archive, or a row of a Parquet or Arrow file."""

import os
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from io import BytesIO
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from workbench import digests, limits
from workbench.features.reading import archives

DIGITS = "scikit-learn:digits"  # stands in the `file` column for the built-in images
VECTOR_ONLY = ""  # stands there for an image that is known by its vector alone
ROWS_PER_READ = 64

Location = tuple[str, int | None]  # the `file` and `file_row` columns of `images`


class Unavailable(Exception):
    """The bytes can't be had. The message is the reason."""


# A plain file is left for `read`, so that whoever decodes it also reads it.
Handle = bytes | Path | Unavailable


def path_text(path: Path | str) -> str:
    """A path as it is stored. In the C locale, Python hands a UTF-8 name over as escaped bytes."""
    text = str(path)
    return text if text.isascii() else text.encode(errors="surrogateescape").decode(errors="surrogateescape")


def system_path(text: str) -> str:
    """The reverse of `path_text`: what opens the file in this process."""
    if sys.getfilesystemencoding() != "ascii":
        return text
    return text.encode(errors="surrogateescape").decode("ascii", errors="surrogateescape")


def fetch(locations: Iterable[Location]) -> Iterator[Handle]:
    """A handle for each location. Tables are streamed, which is fastest with their rows in order."""
    for file, run in groupby(locations, key=lambda location: location[0]):
        rows = [row for _, row in run]
        if file == VECTOR_ONLY:
            yield from [Unavailable("it was added as a vector, without a file")] * len(rows)
            continue
        if rows[0] is None:
            yield from [Path(system_path(file))] * len(rows)
            continue
        done = 0
        folder = Path(system_path(file)).parent
        try:
            for cell in _cells(file, [row for row in rows if row is not None]):
                done += 1
                yield _handle(cell, folder)
        except (OSError, ValueError, IndexError) as error:
            yield from [Unavailable(f"{file} can't be read ({error})")] * (len(rows) - done)


def read(handle: Handle, image_hash: str | None = None) -> bytes:
    """The bytes behind a handle, checked against `image_hash` if it is given."""
    if isinstance(handle, Unavailable):
        raise Unavailable(*handle.args)
    try:
        if isinstance(handle, Path) and handle.stat().st_size > limits.IMAGE_BYTES:
            raise Unavailable(f"larger than the limit of {limits.IMAGE_BYTES >> 20} MiB")
        data = handle.read_bytes() if isinstance(handle, Path) else handle
    except OSError as error:
        raise Unavailable(f"can't be read ({error.strerror})") from error
    if image_hash and digests.of_bytes(data) != image_hash:
        raise Unavailable("changed since it was added")
    return data


def image_column(schema: Any) -> str | None:
    """The first column of an Arrow schema that holds images: the hub's {bytes, path} structs, or plain bytes."""
    structs = [f.name for f in schema if str(f.type).startswith("struct") and f.type.get_field_index("bytes") >= 0]
    return next(iter(structs + [f.name for f in schema if "binary" in str(f.type) and not f.type.num_fields]), None)


def arrow_table(file: str) -> Any:
    """A file of the `datasets` cache, memory-mapped."""
    import pyarrow as pa

    return pa.ipc.open_stream(pa.memory_map(os.fsencode(system_path(file)))).read_all()


def parquet_file(file: str) -> Any:
    import pyarrow as pa
    import pyarrow.parquet as pq

    # Buffered reading keeps a page in memory, where a row group may hold gigabytes.
    return pq.ParquetFile(pa.OSFile(os.fsencode(system_path(file))), buffer_size=1 << 20, pre_buffer=False)


def _handle(cell: dict[str, Any] | bytes | Unavailable | None, folder: Path) -> Handle:
    if isinstance(cell, dict):
        if not cell["bytes"] and cell.get("path"):
            return folder / system_path(cell["path"])
        cell = cell["bytes"]
    return cell if isinstance(cell, bytes | Unavailable) else Unavailable("the row holds no image")


def _cells(file: str, rows: list[int]) -> Iterator[Any]:
    if file == DIGITS:
        yield from (digits()[0][row] for row in rows)
    elif archives.is_archive(file):
        archive = archives.opened(Path(system_path(file)))
        for row in rows:
            try:
                yield archive.read(row, limits.IMAGE_BYTES)
            except archives.BadArchive as error:
                yield Unavailable(f"can't be read from its archive ({error})")
    elif file.endswith(".arrow"):
        table = arrow_table(file)
        column = table[image_column(table.schema)]
        yield from (column[row].as_py() for row in rows)
    else:
        yield from _parquet_cells(file, rows)


def _parquet_cells(file: str, rows: list[int]) -> Iterator[Any]:
    with parquet_file(file) as parquet:
        columns = [image_column(parquet.schema_arrow)]
        starts = np.cumsum([0] + [parquet.metadata.row_group(i).num_rows for i in range(parquet.num_row_groups)])
        batches: Iterator[Any] = iter(())
        cells: list[Any] = []
        first = group_end = 0
        for row in rows:
            if not first <= row < group_end:
                group = int(np.searchsorted(starts, row, side="right")) - 1
                first, group_end, cells = int(starts[group]), int(starts[group + 1]), []
                batches = parquet.iter_batches(ROWS_PER_READ, [group], columns, use_threads=False)
            while row >= first + len(cells):
                first += len(cells)
                cells = next(batches).column(0).to_pylist()
            yield cells[row - first]


@cache
def digits() -> tuple[list[bytes], list[str]]:
    """scikit-learn's digits as image files, and their labels. BMP has no compressor that could change a hash."""
    from PIL import Image
    from sklearn.datasets import load_digits

    loaded = load_digits()
    files = []
    for levels in loaded.images:  # 0 to 16
        Image.fromarray((levels * 255 / 16).round().astype(np.uint8)).save(file := BytesIO(), "BMP")
        files.append(file.getvalue())
    return files, [str(label) for label in loaded.target]
