"""Images in a folder or an archive. Their labels come from the folders' names, from tables among them, or a pattern."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from workbench import digests, hints, limits
from workbench.errors import WorkbenchError, examples
from workbench.features import reading
from workbench.features.reading import archives
from workbench.features.sources import found_tables, layout, patterns, table_labels, walking
from workbench.features.sources import listing as shared
from workbench.features.sources.listing import NO_LABELS, Listing, ReadOptions, Source, canonical, file_stamp
from workbench.tables import formats, matching

log = logging.getLogger("workbench")
NOT_UTF8 = "the name is not valid UTF-8: rename the file"
PLACES = pl.Schema({"file": pl.String, "file_row": pl.Int64, "file_stamp": pl.String})

FilePlace = tuple[str, int | None, str]  # as PLACES


@dataclass(frozen=True)
class FileTree:
    root: Path
    images: dict[str, FilePlace]  # by path from the root
    others: list[str]
    read: Callable[[str], bytes]  # one of the others


def from_files(root: Path, files: list[str], options: ReadOptions) -> Source:
    origin = reading.path_text(root)
    images = [file for file in files if walking.is_image(file)]
    others = [file for file in files if not walking.is_image(file)]
    _require_images(root, images, others)
    tables = found_tables.candidates(others, images)
    if options.label_column not in (None, NO_LABELS) and not tables:
        raise table_labels.no_table(root)
    stamps, table_stamps = ([file_stamp(f"{origin}/{file}") for file in some] for some in (images, tables))

    def listing() -> Listing:
        places = {file: (f"{origin}/{file}", None, stamp) for file, stamp in zip(images, stamps, strict=True)}
        tree = FileTree(root, dict(places), others, lambda file: formats.read_bytes(root / reading.system_path(file)))
        return _listing(tree, options)

    stamp = digests.of_values(origin, images, stamps, tables, table_stamps, options.pattern)
    return Source(origin, canonical(root.name), stamp, listing)


def from_archive(path: Path, options: ReadOptions) -> Source:
    origin, name = reading.path_text(path), canonical(archives.SUFFIX.sub("", path.name))
    stamp = digests.of_values(origin, file_stamp(path), options.pattern)
    return Source(origin, name, stamp, lambda: _listing(archive_tree(path), options))


def archive_tree(path: Path) -> FileTree:
    try:
        archive = archives.opened(path)
        members = archive.members()
    except archives.BadArchive as error:
        raise WorkbenchError(f"Can't read the archive {path}: {error}. Unpack it, and give the folder.") from error
    if outside := sorted(name for name in members if name.startswith("../")):
        log.warning(f"Left out what would be unpacked outside the archive's folder: {examples(outside)}.")
    files = sorted(name for name in members if not any(map(walking.is_clutter, name.split("/"))))
    depth = max((file.count("/") for file in files), default=0)
    limits.check(depth, limits.FOLDER_DEPTH, f"folders inside each other in {path}", "Move the images up.")

    def read(file: str) -> bytes:
        try:
            return archive.read(members[file], limits.TABLE_BYTES)
        except archives.BadArchive as error:
            raise WorkbenchError(f"Can't read {file} in {path}: {error}.") from error

    origin, stamp = reading.path_text(path), file_stamp(path)
    images: dict[str, FilePlace] = {file: (origin, members[file], stamp) for file in files if walking.is_image(file)}
    others = [file for file in files if file not in images]
    _require_images(path, list(images), others)
    return FileTree(path, images, others, read)


def _require_images(root: Path, images: list[str], others: list[str]) -> None:
    if not images:
        fix = "Put each class's images in a folder named after it."
        if packed := [file for file in others if archives.is_archive(file)]:
            fix = f"It holds {examples(packed)}: give an archive itself as the source, or unpack it."
        raise WorkbenchError(f"There are no images in {root}. {fix}")


def _listing(tree: FileTree, options: ReadOptions) -> Listing:
    usable: dict[str, FilePlace] = {}
    skipped = []
    for file, place in tree.images.items():
        if not walking.is_utf8(file + place[0]):
            skipped.append((canonical(file), NOT_UTF8))
        elif usable.setdefault(image_id := canonical(file), place) is not place:
            skipped.append((image_id, "another file has this name in another Unicode form: rename one"))
    rows = pl.DataFrame(list(usable.values()), PLACES, orient="row")
    rows = rows.with_columns(image_id=pl.Series(list(usable), dtype=pl.String)).sort("image_id")
    if rows.is_empty():
        return shared.listing_of(rows.with_columns(label=None), skipped=skipped)

    folders = rows["image_id"].str.replace(r"/?[^/]*$", "")
    fields = patterns.fields(options.pattern, rows["image_id"]) if options.pattern else pl.DataFrame()
    rows = rows.hstack(_by_folder(folders, fields))
    classes = layout.real_classes(rows["label"].drop_nulls().unique().to_list())
    if options.label_column == NO_LABELS and not classes:
        rows = rows.with_columns(label=pl.lit(None, pl.String))
    by_folder = rows["label"]
    tables = found_tables.candidates(filter(walking.is_utf8, tree.others), list(tree.images))
    chosen = NO_LABELS if "label" in fields else options.label_column
    found = found_tables.read_all(tree.root, tables, tree.read, rows["image_id"], chosen, classes)
    rows = found_tables.with_other_columns(table_labels.apply(rows, found, chosen, classes, tree.root), found)
    if "label" in fields:
        rows = rows.with_columns(shared.one_spelling(fields["label"]))
        fields = fields.drop("label")
    rows = shared.overlaid(rows, fields)
    if not (rows["split"] != "train").any():
        found_tables.warn_of_unread_splits(tables)

    used = {one.name for one in found}
    if ignored := [canonical(file) for file in tree.others if file not in used]:
        log.info(f"Ignored what isn't an image in a supported format or a table about them: {examples(ignored)}.")
    if not options.pattern and rows["label"].equals(by_folder):
        layout.require_no_strays(folders.unique())
        layout.warn_of_splits_as_classes(folders.unique(), by_folder.drop_nulls().unique().to_list())
        layout.suggest_pattern(folders.unique())
    if not options.pattern and not rows["label"].count():
        log.info(
            f"If the labels are in the files' names, pass a pattern such as {hints.option('pattern', '{label}_*')}."
        )
    listing = shared.listing_of(rows, skipped=skipped + found_tables.without_file(found, rows["image_id"]))
    from_tables = any(one.labels is not None for one in found)
    return replace(listing, doubtful=not (classes or from_tables) and rows["label"].equals(by_folder))


def _by_folder(folders: pl.Series, fields: pl.DataFrame) -> pl.DataFrame:
    """The split and the label that each folder's name gives, where a pattern's `fields` don't explain it otherwise."""
    places = layout.places(folders.unique())
    splits, labels = (
        folders.replace_strict({f: place[at] for f, place in places.items()}, default=None, return_dtype=pl.String)
        for at in (0, 1)
    )
    pairs = pl.DataFrame({"split": splits, "label": labels}).drop_nulls("label").unique().rows()
    if "label" in fields or any((column == labels).all() and (column == labels).any() for column in fields):
        labels = labels.clear(len(labels))
    elif len({(split, matching.name_key(label)) for split, label in pairs}) == len(pairs):  # train/Cat, but test/cat
        labels = shared.one_spelling(labels)
    return pl.DataFrame({"split": splits, "label": labels})
