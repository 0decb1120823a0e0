"""A paired comparison in plain words."""

from collections.abc import Mapping
from typing import Any


def verdict(a: str, b: str, comparison: Mapping[str, Any]) -> str:
    """What a row of `compare(a, b)` shows. It rests on the balanced difference, which rare classes can move."""
    gain, low, high = (100 * comparison[f"balanced_difference{end}"] for end in ("", "_low", "_high"))
    if low > 0:
        finding = f"{b} is better than {a}"
    elif high < 0:
        finding = f"{b} is worse than {a}"
    else:
        finding = f"These images can't tell {b} from {a}"
    p_value = comparison["p_value"]
    return (
        f"{finding}: balanced accuracy differs by {gain:+.2f} points (95 % interval {low:+.2f} to {high:+.2f}). "
        f"It fixes {comparison['fixed']:,} and breaks {comparison['broken']:,} of {comparison['n']:,} images "
        f"(exact McNemar p {'< 0.001' if p_value < 0.001 else f'= {p_value:.3f}'}). "
        "The interval covers the draw of test images and leaves out training randomness: "
        "repeat both with other seeds to see that."
    )
