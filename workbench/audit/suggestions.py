"""Which unlabelled images to label next, for one class."""

import numpy as np
import polars as pl
from scipy.special import expit, logsumexp

from workbench.arrays import Floats
from workbench.sampling import validation
from workbench.sampling.remedies import log_prior
from workbench.sampling.validation import Pool
from workbench.store import Reader, datasets
from workbench.store.runs import StoredRun


def divide(reader: Reader, run: StoredRun) -> tuple[Pool, pl.DataFrame]:
    """The labelled images that a run could learn from, and the candidates for labelling.

    Those are the unlabelled images and, for a run on a thinned subset, the training images that it left out. Each
    content comes once, and not at all if a copy of it has a label that counts.
    """
    kept = validation.pool(reader, run.dataset)
    if run.imbalance and run.revision == kept.dataset.revision:  # an older revision's subset can't be told any more
        kept = kept.take(kept.rows_kept(run.imbalance, run.seed or 0))
    images = datasets.images(reader, run.dataset)
    known = pl.concat([kept.images, images.filter(pl.col("split") == "test", pl.col("label").is_not_null())])
    candidates = images.join(known, on="image_hash", how="anti", maintain_order="left")
    return kept, candidates.unique("image_hash", keep="first", maintain_order=True)


def log_odds(logits: Floats, prior: Floats, position: int) -> Floats:
    """The odds of one class against all others under equal class shares, so that its rarity doesn't count."""
    balanced = logits - log_prior(prior)
    odds: Floats = balanced[:, position] - logsumexp(np.delete(balanced, position, axis=1), axis=1)
    return odds


def ranked(candidates: pl.DataFrame, odds: Floats, count: int) -> pl.DataFrame:
    """The likeliest candidates. Ties go by content, since the source's order often gives the labels away."""
    rows = candidates.with_columns(odds=odds, probability=expit(odds))
    best = rows.sort("odds", "image_hash", descending=[True, False]).head(count).with_row_index("rank", offset=1)
    return best.select("rank", "image_id", "probability", withheld_label="label")
