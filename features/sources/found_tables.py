"""Tables that lie among the images and name them. They supply labels, splits, groups and metadata."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import polars as pl

from workbench import hints
from workbench.errors import WorkbenchError, examples
from workbench.features.sources import columns, layout, lookup
from workbench.features.sources import listing as shared
from workbench.features.sources.image_tables import ImageTable
from workbench.features.sources.listing import KEPT, NO_LABELS, canonical
from workbench.tables import Table, formats, matching

log = logging.getLogger("workbench")
MOST_IN_A_FOLDER = 50  # with more, each is about one image
FEW_CLASSES = 20  # so many different values can be labels even if they seldom repeat
# Words in the names of files, and headings.
LABEL_FILES = frozenset({"label", "labels", "classes", "annotations", "metadata", "truth", "groundtruth", "gt"})
OUTPUT_FILES = frozenset(
    "submission submissions prediction predictions predicted pred preds correction corrections suspects".split()  # noqa: SIM905
)
OUTPUT_COLUMNS = ("predicted", "prediction", "pred", "y_pred", "predicted_label", "new_label", "corrected_label")
SCORE_COLUMNS = ("confidence", "probability", "score")
ACTIONS = ("relabel", "exclude", "undo", "keep")
SURE_LABEL_COLUMNS = ("label", "labels", "class", "class_name", "choice")
CREDITS = ("author", "photographer", "owner", "credit", "license", "licence", "copyright", "source", "text", "date")


@dataclass
class FoundTable:
    name: str  # its path in the source
    table: Table
    of_paths: str
    image_ids: pl.Series  # NULL where a row names no image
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


def apply(
    rows: pl.DataFrame, root: Path, tables: list[str], read: Callable[[str], bytes], chosen: str | None
) -> tuple[pl.DataFrame, list[tuple[str, str]], list[str]]:
    """`rows` (image_id, split, label) with what the tables say, the rows without a file, and the tables used."""
    classes = layout.real_classes(rows["label"].drop_nulls().unique().to_list())
    images = lookup.ImageNames(rows["image_id"].to_list)
    found = []
    for name in tables:
        in_a_class = not classes.isdisjoint(canonical(name).split("/")[:-1])
        if _is_called_labels(name) or not in_a_class:
            found += _read(root, name, read, images, chosen, classes)
    if chosen != NO_LABELS:
        _choose_labels(found, chosen, classes, root)
        rows = _labelled(rows, found, chosen, classes)
    named_splits = {layout.split_in(PurePosixPath(one.name).stem) for one in found}
    said = [_other_columns(one, has_held_out=bool(named_splits - {None, "train"})) for one in found]
    for one, told in zip(found, said, strict=True):
        rows = _merged(rows, told)
        if one.labels is None and (keys := [c.name.removeprefix(KEPT) for c in told[:, 1:] if c.count()]):
            log.info(f"Took {examples(keys, most=5)} from {one.name}, but no labels.")
    lost = {
        (PurePosixPath(canonical(one.name)).parent / matching.plain_path(text)).as_posix()
        for one in found
        if one.labels is not None
        for text in one.table.texts(one.of_paths).filter(one.image_ids.is_null()).drop_nulls()
    }
    skipped = [(image_id, shared.NO_FILE) for image_id in sorted(lost.difference(images.files))] if lost else []
    return rows, skipped, [one.name for one in found]


def _is_called_labels(name: str) -> bool:
    stem = PurePosixPath(name).stem
    return layout.is_container(stem) or not LABEL_FILES.isdisjoint(layout.words(stem))


def _read(
    root: Path,
    name: str,
    read: Callable[[str], bytes],
    images: lookup.ImageNames,
    chosen: str | None,
    classes: set[str],
) -> list[FoundTable]:
    """The table, if it is about these images and is neither a model's output nor a list of corrections."""
    stem, is_about_them = PurePosixPath(name).stem, False
    if not OUTPUT_FILES.isdisjoint(layout.words(stem)):
        return []
    try:
        file = ImageTable(root / name, read(name), images.could_name)
        if not (is_about_them := file.names_images()):
            return []
        table = file.read()
    except WorkbenchError as error:
        if is_about_them and not classes:
            raise
        if is_about_them or not classes or _is_called_labels(name):
            log.warning(f"Passed over a table. {error}")
        return []
    if not table.rows or (of_paths := columns.of_paths(table, images.could_name)) is None:
        return []
    if not (chosen and matching.heading(table.columns.columns, [chosen])) and _is_output(table, name, classes):
        log.info(f"Passed over {name}, which seems to hold predictions or corrections.")
        return []

    # The images below the table's folder, or else below the nearest folder that has some, as for meta/train.txt.
    for folder in PurePosixPath(canonical(name)).parents:
        prefix = f"{folder}/".removeprefix("./")
        if below := [image_id[len(prefix) :] for image_id in images.files if image_id.startswith(prefix)]:
            break
    cells = table.texts(of_paths).fill_null("").to_list()
    splits = _splits(table, [of_paths, chosen]).fill_null(pl.lit(layout.split_in(stem), pl.String))
    ids = prefix + pl.Series("image_id", lookup.find(cells, splits.to_list(), below), pl.String)
    if 2 * ids.count() < min(len(cells), len(below)) or (2 * len(cells) < len(below) and _is_a_key(table, cells)):
        return []
    return [FoundTable(name, table, of_paths, ids.alias("image_id"))]


def _is_a_key(table: Table, cells: list[str]) -> bool:
    """Whether it looks like the numbers and names of the classes, which only happen to fit 0.jpg and 1.jpg."""
    texts = map(table.texts, table.columns.columns)
    return all(map(str.isdecimal, cells)) and table.columns.width > 1 and all(c.is_unique().all() for c in texts)


def _is_output(table: Table, name: str, classes: set[str]) -> bool:
    names = table.columns.columns
    has_scores = classes and not _is_called_labels(name) and matching.heading(names, SCORE_COLUMNS)
    actions = table.texts(matching.heading(names, ["action"])).drop_nulls().str.to_lowercase()
    return bool(
        has_scores or matching.heading(names, OUTPUT_COLUMNS) or (len(actions) and actions.is_in(ACTIONS).all())
    )


def _choose_labels(found: list[FoundTable], chosen: str | None, classes: set[str], root: Path) -> None:
    """Set each table's labels. A column without a label's heading is taken only for lack of one with it."""
    headed = [
        one
        for one in found
        if matching.heading(one.table.columns.columns, [chosen] if chosen else columns.LABEL_COLUMNS)
    ]
    if chosen and not headed:
        if found:
            columns.of_labels(found[0].table, found[0].of_paths, chosen)  # names the columns that there are
        raise no_table(root)
    for one in found:
        is_guess = not any(one is other for other in headed)
        if is_guess and chosen:
            continue
        try:
            of_labels = columns.of_labels(one.table, one.of_paths, chosen, CREDITS)
            if not of_labels or (is_guess and headed and one.table.has_header and len(of_labels) == 1):
                continue
            labels = columns.read_labels(one.table, of_labels, chosen)
        except WorkbenchError:
            has_rival = bool(classes or headed) if is_guess else bool(classes) and not _is_called_labels(one.name)
            if chosen or not has_rival:
                raise
            continue
        is_free_text = is_guess and len(of_labels) == 1 and not _is_called_labels(one.name) and _seldom_repeat(labels)
        is_placeholder = "sample" in layout.words(one.name) and labels.n_unique() == 1
        if labels.count() and not (is_free_text or is_placeholder):
            one.of_labels, one.labels = of_labels, labels


def no_table(root: Path) -> WorkbenchError:
    return WorkbenchError(
        f"No table in {root} names its images, so it has no columns. Leave out {hints.option('label_column')}."
    )


def _seldom_repeat(labels: pl.Series) -> bool:
    distinct, count = labels.drop_nulls().n_unique(), labels.count()
    return distinct == count > 2 or distinct > max(count // 2, FEW_CLASSES)


def _labelled(rows: pl.DataFrame, found: list[FoundTable], chosen: str | None, classes: set[str]) -> pl.DataFrame:
    """`rows` with the tables' labels. Tables that turn out to give none lose their `labels`."""
    given = [
        pl.DataFrame({"image_id": one.image_ids, "given": one.labels}).with_columns(table=pl.lit(one.name))
        for one in found
        if one.labels is not None
    ]
    if not given:
        return rows
    in_folder = pl.when(pl.col("label").is_in(list(classes))).then("label")
    said = pl.concat(given).drop_nulls().join(rows.select("image_id", "split", folder=in_folder), on="image_id")
    if classes and not chosen:
        said = _beside_class_folders(said, rows.select("split", folder=in_folder), found, classes)
    used = set(said["table"].unique())
    said = said.with_columns(shared.one_spelling(said["given"])).unique(["image_id", "given"], maintain_order=True)
    _require_agreement(said)

    for one in found:
        if one.name in used:
            columns.note_a_guess(one.of_labels, chosen)
        elif one.labels is not None:
            # Labels that lost to the folders would give the classes away as metadata. Any other column is just that.
            one.of_labels, one.labels = (
                one.of_labels if matching.heading(one.of_labels, SURE_LABEL_COLUMNS) else [],
                None,
            )
    if said.is_empty():
        return rows
    rows = rows.join(said.select("image_id", "given"), on="image_id", how="left", maintain_order="left")
    # An image without a row keeps its folder's class, unless the tables show that the folders are something else.
    differ = said.filter(pl.col("given") != pl.col("folder"))
    are_classes = bool(classes) and 2 * len(differ) <= said["folder"].count()
    rows = rows.with_columns(label=pl.col("given").fill_null(pl.when(are_classes).then("label"))).drop("given")
    note = f"The labels of {len(said):,} images are from {examples(sorted(used), most=5)}."
    if len(differ):
        note += (
            f" {len(differ):,} differ from their folder's name: {hints.option('label_column', NO_LABELS)} takes that."
        )
    if unlabelled := rows["label"].null_count():
        note += f" {unlabelled:,} others are unlabelled."
    log.info(note)
    return rows


def _beside_class_folders(
    said: pl.DataFrame, rows: pl.DataFrame, found: list[FoundTable], classes: set[str]
) -> pl.DataFrame:
    """What stands of the tables' labels where there are class folders too.

    Tables that are surely of labels, and that name most of the images, replace the folders. Any other labels only
    the images outside class folders, and only if it has the folders' classes.
    """
    pairs = said.filter(pl.col("given").str.contains(r"^\d+$")).drop_nulls("folder").select("given", "folder").unique()
    if len(pairs) > 1 and pairs["given"].is_unique().all() and pairs["folder"].is_unique().all():
        said = said.with_columns(pl.col("given").replace(dict(pairs.rows())))  # the folders have the numbers' names
    said = said.with_columns(pl.col("given").replace(matching.names(said["given"].unique(), classes)))
    alike = set(said.filter(pl.col("given").is_in(list(classes)))["table"].unique())

    def is_sure(one: FoundTable) -> bool:
        has_heading = matching.heading(one.of_labels, SURE_LABEL_COLUMNS) is not None
        if _is_called_labels(one.name):
            says_so = not {"label", "labels"}.isdisjoint(layout.words(PurePosixPath(one.name).stem))
            return has_heading or says_so or len(one.of_labels) > 1 or not one.table.has_header
        return has_heading and one.name not in alike

    sure = said.filter(pl.col("table").is_in([one.name for one in found if is_sure(one)])).drop_nulls("folder")
    in_their_splits = rows.join(sure.select("split"), on="split", how="semi", nulls_equal=True)["folder"].count()
    replacing = sure["table"].unique().to_list() if 2 * sure["image_id"].n_unique() > in_their_splits else []
    if replacing:
        kept = said.filter(pl.col("table").is_in(replacing))["given"].unique().implode()
        alike = set(said.filter(pl.col("given").is_in(kept))["table"].unique())
    return said.filter(
        pl.col("table").is_in(replacing) | (pl.col("table").is_in(list(alike)) & pl.col("folder").is_null())
    )


def _require_agreement(said: pl.DataFrame) -> None:
    torn = said.filter(pl.col("image_id").is_duplicated()).sort("image_id", "table", "given")
    if torn.is_empty():
        return
    (image_id, label, table), (_, other_label, other) = torn.select("image_id", "given", "table").head(2).rows()
    if table == other:
        raise WorkbenchError(
            f"{table} has several labels for an image: {label!r} and {other_label!r} for {image_id!r}. "
            "The workbench takes one label, so keep one row for each image."
        )
    raise WorkbenchError(
        f"{table} and {other} disagree: {image_id!r} is {label!r} in one and {other_label!r} in the other. Which is "
        f"right? Give that table as the source, move the other away, or pass {hints.option('label_column')}."
    )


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
    called = layout.split_in(PurePosixPath(one.name).stem) if has_held_out else None
    others = columns.groups_and_metadata(one.table, taken)
    others = others if one.table.has_header or one.labels is not None else others[:1]
    rows = pl.DataFrame([one.image_ids, splits.fill_null(pl.lit(called, pl.String)).alias("split"), *others])
    return rows.drop_nulls("image_id").unique("image_id", keep="first", maintain_order=True)


def _merged(rows: pl.DataFrame, told: pl.DataFrame) -> pl.DataFrame:
    """What is known already stays, but an image that any table or folder holds out is held out."""
    told = rows.select("image_id").join(told, on="image_id", how="left", maintain_order="left").drop("image_id")
    split = pl.when(pl.col("split") != "train").then("split").otherwise(told["split"]).fill_null(pl.col("split"))
    others = (rows[column.name].fill_null(column) if column.name in rows else column for column in told.drop("split"))
    return rows.with_columns(*others, split=split)
