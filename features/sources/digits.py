"""scikit-learn's 1,797 handwritten digits of 8×8 pixels, which need no download."""

import polars as pl

from workbench.features import reading
from workbench.features.sources.listing import Listing, Source, entries, in_natural_order

NAME = "digits"


def source() -> Source:
    return Source(NAME, NAME, NAME, _listing, mirrorable=False)


def _listing() -> Listing:
    _, labels = reading.digits()
    rows = pl.DataFrame({"label": labels, "file": reading.DIGITS}).with_row_index("file_row")
    return Listing(entries(rows.with_columns(image_id=pl.format("train/{}", "file_row"))), in_natural_order(labels))
