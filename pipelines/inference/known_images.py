"""The images that a stored run knows, against which new ones are familiar or not."""

import polars as pl

from workbench.analysis import familiarity
from workbench.arrays import Integers
from workbench.sampling import thinning, validation
from workbench.store import Reader, datasets, vectors
from workbench.store.runs import StoredRun

UNITS_OF_REMOVED = 2**31  # beyond any that `images` holds


def sample(reader: Reader, run: StoredRun, size: int | None = None) -> tuple[pl.DataFrame, Integers]:
    """Distinct rows of `images`, as many of each class as there is room for, and their class positions.

    A head's all have a cached vector.
    """
    is_stale = run.revision != datasets.get(reader, run.dataset).revision
    images = _as_recorded(reader, run) if is_stale else _trained_on(reader, run)
    if run.model == "zeroshot":  # it learned from none, so any images will do: labelled ones, if there are enough
        others = _guessed(reader, run), datasets.images(reader, run.dataset, labelled=True)
        for more in others:
            if len(images := _usable(reader, run, images)) < familiarity.FEWEST_HELD_OUT:
                images = pl.concat([images, more], how="diagonal_relaxed")
    images = _usable(reader, run, images)
    labels = validation.positions(images["label"], run.classes)
    rows = familiarity.sample(labels, size)
    return images[rows], labels[rows]


def _usable(reader: Reader, run: StoredRun, images: pl.DataFrame) -> pl.DataFrame:
    images = images.filter(pl.col("label").is_in(run.classes)).unique("image_hash", keep="first", maintain_order=True)
    if run.encoder is None:
        return images.drop_nulls("file")
    lacking = vectors.lacking(reader, run.encoder, images, mirrored=False)
    return images.join(lacking, on="image_hash", how="anti", maintain_order="left")


def _trained_on(reader: Reader, run: StoredRun) -> pl.DataFrame:
    pool = validation.pool(reader, run.dataset)
    if run.imbalance not in (None, thinning.NONE):
        return pool.images[pool.rows_kept(run.imbalance, run.seed or 0)]
    return datasets.images(reader, run.dataset, labelled=True) if run.config.get("refit") else pool.images


def _as_recorded(reader: Reader, run: StoredRun) -> pl.DataFrame:
    """A stale run knows nothing of images added since. Its validation predictions name its own, or a sample of them.

    Only a class that has none among those takes its training images of today.
    """
    recorded = _named_in(reader, run, "SELECT image_id, label FROM validation_predictions WHERE run_id = $run")
    others = validation.pool(reader, run.dataset).images.join(recorded, on="label", how="anti", maintain_order="left")
    return pl.concat([recorded, others], how="diagonal_relaxed")


def _guessed(reader: Reader, run: StoredRun) -> pl.DataFrame:
    return _named_in(reader, run, "SELECT image_id, predicted AS label FROM unlabelled_predictions WHERE run_id = $run")


def _named_in(reader: Reader, run: StoredRun, query: str) -> pl.DataFrame:
    """The images of a query's image_id and label. One that has left the data set has no file, but keeps its vectors.

    If an id has stood for several images, it means the oldest with that label, which can't be later than the run.
    """
    return reader.sql(
        f"""WITH contents AS (
                SELECT image_id, image_hash, label, absences FROM seen_images WHERE dataset = $dataset
                UNION ALL SELECT image_id, image_hash, label, 0 FROM images WHERE dataset = $dataset
            ),
            named AS (
                SELECT DISTINCT ON (image_id) image_id, c.image_hash, r.label
                FROM ({query}) AS r JOIN contents AS c USING (image_id)
                ORDER BY image_id, c.label IS DISTINCT FROM r.label, c.absences DESC, c.image_hash
            )
            SELECT n.*, i.file, i.file_row,
                coalesce(i.unit, {UNITS_OF_REMOVED} + row_number() OVER (ORDER BY n.image_id)) AS unit
            FROM named AS n
            LEFT JOIN (
                SELECT image_hash, unit, {datasets.FILE}, file_row FROM images WHERE dataset = $dataset
            ) AS i USING (image_hash)
            ORDER BY n.image_id""",
        {"run": run.run_id, "dataset": run.dataset},
    )
