"""Recognising class names and image ids after a person or a spreadsheet has retyped them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from workbench.tables.spreadsheets import FORMULA

_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u2013", "''\"\"-")
_WHOLE_NUMBER = re.compile(r"0*([1-9]\d*|0)(\.0+)?")


def unescaped(text: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running the cell as a formula."""
    return text[1:] if text.startswith("'") and re.search(FORMULA, text[1:]) else text


def name_key(text: str) -> str:
    """What a name keeps through changes of letter case, spacing, Unicode form and number format."""
    return _folded(text.replace("_", " "))


def heading_key(text: str) -> str:
    """The same for `image_id`, `Image ID` and `imageId`."""
    return re.sub(r"[ .:-]", "", name_key(text))


def heading(columns: Iterable[str], wanted: Sequence[str]) -> str | None:
    """The column that has the first of the wanted names."""
    by_key = {heading_key(column): column for column in reversed(list(columns))}
    return next((by_key[key] for key in map(heading_key, wanted) if key in by_key), None)


def plain_path(text: str) -> str:
    """A path with `/` and composed accents, and without a leading `./`."""
    return unicodedata.normalize("NFC", unescaped(text).replace("\\", "/")).removeprefix("./")


def names(given: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """The known name that each given one stands for. One that fits none, or several, is left out."""
    return _match(set(given), set(known), [lambda text: unicodedata.normalize("NFC", text), name_key])


def paths(given: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Like `names`, for image ids. If none fits as it is, they may all start with one more folder path."""
    wanted, ids = set(given), set(known)
    keys = [plain_path, _path_key]
    if found := _match(wanted, ids, keys):
        return found
    folded = set(map(_path_key, ids))
    parts = {text: plain_path(text).split("/") for text in wanted}
    prefixes = Counter(
        tuple(path[:cut])
        for path in parts.values()
        for cut in range(1, len(path))
        if _path_key("/".join(path[cut:])) in folded
    )
    if not prefixes:
        return {}
    prefix = list(max(prefixes, key=lambda folders: (prefixes[folders], -len(folders), folders)))
    rests = {text: "/".join(path[len(prefix) :]) for text, path in parts.items() if path[: len(prefix)] == prefix}
    found = _match(set(rests.values()), ids, keys)
    return {text: found[rest] for text, rest in rests.items() if rest in found}


def _path_key(text: str) -> str:
    return _folded(plain_path(text))


def _folded(text: str) -> str:
    key = " ".join(unicodedata.normalize("NFKC", unescaped(text)).casefold().translate(_STRAIGHT).split())
    return number[1] if (number := _WHOLE_NUMBER.fullmatch(key)) else key


def _match(given: set[str], known: set[str], keys: Sequence[Callable[[str], str]]) -> dict[str, str]:
    """Exact matches, then those under each key in turn."""
    found = {text: text for text in given & known}
    found |= {text: plain for text in given - known if (plain := keys[0](text)) in known}  # spares a pass over `known`
    for key in keys:
        if len(found) == len(given):
            break
        owners: dict[str, str | None] = {}
        for name in known:
            folded = key(name)
            owners[folded] = None if folded in owners else name
        found |= {text: owner for text in given - found.keys() if (owner := owners.get(key(text))) is not None}
    return found
