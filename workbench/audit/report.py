"""What a data set's audit found: the rows and sentences that every interface shows."""

from pathlib import Path
from typing import Any

import polars as pl

from workbench.store.queries import Fetch, Queries
from workbench.wording import Finding, count, percent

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
            f"A head that never trained on an image puts it in another class. {self._where_to_stop()}",
        )

    def _where_to_stop(self) -> str:
        wrong, suspects, judged = (self.totals[name] for name in ("wrong_labels", "suspects", "judged"))
        if wrong is None:  # an audit by an earlier release
            return "Wrong labels gather at the top of the list; further down, most are just hard images."
        if not wrong:
            return "By our estimate no label is wrong, so any suspects are probably just hard images."
        estimate = f"By our estimate about {count(wrong, 'label')} ({percent(wrong / judged)})"
        estimate += " is wrong" if wrong == 1 else " are wrong"
        if not suspects:
            return f"{estimate}, but none stands out."
        if wrong >= suspects:
            return f"{estimate}, so the whole list is worth a look."
        return f"{estimate}. They gather at the top: go on past rank {wrong:,} only while you keep finding them."

    def outliers_finding(self) -> Finding:
        if self.totals["wrong_labels"] is None:
            return Finding("This audit didn't look for outliers", "It is from an earlier release, so run it again.")
        reasons = self.rows("outliers")["reason"].value_counts().sort("count", "reason", descending=[True, False])
        if not (total := self.totals["outliers"]):
            return Finding("No image is an outlier", "None is blank, tiny, dark, blurred or unlike all classes.")
        listed = ", ".join(f"{images:,} {reason}" for reason, images in reasons.iter_rows())
        note = " Unfamiliar ones are unlike all classes: junk comes first, and then images that are merely unusual."
        return Finding(
            f"{count(total, 'image')} may not belong",
            f"Of these outliers: {listed}.{note if 'unfamiliar' in reasons['reason'] else ''}",
        )

    def headlines(self) -> list[str]:
        """A short sentence for each kind of problem that was found."""
        if not (totals := self.totals):
            return []
        findings = [
            (totals["suspects"] and totals["wrong_labels"], self.suspects_finding()),
            (totals["leaked"], self.duplicates_finding()),
            (totals["outliers"], self.outliers_finding()),
        ]
        return [f"{finding.headline}." for found, finding in findings if found]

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
