"""Content hashes: 128-bit XXH3, as 32 hexadecimal digits."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import xxhash


def of_bytes(data: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def of_file(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def of_values(*values: object) -> str:
    """The hash of JSON values, whatever the order of their keys."""
    return of_bytes(json.dumps(values, sort_keys=True, default=np.generic.item).encode())


def of_rows(rows: pl.DataFrame) -> str:
    """The hash of a frame's rows, whatever their order."""
    lines = rows.select(pl.concat_str(pl.all().cast(pl.String).fill_null(""), separator="\x1f").sort().str.join("\x1e"))
    return of_bytes(lines.item().encode())
