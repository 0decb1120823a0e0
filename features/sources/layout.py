"""What the names of folders say: the split and the class of the images in them."""

import logging
import re
from collections.abc import Collection, Iterable

from workbench import hints
from workbench.errors import WorkbenchError, examples
from workbench.features.sources.listing import SPLIT_NAMES
from workbench.tables.missing import UNLABELLED

log = logging.getLogger("workbench")
# Words that say only that a folder holds files, or a portion of them.
FILLERS = frozenset(
    "images image imgs img photos pics pictures files data dataset set split jpg jpeg png".split()  # noqa: SIM905
)
PORTIONS = frozenset({"part", "batch", "shard", "chunk", "fold", "images"})
# What people call the one folder that they put test images in, since ImageFolder needs a class.
PLACEHOLDERS = frozenset({"unknown", "unk", "unsorted", "unclassified", "none", "dummy", "all"})

Folder = tuple[str, ...]
Place = tuple[str | None, str | None]  # split and class


def words(name: str) -> list[str]:
    """`trainLabels_v2` is train, labels, v."""
    return re.findall(r"[^\W_\d]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def split_in(name: str) -> str | None:
    """The split that a name mentions, if it mentions just one."""
    splits = {SPLIT_NAMES[word] for word in words(name) if word in SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else None


def split_of_folder(path: str) -> str | None:
    return next(filter(None, (split_in(part) for part in path.split("/") if is_container(part))), None)


def is_container(name: str) -> bool:
    """Whether a name such as `images` or `train_data` says nothing of what the images show."""
    return bool(found := words(name)) and all(word in FILLERS or word in SPLIT_NAMES for word in found)


def real_classes(names: Collection[str]) -> set[str]:
    """The class folders that are more than `images`, or `batch1` and `batch2`. One alone tells nothing apart."""
    kinds = {tuple(words(name)) for name in names}
    if len(kinds) == 1 and PORTIONS.intersection(*kinds):
        return set()
    containers = set(filter(is_container, names))
    real = set(names) - (set() if [name.casefold() for name in containers] == ["train"] else containers)
    return real if len(real) > 1 else set()


def places(folders: Iterable[str]) -> dict[str, Place]:
    """The split and the class of each folder that holds images. The class is the first folder below the split."""
    found = {"/".join(path): (split, _class(below)) for path, (split, below) in _below_splits(_paths(folders)).items()}
    tested = {name.casefold() for split, name in found.values() if name and split == "test"}
    others = {name.casefold() for split, name in found.values() if name and split != "test"}
    if len(tested) == 1 and tested <= PLACEHOLDERS - others:
        return {folder: (split, None if split == "test" else name) for folder, (split, name) in found.items()}
    return found


def require_no_strays(folders: Iterable[str]) -> None:
    _, top, split_of = _top(_paths(folders))
    if split_of and (strays := sorted(top - split_of.keys())):
        raise WorkbenchError(
            f"Beside the split folders {examples(sorted(split_of))} there are images in {examples(strays)}. "
            "Move those into a split, into a folder called 'unlabelled', or out of the source, "
            f"or describe the layout with {hints.option('pattern')}."
        )


def suggest_pattern(folders: Iterable[str]) -> None:
    """Where every class folder holds the same subfolders, those may be the classes."""
    found = _below_splits(_paths(folders))
    has_splits_inside = all(split and below[1:] and split_in(below[1]) for split, below in found.values() if below)
    fields = ["{site}", "{split}", "{label}"] if has_splits_inside else ["{site}", "{label}"]
    inside: dict[str, set[str]] = {}
    for _, below in found.values():
        if _class(below):
            inside.setdefault(below[0], set()).update(below[len(fields) - 1 : len(fields)])
    shared = next(iter(inside.values()), set())
    if len(inside) < 2 or len(shared) < 2 or any(names != shared for names in inside.values()):
        return
    if all(name.casefold() in SPLIT_NAMES for name in shared):
        return
    path, (split, below) = min(item for item in found.items() if len(item[1][1]) > 1)
    above = ["{split}" if split and split_in(part) else part for part in path[: -len(below)]]
    above = ["*" if part == "{split}" and part in above[:at] else part for at, part in enumerate(above)]
    log.warning(
        f"Took {examples(sorted(inside))} for the classes, but each holds {examples(sorted(shared))}. If those are "
        f"the classes, pass {hints.option('pattern', '/'.join([*above, *fields, '*']))}."
    )


def warn_of_splits_as_classes(folders: Iterable[str], classes: Collection[str]) -> None:
    parents = {part for folder in folders for part in folder.split("/")[:-1]}
    if suspects := sorted(name for name in classes if name in parents and split_in(name)):
        log.warning(
            f"Took {examples(suspects)} for classes. If they are splits, call them train, validation and test, "
            "and keep no other images beside them."
        )


def _paths(folders: Iterable[str]) -> set[Folder]:
    return {tuple(filter(None, folder.split("/"))) for folder in folders}


def _class(below: Folder) -> str | None:
    return below[0] if below and below[0].casefold() not in UNLABELLED else None


def _split_folders(names: set[str]) -> dict[str, str]:
    """The split of each folder that is called like one, or that differs from another only in a split's name."""
    by_rest: dict[Folder, dict[str, str]] = {}
    for name in sorted(names):
        if split := split_in(name):
            rest = tuple(word for word in words(name) if word not in SPLIT_NAMES and word not in FILLERS)
            by_rest.setdefault(rest, {})[name] = split
    return {
        name: split
        for rest, found in by_rest.items()
        for name, split in found.items()
        if len(set(found.values())) > 1 or name.casefold() in SPLIT_NAMES or (len(names) == 1 and not rest)
    }


def _top(folders: set[Folder]) -> tuple[int, set[str], dict[str, str]]:
    """The depth of the first folders that say something, their names, and their splits if they are split folders."""

    def named(depth: int) -> set[str]:
        return {f[depth] for f in folders if len(f) > depth and f[depth].casefold() not in UNLABELLED}

    def has_subfolders(depth: int, names: Collection[str]) -> bool:
        return any(len(f) > depth + 1 and f[depth] in names for f in folders)

    # An unpacked archive often wraps everything in one folder.
    depth = 0
    while len(top := named(depth)) == 1 and has_subfolders(depth, top) and min(top).casefold() not in SPLIT_NAMES:
        depth += 1
    split_of = _split_folders(top)
    # One class may be called "train", and two "toy_train" and "toy_test". Splits hold class folders of their own.
    exact = {SPLIT_NAMES[name.casefold()] for name in top if name.casefold() in SPLIT_NAMES}
    by_split = split_of.keys() == top or len(exact) > 1 or (len(split_of) > 1 and has_subfolders(depth, split_of))
    return depth, top, split_of if by_split else {}


def _below_splits(folders: set[Folder]) -> dict[Folder, tuple[str | None, Folder]]:
    """Each folder's split, and its path from the class on."""
    depth, top, split_of = _top(folders)
    found: dict[Folder, tuple[str | None, Folder]] = dict.fromkeys(folders, (None, ()))
    inside = {
        f: f[depth:] for f in folders if _class(f[depth:]) and UNLABELLED.isdisjoint(map(str.casefold, f[:depth]))
    }
    if split_of:
        beside = any(not is_container(part) for below in inside.values() for part in below[1:2])
        for name, split in split_of.items():
            own = {f: below[1:] for f, below in inside.items() if below[0] == name}
            while _is_wrapped(own.values(), name, train_is_a_class=beside):
                own = {f: below[1:] for f, below in own.items()}
            found |= {f: (split, below) for f, below in own.items()}
    elif all(len(below) > 1 and below[1].casefold() in SPLIT_NAMES for below in inside.values()):
        found |= {f: (SPLIT_NAMES[below[1].casefold()], below) for f, below in inside.items()}
    elif len(top) > 1 or not is_container(min(top)):
        found |= {f: (None, below) for f, below in inside.items()}
    return found


def _is_wrapped(paths: Collection[Folder], split_folder: str, *, train_is_a_class: bool) -> bool:
    """Whether one folder only wraps a split's contents, as in train/train/cat or val/images."""
    if len(firsts := {path[:1] for path in paths}) != 1 or not (first := firsts.pop()):
        return False
    if train_is_a_class and first[0].casefold() == "train" and all(len(path) == 1 for path in paths):
        return False
    return first[0] == split_folder or is_container(first[0])
