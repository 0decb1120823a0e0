"""What a classifier says of loose images or vectors, in one pass over them."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from workbench import digests, progress
from workbench.analysis import familiarity
from workbench.arrays import Floats, Mask
from workbench.errors import WorkbenchError, examples
from workbench.features.measuring import Properties
from workbench.features.sources.own_vectors import NO_DIRECTION
from workbench.pipelines.embedding import properties
from workbench.pipelines.inference.classifier import Classifier
from workbench.pipelines.inputs import loose_images
from workbench.tables import PATH_COLUMNS, matching, vector_tables
from workbench.tables.frames import is_path, to_polars

log = logging.getLogger("workbench")


@dataclass(frozen=True)
class Answers:
    """`rows` has each input's `path`, and either its `row` in the arrays or the `reason` that it has none.

    Those of images also have image_hash, file and file_row. Copies share a row.
    """

    rows: pl.DataFrame
    logits: Floats  # (n, classes), with a correction's shift
    scores: Floats  # (n,), of `familiarity.Reference`
    vectors: Floats | None  # (n, d), of unit length: the encoder's, or what a network's last layer takes
    properties: dict[str, Properties]  # by hash, of the images that were decoded and had none stored

    @property
    def unfamiliar(self) -> Mask:
        return familiarity.unfamiliar(self.scores)


def of(model: Classifier, inputs: Any, *, details: bool = False) -> Answers:
    """For paths of images, or tables of vectors. Only with `details` are the vectors and properties kept."""
    if not (given := _listed(inputs)):
        raise WorkbenchError("There is nothing to label. Give at least one image or folder.")
    are_vectors = [not is_path(each) or Path(each).suffix.lower() in vector_tables.SUFFIXES for each in given]
    if all(are_vectors):
        return _of_vectors(model, given)
    if any(are_vectors):
        raise WorkbenchError("Give either images or tables of vectors, not both.")
    return _of_images(model, loose_images.find(list(map(Path, given))), details)


def _listed(inputs: Any) -> list[Any]:
    """Paths, or one table of vectors in memory."""
    if hasattr(inputs, "with_format") and hasattr(inputs, "to_polars"):  # a datasets.Dataset
        inputs = inputs.to_polars()
    if hasattr(inputs, "columns"):
        frame = to_polars(inputs)
        column = matching.heading(frame.columns, PATH_COLUMNS)
        if column and frame[column].dtype == pl.String and not vector_tables.has_lists(frame):
            return frame[column].drop_nulls().to_list()
        return [frame]
    if is_path(inputs) or vector_tables.is_array(inputs):
        return [inputs]
    if isinstance(inputs, Iterable) and all(map(is_path, paths := list(inputs))):
        return paths
    raise WorkbenchError("Give the paths of images, a frame with a column of them, or a matrix or a table of vectors.")


def _of_vectors(model: Classifier, given: Sequence[Any]) -> Answers:
    """The tables' ids stand for the paths."""
    tables = [vector_tables.read(each, model.run.encoder or "") for each in given]
    found = np.concatenate([model.unit_vectors(table.vectors) for table in tables])
    if not (usable := pl.Series(~np.isnan(found).any(axis=1))).any():
        raise WorkbenchError(f"No row can be labelled: {NO_DIRECTION}.")
    hashes = pl.Series([digests.of_bytes(vector.tobytes()) for vector in found])
    first = hashes.is_first_distinct() & usable
    rows = pl.concat([table.ids for table in tables]).to_frame("path").with_columns(hash=hashes, count=first.cum_sum())
    rows = rows.select(
        "path",
        row=pl.when(usable).then(pl.col("count").first().over("hash") - 1),
        reason=pl.when(~usable).then(pl.lit(NO_DIRECTION)),
    )
    found = found if first.all() else found[first.to_numpy()]
    return Answers(rows, model.head.logits(found), model.reference.scores(found), found, {})


def _of_images(model: Classifier, images: pl.DataFrame, details: bool) -> Answers:
    distinct = images.drop_nulls("image_hash").unique("image_hash", keep="first", maintain_order=True)
    distinct = properties.marked(model.store, distinct) if details else distinct
    reference = model.reference
    hashes: list[str] = []
    logits, scores, kept = [], [], []
    reasons: dict[str, str] = {}
    measured: dict[str, Properties] = {}
    with progress.bar(f"Predicting with {model.run.name}", len(distinct)) as advance:
        for batch, batch_logits in model.outputs(distinct) if len(distinct) else ():
            if batch.hashes:
                hashes += batch.hashes
                logits.append(batch_logits)
                scores.append(reference.scores(batch.vectors[0]))
                kept += [batch.vectors[0]] if details else []
            reasons |= batch.undecodable | batch.unavailable
            measured |= batch.properties
            advance(len(batch))
    late = pl.col("image_hash").replace_strict(reasons, default=None, return_dtype=pl.String)
    images = images.with_columns(pl.col("reason").fill_null(late))
    if unread := [f"{path}: {why}" for path, why in images.drop_nulls("reason").select("path", "reason").iter_rows()]:
        if not hashes:
            raise WorkbenchError(f"None of the images can be read: {examples(unread)}.")
        log.warning(f"Skipped {len(unread):,} of {len(images):,} files: {examples(unread)}.")
    places = pl.DataFrame({"image_hash": hashes}).with_row_index("row")
    rows = images.join(places, on="image_hash", how="left", maintain_order="left")
    return Answers(
        rows, np.concatenate(logits), np.concatenate(scores), np.concatenate(kept) if details else None, measured
    )
