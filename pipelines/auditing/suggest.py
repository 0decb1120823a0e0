"""The job that ranks unlabelled images by how likely they are to be of a weak class."""

import logging
from functools import partial

import numpy as np
import polars as pl

from workbench import hints, limits
from workbench.analysis import priors
from workbench.arrays import Floats
from workbench.audit import suggestions
from workbench.errors import WorkbenchError, unknown
from workbench.heads.matrix import Examples, Head
from workbench.pipelines.embedding import choice
from workbench.pipelines.embedding.embed import embed_selected, views_of
from workbench.pipelines.inference import classifier
from workbench.sampling import remedies, thinning
from workbench.store import Reader, Store, datasets, runs, vectors
from workbench.store.runs import StoredRun
from workbench.tables import matching

log = logging.getLogger("workbench")


def suggest(store: Store, run_name: str, class_name: str, count: int) -> pl.DataFrame:
    """Rank with the run's own head. For a network or an import, a linear head on cached features stands in."""
    limits.require_between("count", count, 1)
    with store.read() as reader:
        run = runs.get(reader, run_name)
        class_name = matching.names([class_name], run.classes).get(class_name, class_name)
        if class_name not in run.classes:
            raise unknown("class", class_name, run.classes)
        kept, candidates = suggestions.divide(reader, run)
    if run.revision != kept.dataset.revision and run.imbalance not in (None, thinning.NONE):
        log.info(f"{run.dataset!r} has changed since this run, so the images that it left out no longer count.")
    if candidates.is_empty():
        raise WorkbenchError(
            f"{run.dataset!r} has no unlabelled images. Put some in a folder called 'unlabelled' beside the class "
            f"folders, and run {hints.call('add')} on the source again."
        )
    model = classifier.load(store, run_name) if run.weights_file else None
    own = model if model and model.is_head else None
    encoder = choice.one(store, run.dataset, run.encoder)
    views = own.views if own else views_of(mirror=False)

    def needs(reader: Reader) -> list[tuple[pl.DataFrame, tuple[bool, ...]]]:
        kept, candidates = suggestions.divide(reader, run)
        return [(candidates, views)] + ([] if own else [(kept.images, views)])

    embed_selected(store, run.dataset, encoder, needs)
    if own:
        head = Head(**own.weights).shifted(np.asarray(run.config.get("logit_shift", 0.0)))
        classes, prior = run.classes, priors.prior_of(run)
    else:
        log.info(f"{run.name!r} has no head of its own, so a linear head on {encoder.name} ranks the images.")
        head, classes, prior = _stand_in(store, run, encoder.name)
    if class_name not in classes or not prior[position := classes.index(class_name)]:
        raise WorkbenchError(
            f"There are no training images of {class_name!r} to go by. Find the first ones with {hints.call('search')}."
        )
    with store.read() as reader:
        _, candidates = suggestions.divide(reader, run)
        odds = [
            suggestions.log_odds(head.logits(found.mean(axis=0)), prior, position)
            for block in candidates.iter_slices(vectors.ROWS_PER_READ)
            for found in [vectors.load(reader, run.dataset, encoder.name, block, views)]
        ]
    if not odds:
        raise WorkbenchError(f"None of the unlabelled images of {run.dataset!r} can be read: see skipped_images.")
    rows = suggestions.ranked(candidates, np.concatenate(odds), count)
    if (labels := candidates["label"]).has_nulls():
        if store.writable:
            datasets.mark_picked(store, run.dataset, rows["image_id"].to_list())
    else:
        hits, chance = (int((each == class_name).sum()) for each in (rows["withheld_label"], labels))
        log.info(
            f"The {len(labels):,} candidates are the images that this run left out. By their withheld labels, {hits:,} "
            f"of these {len(rows):,} are {class_name}; chance would give {chance * len(rows) / len(labels):.1f}."
        )
    return rows


def _stand_in(store: Store, run: StoredRun, encoder: str) -> tuple[Head, list[str], Floats]:
    from workbench.devices import wherever_it_fits
    from workbench.heads import linear

    with store.read() as reader:
        pool, _ = suggestions.divide(reader, run)
        pool.require_two_classes()
        found = vectors.load(reader, run.dataset, encoder, pool.images)
    data = Examples(found, pool.labels, pool.folds(run.seed or 0), len(pool.dataset.classes))
    [fitted] = wherever_it_fits(partial(linear.fit, data, [remedies.named(remedies.DEFAULT)], None))
    return fitted.head, pool.dataset.classes, fitted.prior
