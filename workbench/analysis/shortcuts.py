"""A run's shortcuts: the rows and sentences that every interface shows."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from workbench import hints
from workbench.errors import examples
from workbench.store.queries import Fetch, Queries
from workbench.wording import count, percent, quoted

ROOM = 5  # shortcuts with a paragraph of their own
WEIGHING_HEADS = ("linear", "prompt", "best")  # those that take balance_by

Row = Mapping[str, Any]


class ShortcutReport(Queries):
    """Each part is a statement of shortcuts.sql. A `prefix` names frames that stand in for the tables."""

    def __init__(self, run: str, fetch: Fetch, prefix: str = "") -> None:
        tables = {name: f"{prefix}shortcut_{name}" for name in ("searches", "keys", "pairs")}
        super().__init__(Path(__file__).with_suffix(".sql"), fetch, run=run, room=ROOM, **tables)

    @property
    def shortcuts(self) -> pl.DataFrame:
        return self.rows("shortcuts")

    def lead(self) -> str | None:
        """The strongest shortcut that the run leans on."""
        if (row := self.row("shortcuts")).get("verdict") != "leans":
            return None
        return (
            f"The run leans on {quoted(row['key'])}: it gets {percent(row['agree_accuracy'])} right where that agrees "
            f"with the label, and {percent(row['disagree_accuracy'])} where it doesn't."
        )

    def sentences(self) -> list[str]:
        """A paragraph for each shortcut, with its next step."""
        if self.shortcuts.is_empty():
            tried = self.row("search").get("keys")
            return [f"No column or property clearly predicts the label, of {tried:,} tried."] if tried else []
        paragraphs = []
        for row in self.shortcuts.head(ROOM).iter_rows(named=True):
            options = self.fix(row)
            step = f" To weigh each pair of class and value equally: {hints.call('fit', self.dataset, **options)}"
            paragraphs.append(self.finding(row) + (step if options else ""))
        if rest := self.shortcuts["key"][ROOM:].to_list():
            paragraphs.append(f"The view `shortcuts` has {len(rest):,} more: {examples(list(map(quoted, rest)))}.")
        return paragraphs

    @property
    def dataset(self) -> str:
        return str(self.row("search")["dataset"])

    def finding(self, row: Row) -> str:
        key = quoted(row["key"])
        if row["verdict"] == "restates" and row["source"] == "metadata":
            return (
                f"{key} restates the label: the one follows from the other. That is harmless if it describes the "
                "class. If it is a circumstance, such as a site, add images where the two disagree: only those can "
                "show what the run uses."
            )
        if row["verdict"] == "restates":
            return (
                f"{key} gives the label away: the one follows from the other. Unless that is part of what the classes "
                "mean, add images where the two disagree, since only those can show what the run uses."
            )
        alone, chance = (percent(row[name], 1 if row["chance"] > 0.01 else 2) for name in ("key_accuracy", "chance"))
        predicts = (
            f"{key} predicts the label: alone it reaches {alone} balanced accuracy, where chance is {chance}."
            f"{self._example(row['key'])}"
        )
        if not row["disagree_n"]:
            return f"{predicts} No class was scored both where the two agree and disagree, so add such images."
        agree, disagree = (_score(row, side) for side in ("agree", "disagree"))
        scores = f"{agree} where the two agree, and {disagree} where they disagree, for the same mix of classes"
        if row["verdict"] == "unproven":
            return f"{predicts} Nothing shows that the run leans on it: it gets {scores}."
        helpless = " It is already balanced by that, so add images where they disagree." if self._balances(row) else ""
        return f"{predicts} The run leans on it: it gets {scores}.{helpless}"

    def fix(self, row: Row) -> dict[str, str]:
        """The options of `fit` that are the next step, if there is one."""
        if row["verdict"] != "leans" or self._balances(row):
            return {}
        run = self.row("search")
        head = {"head": run["model"] if run["model"] in WEIGHING_HEADS else "linear"}
        encoder = {"encoder": run["encoder"]} if run["encoder"] and run["model"] != "best" else {}
        return head | encoder | {"balance_by": row["key"]}

    def _balances(self, row: Row) -> bool:
        return bool(json.loads(self.row("search")["config"]).get("balance_by") == row["key"])

    def _example(self, key: str) -> str:
        if not (pair := self.row("example", key=key)):
            return ""
        value = "missing" if pair["value"] is None else quoted(pair["value"])
        return (
            f" It is {value} for {percent(pair['share'], 0)} of {quoted(pair['class'])} and "
            f"{percent(pair['other_share'], 0)} of the rest."
        )


def _score(row: Row, side: str) -> str:
    accuracy, low, high = (percent(row[f"{side}_accuracy{end}"]) for end in ("", "_low", "_high"))
    return f"{accuracy} ({low} to {high}) of {count(row[f'{side}_n'], 'image')}"
