"""How a head does on values that it never trained on: the rows and sentences that every interface shows."""

from pathlib import Path

import polars as pl

from workbench.errors import examples
from workbench.store.queries import Fetch, Queries
from workbench.wording import count, percent, quoted


class HoldOutReport(Queries):
    """`predictions` may name a frame that stands in for the table."""

    def __init__(self, run: str, key: str, fetch: Fetch, predictions: str = "hold_out_predictions") -> None:
        super().__init__(Path(__file__).with_suffix(".sql"), fetch, run=run, key=key, predictions=predictions)
        self.key = key

    @property
    def scores(self) -> pl.DataFrame:
        return self.rows("scores")

    def sentences(self) -> list[str]:
        scored = self.scores.filter(pl.col("n") > 0)
        found = [self._finding(scored)]
        if (uncompared := scored.filter(pl.col("accuracy_in_training").is_null())["value"]).len():
            found.append(
                f"There is no score in training for {_listed(uncompared)}, whose images stay together in every split."
            )
        if len(partly := scored.filter(pl.col("unscored") > 0)):
            classes = partly["unscored_classes"].explode().unique(maintain_order=True)
            found.append(
                f"The scores leave out {count(int(partly['unscored'].sum()), 'image')} of classes that only the "
                f"held-out value has: {_listed(classes)}."
            )
        if (unscored := self.scores.filter(n=0)["value"]).len():
            found.append(f"{_listed(unscored)} can't be scored: the other images leave too few classes to learn.")
        return found

    def _finding(self, scored: pl.DataFrame) -> str:
        key, worse = quoted(self.key), scored.filter("clear", pl.col("difference") < 0).sort("difference")
        if len(worse):
            row = worse.row(0, named=True)
            return (
                f"The head does clearly worse on {len(worse):,} of {count(len(scored), 'value')} of {key} when it "
                f"never saw them. Most of all on {quoted(row['value'])}: {percent(row['accuracy'])} right, against "
                f"{percent(row['accuracy_in_training'])} with it in training. A new one may fare as badly, so "
                "label some of its images."
            )
        row = scored.row(0, named=True)
        lowest = f"The lowest held-out accuracy is {percent(row['accuracy'])}, on {quoted(row['value'])}."
        compared = scored["difference"].count()
        return f"No value of {key} is clearly worse for being left out of training. {lowest}" if compared else lowest


def _listed(names: pl.Series) -> str:
    return examples(names.to_list(), quote=quoted)
