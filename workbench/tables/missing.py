"""The words that programs write for a cell without a value."""

import polars as pl

# From NumPy, pandas, spreadsheets and databases. Nobody calls a class so.
ALWAYS = ("", "nan", "NaN", "<NA>", "NaT", "N/A", "n/a", "#N/A", "\\N")
# Each can be a class among words: North America, or no defect.
BESIDE_NUMBERS = ("na", "n/a", "nan", "none", "null", "nil", "missing", "-", "--", "?", ".")
NUMBER_OR_BOOLEAN = r"(?i)^([-+]?\d+([.,]\d+)?(e[-+]?\d+)?|true|false)$"


def as_null(texts: pl.Series) -> pl.Series:
    """A column of text with NULL for each missing value."""
    given = texts.drop_nulls().unique()
    marks = given.is_in(ALWAYS)
    doubtful = marks | given.str.to_lowercase().is_in(BESIDE_NUMBERS)
    if doubtful.any() and (numbers := given.filter(~doubtful)).len() and numbers.str.contains(NUMBER_OR_BOOLEAN).all():
        marks = doubtful
    return texts.replace(given.filter(marks), None) if marks.any() else texts
