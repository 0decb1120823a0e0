"""Tables that lie among the images and name them, with their splits, groups and metadata."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import polars as pl

from workbench.errors import WorkbenchError, examples
from workbench.features.sources import columns, layout, lookup
from workbench.features.sources import listing as shared
from workbench.features.sources.image_tables import ImageTable
from workbench.features.sources.listing import KEPT, canonical
from workbench.features.sources.walking import is_image
from workbench.tables import Table, formats, matching

log = logging.getLogger("workbench")
MOST_IN_A_FOLDER = 50  # with more, each is about one image
# Words in the names of files, and headings.
LABEL_FILES = frozenset(
    {"label", "labels", "classes", "annotations", "metadata", "truth", "solution", "groundtruth", "gt"}
)
OUTPUT_FILES = frozenset(
    "submission submissions prediction predictions predicted pred preds correction corrections suspects".split()  # noqa: SIM905
)
PREDICTION_COLUMNS = ("predicted", "prediction", "pred", "y_pred", "predicted_label")
CORRECTION_COLUMNS = ("new_label", "corrected_label")
SCORE_COLUMNS = ("confidence", "probability", "score")
ACTIONS = ("relabel", "exclude", "undo", "keep")


@dataclass
class FoundTable:
    name: str  # its path in the source
    table: Table
    of_paths: str
    image_ids: pl.Series  # NULL where a row names no image
    # Set by `table_labels`.
    of_labels: list[str] = field(default_factory=list)
    labels: pl.Series | None = None


def candidates(files: Iterable[str], images: list[str]) -> list[str]:
    """The tables that may be about many images, unlike the caption or the boxes that go with one."""
    tables = [file for file in files if file.lower().endswith(formats.SUFFIXES)]
    crowds = Counter(file.rpartition("/")[0] for file in tables)
    stems = {image.rpartition("/")[2].rpartition(".")[0] for image in images} if tables else set()
    return [
        file
        for file in tables
        if (stem := PurePosixPath(file).stem).casefold() in LABEL_FILES | shared.SPLIT_NAMES.keys()
        or (stem not in stems and crowds[file.rpartition("/")[0]] <= MOST_IN_A_FOLDER)
    ]


def read_all(
    root: Path,
    names: list[str],
    read: Callable[[str], bytes],
    image_ids: pl.Series,
    chosen: str | None,
    classes: set[str],
) -> list[FoundTable]:
    """Those of the candidates that are about these images. `classes` are those of the class folders."""
    images = lookup.ImageNames(image_ids.to_list)
    outside_classes = (n for n in names if is_called_labels(n) or classes.isdisjoint(canonical(n).split("/")[:-1]))
    return [one for name in outside_classes if (one := _read(root, name, read, images, chosen, classes))]


def with_other_columns(rows: pl.DataFrame, found: list[FoundTable]) -> pl.DataFrame:
    """`rows` with the tables' splits, groups and metadata."""
    has_held_out = any(called_split(one.name) not in (None, "train") for one in found)
    by_table = {one.name: _other_columns(one, has_held_out=has_held_out) for one in found}
    _require_one_division(by_table)
    for one in found:
        rows = _merged(rows, told := by_table[one.name])
        if one.labels is None and (keys := [c.name.removeprefix(KEPT) for c in told[:, 1:] if c.count()]):
            log.info(f"Took {examples(keys, most=5)} from {one.name}, but no labels.")
    return rows


def warn_of_unread_splits(names: list[str]) -> None:
    """For a source that came out without held-out images."""
    signs = {"split"}, {"splits"}, {"partition"}, {"train", "test"}, {"train", "val"}
    if unread := [canonical(name) for name in names if any(sign <= name_words(name) for sign in signs)]:
        log.warning(
            f"Can't read splits from {examples(unread)}, so the images are split at random. To keep yours, "
            "add a table with the columns 'path' and 'split', which holds train, validation or test."
        )


def without_file(found: list[FoundTable], image_ids: pl.Series) -> list[tuple[str, str]]:
    """The image_id and the reason for each row of labels whose image isn't there."""
    lost = {
        (PurePosixPath(canonical(one.name)).parent / matching.plain_path(text)).as_posix()
        for one in found
        if one.labels is not None
        for text in one.table.texts(one.of_paths).filter(one.image_ids.is_null()).drop_nulls()
    }
    return [(image_id, shared.NO_FILE) for image_id in sorted(lost.difference(image_ids))]


def name_words(name: str) -> set[str]:
    return set(layout.words(PurePosixPath(name).stem))


def is_called_labels(name: str) -> bool:
    """Whether a table has a name such as labels.csv, train.txt or images.csv."""
    return layout.is_container(PurePosixPath(name).stem) or not LABEL_FILES.isdisjoint(name_words(name))


def called_split(name: str) -> str | None:
    """The split in val.txt or in val/labels.csv."""
    path = PurePosixPath(name)
    return layout.split_in(path.stem) or layout.split_of_folder(str(path.parent))


def _read(
    root: Path,
    name: str,
    read: Callable[[str], bytes],
    images: lookup.ImageNames,
    chosen: str | None,
    classes: set[str],
) -> FoundTable | None:
    """The table, if it is about these images and is neither a model's output nor a list of corrections."""
    is_about_them = False
    if not OUTPUT_FILES.isdisjoint(name_words(name)):
        return None
    try:
        file = ImageTable(root / name, read(name), images.could_name)
        if not (is_about_them := file.names_images()):
            return None
        table = file.read()
    except WorkbenchError as error:
        if is_about_them and not classes:
            raise
        if is_about_them or not classes or is_called_labels(name):
            log.warning(f"Passed over a table. {error}")
        return None
    if not table.rows or (of_paths := columns.of_paths(table, images.could_name)) is None:
        return None
    if not (chosen and matching.heading(table.columns.columns, [chosen])) and _is_output(table, name, classes):
        log.info(f"Passed over {name}, which seems to hold predictions or corrections.")
        return None

    cells = table.texts(of_paths).fill_null("").to_list()
    files = images.files if any("/" in cell or is_image(cell) for cell in cells) else images.without_masks
    # The images below the table's folder, or else below the nearest folder that has some, as for meta/train.txt.
    for folder in PurePosixPath(canonical(name)).parents:
        prefix = f"{folder}/".removeprefix("./")
        if below := [image_id[len(prefix) :] for image_id in files if image_id.startswith(prefix)]:
            break
    splits = _splits(table, [of_paths, chosen]).fill_null(pl.lit(called_split(name), pl.String))
    ids = prefix + pl.Series("image_id", lookup.find(cells, splits.to_list(), below), pl.String)
    if 2 * ids.count() < min(len(cells), len(below)) or (2 * len(cells) < len(below) and _is_a_key(table, cells)):
        return None
    return FoundTable(name, table, of_paths, ids.alias("image_id"))


def _is_a_key(table: Table, cells: list[str]) -> bool:
    """Whether it looks like the numbers and names of the classes, which only happen to fit 0.jpg and 1.jpg."""
    texts = map(table.texts, table.columns.columns)
    return all(map(str.isdecimal, cells)) and table.columns.width > 1 and all(c.is_unique().all() for c in texts)


def _is_output(table: Table, name: str, classes: set[str]) -> bool:
    names = table.columns.columns
    has_scores = classes and not is_called_labels(name) and matching.heading(names, SCORE_COLUMNS)
    actions = table.texts(matching.heading(names, ["action"])).drop_nulls().str.to_lowercase()
    has_labels = name_words(name) & {"label", "labels"} and matching.heading(names, columns.LABEL_COLUMNS)
    outputs = CORRECTION_COLUMNS if has_labels else (*PREDICTION_COLUMNS, *CORRECTION_COLUMNS)
    return bool(has_scores or matching.heading(names, outputs) or (len(actions) and actions.is_in(ACTIONS).all()))


def _splits(table: Table, taken: list[str | None]) -> pl.Series:
    """The split of each row. A column with other values says nothing about splits."""
    try:
        return shared.splits_of(table.texts(columns.of_splits(table, taken)), table.path)
    except WorkbenchError:
        return table.texts(None)


def _other_columns(one: FoundTable, *, has_held_out: bool) -> pl.DataFrame:
    """image_id, split, group and KEPT columns. A table called val.txt holds that split."""
    taken: list[str | None] = [one.of_paths, *one.of_labels]
    splits = _splits(one.table, taken)
    taken += [columns.of_splits(one.table, taken)] if splits.count() else []
    called = called_split(one.name) if has_held_out else None
    others = columns.groups_and_metadata(one.table, taken)
    others = others if one.table.has_header or one.labels is not None else others[:1]
    rows = pl.DataFrame([one.image_ids, splits.fill_null(pl.lit(called, pl.String)).alias("split"), *others])
    return rows.drop_nulls("image_id").unique("image_id", keep="first", maintain_order=True)


def _require_one_division(by_table: dict[str, pl.DataFrame]) -> None:
    """Validation images are often carved out of a training table, but test images never."""
    if len(by_table) < 2:
        return
    said = pl.concat(told.select("image_id", "split", table=pl.lit(name)) for name, told in by_table.items())
    both = said.filter(split="train").join(said.filter(split="test"), on="image_id")
    for image_id, one, other in both.select("image_id", "table", "table_right").sort(pl.all()).head(1).rows():
        raise WorkbenchError(
            f"{one} and {other} disagree: {image_id!r} is for training in one and for testing in the other. Which is "
            "right? Keep the tables of one division into splits, and move the others away."
        )


def _merged(rows: pl.DataFrame, told: pl.DataFrame) -> pl.DataFrame:
    """What is known already stays, but an image that any table or folder holds out is held out."""
    told = rows.select("image_id").join(told, on="image_id", how="left", maintain_order="left").drop("image_id")
    split = pl.when(pl.col("split") != "train").then("split").otherwise(told["split"]).fill_null(pl.col("split"))
    others = (rows[column.name].fill_null(column) if column.name in rows else column for column in told.drop("split"))
    return rows.with_columns(*others, split=split)
