"""The job that leaves each value of a key out of a head's training in turn, and scores the head on it."""

import logging
from functools import partial

import numpy as np
import polars as pl

from workbench import hints, progress
from workbench.analysis.hold_out import HoldOutReport
from workbench.arrays import Integers
from workbench.errors import WorkbenchError
from workbench.pipelines.embedding import properties
from workbench.pipelines.fitting import experiments
from workbench.pipelines.fitting.experiments import Experiment
from workbench.pipelines.fitting.head_requests import HeadRequest
from workbench.sampling import cross_validation, thinning
from workbench.store import Store, datasets, runs, slices
from workbench.store.properties import KEYS
from workbench.store.runs import StoredRun
from workbench.wording import count, quoted

log = logging.getLogger("workbench")

MOST_VALUES = 20  # each takes a fit. As many as a numeric key has before it comes in ranges
FEWEST_IMAGES = 5  # of the commonest value
COMPARABLE = 0.75  # of a fold's training images. Fewer would cost accuracy by themselves
NO_ANSWER = -1


def hold_out(store: Store, name: str, key: str) -> HoldOutReport:
    """Every labelled image of the held-out value is scored, and every other may train. Nothing is chosen by that."""
    with store.read() as reader:
        run = runs.get(reader, name)
    request = _request(store, run, key)
    images = _valued(store, run.dataset, key)
    with store.read() as reader:
        is_current = datasets.get(reader, run.dataset).revision == run.revision
        where, which = "run_id = ? AND key = ?", [run.run_id, key]
        stored = reader.sql(f"SELECT image_id, value FROM hold_out_predictions WHERE {where}", which)
        known = None
        if is_current and runs.is_cross_validated(reader, run):
            known = reader.sql("SELECT image_id, predicted FROM predictions_of(?, split := 'all')", [name])
    if is_current and stored.sort("image_id").equals(images.filter("held").select(stored.columns).sort("image_id")):
        return HoldOutReport(name, key, store.sql)
    if not is_current:
        log.warning(f"The data set has changed since {name!r} was scored. Both scores are of its settings on today's.")
    rows = _predictions(experiments.prepare(store, request), images, key, known)
    if not store.writable:
        frames = {"new_predictions": rows.with_columns(run=pl.lit(name), key=pl.lit(key))}
        return HoldOutReport(name, key, partial(store.sql, frames=frames), "new_predictions")
    with store.write() as transaction:
        if runs.get(transaction, name).run_id == run.run_id:  # it may have been replaced meanwhile
            transaction.replace("hold_out_predictions", rows, run=name, run_id=run.run_id, key=key)
    return HoldOutReport(name, key, store.sql)


def _request(store: Store, run: StoredRun, key: str) -> HeadRequest:
    instead = f"{hints.call('slices', run.name, by=key)} gives its scores by value."
    if run.model == "zeroshot":
        raise WorkbenchError(f"{run.name!r} learns nothing from labels, so every value is held out already. {instead}")
    try:
        request = HeadRequest.of(store, run)
    except WorkbenchError as error:
        raise WorkbenchError(f"{error} {instead}") from error
    if "correction" in run.config:
        raise WorkbenchError(
            f"{run.name!r} is a correction, which holds for one fit only. "
            f"Hold values out of the run that it corrects, {run.config['corrects']!r}."
        )
    return request


def _valued(store: Store, dataset: str, key: str) -> pl.DataFrame:
    """image_id and value of the labelled images that have one, and whether it is among those that are `held` out."""
    measured = properties.of_dataset(store, dataset) if key in KEYS else None
    with properties.reader_with(store, measured) as reader:
        slices.require_key(reader, dataset, key)
        images = reader.sql(
            """SELECT image_id, value FROM image_ranges JOIN images USING (dataset, image_id)
               WHERE dataset = ? AND key = ? AND label IS NOT NULL""",
            [dataset, key],
        )
    counts = images["value"].value_counts().sort("count", "value", descending=[True, False])
    if counts.is_empty() or counts["count"][0] < FEWEST_IMAGES:
        raise WorkbenchError(
            f"No value of {key!r} has {FEWEST_IMAGES} labelled images. Choose a key that many images share, as a site."
        )
    if len(counts) > MOST_VALUES:
        log.warning(
            f"{quoted(key)} has {len(counts):,} values. The {MOST_VALUES} commonest are held out, and the others "
            "always train."
        )
    return images.with_columns(held=pl.col("value").is_in(counts["value"].head(MOST_VALUES).implode()))


def _predictions(experiment: Experiment, valued: pl.DataFrame, key: str, known: pl.DataFrame | None) -> pl.DataFrame:
    """Rows of hold_out_predictions. `known` holds the run's own cross-validated ones, which save fitting them again."""
    everything, classes = experiment.everything, experiment.everything.dataset.classes
    images = everything.images.join(valued.filter("held"), on="image_id", how="left", maintain_order="left")
    codes = (images["value"].rank("dense").cast(pl.Int64) - 1).fill_null(NO_ANSWER).to_numpy()
    units, is_test = images["unit"].to_numpy(), (images["split"] == "test").to_numpy()
    values: list[Integers] = [np.flatnonzero(codes == code) for code in range(codes.max() + 1)]
    # Whatever shares a unit with a held-out image, as a copy or a row of its group, leaves with it.
    others: list[Integers] = [np.flatnonzero(~np.isin(units, units[rows])) for rows in values]
    folds: list[tuple[Integers, Integers]] = [(np.flatnonzero(~is_test), np.flatnonzero(is_test))]
    folds += [(trains, scored) for _, trains, scored in cross_validation.other_folds(everything)]
    folds = [(trains, scored[np.isin(codes[scored], codes[trains]) & (codes[scored] >= 0)]) for trains, scored in folds]

    without, within = np.full((2, len(images)), NO_ANSWER)
    large = [place for place, rows in enumerate(others) if len(rows) < COMPARABLE * len(folds[0][0])]
    fits = len(values) + len(folds) * (len(large) + (known is None))
    with progress.bar(f"Holding out {count(len(values), 'value')} of {key}", fits, "fits") as advance:
        for trains, scored in zip(others, values, strict=True):
            learnable = scored[np.isin(everything.labels[scored], everything.labels[trains])]
            without[learnable] = _answers(experiment, trains, learnable)
            advance(1)
        if (without == NO_ANSWER).all():
            raise WorkbenchError(
                f"No value of {key!r} can be held out: without its images, their copies and their groups, its classes "
                "are gone from training or fewer than two are left."
            )
        if known is None:
            for trains, scored in folds:
                within[scored] = _answers(experiment, trains, scored)
                advance(1)
        else:
            answers = images.join(known, on="image_id", how="left", maintain_order="left")["predicted"]
            compared = np.concatenate([scored for _, scored in folds])
            within[compared] = answers.replace_strict(classes, range(len(classes))).fill_null(NO_ANSWER)[compared]
        for place in large:  # too few images remain without it, so the heads that see it get as few
            allowed = everything.take(others[place]).counts
            for trains, scored in folds:
                labels, own = everything.labels[trains], scored[codes[scored] == place]
                within[own] = _answers(experiment, trains[thinning.shuffled_ranks(labels, 0) < allowed[labels]], own)
                advance(1)
    names = pl.Series([*classes, None])  # NO_ANSWER picks the last
    answered = images.select(
        "value", "image_id", "label", predicted=names.gather(without), predicted_in_training=names.gather(within)
    )
    return answered.drop_nulls("value")


def _answers(experiment: Experiment, trains: Integers, scored: Integers) -> Integers | int:
    if not len(scored) or len(np.unique(experiment.everything.labels[trains])) < 2:
        return NO_ANSWER
    result = experiment.trial(trains, scored)
    assert result.test and result.test.logits is not None
    positions: Integers = result.test.logits.argmax(axis=1)
    return positions
