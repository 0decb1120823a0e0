"""Names and numbers as they stand in a sentence."""

from typing import NamedTuple

STALE = "The data set has changed since this run was scored."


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
