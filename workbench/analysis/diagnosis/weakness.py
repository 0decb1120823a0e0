"""Which classes of a run are weak, and in which figure."""

from pathlib import Path

import polars as pl

from workbench.analysis.diagnosis import shift as shifts
from workbench.analysis.diagnosis.shift import Shift
from workbench.store import Reader
from workbench.store.runs import StoredRun

WEAK_RECALL = 0.9  # a class is also weak if it surely has over twice the median class's errors, and 5 %
WEAK_PRECISION = 0.8  # lower, since equal class shares cost a rare class some precision on purpose
FIGURES = ("recall", "precision", "test recall", "test precision")


def evidence(reader: Reader, run: StoredRun, split: str) -> tuple[pl.DataFrame, Shift | None]:
    """The rows of evidence.sql, weakest first, and the shift from validation to test if there is one.

    Each of FIGURES gets a column "weak FIGURE", and `weakness` names the lowest of the weak ones.
    """
    arguments = {"run": run.name, "split": split}
    logits = reader.column("SELECT logits IS NOT NULL FROM predictions_of($run, split := $split) LIMIT 1", arguments)
    correctable = run.prior is not None and all(logits)
    query = Path(__file__).with_name("evidence.sql").read_text(encoding="utf-8")
    after = "with_prior($run, 1, split := $split)" if correctable else "before"
    rows = reader.sql(query.replace("{corrected}", after), arguments).with_columns(correctable=correctable)
    shift = shifts.find(rows, drawn=split == "all")
    return _judged(rows, shift, split), shift


def _judged(rows: pl.DataFrame, shift: Shift | None, split: str) -> pl.DataFrame:
    errors, false_alarms = 1 - pl.col("recall"), pl.col("called") - pl.col("correct")
    stands_out = (1 - pl.col("recall_high") > 2 * errors.median()) & (errors > 0.05)
    drops = shift.drops if shift else {}
    dropped = pl.col("class").is_in([name for name, drop in drops.items() if drop >= shifts.SMALLEST_DROP])
    surely_poor = (pl.col("test_recall_high") < WEAK_RECALL) & (split == "validation")
    flooded = (_alarm_rate("test") > 2 * _alarm_rate("validation")) & (shift is not None)
    tests = (
        (pl.col("recall") < WEAK_RECALL) | stands_out,
        (pl.col("precision") < WEAK_PRECISION) & (false_alarms > 1) & (pl.col("support") > 0),
        (dropped & (pl.col("test_recall") < WEAK_RECALL)) | (surely_poor & (pl.col("recall") >= WEAK_RECALL)),
        flooded & (pl.col("test_precision") < WEAK_PRECISION) & (pl.col("test_called") - pl.col("test_correct") > 1),
    )
    weak = {figure: test.fill_null(False) for figure, test in zip(FIGURES, tests, strict=True)}
    values = {figure: pl.when(test).then(figure.replace(" ", "_")) for figure, test in weak.items()}
    lowest = pl.min_horizontal(values.values())
    return rows.with_columns(
        *(test.alias(f"weak {figure}") for figure, test in weak.items()),
        weakness=pl.coalesce(pl.when(value == lowest).then(pl.lit(figure)) for figure, value in values.items()),
        lowest=lowest,
    ).sort("lowest", "class", nulls_last=True)


def _alarm_rate(split: str) -> pl.Expr:
    """The share of other classes' images that are given the class. Unlike precision, it ignores the class's size."""
    support = pl.col(f"{split}_support")
    return (pl.col(f"{split}_called") - pl.col(f"{split}_correct")) / (support.sum() - support).clip(1)
