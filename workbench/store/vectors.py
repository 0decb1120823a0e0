"""Image vectors in the record."""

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


@dataclass(frozen=True)
class EncoderIdentity:
    """What an encoder's name stands for. Vectors of another identity are refused."""

    encoder: str
    architecture: str
    weights: str
    preprocessing: str
    weights_hash: str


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
    """The first row for each `image_hash` of `images` that has no vector yet."""
    reader.connection.register("wanted", images.select("image_hash").with_row_index("row"))
    rows = reader.sql(
        """SELECT min(row) AS row FROM wanted
           ANTI JOIN (SELECT image_hash FROM embeddings WHERE encoder = ? AND mirrored = ?) USING (image_hash)
           GROUP BY image_hash ORDER BY row""",
        [encoder, mirrored],
    )
    return images[rows["row"]]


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
    """The vectors (views, images, d) of the rows of `images`. A view is true if it is mirrored."""
    command = hints.call("embed", dataset, encoder=encoder, **({"mirror": True} if any(views) else {}))
    dimensions = reader.column("SELECT dimensions FROM encoders WHERE encoder = ?", [encoder])
    if not dimensions:
        known = reader.column("SELECT encoder FROM encoders")
        raise unknown("encoder", encoder, known, f"To embed with a new one, run {command}.")
    reader.connection.execute(f"SET memory_limit = '{database.STREAMING_MEMORY}'")
    vectors = np.empty((len(views), len(images), dimensions[0]), np.float32)
    for view, mirrored in zip(vectors, views, strict=True):
        reader.connection.register("wanted", images.select("image_hash").with_row_index("row"))
        places = reader.sql(
            """SELECT w.row, e.rowid AS place FROM embeddings AS e JOIN wanted AS w USING (image_hash)
               WHERE e.encoder = ? AND e.mirrored = ? ORDER BY place""",
            [encoder, mirrored],
        )
        if len(places) < len(images):
            raise WorkbenchError(
                f"{len(images) - len(places):,} of {len(images):,} images have no {encoder} vector. Run {command}."
            )
        for block in places.iter_slices(ROWS_PER_READ):
            reader.connection.register("block", block)
            rows = reader.sql(
                """SELECT b.row, e.vector FROM embeddings AS e JOIN block AS b ON b.place = e.rowid
                   WHERE e.rowid BETWEEN ? AND ?""",
                [block["place"][0], block["place"][-1]],
            )
            for piece in rows.iter_slices(4096):
                view[piece["row"].to_numpy()] = matrix(piece["vector"])
    return vectors


def matrix(lists: pl.Series) -> Floats:
    """A column of equally long lists, such as `vector` or `logits`, as one array with a row for each."""
    return lists.list.to_array(len(lists[0]) if len(lists) else 0).to_numpy()
