"""The job that finds the metadata columns and properties that predict the label, and whether a run leans on them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from workbench import digests
from workbench.analysis import association
from workbench.analysis.shortcuts import ShortcutReport
from workbench.arrays import Integers
from workbench.pipelines.embedding import properties
from workbench.store import Reader, Store, runs, schema
from workbench.store.runs import StoredRun

VERSION = 1  # raise it when results change
LEVEL = 0.025  # the share of searches that may find something where there is nothing, for each of the two questions
FEWEST_IMAGES, MOST_VALUES = 5, 20  # a value needs the first, and a key keeps the second, or two for each class
LEAST_GAP = 0.2  # as between 60 % of one class and 40 % of the rest. A weaker tie may be real, but is no shortcut
SERIAL_SPAN = 10  # whole numbers that never repeat within this many times their count are an id
ROWS_PER_READ = 2 * 10**6

KEYS = pl.Schema(
    dict.fromkeys(("key", "source", "verdict"), pl.String())
    | dict.fromkeys(("key_accuracy", "chance", "p_value"), pl.Float64())
)
PAIRS = pl.Schema(
    dict.fromkeys(("key", "class", "value"), pl.String())
    | {"agrees": pl.Boolean()}
    | dict.fromkeys(("images", "n", "correct"), pl.Int64())
)


@dataclass(frozen=True)
class KeyValues:
    """The rows of `_images` that have one of a key's common values, or none, with its `value` and a `code` for that."""

    key: str
    source: str
    images: pl.DataFrame

    def codes(self, where: str | pl.Expr) -> tuple[Integers, Integers, Integers]:
        """Values, labels and units."""
        values, labels, units = self.images.filter(where).select("code", "position", "unit").cast(pl.Int64)
        return values.to_numpy(), labels.to_numpy(), units.to_numpy()


def find(store: Store, name: str) -> ShortcutReport:
    """Search unless that was done, among the properties that are measured. A read-only workspace stores nothing."""
    measured = None
    if not store.writable:
        with store.read() as reader:
            dataset = runs.get(reader, name).dataset
        measured = properties.of_dataset(store, dataset)
    with properties.reader_with(store, measured) as reader:
        run = runs.get(reader, name)
        inputs = _inputs(reader, run)
        if reader.column("SELECT inputs FROM shortcut_searches WHERE run_id = ?", [run.run_id]) == [inputs]:
            return ShortcutReport(name, store.sql)
        images = _images(reader, run)
        columns = list(_columns(reader, run.dataset, images))
    found = [column for column in columns if association.is_associated(*column.codes("learns"), LEVEL / len(columns))]
    numbers = {}
    if found:
        with properties.reader_with(store, measured) as reader:
            numbers = {column.key: _numbers(reader, run.dataset, column) for column in found}
    keys, pairs = _judged(found, numbers)
    tables = {
        "shortcut_searches": pl.DataFrame({"keys": [len(columns)], "inputs": [inputs]}),
        "shortcut_keys": keys,
        "shortcut_pairs": pairs,
    }
    if not store.writable:
        frames = {f"new_{table}": rows.with_columns(run=pl.lit(name)) for table, rows in tables.items()}
        return ShortcutReport(name, partial(store.sql, frames=frames), prefix="new_")
    with store.write() as transaction:
        if runs.get(transaction, name).run_id == run.run_id:  # it may have been replaced meanwhile
            for table, rows in tables.items():
                transaction.replace(table, rows, run=name, run_id=run.run_id)
    return ShortcutReport(name, store.sql)


def _inputs(reader: Reader, run: StoredRun) -> str:
    state = reader.row(
        """SELECT revision, leading_split($run) AS split,
               (SELECT sum(hash(image_id, key, value))::VARCHAR FROM image_metadata WHERE dataset = $dataset) AS given,
               (SELECT count(*) FROM image_properties WHERE dataset = $dataset) AS measured
           FROM datasets WHERE dataset = $dataset""",
        {"run": run.name, "dataset": run.dataset},
    )
    return digests.of_values([VERSION, state])


def _images(reader: Reader, run: StoredRun) -> pl.DataFrame:
    """The labelled images. `learns` marks those that a shortcut is learned from, and `right` is NULL if unscored."""
    images = reader.sql(
        """SELECT i.image_id, i.label AS class, i.unit, p.predicted = p.label AS "right",
               i.split <> 'test' OR leading_split($run) = 'all' AS learns, m.image_id IS NOT NULL AS measured
           FROM images AS i
           LEFT JOIN predictions_of($run, split := leading_split($run)) AS p USING (image_id)
           LEFT JOIN (FROM image_properties WHERE dataset = $dataset) AS m USING (image_id)
           WHERE i.dataset = $dataset AND i.label IS NOT NULL ORDER BY i.position""",
        {"run": run.name, "dataset": run.dataset},
    )
    return images.with_row_index("row").with_columns(
        learns=pl.col("learns") | ~pl.col("learns").any(),  # a model from elsewhere may have only test images here
        position=pl.col("class").rank("dense") - 1,
        unit=pl.col("unit").rank("dense") - 1,
    )


def _columns(reader: Reader, dataset: str, images: pl.DataFrame) -> Iterator[KeyValues]:
    """Each key that could predict the label: it varies, and most of its values are common, unlike an id's."""
    if images["class"].n_unique() < 2:
        return
    most = max(MOST_VALUES, 2 * images["class"].n_unique())
    keys = reader.column("SELECT DISTINCT key FROM image_values WHERE dataset = ? ORDER BY key", [dataset])
    reader.connection.register("wanted", images.select("image_id", "row"))
    step = max(1, ROWS_PER_READ // len(images))
    for first in range(0, len(keys), step):
        given = reader.sql(
            f"""SELECT key, source, row, value FROM image_ranges JOIN wanted USING (image_id)
                WHERE dataset = ? AND key IN ({", ".join(map(schema.literal, keys[first : first + step]))})""",
            [dataset],
        )
        for (key, source), values in sorted(given.partition_by("key", "source", as_dict=True).items()):
            counts = values["value"].value_counts().sort("count", "value", descending=True).head(most)
            common = counts.filter(pl.col("count") >= FEWEST_IMAGES)
            if 2 * common["count"].sum() <= len(values):
                continue
            rows = (
                (images.filter("measured") if source == "property" else images)
                .join(values.select("row", "value"), on="row", how="left", maintain_order="left")
                .filter(pl.col("value").is_in(common["value"].implode()).fill_null(True))
                .with_columns(code=pl.col("value").fill_null("").rank("dense") - 1)
            )
            if rows.filter("learns")["code"].n_unique() > 1:
                yield KeyValues(key, source, rows)


def _numbers(reader: Reader, dataset: str, column: KeyValues) -> pl.DataFrame:
    """`number` and `position` of a column's images, or no rows unless each has a number."""
    query = "SELECT image_id, number FROM image_values WHERE dataset = ? AND key = ? AND number IS NOT NULL"
    rows = column.images.join(reader.sql(query, [dataset, column.key]), on="image_id", maintain_order="left")
    return rows.select("number", "position").head(len(rows) if len(rows) == len(column.images) else 0)


def _is_serial(numbers: pl.Series) -> bool:
    """Rows are often numbered class by class, which tells nothing about the images."""
    whole = len(numbers) > MOST_VALUES and (numbers % 1 == 0).all()
    return bool(whole and numbers.is_unique().all() and np.ptp(numbers.to_numpy()) < SERIAL_SPAN * len(numbers))


def _judged(columns: list[KeyValues], numbers: dict[str, pl.DataFrame]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows of shortcut_keys and shortcut_pairs, for the associated columns that are strong enough to matter."""
    keys, pairs = [], [PAIRS.to_frame()]
    for column in columns:
        values, labels, units = column.codes("learns")
        (accuracy, gap), classes = association.strength(values, labels, units), len(np.unique(labels))
        scale = numbers[column.key]
        if gap < LEAST_GAP or _is_serial(scale["number"]):
            continue
        all_values, all_labels, _ = column.codes(pl.lit(True))
        shape = int(all_labels.max()) + 1, int(all_values.max()) + 1
        restates = association.restates(association.table(all_values, all_labels, shape)) or (
            len(scale) > 0 and association.separates(scale["number"].to_numpy(), scale["position"].to_numpy())
        )
        tied, common = association.agreement(association.table(values, labels, shape))
        sides = pl.when(pl.Series(tied[all_labels] & (not restates))).then(pl.Series(common[all_labels, all_values]))
        images = column.images.with_columns(agrees=sides)
        scored = images.drop_nulls(["agrees", "right"]).select("agrees", "right", "position", "unit")
        p_value = association.leaning_p_value(*(each.to_numpy() for each in scored)) if len(scored) else None
        keys.append((column.key, column.source, "restates" if restates else "unproven", accuracy, 1 / classes, p_value))
        counted = images.group_by("class", "value", "agrees", maintain_order=True).agg(
            images=pl.col("learns").sum(), n=pl.col("right").count(), correct=pl.col("right").sum()
        )
        pairs.append(counted.with_columns(key=pl.lit(column.key)).select(*PAIRS).cast(PAIRS))
    adjusted = (pl.col("p_value") * pl.col("p_value").count()).clip(upper_bound=1)
    verdict = pl.when(adjusted < LEVEL).then(pl.lit("leans")).otherwise("verdict")
    return pl.DataFrame(keys, KEYS, orient="row").with_columns(verdict=verdict, p_value=adjusted), pl.concat(pairs)
