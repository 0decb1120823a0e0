"""Fields read from paths by a pattern such as `{site}/{label}/*`."""

import logging
import posixpath
import re
from pathlib import Path

import polars as pl

from workbench import hints
from workbench.errors import WorkbenchError, examples
from workbench.features.sources import labels, layout
from workbench.features.sources.listing import KEPT, canonical, splits_of
from workbench.tables import missing

log = logging.getLogger("workbench")
TOKEN = re.compile(r"\{[^{}/]*\}|\*\*/?|.", re.DOTALL)
WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "{}": "[^/]+", "?": "[^/]"}
# As much as it can before a digit or a dot, or else as little: `{label}_*` finds great_dane in great_dane_2024_7.
FIELD = r"([^/\d.]+|[^/]+?)"
CAMERA_PREFIX = r"[-_ ](IMG|DSC[NF]?|PXL)$"  # starts the photo's own name in cat_IMG_1.jpg
ROLES = ("label", "split", "group")


def names(pattern: str) -> list[str]:
    """The pattern's fields, or an error if it is none."""
    tokens = TOKEN.findall(pattern)
    found = [token[1:-1].strip() for token in tokens if len(token) > 2 and token[0] == "{"]
    found = [name.casefold() if name.casefold() in ROLES else name for name in found]
    if not found or not all(found) or len(set(found)) < len(found) or {"{", "}"} & set(tokens):
        raise WorkbenchError(
            f"The pattern {pattern!r} needs one or more fields in braces, each with a name of its own, "
            f"as in {hints.option('pattern', '{site}/{label}/*')}."
        )
    return found


def fields(pattern: str, paths: pl.Series) -> pl.DataFrame:
    """For each path: label, split and group if the pattern has them, and the other fields as KEPT columns."""
    found = _matches(canonical(pattern).replace("\\", "/").removeprefix("./").strip("/"), paths)
    found.columns = [name if name in ROLES else KEPT + name for name in names(canonical(pattern))]
    if len(others := paths.filter(found.to_series().is_null())) == len(paths):
        raise WorkbenchError(f"The pattern {pattern!r} fits none of the images, such as {examples(paths.to_list())}.")
    if len(others):
        log.warning(f"The pattern doesn't fit {examples(others.to_list())}, so it gives them no label or other field.")
    where = Path("the pattern")
    if "label" in found:
        if "{label}" in pattern.rpartition("/")[2].casefold():
            found = found.with_columns(found["label"].str.replace(CAMERA_PREFIX, ""))
        found = found.with_columns(labels.from_texts(found["label"], where, chosen=True))
    if "split" in found:
        known = {name: layout.split_in(name) or name for name in found["split"].drop_nulls().unique()}
        known |= {name: "" for name in known if name.casefold() in missing.UNLABELLED}
        found = found.with_columns(splits_of(found["split"].replace(known), where))
    return found


def _matches(pattern: str, paths: pl.Series) -> pl.DataFrame:
    """The fields from the first start at which any path fits: the root, then below each folder that wraps them all."""
    parts = [WILDCARDS.get(t, FIELD if len(t) > 1 else pl.escape_regex(t)) for t in TOKEN.findall(pattern)]
    exact = "".join(parts)
    # Folders that end the pattern may hold further folders.
    deep = "".join(parts[:-1]) + ".*" if pattern.endswith("/*") else exact
    if "/" not in pattern:
        deep = f"(?:.*/)?{exact}" if "*" in pattern or "." in pattern or pattern.count("{") > 1 else exact
    shared = posixpath.commonprefix([str(paths.min()), str(paths.max())]).split("/")[:-1]
    starts = ["".join(f"{pl.escape_regex(folder)}/" for folder in shared[:depth]) for depth in range(len(shared) + 1)]
    # The extension is left off if possible, or `{label}.*` would find the class 12 in 12.jpg.
    texts = paths.str.replace(r"\.\w+$", ""), paths
    tries = [(start, exact, text) for text in texts for start in starts if "/" in pattern]
    for start, rest, text in tries + [("", deep, text) for text in texts]:
        if text.str.contains(f"(?i)^{start}{rest}$").any():
            break
    return text.str.extract_groups(f"(?i)^{start}{deep}$").struct.unnest()
