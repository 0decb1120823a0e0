"""A study's table: our accuracy over the seeds, beside the figures in its file."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from workbench.pipelines.studies.files import Row, Study
from workbench.store import Store

FULL_MARKS = 10
_ROUNDING = 1e-9
_COLUMNS: dict[str, Any] = {
    "study": pl.String,
    "row": pl.String,
    "seeds": pl.List(pl.Int64),
    **dict.fromkeys(("accuracy", "accuracy_sd", "accuracy_min", "accuracy_max"), pl.Float64),
    **dict.fromkeys(("published", "accept_low", "accept_high"), pl.Float64),
    "accept_below": pl.String,
    "verdict": pl.String,
    "marks": pl.Float64,
    "seconds": pl.Float64,
    "runs": pl.List(pl.String),
    "note": pl.String,
}


@dataclass(frozen=True, repr=False)
class StudyResults:
    dataset: str
    studies: list[Study]
    table: pl.DataFrame  # the rows of `table` for all of them
    diverged: list[str]  # runs that the table leaves out

    def __repr__(self) -> str:
        return repr(readable(self.table))


def table(store: Store, study: Study, dataset: str) -> pl.DataFrame:
    """A row for each of the study's, from every stored seed of the current revision. Accuracies are fractions."""
    measured = store.sql(
        """SELECT
               l.row_name, l.row_hash, list(l.seed ORDER BY l.seed) AS seeds, list(l.run ORDER BY l.seed) AS runs,
               avg(s.accuracy) AS accuracy, stddev_samp(s.accuracy) AS accuracy_sd, min(s.accuracy) AS accuracy_min,
               max(s.accuracy) AS accuracy_max, avg(r.seconds) AS seconds
           FROM study_runs AS l JOIN run_scores AS s USING (run) JOIN runs AS r USING (run)
           WHERE l.study = ? AND l.file IS NOT DISTINCT FROM ? AND s.dataset = ? AND NOT s.stale
           GROUP BY l.row_name, l.row_hash""",
        [study.name, study.file and str(study.file), dataset],
    ).rows_by_key(["row_name", "row_hash"], named=True, unique=True)
    ours = {row.name: measured.get((row.name, row.hash), {}) for row in study.rows}
    judged = is_reference(store, study, dataset)
    rows = []
    for row in study.rows:
        low, high = row.accept or (None, None)
        quoted = {"published": row.published, "accept_low": low, "accept_high": high}
        found: dict[str, Any] = {key: percent and round(percent / 100, 12) for key, percent in quoted.items()}
        found |= {"study": study.name, "row": row.name, "accept_below": row.accept_below, "note": row.note or None}
        found |= {"seeds": [], "runs": []} | ours[row.name]
        if not ours[row.name]:
            found["verdict"] = "not measured"
        elif judged:
            found |= {"verdict": _verdict(row, ours), "marks": _marks(study, ours[row.name]["accuracy"])}
        rows.append(found)
    return pl.DataFrame(rows, _COLUMNS)


def started(store: Store, dataset: str) -> list[str]:
    """What `files.load` takes for each study that has a run on the data set's current revision."""
    query = """SELECT coalesce(l.file, l.study) AS study FROM study_runs AS l JOIN runs USING (run_id)
               JOIN datasets USING (dataset, revision) WHERE dataset = ? GROUP BY 1 ORDER BY min(run_id)"""
    return store.sql(query, [dataset])["study"].to_list()


def is_reference(store: Store, study: Study, dataset: str) -> bool:
    """Whether the data set has the size of the one that the study's figures are about."""
    [size] = store.sql(
        """SELECT count(DISTINCT class) AS classes, sum(n) FILTER (split <> 'test') AS train_images,
               sum(n) FILTER (split = 'test') AS test_images
           FROM class_counts WHERE dataset = ? AND class IS NOT NULL""",
        [dataset],
    ).to_dicts()
    return all(size[key] == value for key, value in (study.reference or {}).items())


def readable(rows: pl.DataFrame) -> pl.DataFrame:
    """`table` as text in percent, without the columns that are empty."""
    text = pl.DataFrame([_as_text(row) for row in rows.iter_rows(named=True)], infer_schema_length=None).cast(pl.String)
    return text.select(column.name for column in text if column.name == "ours" or column.null_count() < len(text))


def remarks(store: Store, study: Study, dataset: str) -> list[str]:
    """What a reader of the table needs to know."""
    lines = [f"Ours is test accuracy on {dataset} in percent: the mean ± the standard deviation over the seeds."]
    if any(row.published is not None for row in study.rows):
        lines[0] += (
            f" Published figures are quoted{f' from {study.source}' * bool(study.source)}, and not measured here."
        )
    if not is_reference(store, study, dataset):
        lines[0] += " The study's figures are about another data set, so nothing is judged."
    elif study.marks:
        lines[0] += f" Contest marks rise from 0 at {study.marks[0]:g} % to {FULL_MARKS} at {study.marks[1]:g} %."
    return lines + [f"{row.name}: {row.note}" for row in study.rows if row.note]


def _as_text(row: dict[str, Any]) -> dict[str, str | None]:
    ours = spread = None
    if row["seeds"]:
        ours = _percent(row["accuracy"])
    if len(row["seeds"]) > 1:
        ours = f"{ours} ± {_percent(row['accuracy_sd'])}"
        spread = f"{_percent(row['accuracy_min'])}–{_percent(row['accuracy_max'])}"
    accept = [f"below {row['accept_below']}"] if row["accept_below"] else []
    if row["accept_high"]:
        low, high = 100 * row["accept_low"], 100 * row["accept_high"]
        accept.append(f"≥ {low:g}" if high == 100 else f"{low:g}–{high:g}")
    return {
        "row": row["row"],
        "ours": ours,
        "range": spread,
        "seed": ", ".join(map(str, row["seeds"])) or None,
        "published": None if row["published"] is None else str(round(100 * row["published"], 6)),
        "accept": ", ".join(accept) or None,
        "verdict": row["verdict"],
        "marks": None if row["marks"] is None else f"{row['marks']:.1f}",
    }


def _verdict(row: Row, ours: dict[str, dict[str, float]]) -> str | None:
    own = ours[row.name]
    if row.accept_below is not None:
        if not ours[row.accept_below]:
            return None
        if own["accuracy"] >= ours[row.accept_below]["accuracy"]:
            return "MISS"
    if row.accept is None:
        return row.accept_below and "ok"
    low, high = row.accept
    inside = {key: low - _ROUNDING <= 100 * own[f"accuracy{key}"] <= high + _ROUNDING for key in ("", "_min", "_max")}
    return "ok" if all(inside.values()) else "ok on average" if inside[""] else "MISS"


def _marks(study: Study, accuracy: float) -> float | None:
    if study.marks is None:
        return None
    low, high = study.marks
    return FULL_MARKS * min(1, max(0, (100 * accuracy - low) / (high - low)))


def _percent(fraction: float) -> str:
    return f"{100 * fraction:.2f}"
