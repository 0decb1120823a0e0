"""Image vectors in the record."""

import math
import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from workbench import hints
from workbench.arrays import Floats
from workbench.errors import WorkbenchError, unknown
from workbench.store import database
from workbench.store.record import Store
from workbench.store.transactions import Reader, Transaction

ROWS_PER_READ = 65_536  # bounds the second copy that exists while vectors load
# A plus sign joins names, unless it lies in the path of a weights file, which ends in .safetensors.
_WEIGHTS_FILE = r"(?:timm|open_clip):[^/+]*/(?:(?!\+\s*(?:timm|open_clip):).)*?\.safetensors[^+/]*"
_PART = re.compile(rf"\s*({_WEIGHTS_FILE}|[^+]*)\+", re.DOTALL)


@dataclass(frozen=True)
class EncoderIdentity:
    """What an encoder's name stands for. Vectors of another identity are refused."""

    encoder: str
    architecture: str
    weights: str
    preprocessing: str
    weights_hash: str


def part_names(encoder: str) -> list[str]:
    """The names that `A+B` joins. Any other name is its own only part."""
    return [name.strip() for name in _PART.findall(f"{encoder}+")]


def widths(reader: Reader, encoder: str, hint: str = "") -> tuple[int, ...]:
    """The number of dimensions of each part."""
    known = dict(reader.sql("SELECT encoder, dimensions FROM encoders").iter_rows())
    for name in part_names(encoder):
        if name not in known:
            raise unknown("encoder", name, known, hint)
    return tuple(known[name] for name in part_names(encoder))


def check_identity(reader: Reader, identity: EncoderIdentity) -> bool:
    """Whether the encoder is known. Fails if its name stands for something else here."""
    known = reader.row("SELECT * EXCLUDE (dimensions) FROM encoders WHERE encoder = ?", [identity.encoder])
    if changed := [column for column, value in (known or {}).items() if value != getattr(identity, column)]:
        raise WorkbenchError(
            f"The vectors of {identity.encoder!r} in this workspace were made with other "
            f"{'weights' if 'weights_hash' in changed else changed[0]}, and vectors never mix. Put the old weights "
            f"back, or start over with {hints.call('rm', 'encoder', identity.encoder)}."
        )
    return known is not None


def register(transaction: Transaction, identity: EncoderIdentity, dimensions: int) -> None:
    if not check_identity(transaction, identity):
        transaction.insert("encoders", pl.DataFrame([vars(identity) | {"dimensions": dimensions}]))


def lacking(reader: Reader, encoder: str, images: pl.DataFrame, *, mirrored: bool) -> pl.DataFrame:
    """The first row for each `image_hash` of `images` that has no vector yet, in one part or more."""
    reader.connection.register("wanted", images.select("image_hash").with_row_index("row"))
    query = """SELECT min(row) AS row FROM wanted
           ANTI JOIN (SELECT image_hash FROM embeddings WHERE encoder = ? AND mirrored = ?) USING (image_hash)
           GROUP BY image_hash"""
    rows = pl.concat([reader.sql(query, [name, mirrored])["row"] for name in part_names(encoder)])
    return images[rows.unique().sort()]


def save(store: Store, identity: EncoderIdentity, hashes: list[str], vectors: Floats, *, mirrored: bool) -> None:
    """Store one chunk of vectors (n, d), leaving out those that another command stored first."""
    rows = pl.DataFrame({"image_hash": hashes, "vector": vectors})
    with store.write() as transaction:
        register(transaction, identity, vectors.shape[1])
        new = lacking(transaction, identity.encoder, rows, mirrored=mirrored).with_columns(
            encoder=pl.lit(identity.encoder), mirrored=mirrored, chunk=transaction.next_part("embeddings")
        )
        transaction.insert("embeddings", new)


def load(
    reader: Reader, dataset: str, encoder: str, images: pl.DataFrame, views: tuple[bool, ...] = (False,)
) -> Floats:
    """The unit vectors (views, images, d) of the rows of `images`. A view is true if it is mirrored.

    Those of `A+B` are the parts' vectors side by side, divided by the square root of their number.
    """
    command = hints.call("embed", dataset, encoder=encoder, **({"mirror": True} if any(views) else {}))
    sizes = widths(reader, encoder, f"To embed with a new one, run {command}.")
    reader.connection.execute(f"SET memory_limit = '{database.STREAMING_MEMORY}'")
    vectors = np.empty((len(views), len(images), sum(sizes)), np.float32)
    for name, columns in zip(part_names(encoder), np.split(vectors, np.cumsum(sizes)[:-1], axis=2), strict=True):
        for view, mirrored in zip(columns, views, strict=True):
            places = _places(reader, name, images, mirrored)
            if len(places) < len(images):
                raise WorkbenchError(
                    f"{len(images) - len(places):,} of {len(images):,} images have no {name} vector. Run {command}."
                )
            _read_into(view, reader, places)
    if len(sizes) > 1:
        vectors /= math.sqrt(len(sizes))
    return vectors


def _places(reader: Reader, encoder: str, images: pl.DataFrame, mirrored: bool) -> pl.DataFrame:
    reader.connection.register("wanted", images.select("image_hash").with_row_index("row"))
    return reader.sql(
        """SELECT w.row, e.rowid AS place FROM embeddings AS e JOIN wanted AS w USING (image_hash)
           WHERE e.encoder = ? AND e.mirrored = ? ORDER BY place""",
        [encoder, mirrored],
    )


def _read_into(vectors: Floats, reader: Reader, places: pl.DataFrame) -> None:
    for block in places.iter_slices(ROWS_PER_READ):
        reader.connection.register("block", block)
        rows = reader.sql(
            """SELECT b.row, e.vector FROM embeddings AS e JOIN block AS b ON b.place = e.rowid
               WHERE e.rowid BETWEEN ? AND ?""",
            [block["place"][0], block["place"][-1]],
        )
        for piece in rows.iter_slices(4096):
            vectors[piece["row"].to_numpy()] = matrix(piece["vector"])


def matrix(lists: pl.Series) -> Floats:
    """A column of equally long lists, such as `vector` or `logits`, as one array with a row for each."""
    return lists.list.to_array(len(lists[0]) if len(lists) else 0).to_numpy()
