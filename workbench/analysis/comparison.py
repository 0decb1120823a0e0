"""Whether one run is better than another: the rows and sentences that every interface shows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from workbench.store.queries import Fetch, Queries
from workbench.wording import Finding

ROOM = 15  # classes with a row of their own in a chart


class ComparisonReport(Queries):
    """Run b against run a. Each part is a statement of comparison.sql."""

    def __init__(self, a: str, b: str, fetch: Fetch, *, split: str = "test", shared: bool = False) -> None:
        super().__init__(Path(__file__).with_suffix(".sql"), fetch, a=a, b=b, split=split, shared=shared, room=ROOM)
        self.a, self.b = a, b

    @property
    def scores(self) -> dict[str, Any]:
        return self.row("scores")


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


def verdict(a: str, b: str, comparison: Mapping[str, Any]) -> Finding:
    """What a row of `compare(a, b)` shows. It rests on the balanced difference, which rare classes can move."""
    findings = {1: f"{b} is better than {a}", -1: f"{b} is worse than {a}", 0: f"These images can't tell {b} from {a}"}
    counts = f"It fixes {comparison['fixed']:,} and breaks {comparison['broken']:,} of {comparison['n']:,} images"
    if direction(comparison) and direction(comparison) * comparison["difference"] <= 0:
        counts += ", but in balanced accuracy an image of a rare class counts for more"
    elif not direction(comparison) and comparison["p_value"] < 0.05:
        counts += ". Plain accuracy clearly differs, but balanced accuracy hangs on the classes with few test images"
    return Finding(
        f"{findings[direction(comparison)]}: balanced accuracy differs by {evidence(comparison)}",
        f"{counts}. The interval covers the draw of test images and leaves out training randomness: "
        "repeat both with other seeds to see that.",
    )
