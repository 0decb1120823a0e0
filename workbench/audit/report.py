"""What a data set's audit found: the rows and sentences that every interface shows."""

from pathlib import Path
from typing import Any

import polars as pl

from workbench.store.queries import Fetch, Queries
from workbench.wording import Finding

COLOURS = 10  # on the map


class AuditReport(Queries):
    """Each part is a statement of report.sql. All but `audit` are empty once the data set has changed."""

    def __init__(self, dataset: str, fetch: Fetch) -> None:
        super().__init__(Path(__file__).with_suffix(".sql"), fetch, dataset=dataset)
        self.dataset = dataset

    @property
    def totals(self) -> dict[str, Any]:
        return self.row("totals")

    def suspects_finding(self) -> Finding:
        suspects, judged = self.totals["suspects"], self.totals["judged"]
        if not judged:
            return Finding("No label could be checked", "That needs labelled training images of at least two classes.")
        return Finding(
            f"{suspects:,} of {judged:,} labels {'is' if suspects == 1 else 'are'} suspect",
            "A head that never trained on an image puts it in another class. Wrong labels gather at the top of the "
            "list; further down, most are just hard images.",
        )

    def duplicates_finding(self) -> Finding:
        totals, leaked = self.totals, self.totals["leaked"]
        verb = "has" if leaked == 1 else "have"
        return Finding(
            f"{leaked:,} of {totals['test_images']:,} test images {verb} a copy in training",
            f"In all there are {totals['exact']:,} exact and {totals['near']:,} near duplicate pairs. "
            f"In {totals['labels_differ']:,} of them the labels differ.",
        )

    def map_points(self) -> pl.DataFrame:
        """The map's rows, each with the `group` that gives its colour: its class, if that is among the largest."""
        rows, named = self.rows("map"), pl.col("label").fill_null("(unlabelled)")
        sizes = rows.group_by(named).len().sort("len", "label", descending=[True, False])["label"]
        coloured = sizes if len(sizes) <= COLOURS else sizes.head(COLOURS - 1)
        return rows.with_columns(
            group=pl.when(named.is_in(coloured.implode())).then(named).otherwise(pl.lit("(others)"))
        )
