"""The words that programs write for a cell without a value."""

import polars as pl

# From NumPy, pandas, spreadsheets and databases. Nobody calls a class so.
ALWAYS = (
    "", "nan", "NaN", "-nan", "-NaN", "<NA>", "NaT", "N/A", "n/a", "\\N",
    "#N/A", "#VALUE!", "#DIV/0!", "#REF!", "#NAME?", "#NUM!", "#NULL!",
)  # fmt: skip
# Each can be a class among words: North America, or no defect.
BESIDE_NUMBERS = ("na", "n/a", "nan", "none", "null", "nil", "missing", "-", "--", "?", ".")
UNLABELLED = frozenset({"unlabelled", "unlabeled"})
WHOLE = r"(?i)^-?\d+(\.0+)?$|^-?\d(\.\d+)?e\+0\d$"  # as pandas writes integers with gaps, and NumPy any
NUMBER_OR_BOOLEAN = r"(?i)^([-+]?\d+([.,]\d+)?(e[-+]?\d+)?|true|false)$"


def as_null(texts: pl.Series) -> pl.Series:
    """A column of text with NULL for each missing value."""
    given = texts.drop_nulls().unique()
    marks = given.is_in(ALWAYS)
    doubtful = marks | given.str.to_lowercase().is_in(BESIDE_NUMBERS)
    if doubtful.any() and (numbers := given.filter(~doubtful)).len() and numbers.str.contains(NUMBER_OR_BOOLEAN).all():
        marks = doubtful
    return texts.replace(given.filter(marks), None) if marks.any() else texts


def as_integers(texts: pl.Series) -> pl.Series:
    """A column of whole numbers without the decimals that gaps gave it. Any other column stays as it is."""
    given = texts.drop_nulls().unique()
    if given.str.contains(WHOLE).all() and all(float(text).is_integer() for text in given):
        return texts.replace({t: f"{float(t):.0f}" if "+" in t else t.partition(".")[0] for t in given})
    return texts
