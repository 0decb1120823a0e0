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


def verdict(a: str, b: str, comparison: Mapping[str, Any]) -> Finding:
    """What a row of `compare(a, b)` shows. It rests on the balanced difference, which rare classes can move."""
    gain, low, high = (100 * comparison[f"balanced_difference{end}"] for end in ("", "_low", "_high"))
    if low > 0:
        finding = f"{b} is better than {a}"
    elif high < 0:
        finding = f"{b} is worse than {a}"
    else:
        finding = f"These images can't tell {b} from {a}"
    p_value = comparison["p_value"]
    return Finding(
        f"{finding}: balanced accuracy differs by {gain:+.2f} points (95 % interval {low:+.2f} to {high:+.2f})",
        f"It fixes {comparison['fixed']:,} and breaks {comparison['broken']:,} of {comparison['n']:,} images "
        f"(exact McNemar p {'< 0.001' if p_value < 0.001 else f'= {p_value:.3f}'}). "
        "The interval covers the draw of test images and leaves out training randomness: "
        "repeat both with other seeds to see that.",
    )
