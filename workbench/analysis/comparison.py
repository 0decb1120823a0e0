"""Whether one run is better than another: the rows and sentences that every interface shows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from workbench.analysis.slices import SliceChanges
from workbench.store.queries import Fetch, Queries
from workbench.wording import REFIT, Finding, images_of, scored_on

ROOM = 15  # classes with a row of their own in a chart
PLAIN_LEVEL_ON_ALL = 0.001  # since plain accuracy's p-value makes no allowance for the folds' shared training images


class ComparisonReport(Queries):
    """Run b against run a. Each part is a statement of comparison.sql.

    The default split is 'all' if both are cross-validated on the same images, or on `shared` ones, and else 'test'.
    """

    def __init__(self, a: str, b: str, fetch: Fetch, *, split: str | None = None, shared: bool = False) -> None:
        file = Path(__file__).with_suffix(".sql")
        self.a, self.b, self.shared = a, b, shared
        self.runs = runs = Queries(file, fetch, a=a, b=b).row("runs")
        self._cross_validated = [run for run, side in ((a, "a"), (b, "b")) if runs[f"{side}_cross_validated"]]
        on_all = len(self._cross_validated) == 2 and (runs["same_revision"] or (shared and runs["same_dataset"]))
        self._chosen, self.split = split is not None, split if split is not None else "all" if on_all else "test"
        super().__init__(file, fetch, a=a, b=b, split=self.split, shared=shared, room=ROOM)
        self.slices = SliceChanges(a, b, fetch, split=self.split, shared=shared)

    @property
    def scores(self) -> dict[str, Any]:
        return self.row("scores")

    @property
    def images_differ(self) -> bool:
        return not self.runs["same_revision" if self.split == "all" else "same_test_images"]

    def finding(self, a: str = "A", b: str = "B") -> Finding:
        """The verdict, under these names for the runs, and what else a reader must know of its images."""
        headline, detail = verdict(a, b, self.scores, self.split, whole=not (self.shared and self.images_differ))
        names, notes = {self.a: a, self.b: b}, []
        if self.split == "test" and not self._chosen and self._cross_validated:
            if len(self._cross_validated) == 1:
                reason = f"Only {names[self._cross_validated[0]]} is cross-validated"
            else:
                reason = "The runs were cross-validated on different images or labels"
            notes.append(f"{reason}, so both are compared on the test images.")
        notes += [f"About {names[run]}: {REFIT}" for run in self.rows("refit")["run"]]
        return Finding(headline, " ".join([detail, *notes]))

    def changed(self, kind: str) -> pl.DataFrame:
        """The images that b has 'fixed' or 'broken'."""
        wrong, right = (self.a, self.b) if kind == "fixed" else (self.b, self.a)
        return self.rows("images", wrong=wrong, right=right, classes=[])

    def examples(self, kind: str, most: int) -> pl.DataFrame:
        """Some of those. Classes take turns, so that a large one doesn't fill the page."""
        turn = pl.int_range(pl.len()).over("label")
        return self.changed(kind).sort(turn, maintain_order=True).head(most).sort("label", maintain_order=True)


def direction(comparison: Mapping[str, Any]) -> int:
    """1 if a row of `compare(a, b)` shows that b has the higher balanced accuracy, -1 if a has, and 0 if it can't."""
    return int(comparison["balanced_difference_low"] > 0) - int(comparison["balanced_difference_high"] < 0)


def evidence(comparison: Mapping[str, Any]) -> str:
    """The difference in balanced accuracy, with its own interval and p-value."""
    gain, low, high = (100 * comparison[f"balanced_difference{end}"] for end in ("", "_low", "_high"))
    p_value = comparison["balanced_p_value"]
    shown = min(p_value, 0.049) if direction(comparison) else p_value  # 0.0496 mustn't read as 0.050
    p = "p < 0.001" if shown < 0.001 else f"p = {shown:.3f}"
    return f"{gain:+.2f} points (95 % interval {low:+.2f} to {high:+.2f}, {p})"


def verdict(a: str, b: str, comparison: Mapping[str, Any], split: str = "test", *, whole: bool = True) -> Finding:
    """What a row of `compare(a, b)` shows. It rests on the balanced difference, which rare classes can move."""
    findings = {1: f"{b} is better than {a}", -1: f"{b} is worse than {a}", 0: f"These images can't tell {b} from {a}"}
    n = comparison["n"]
    images = scored_on(split, n) if whole else f"the {images_of(split, n)} that both runs have in common"
    counts = f"It fixes {comparison['fixed']:,} and breaks {comparison['broken']:,} of {images}"
    if direction(comparison) and direction(comparison) * comparison["difference"] <= 0:
        counts += ". In balanced accuracy, an image of a rare class counts for more"
    elif not direction(comparison) and comparison["p_value"] < (PLAIN_LEVEL_ON_ALL if split == "all" else 0.05):
        few = "few images" if split == "all" else f"few {split} images"
        counts += f". Plain accuracy clearly differs, but balanced accuracy hangs on the classes with {few}"
    return Finding(
        f"{findings[direction(comparison)]}: balanced accuracy differs by {evidence(comparison)}",
        f"{counts}. The interval covers the draw of these images and leaves out training randomness: "
        "repeat both with other seeds to see that.",
    )
