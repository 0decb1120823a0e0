"""From a run's predictions and vectors to the rows of its diagnosis."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from workbench.analysis import priors
from workbench.analysis.diagnosis import causes, learning_curves, mislabelling, next_steps, weakness
from workbench.analysis.diagnosis.causes import Cause, RunEvidence
from workbench.analysis.diagnosis.discriminant import Discriminant
from workbench.analysis.diagnosis.shift import Shift
from workbench.arrays import Floats
from workbench.sampling import cross_validation, thinning, validation
from workbench.sampling.remedies import log_prior
from workbench.sampling.validation import Pool
from workbench.store import Reader, datasets, vectors
from workbench.store.runs import StoredRun
from workbench.wording import count

MOST_CLASSES = 50  # in the discriminant. With more, it takes the weakest and their rivals
STAND_INS = ("dinov2-b", "dinov2-s", "clip-b32")  # the best first
MOST_IMAGES = 20_000  # in the discriminant, which takes no more than an equal share of them from any class


@dataclass(frozen=True)
class Case:
    """What the diagnosis of a run reads from the record."""

    run: StoredRun
    split: str
    evidence: pl.DataFrame
    shift: Shift | None
    predictions: pl.DataFrame  # image_id, label, predicted, and logits if a class is weak
    means: next_steps.Means
    sample: Pool | None  # labelled images of the run's data set
    vectors: Floats | None  # theirs


def gather(reader: Reader, run: StoredRun, split: str) -> Case:
    evidence, shift = weakness.evidence(reader, run, split)
    weak, among = _weak(evidence), run.classes
    if len(among) > MOST_CLASSES:
        weakest = evidence.filter(pl.col("class").is_in(_in_focus(weak, run)))
        among = [*weakest["class"], *weakest["rival"].fill_null(weakest["source"]).drop_nulls()]
    sample = _sample(reader, run, split, among) if weak else None
    found = None if sample is None else _cached_vectors(reader, run, sample.images)
    logits = ", logits" if weak else ""
    query = f"SELECT image_id, label, predicted{logits} FROM predictions_of(?, split := ?) ORDER BY image_id"
    predictions = reader.sql(query, [run.name, split])
    return Case(run, split, evidence, shift, predictions, next_steps.means_of(reader, run), sample, found)


def examine(case: Case) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row for each cause, or for a class that has none; and the points of the learning curves."""
    run, weak, points = case.run, _weak(case.evidence), pl.DataFrame()
    suspects, intruders, run_intruders = {}, {}, {}
    is_covered = case.vectors is not None and len(run.classes) <= MOST_CLASSES
    weak_rows = case.evidence.drop_nulls("weakness")
    pairs = [pair for other in ("rival", "source") for pair in weak_rows.select("class", other).drop_nulls().rows()]
    right = case.predictions.select("image_id", right=pl.col("label") == pl.col("predicted"))
    if "logits" in case.predictions and not case.predictions["logits"].has_nulls():
        logits = vectors.matrix(case.predictions["logits"])
        logits = logits if run.prior is None else logits - log_prior(run.prior).astype(np.float32)
        labels = validation.positions(case.predictions["label"], run.classes)
        run_intruders = mislabelling.intruders(logits, labels, run.classes, pairs)
        if not is_covered:
            suspects = mislabelling.count(logits, labels, right["right"].to_numpy(), run.classes, weak)
    if case.sample is not None and case.vectors is not None:
        present, labels = np.unique(case.sample.labels, return_inverse=True)
        among = [case.sample.dataset.classes[position] for position in present]
        head = Discriminant(case.vectors, labels, case.sample.folds(run.seed or 0, holdout=False), len(among))
        if is_covered:
            cleared = case.sample.images["image_id"].is_in(right.filter("right")["image_id"].implode()).to_numpy()
            wanted = [name for name in weak if name in among]
            logits = mislabelling.cleaned_logits(head)
            suspects = mislabelling.count(logits, labels, cleared, among, wanted)
            intruders = mislabelling.intruders(logits, labels, among, pairs)
        if run.encoder and run.train_counts is not None:
            points = learning_curves.measure(head, among, _in_focus(weak, run))
    evidence = RunEvidence(
        {row["class"]: row for row in case.evidence.iter_rows(named=True)},
        case.shift,
        learning_curves.summarise(points) if len(points) else {},
        suspects,
        intruders or run_intruders,
        run_intruders or intruders,
        has_operating_point=priors.has_operating_point(run),
        is_corrected=run.config.get("correction", {}).get("set_by") == "validation",
        zero_shot=run.model == "zeroshot",
    )
    rows = [each for row in evidence.classes.values() for each in _rows(row, evidence, case)]
    return pl.DataFrame(rows, infer_schema_length=None).with_columns(split=pl.lit(case.split)), points


def _weak(evidence: pl.DataFrame) -> list[str]:
    return evidence.drop_nulls("weakness")["class"].to_list()


def _in_focus(weak: list[str], run: StoredRun) -> list[str]:
    """The weak classes that the discriminant has room for, beside their rivals."""
    return weak if len(run.classes) <= MOST_CLASSES else weak[: MOST_CLASSES // 2]


def _sample(reader: Reader, run: StoredRun, split: str, among: list[str]) -> Pool | None:
    """The images of these classes that a head learned from or was scored on, if the data set is as it was."""
    if run.revision != datasets.get(reader, run.dataset).revision:
        return None
    is_whole = split != "validation" and run.imbalance in (None, thinning.NONE)
    pool = cross_validation.labelled(reader, run.dataset) if is_whole else validation.pool(reader, run.dataset)
    if run.imbalance:
        pool = pool.take(pool.rows_kept(run.imbalance, run.seed or 0))
    if run.model == "zeroshot" and run.encoder:  # it embeds only what it scores
        lacking = vectors.lacking(reader, run.encoder, pool.images, mirrored=False)["image_hash"]
        pool = pool.take(np.flatnonzero(~pool.images["image_hash"].is_in(lacking.implode()).to_numpy()))
    few_enough = thinning.shuffled_ranks(pool.labels, seed=0) < MOST_IMAGES // len(set(among))
    pool = pool.take(np.flatnonzero(few_enough & pool.images["label"].is_in(among).to_numpy()))
    return pool if (pool.counts > 0).sum() > 1 and (pool.folds(run.seed or 0, holdout=False) >= 0).any() else None


def _cached_vectors(reader: Reader, run: StoredRun, images: pl.DataFrame) -> Floats | None:
    """Those of the run's encoder. For a network or an import, those of the best encoder that has all the images."""
    known = reader.column(
        "SELECT encoder FROM encoders ORDER BY list_position(?, encoder) NULLS LAST, encoder", [list(STAND_INS)]
    )
    for encoder in [run.encoder] if run.encoder else known:
        if vectors.lacking(reader, encoder, images, mirrored=False).is_empty():
            found: Floats = vectors.load(reader, run.dataset, encoder, images)[0]
            return found
    return None


def _rows(row: causes.Row, evidence: RunEvidence, case: Case) -> list[dict[str, Any]]:
    name, images = row["class"], row["train_count"]
    figures = {key: row[key] for key in ("class", "support", "recall", "corrected_recall", "precision", "test_recall")}
    if row["support"] and row["weakness"]:
        found = causes.of(row, evidence)
    elif not row["support"] and case.split != "test" and images is not None and images < validation.FOLDS:
        text = f"{name} has {count(images, 'training image')}, too few to learn it from or to validate it on."
        found = [Cause("few images", "sure", text)]
    else:
        return [figures] if row["support"] else []
    return [
        figures
        | next_steps.after(cause.name, name, cause.other, case.means, correctable=row["correctable"]).columns()
        | {
            "cause": cause.name,
            "rank": rank,
            "certainty": cause.certainty,
            "weakness": row["weakness"] or "recall",
            "explanation": cause.explanation,
            "confused_with": cause.other if cause.name == "features" else None,
        }
        for rank, cause in enumerate(found, 1)
    ]
