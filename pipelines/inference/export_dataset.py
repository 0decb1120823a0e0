"""The job that writes a data set as it stands, corrections and splits included: as class folders, or as a list."""

import io
import logging
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import polars as pl
from PIL import Image

from workbench import hints, progress
from workbench.errors import WorkbenchError, examples
from workbench.features import decoding, reading
from workbench.features.reading import archives, path_text, system_path
from workbench.pipelines.inference import drafts, file_names, source_folders
from workbench.store import Store, datasets
from workbench.tables import formats, matching, spreadsheets
from workbench.wording import count

log = logging.getLogger("workbench")
TABLE, UNLABELLED = "labels.csv", "unlabelled"
COLUMNS = ("path", "label", "split", "group", "image_id")
# The formats that torchvision's ImageFolder reads, and the extensions by which it finds them.
EXTENSIONS = {
    "JPEG": (".jpg", ".jpeg"),
    "MPO": (".jpg", ".jpeg"),
    "PNG": (".png",),
    "BMP": (".bmp",),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
}


def export(store: Store, name: str, target: Path) -> list[Path]:
    """Write a list if `target` ends in .csv, and otherwise folders. Returns the files and folders at the top."""
    with store.read() as reader:
        dataset, images = datasets.get(reader, name), datasets.images(reader, name)
        metadata = reader.sql("SELECT image_id, key, value FROM image_metadata WHERE dataset = ?", [name])
    suffix = target.suffix.lower()
    if suffix != ".csv" and (suffix in formats.SUFFIXES or archives.is_archive(target.name)):
        raise WorkbenchError(f"A data set can't be written as {suffix}. Name a folder, or a file that ends in .csv.")
    source_folders.require_outside(store, target)
    if suffix == ".csv":
        return _as_list(store, name, images, metadata, target)
    return _as_folders(dataset, images, metadata, target)


def _as_folders(dataset: datasets.Dataset, images: pl.DataFrame, metadata: pl.DataFrame, folder: Path) -> list[Path]:
    """SPLIT/CLASS/IMAGE, with the unlabelled images apart, and a table that has what folders can't say."""
    if lacking := (images["file"] == "").sum():
        raise WorkbenchError(
            f"{dataset.name!r} has vectors but no files for {count(int(lacking), 'image')}, so it can't be written as "
            "class folders. Name a file that ends in .csv, for a list of its ids, labels and splits."
        )
    if folder.is_dir() and (there := sorted(p.name for p in folder.iterdir() if not p.name.startswith("."))):
        raise WorkbenchError(f"{folder} already has {examples(there)}. Nothing was written: name a new folder.")
    filled = set(images.drop_nulls("label").select("split", "label").unique().rows())
    splits = [split for split in datasets.SPLITS if split in {split for split, _ in filled}]
    in_use = {label for _, label in filled}
    classes = [label for label in dataset.classes if label in in_use]
    folder_of = dict(zip(classes, file_names.distinct(classes), strict=True))
    place = pl.col("split") + "/" + pl.col("label").replace(folder_of)
    names = [*splits, *([UNLABELLED] if images["label"].has_nulls() else []), TABLE]
    with drafts.draft(folder, names) as draft:
        for split in splits:  # every split gets every class, since ImageFolder numbers the folders that it finds
            for label in classes:
                (draft / split / system_path(folder_of[label])).mkdir(parents=True)
        paths = _copy(dataset.name, images.with_columns(folder=place.fill_null(UNLABELLED)), draft)
        _write_table(images.with_columns(path=paths), metadata, draft / TABLE)

    if renamed := [f"{label} in {name}" for label, name in folder_of.items() if label != name]:
        log.info(f"Some classes have a folder of another name: {examples(renamed)}. {TABLE} has the real names.")
    if empty := [f"{split}/{folder_of[c]}" for split in splits for c in classes if (split, c) not in filled]:
        log.warning(
            f"Some classes have no image in a split: {examples(empty)}. Their empty folders keep the class numbers "
            "the same in every split, so pass allow_empty=True to ImageFolder."
        )
    return [folder / name for name in names]


def _as_list(store: Store, name: str, images: pl.DataFrame, metadata: pl.DataFrame, file: Path) -> list[Path]:
    """Images are listed where they are. Those without a file of their own get one, in a folder beside the list."""
    files = pl.col("file")
    packed = (pl.col("file_row").is_not_null() | files.str.starts_with(path_text(f"{store.folder}/"))) & (files != "")
    in_place, to_copy = images.filter(~packed, files != ""), images.filter(packed)
    names = [file.name]
    if len(to_copy):
        names.insert(0, f"{file.stem}-images")
        source_folders.require_outside(store, file.with_name(names[0]))
    with drafts.draft(file.parent, names) as draft:
        for _ in _contents(name, in_place):  # a listed file must still be the image that has this label
            pass
        copies = _copy(name, to_copy.with_columns(folder=pl.lit(path_text(names[0]))), draft)
        paths = pl.concat(
            [
                in_place.select("image_id", path=files.str.strip_prefix(path_text(f"{file.parent.resolve()}/"))),
                to_copy.select("image_id").with_columns(path=copies),
            ]
        )
        _write_table(images.join(paths, on="image_id", how="left", maintain_order="left"), metadata, draft / file.name)
    return [file.with_name(name) for name in names]


def _copy(dataset: str, images: pl.DataFrame, root: Path) -> pl.Series:
    """Write each image into its `folder` below `root`, under the name in its id. Returns their paths from `root`."""
    own = [PurePosixPath(image_id) for image_id in images["image_id"]]
    stems = [path.stem if path.suffix.lower() in decoding.EXTENSIONS else path.name for path in own]
    free: dict[str, Iterator[str]] = {}
    for folder, wanted in (
        images.select("folder", stem=pl.Series(stems, dtype=pl.String)).group_by("folder").all().rows()
    ):
        (root / system_path(folder)).mkdir(exist_ok=True)
        free[folder] = iter(file_names.distinct(wanted))
    paths, converted = [], 0
    for row, data in _contents(dataset, images):
        kind = Image.open(io.BytesIO(data), formats=decoding.FORMATS).format or ""
        if kind not in EXTENSIONS:
            decoding.decode(data).save(png := io.BytesIO(), kind := "PNG", compress_level=1)
            data, converted = png.getvalue(), converted + 1
        suffix = own[row].suffix if own[row].suffix.lower() in EXTENSIONS[kind] else EXTENSIONS[kind][0]
        folder = images["folder"][row]
        paths.append(f"{folder}/{next(free[folder])}{suffix}")
        with (root / system_path(paths[-1])).open("xb") as file:
            file.write(data)
    if converted:
        log.info(f"Wrote {count(converted, 'image')} as PNG, since ImageFolder passes over HEIC, AVIF and GIF.")
    return pl.Series(paths, dtype=pl.String)


def _contents(dataset: str, images: pl.DataFrame) -> Iterator[tuple[int, bytes]]:
    """Each image's row and bytes. If any is not what was added, the rest are only checked, and then it fails."""
    handles = reading.fetch(images.select("file", "file_row").iter_rows())
    lost = []
    with progress.bar(f"Exporting {dataset}", len(images)) as advance:
        for row, (image_hash, handle) in enumerate(zip(images["image_hash"], handles, strict=True)):
            try:
                data = reading.read(handle, image_hash)
            except reading.Unavailable as reason:
                lost.append(f"{images['image_id'][row]}: {reason}")
            if not lost:
                yield row, data
            advance(1)
    if lost:
        raise WorkbenchError(
            f"The source no longer has {count(len(lost), 'image')} of {dataset!r}: {examples(lost)}. Nothing was "
            f"written. {hints.call('add', dataset)} brings the data set up to date, and keeps its corrections."
        )


def _write_table(images: pl.DataFrame, metadata: pl.DataFrame, file: Path) -> None:
    """COLUMNS, and a column for each key of the metadata. Images that must stay together share a `group`."""
    path, unit = pl.col("path"), pl.col("unit")
    rows = images.with_columns(
        # With ./ before it, a path needs no apostrophe to keep a spreadsheet from running it.
        path=pl.when(path.str.contains(r"^[^\w/]")).then("./" + path).otherwise(path),
        group=pl.when(unit.is_duplicated()).then(unit),
    ).select(COLUMNS if images["path"].count() else ("image_id", "label", "split", "group"))
    for (key,), values in sorted(metadata.partition_by("key", as_dict=True).items()):
        while matching.heading(COLUMNS, [key]) or key in rows.columns:
            key = f"metadata_{key}"
        column = values.select("image_id", pl.col("value").alias(key))
        rows = rows.join(column, on="image_id", how="left", maintain_order="left")
    file.write_bytes(spreadsheets.to_csv(rows).encode())
