"""Names and numbers as they stand in a sentence."""

from collections.abc import Mapping
from typing import Any, NamedTuple

STALE = "The data set has changed since this run was scored."
REFIT = "Its weights were refitted on all labelled images, while these figures come from fits that held each image out."


class Finding(NamedTuple):
    """What a page or a report opens with."""

    headline: str
    detail: str

    def __str__(self) -> str:
        return f"{self.headline}. {self.detail}"


def quoted(name: str, letters: int = 60) -> str:
    """A name inside a sentence. A long one loses its middle."""
    return f"“{name if len(name) <= letters else name[: letters // 2] + '…' + name[-letters // 2 :]}”"


def points(difference: float) -> str:
    return f"{100 * difference:+.2f} points".replace("-", "−")


def percent(share: float | None, digits: int = 1) -> str:
    return "–" if share is None else f"{100 * share:.{digits}f}\N{NO-BREAK SPACE}%"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def images_of(split: str, number: int) -> str:
    """Some of a split's images, as in "176 test images"."""
    return count(number, f"{'cross-validated' if split == 'all' else split} image")


def scored_on(split: str, number: int) -> str:
    """What a figure on the whole of a split rests on."""
    if split == "all":
        return f"all {number:,} labelled images, each scored by a head that never saw it"
    return images_of(split, number)


def interval(row: Mapping[str, Any], column: str) -> str:
    """The interval whose ends are beside a column, as its _low and _high."""
    return f"95\N{NO-BREAK SPACE}% interval {percent(row[f'{column}_low'])} to {percent(row[f'{column}_high'])}"
