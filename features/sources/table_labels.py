"""Which of the tables among the images give labels, and how those stand to the names of the folders."""

import logging
from pathlib import Path

import polars as pl

from workbench import hints
from workbench.errors import WorkbenchError, examples
from workbench.features.sources import columns, layout
from workbench.features.sources import listing as shared
from workbench.features.sources.found_tables import FoundTable, called_split, is_called_labels, name_words
from workbench.features.sources.labels import mark_one_each
from workbench.features.sources.listing import NO_LABELS
from workbench.tables import matching

log = logging.getLogger("workbench")
FEW_CLASSES = 20  # so many different values can be labels even if they seldom repeat
SURE_LABEL_COLUMNS = ("label", "labels", "class", "class_name", "choice")
# Headings that say where an image is from, not what it shows.
CIRCUMSTANCES = (
    "author", "photographer", "owner", "credit", "license", "licence", "copyright", "source", "site", "location",
    "camera", "date", "time", "timestamp", "year", "fold", "text", "description", "notes", "comment", "remarks",
    "sender", "uploader", "user", "patient", "session", "device",
)  # fmt: skip
CHANCE = 0.05  # test labels that are all the same are placeholders, if real ones would be so less often than this


def apply(
    rows: pl.DataFrame, found: list[FoundTable], chosen: str | None, classes: set[str], root: Path
) -> pl.DataFrame:
    """`rows` (image_id, split, label) with the tables' labels. `classes` are those of the class folders."""
    if chosen == NO_LABELS:
        return rows
    _choose_labels(found, chosen, classes, root)
    _drop_placeholders(found, rows.filter(pl.col("split").ne_missing("test"))["label"])
    return _labelled(rows, found, chosen, classes)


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
    leading: set[str] = set()  # the label columns of one-hot tables, and of those named after labels
    leads = {one.name: len(found) > 1 and (_is_named_for_labels(one) or _is_one_hot(one)) for one in found}
    for one in sorted(found, key=lambda one: not leads[one.name]):
        is_guess = not any(one is other for other in headed)
        if is_guess and chosen:
            continue
        is_led = bool(leading) and not leads[one.name] and leading.isdisjoint(one.table.columns.columns)
        try:
            of_labels = columns.of_labels(one.table, one.of_paths, chosen, _circumstances(one))
            if not of_labels or (is_guess and (headed or is_led) and one.table.has_header and len(of_labels) == 1):
                continue
            labels = columns.read_labels(one.table, of_labels, chosen)
        except WorkbenchError:
            has_rival = (
                bool(classes or headed or is_led) if is_guess else bool(classes) and not is_called_labels(one.name)
            )
            if chosen or not has_rival:
                raise
            continue
        is_free_text = is_guess and len(of_labels) == 1 and not _announces_labels(one) and _seldom_repeat(labels)
        is_placeholder = "sample" in name_words(one.name) and labels.n_unique() == 1
        if labels.count() and not (is_free_text or is_placeholder):
            one.of_labels, one.labels = of_labels, labels
            leading.update(of_labels if leads[one.name] else ())


def _is_named_for_labels(one: FoundTable) -> bool:
    return _announces_labels(one) and "metadata" not in name_words(one.name)


def _is_one_hot(one: FoundTable) -> bool:
    return mark_one_each(one.table, [name for name in one.table.columns.columns if name != one.of_paths])


def _circumstances(one: FoundTable) -> list[str]:
    """The headings that aren't taken for labels unasked. `breed_id` is, but only in a table such as train.csv."""
    names = [*CIRCUMSTANCES, *(f"{name}_id" for name in CIRCUMSTANCES)]
    if not _is_named_for_labels(one):
        for name in one.table.columns.columns:
            if (words := layout.words(name))[-1:] == ["id"] and words[0] not in columns.LABEL_COLUMNS:
                names.append(name)
    return names


def _drop_placeholders(found: list[FoundTable], by_folder: pl.Series) -> None:
    """A competition fills its test table with one value, such as 0 or -1."""
    given = [one.labels for one in found if one.labels is not None and called_split(one.name) != "test"]
    known = (pl.concat(given) if given else by_folder).drop_nulls()
    for one in found:
        if one.labels is None or called_split(one.name) != "test" or (labels := one.labels.drop_nulls()).n_unique() > 1:
            continue
        if known.n_unique() > 1 and ((known == labels[0]).sum() / len(known)) ** len(labels) < CHANCE:
            log.warning(f"Every label in {one.name} is {labels[0]!r}. That is taken for a placeholder, not a label.")
            one.labels = None


def no_table(root: Path) -> WorkbenchError:
    return WorkbenchError(
        f"No table in {root} names its images, so it has no columns. Leave out {hints.option('label_column')}."
    )


def _announces_labels(one: FoundTable) -> bool:
    """Whether its name says that it has more than a list of the images."""
    return is_called_labels(one.name) and not name_words(one.name) <= layout.FILLERS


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
    if not _kept_apart_by_folders(said):
        said = said.with_columns(shared.one_spelling(said["given"]))
    said = said.unique(["image_id", "given"], maintain_order=True)
    _require_agreement(said)

    for of_labels in sorted({tuple(one.of_labels) for one in found if one.name in used}):
        columns.note_a_guess(list(of_labels), chosen)
    for one in found:
        if one.name not in used and one.labels is not None:
            agrees = _agrees_with_folders(one, rows)
            if len(one.of_labels) == 1 and not agrees:
                option = hints.option("label_column", one.of_labels[0])
                log.info(f"The folders give the classes. {option} takes them from {one.name} instead.")
            # Labels that lost to the folders would give the classes away as metadata. Any other column is just that.
            if not (agrees or matching.heading(one.of_labels, SURE_LABEL_COLUMNS)):
                one.of_labels = []
            one.labels = None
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


def _agrees_with_folders(one: FoundTable, rows: pl.DataFrame) -> bool:
    both = pl.DataFrame({"image_id": one.image_ids, "given": one.labels}).join(rows, on="image_id")
    return bool(both["given"].eq_missing(both["label"]).all())


def _beside_class_folders(
    said: pl.DataFrame, rows: pl.DataFrame, found: list[FoundTable], classes: set[str]
) -> pl.DataFrame:
    """What stands of the tables' labels where there are class folders too.

    Tables that are surely of labels, and that name most of the images, replace the folders. Any other labels only
    the images outside class folders, and only if it has the folders' classes and is named after labels or a split.
    """
    pairs = said.filter(pl.col("given").str.contains(r"^\d+$")).drop_nulls("folder").select("given", "folder").unique()
    if len(pairs) > 1 and pairs["given"].is_unique().all() and pairs["folder"].is_unique().all():
        said = said.with_columns(pl.col("given").replace(dict(pairs.rows())))  # the folders have the numbers' names
    if not _kept_apart_by_folders(said):
        said = said.with_columns(pl.col("given").replace(matching.names(said["given"].unique(), classes)))
    alike = set(said.filter(pl.col("given").is_in(list(classes)))["table"].unique())

    def is_sure(one: FoundTable) -> bool:
        has_heading = matching.heading(one.of_labels, SURE_LABEL_COLUMNS) is not None
        if _announces_labels(one):
            says_so = not name_words(one.name).isdisjoint({"label", "labels"})
            return has_heading or says_so or len(one.of_labels) > 1 or not one.table.has_header
        if is_called_labels(one.name):
            return has_heading
        return has_heading and one.name not in alike

    sure = said.filter(pl.col("table").is_in([one.name for one in found if is_sure(one)])).drop_nulls("folder")
    in_their_splits = rows.join(sure.select("split"), on="split", how="semi", nulls_equal=True)["folder"].count()
    replacing = sure["table"].unique().to_list() if 2 * sure["image_id"].n_unique() > in_their_splits else []
    if replacing:
        kept = said.filter(pl.col("table").is_in(replacing))["given"].unique().implode()
        alike = set(said.filter(pl.col("given").is_in(kept))["table"].unique())
    alike &= {one.name for one in found if is_called_labels(one.name) or called_split(one.name)}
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


def _kept_apart_by_folders(said: pl.DataFrame) -> bool:
    """Whether labels such as `Cat` and `cat` are different classes, since every label has a folder to itself."""
    pairs = said.select("given", "folder").unique()
    alike = pairs.filter(pl.Series(map(matching.name_key, pairs["given"]), dtype=pl.String).is_duplicated())
    return alike["given"].is_unique().all() and 0 < alike["folder"].drop_nulls().n_unique() == len(alike)
