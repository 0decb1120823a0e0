"""The one kind of error that a user can fix."""

import difflib
from collections.abc import Callable, Iterable, Sequence
from typing import Any


class WorkbenchError(ValueError):
    """A mistake in the input or the surroundings. The message names the cause and the fix."""


def unknown(kind: str, name: object, known: Iterable[str], fix: str = "") -> WorkbenchError:
    """The error for a name that doesn't exist, with the names nearest to it."""
    names, given, name = sorted(known), name, str(name)
    near = [other for other in names if name and name.casefold() in other.casefold()][:3]
    near = near or difflib.get_close_matches(name, names, n=3)
    if near:
        hint = f"Did you mean {' or '.join(map(repr, near))}?"
    else:
        hint = f"Choose from {examples(names, most=10)}." if names else "There is none yet."
    return WorkbenchError(f"Unknown {kind} {given!r}. {hint} {fix}".strip())


def examples(values: Sequence[object], most: int = 3, quote: Callable[[Any], str] = repr) -> str:
    """The first few values, quoted, and how many more there are."""
    shown = ", ".join(map(quote, values[:most]))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"
