"""The job that turns a source into a data set."""

import logging
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from workbench import digests, hints, limits, progress
from workbench.errors import WorkbenchError, examples
from workbench.features import encoders, inventory, reading, sources
from workbench.features.sources import ReadOptions, Source, frames, hub, walking
from workbench.features.sources.listing import canonical
from workbench.ingest import class_rules, remembered, revisions
from workbench.ingest.class_rules import DROPPED, ClassEdits, ClassRules
from workbench.ingest.corrections import EXCLUDED
from workbench.ingest.remembered import Remembered
from workbench.ingest.revisions import Edits
from workbench.pipelines.inputs import add_vectors
from workbench.store import Store, datasets
from workbench.store.datasets import Dataset
from workbench.tables.frames import is_path
from workbench.wording import count

log = logging.getLogger("workbench")


@dataclass(frozen=True, repr=False)
class Added:
    """A data set as `add` left it."""

    name: str
    revision: int
    classes: list[str]
    summary: str

    def __repr__(self) -> str:
        return self.summary


@dataclass(frozen=True)
class AddRequest:
    """What the user asks of a data set. What is None stays as the data set remembers it."""

    label_column: str | None = None  # empty to have it found again
    pattern: str | None = None  # "none" to take it back
    unlisted: bool | None = None
    edits: Edits = field(default_factory=Edits)
    vectors: str | None = None

    def over(self, stored: Remembered) -> ReadOptions:
        label_column = stored.label_column if self.label_column is None else self.label_column
        pattern = stored.pattern if self.pattern is None else self.pattern
        unlisted = stored.unlisted if self.unlisted is None else self.unlisted
        pattern = None if remembered.takes_back(pattern) else pattern
        return ReadOptions(label_column or None, pattern, bool(unlisted), self.vectors or stored.vectors)


def default_name(source_name: str, limit: int | None) -> str:
    return source_name if limit is None else f"{source_name}-{limit}"


def add_given(store: Store, given: Any, name: str | None, limit: int | None, request: AddRequest) -> Dataset:
    """Add what a user gave as a source: a place, a frame or a data set's name. A mistyped one creates no workspace."""
    if request.vectors is not None:
        encoders.own(request.vectors)
        before, stored = _stored(store, name or "")
        if before and stored.vectors != request.vectors and not (is_path(given) and _is_source(given, before)):
            if (
                limit is not None
                or request.edits
                or request.over(stored) != AddRequest(vectors=request.vectors).over(stored)
            ):
                raise WorkbenchError(
                    f"More vectors for {name!r} change nothing else in it. Leave out the other options."
                )
            add_vectors.attach(store, before.name, request.vectors, given)
            return before
    if is_path(given):
        origin = reading.path_text(os.fspath(given))
        before, stored = _stored(store, origin)
        if before and _means_dataset(origin, before, correcting=request.edits.corrections is not None):
            if limit in (None, stored.image_limit):
                name, limit = before.name if name is None else name, stored.image_limit
            elif name is None and before.source.startswith(datasets.INSIDE):
                name = default_name(before.name, limit)
            origin, options = before.source, request.over(stored)
            request = AddRequest(
                options.label_column or "", options.pattern or "", options.unlisted, request.edits, options.vectors
            )
    elif name is None:
        raise WorkbenchError(f"This {type(given).__name__} has no name of its own. Pass {hints.option('name')}.")
    else:
        store.create()
        store.require_writable()
        origin = frames.save(given, store.frames).relative_to(store.root).as_posix()
    path = Path(reading.system_path(origin)).expanduser()
    likely_name = name or default_name(canonical(path.resolve().name if path.is_dir() else path.stem), limit)
    source = _locate(store, origin, *_stored(store, likely_name), request)
    return add(store, source, name=name, limit=limit, request=request)


def _means_dataset(text: str, dataset: Dataset, *, correcting: bool) -> bool:
    """Whether a data set's name stands for its stored source. A path that exists comes first, unless `correcting`."""
    if Path(reading.system_path(text)).expanduser().exists():
        return correcting and not _is_gone(dataset)
    if _is_gone(dataset):
        raise WorkbenchError(
            f"{text!r} was added from {dataset.source}, which is gone. "
            f"Give its new place, with {hints.option('name', text)}."
        )
    return True


def _is_source(path: str | os.PathLike[str], dataset: Dataset) -> bool:
    text = reading.path_text(os.fspath(path))
    return dataset.source in (text, reading.path_text(Path(reading.system_path(text)).expanduser().resolve()))


def _stored(store: Store, name: str) -> tuple[Dataset | None, Remembered]:
    if not store.exists() or not walking.is_utf8(name):
        return None, Remembered()
    with store.read() as reader:
        return datasets.find(reader, name), remembered.load(reader, name)


def _locate(
    store: Store,
    origin: str,
    before: Dataset | None,
    stored: Remembered,
    request: AddRequest,
    found: Source | None = None,
) -> Source:
    """The source, read as its data set remembers. One at a new place that can't be read so starts afresh."""

    def read(options: ReadOptions) -> Source:
        if found and found.options == options:
            return found
        if origin.startswith(datasets.INSIDE):
            return frames.source(store.root / origin, options)
        try:
            return sources.locate(origin, options)
        except hub.HubUnavailable as error:
            query = "SELECT min(file) FROM images JOIN datasets USING (dataset) WHERE source = ?"
            if not (store.exists() and (file := store.sql(query, [origin]).item())):
                raise
            log.warning(f"The Hugging Face hub can't serve {origin} ({error.cause}). Using the copy added earlier.")
            return replace(hub.downloaded(origin, Path(file), options.label_column), options=options)

    if not (before and _is_source(origin, before)):  # another source holds vectors only if the user says so
        stored = replace(stored, vectors=None)
    options, afresh = request.over(stored), request.over(Remembered())
    try:
        return read(options)
    except WorkbenchError:
        if options == afresh or (before and _is_source(origin, before)):
            raise
    return read(afresh)


def add(
    store: Store,
    source: Source,
    *,
    name: str | None = None,
    limit: int | None = None,
    request: AddRequest | None = None,
) -> Dataset:
    """Add a source, or bring its data set up to date. Only files that changed are read again.

    What the data set remembers applies again, after any changes that the `request` makes to it.
    """
    dataset_name = default_name(source.name, limit) if name is None else name
    if not dataset_name.strip():
        raise WorkbenchError(f"A data set's name can't be empty. Pass one with {hints.option('name')}.")
    request = request or AddRequest(
        source.options.label_column, source.options.pattern, source.options.unlisted or None
    )
    inside = f"{store.root}/{datasets.INSIDE}"
    origin = source.origin.replace(inside, datasets.INSIDE, 1)
    store.create()
    with store.read() as reader:
        before, rules = datasets.find(reader, dataset_name), class_rules.load(reader, dataset_name)
        stored, embedded = remembered.load(reader, dataset_name), reader.column("SELECT encoder FROM encoders")
        known = reader.sql(
            f"SELECT {datasets.FILE}, file_row, file_stamp, image_hash FROM images WHERE dataset = ?", [dataset_name]
        )
    source = _locate(store, origin, before, stored, request, source)
    options = Remembered(limit, **{key: value or None for key, value in vars(source.options).items()})
    has_vectors = options.vectors in (None, *embedded)  # vectors that were removed come back with their source
    stamp = digests.of_values(source.stamp, vars(options))
    if (
        not request.edits
        and before
        and before.source_stamp == stamp
        and has_vectors
        and source.is_intact(known["file"])
    ):
        return before
    store.require_writable()

    listing = source.listing().given_classes(_named_classes(before, rules, request.edits.classes))
    limits.check(len(listing.classes), limits.CLASSES, "classes", "Check that the labels are not file names or ids.")
    unsampled = []
    if limit is not None:
        sample = inventory.sample(listing.entries, limit)
        unsampled = listing.entries.join(sample, on="image_id", how="anti")["image_id"].to_list()
        listing = replace(listing, entries=sample)
    with progress.bar(f"Reading {dataset_name}", len(listing.entries)) as advance:
        images, skipped = inventory.take(listing, known, advance)
    if images.is_empty():
        reasons = [f"{image_id}: {reason}" for image_id, reason in skipped.iter_rows()]
        raise WorkbenchError(f"{source.origin} holds no readable image. {examples(reasons)}".strip())
    if name is None and before and before.source != origin and not _has_moved(before, known, images):
        raise WorkbenchError(
            f"The data set {dataset_name!r} holds other images, from {before.source}. "
            f"Pass {hints.option('name')} with another name, or with this one to replace them."
        )
    if options.vectors and listing.vectors:
        images = add_vectors.save(store, dataset_name, options.vectors, images, listing.vectors)
    images = images.with_columns(pl.col("file").str.replace(inside, datasets.INSIDE, literal=True))
    contents = revisions.Contents(
        origin, stamp, listing.classes, source.mirrorable, images, skipped, options, listing.metadata, unsampled
    )
    return revisions.register(store, dataset_name, contents, request.edits)


def _named_classes(before: Dataset | None, rules: ClassRules, edits: ClassEdits) -> list[str]:
    """The declared classes and, if there are any, those that the user renames or has kept beside them."""
    declared = rules.declared if edits.declare is None else edits.declare
    renamed = [asked.partition("=")[0] if isinstance(asked, str) else asked[0] for asked in edits.rename]
    kept = before.classes if before and rules.declared else []
    return [*declared, *kept, *renamed, *(old for step in rules.steps for old in step)] if declared else []


def describe(store: Store, name: str) -> Added:
    with store.read() as reader:
        dataset, rules = datasets.get(reader, name), class_rules.load(reader, name)
        counts = reader.sql(
            """SELECT CASE WHEN class IS NULL THEN 'unlabelled' ELSE split END AS part, sum(n) AS n
               FROM class_counts WHERE dataset = ? GROUP BY part HAVING sum(n) > 0
               ORDER BY list_position(['train', 'validation', 'test', 'unlabelled'], part)""",
            [name],
        )
        skipped, excluded, dropped = reader.sql(
            """SELECT count(*) FILTER (reason NOT IN ($2, $3)), count(*) FILTER (reason = $2),
                      count(*) FILTER (reason = $3)
               FROM skipped_images WHERE dataset = $1""",
            [name, EXCLUDED, DROPPED],
        ).row(0)
        labels = reader.sql(
            """SELECT c.label AS asked, i.label
               FROM corrections AS c JOIN images AS i USING (dataset, image_id, image_hash) WHERE dataset = ?""",
            [name],
        )
        keys = reader.column("SELECT DISTINCT key FROM image_metadata WHERE dataset = ? ORDER BY key", [name])
    relabelled = (rules.apply(labels["asked"]) == labels["label"]).sum()
    renamed = sum(new is not None for step in rules.steps for new in step.values())
    parts = ", ".join(f"{n:,} {part}" for part, n in counts.iter_rows())
    sentences = [
        f"{name} (revision {dataset.revision}): {len(dataset.classes):,} classes; {parts} images.",
        skipped and f"{skipped:,} skipped: see skipped_images for the reasons.",
        (relabelled or excluded) and f"Corrections: {relabelled:,} relabelled, {excluded:,} excluded.",
        renamed and f"{count(renamed, 'class', 'classes')} renamed.",
        dropped and f"{count(dropped, 'image')} of dropped classes left out.",
        keys and f"Metadata: {examples(keys, most=5)}.",
    ]
    return Added(name, dataset.revision, dataset.classes, " ".join(map(str, filter(None, sentences))))


def _has_moved(before: Dataset, known: pl.DataFrame, images: pl.DataFrame) -> bool:
    """Whether a source at a new place is the old one: it has all of its images, or most if the old place is gone."""
    kept = known["image_hash"].unique().is_in(images["image_hash"].implode())
    return 2 * kept.sum() > len(kept) if _is_gone(before) else kept.all()


def _is_gone(dataset: Dataset) -> bool:
    return Path(dataset.source).is_absolute() and not Path(reading.system_path(dataset.source)).exists()
