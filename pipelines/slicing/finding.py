"""The job that finds where a run does worse than its mix of classes predicts."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from workbench import digests, hints
from workbench.analysis.slices import SliceReport
from workbench.arrays import Floats, Integers
from workbench.errors import WorkbenchError
from workbench.features.encoders import Encoder
from workbench.features.reading import VECTOR_ONLY
from workbench.pipelines.embedding import choice, properties
from workbench.pipelines.slicing import naming, search
from workbench.pipelines.slicing.conditions import Column
from workbench.pipelines.slicing.evidence import Outcomes
from workbench.pipelines.slicing.search import WeakSlice
from workbench.store import Reader, Store, runs, schema, slices, vectors
from workbench.store.runs import StoredRun

log = logging.getLogger("workbench")
VERSION = 1  # of the search. Raise it when results change, so that stored ones are redone
CELLS_PER_READ = 2 * 10**6

SLICES = pl.Schema({"rank": pl.Int32, "slice": pl.String, "kind": pl.String, "p_value": pl.Float64})
MEMBERS = pl.Schema({"slice": pl.String, "image_id": pl.String})

Tables = Mapping[
    str, pl.DataFrame
]  # rows by table or view. Registered with a reader, they stand in for the stored ones


@dataclass(frozen=True)
class Scope:
    """What a search looks at. `images` are the run's predictions for those that its data set still has."""

    run: StoredRun
    split: str
    images: pl.DataFrame
    encoder: Encoder | None  # whose embedding is searched for regions
    inputs: str  # changes with all that matters but the metadata
    stored_inputs: str | None
    metadata_version: list[str]

    @property
    def labels(self) -> Integers:
        return (self.images["label"].rank("dense") - 1).to_numpy().astype(np.int64)


def find(store: Store, name: str) -> SliceReport:
    """Search a run, unless the stored search saw the same. A read-only workspace stores nothing."""
    unstored = _measured(store, name)
    scope = scope_of(store, name, unstored)
    if scope.inputs != scope.stored_inputs:
        if scope.encoder is None and len(scope.images):
            log.info(f"To look for regions of an embedding too, run {hints.call('embed', scope.run.dataset)} first.")
        found, tried, embedding = _search(store, scope, unstored)
        words = naming.embedded(store, scope.encoder) if scope.encoder and _has_region(found) else None
        results = _results(scope, found, tried, embedding, words)
        if not store.writable:
            unstored |= results
        elif not _save(store, scope, results):
            return find(store, name)
    return SliceReport(name, partial(_fetch, store, unstored))


def find_from_cache(store: Store, name: str) -> bool:
    """Search and store, unless files would have to be measured or a text tower loaded. Returns whether it did."""
    with store.read() as reader:
        if _lacks_properties(reader, runs.get(reader, name).dataset):
            return False
    scope = scope_of(store, name, {})
    found, tried, embedding = _search(store, scope, {})
    words = None
    if scope.encoder and scope.encoder.has_text and _has_region(found):
        words = naming.stored(store, scope.encoder)
        if words is None:
            return False
    return _save(store, scope, _results(scope, found, tried, embedding, words))


def by_key(store: Store, name: str, key: str) -> pl.DataFrame:
    """The rows of `slice_metrics`."""
    with _reading(store, _measured(store, name)) as reader:
        slices.require_key(reader, runs.get(reader, name).dataset, key)
        return SliceReport(name, reader.sql).rows("by", key=key)


def scope_of(store: Store, name: str, unstored: Tables) -> Scope:
    with _reading(store, unstored) as reader:
        run = runs.get(reader, name)
        [split] = reader.column("SELECT leading_split(?)", [name])
        images = reader.sql(
            """SELECT image_id, p.label, p.label <> p.predicted AS wrong, i.image_hash, i.unit,
                   m.image_id IS NOT NULL AS measured
               FROM predictions_of($run, split := $split) AS p
               JOIN (FROM images WHERE dataset = $dataset) AS i USING (image_id)
               LEFT JOIN (FROM image_properties WHERE dataset = $dataset) AS m USING (image_id)
               ORDER BY image_id""",
            {"run": name, "split": split, "dataset": run.dataset},
        )
        stored = reader.column("SELECT inputs FROM slice_searches WHERE run_id = ?", [run.run_id])
        version = _metadata_version(reader, run.dataset)
    # One that reads text can name its regions. Among the others, the run's own comes first.
    own = vectors.part_names(run.encoder or "")
    cached = choice.cached(store, run.dataset, images)
    encoder = min(cached, key=lambda each: (not each.has_text, each.name not in own), default=None)
    inputs = digests.of_values(VERSION, split, encoder and encoder.name, digests.of_rows(images))
    return Scope(run, split, images, encoder, inputs, next(iter(stored), None), version)


def _measured(store: Store, name: str) -> dict[str, pl.DataFrame]:
    """Measure the properties that a run's data set lacks. Returns what a read-only workspace can't store."""
    with store.read() as reader:
        dataset = runs.get(reader, name).dataset
        if not SliceReport(name, reader.sql).size:
            raise WorkbenchError(f"Run {name!r} was scored on no labelled image, so nothing shows where it fails.")
        if not _lacks_properties(reader, dataset):
            return {}
    measured = properties.of_dataset(store, dataset)
    return {} if store.writable else {"image_properties": measured}


def _lacks_properties(reader: Reader, dataset: str) -> bool:
    query = "SELECT 1 FROM images ANTI JOIN file_properties USING (image_hash) WHERE dataset = ? AND file <> ? LIMIT 1"
    return bool(reader.column(query, [dataset, VECTOR_ONLY]))


def _search(store: Store, scope: Scope, unstored: Tables) -> tuple[list[WeakSlice], int, Floats | None]:
    """The weak slices, how many were tried, and the images' vectors."""
    images, embedding = scope.images, None
    if not images["wrong"].any():
        return [], 0, None
    with _reading(store, unstored) as reader:
        columns = list(_columns(reader, scope))
        if scope.encoder:
            embedding = vectors.load(reader, scope.run.dataset, scope.encoder.name, images)[0]
    originals = images.select(pl.struct("image_hash", "label").is_first_distinct()).to_series().to_numpy()
    units = images["unit"].rank("dense").to_numpy().astype(np.int64)
    outcomes = Outcomes(scope.labels, images["wrong"].to_numpy(), units, originals)
    classes = Column("class", "class", outcomes.labels, images["label"].unique().sort(), np.empty(0))
    return *search.weakest(columns, classes, embedding, outcomes), embedding


def _columns(reader: Reader, scope: Scope) -> Iterator[Column]:
    dataset, size = scope.run.dataset, len(scope.images)
    keys = reader.column("SELECT DISTINCT key FROM image_values WHERE dataset = ? ORDER BY key", [dataset])
    reader.connection.register("wanted", scope.images.select("image_id").with_row_index("row"))
    step = max(1, CELLS_PER_READ // size)
    for first in range(0, len(keys), step):
        cells = reader.sql(
            f"""SELECT key, source, row, value, number FROM image_values JOIN wanted USING (image_id)
                WHERE dataset = ? AND key IN ({", ".join(map(schema.literal, keys[first : first + step]))})""",
            [dataset],
        )
        for (key, source), own in sorted(cells.partition_by("key", "source", as_dict=True).items()):
            yield Column.of(key, source, own, size)


def _has_region(found: list[WeakSlice]) -> bool:
    return any(each.kind == "region" for each in found)


def _results(
    scope: Scope, found: list[WeakSlice], tried: int, embedding: Floats | None, words: Floats | None
) -> dict[str, pl.DataFrame]:
    rows, members, regions = [], [MEMBERS.to_frame()], 0
    for rank, each in enumerate(found, 1):
        name = each.name
        if each.kind == "region":
            regions += 1
            name = f"region {regions}"
            if words is not None and embedding is not None:
                condition = naming.condition_of(each.members, embedding, scope.labels, words)
                name += f": {condition}" if condition else ""
        name += f" (mostly {each.twin})" if each.twin else ""
        rows.append((rank, name, each.kind, each.p_value))
        members.append(scope.images.filter(each.members).select(slice=pl.lit(name), image_id="image_id"))
    tables = {
        "slice_searches": pl.DataFrame([{"split": scope.split, "tried": tried, "inputs": scope.inputs}]),
        "found_slices": pl.DataFrame(rows, SLICES, orient="row"),
        "slice_images": pl.concat(members),
    }
    run = {"run": pl.lit(scope.run.name), "run_id": pl.lit(scope.run.run_id)}
    return {table: frame.with_columns(**run) for table, frame in tables.items()}


def _save(store: Store, scope: Scope, results: Tables) -> bool:
    """False if the run was replaced, or its metadata changed, during the search."""
    with store.write() as transaction:
        run = runs.get(transaction, scope.run.name)
        if (run.run_id, _metadata_version(transaction, run.dataset)) != (scope.run.run_id, scope.metadata_version):
            return False
        for table, rows in results.items():
            transaction.replace(table, rows, run_id=run.run_id)
    return True


def _metadata_version(reader: Reader, dataset: str) -> list[str]:
    query = "SELECT version FROM workbench_parts WHERE table_name = 'image_metadata' AND part = ?"
    return reader.column(query, [dataset])


@contextmanager
def _reading(store: Store, unstored: Tables) -> Iterator[Reader]:
    with store.read() as reader:
        for name, rows in unstored.items():
            reader.connection.register(name, rows)
        yield reader


def _fetch(store: Store, unstored: Tables, query: str) -> pl.DataFrame:
    with _reading(store, unstored) as reader:
        return reader.sql(query)
