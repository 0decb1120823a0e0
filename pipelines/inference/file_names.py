"""Names for files and folders that are safe and distinct on Linux, macOS and Windows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from workbench.features.sources.walking import CLUTTER

LONGEST = 120  # bytes. File systems take 143 or more, which leaves room for a number and an extension
FORBIDDEN = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]|^[.\s]|[.\s]$')  # a leading dot would hide it
DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)  # Windows keeps these for itself


def distinct(texts: Sequence[str]) -> list[str]:
    """A name for each text: the text itself if it is safe and free, and otherwise with `_` and a number in it."""
    names = list(map(_safe, texts))
    taken: set[str] = set()
    clashing = []
    for position in sorted(range(len(names)), key=lambda position: names[position] != texts[position]):
        if (key := _key(names[position])) in taken:
            clashing.append(position)
        taken.add(key)
    numbers = Counter[str]()
    for position in clashing:
        name, key = names[position], _key(names[position])
        while _key(names[position]) in taken:
            numbers[key] += 1
            names[position] = f"{name}-{numbers[key] + 1}"
        taken.add(_key(names[position]))
    return names


def _safe(text: str) -> str:
    name = FORBIDDEN.sub("_", text.encode()[:LONGEST].decode(errors="ignore"))
    return f"x_{name}" if not name or DEVICES.match(name) or name.casefold() in CLUTTER else name


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).upper().casefold()
