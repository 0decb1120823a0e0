"""Naming, renaming, merging and dropping a data set's classes, without touching the source."""

import logging
import os
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from workbench import hints
from workbench.errors import WorkbenchError, examples, unknown
from workbench.ingest.remembered import takes_back
from workbench.store import Reader, Transaction
from workbench.tables import class_lists, matching, missing

log = logging.getLogger("workbench")
DROPPED = "its class is dropped"
NameList = str | os.PathLike[str] | Iterable[Any]
Step = dict[str, str | None]  # classes and their new names, or None to drop them. They change at once, so two can swap


def read_names(given: NameList) -> list[str]:
    """The names in a file, in a text with commas, or in a list."""
    if not isinstance(given, str | os.PathLike):
        return list(map(str, given))
    text = os.fspath(given)
    if "," not in text or (len(text) < 256 and Path(text).expanduser().is_file()):
        return class_lists.read(Path(text))
    return [name.strip() for name in text.split(",") if name.strip()]


@dataclass(frozen=True)
class ClassEdits:
    """What the user asks of a data set's classes."""

    declare: Sequence[str] | None = None  # in place of those declared before
    rename: Sequence[str | tuple[str, str]] = ()  # "OLD=NEW", or the two
    drop: Sequence[str] = ()
    restore: Sequence[str] = ()

    def __bool__(self) -> bool:
        return self.declare is not None or bool(self.rename or self.drop or self.restore)


@dataclass(frozen=True)
class ClassRules:
    """The classes that the user declared, and the steps from the source's or a correction's label to the class."""

    declared: list[str]
    steps: list[Step]

    def final(self, name: str) -> str | None:
        for step in self.steps:
            if (renamed := step.get(name, name)) is None:
                return None
            name = renamed
        return name

    def apply(self, labels: pl.Series) -> pl.Series:
        """NULL for a dropped class."""
        if not self.steps:
            return labels
        return labels.replace({name: self.final(name) for name in labels.drop_nulls().unique()})

    def classes(self, originals: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(name for name in map(self.final, originals) if name is not None))

    def with_declared(self, found: Sequence[str]) -> list[str]:
        """The declared classes, spelt as in the source, and then its others."""
        spelling = matching.names(self.declared, found)
        return list(dict.fromkeys([*(spelling.get(name, name) for name in self.declared), *found]))

    def origins(self, originals: Sequence[str]) -> dict[str, str]:
        """For every name that a class has or had, what a correction stores so that it follows when a rule is undone.

        That is the class's first name or, if it was merged from classes of other names, the one that it got then.
        """
        current = {name: name for name in originals}
        origins = dict(current)
        for step in self.steps:
            parts: dict[str, list[str]] = {}
            for name in current:
                if (renamed := step.get(name, name)) is not None:
                    parts.setdefault(renamed, []).append(name)
            merged = {
                new: current[new] if new in olds else new if len(olds) > 1 and new not in origins else current[olds[0]]
                for new, olds in parts.items()
            }
            origins |= (current := merged)
        return origins


def load(reader: Reader, dataset: str) -> ClassRules:
    declared = reader.column("SELECT class FROM declared_classes WHERE dataset = ? ORDER BY position", [dataset])
    rules = reader.sql("SELECT step, class, renamed_to FROM class_rules WHERE dataset = ? ORDER BY ALL", [dataset])
    return ClassRules(declared, [dict(step.drop("step").rows()) for step in rules.partition_by("step")])


def save(transaction: Transaction, dataset: str, rules: ClassRules) -> None:
    declared = pl.DataFrame({"class": rules.declared}).with_row_index("position", offset=1)
    transaction.replace("declared_classes", declared, dataset=dataset)
    rows = [
        (number, "drop" if new is None else "rename", old, new)
        for number, step in enumerate(rules.steps, 1)
        for old, new in step.items()
    ]
    columns = ["step", "action", "class", "renamed_to"]
    transaction.replace(
        "class_rules", pl.DataFrame(rows, columns, orient="row", infer_schema_length=None), dataset=dataset
    )


def follow(rules: ClassRules, renamed: Mapping[str, str]) -> ClassRules:
    """The rules after the source `renamed` some of its classes."""
    steps = []
    for step in rules.steps:
        pairs = sorted(step.items(), key=lambda pair: pair[0] in renamed)  # last, to replace a rule of a former class
        step = {renamed.get(old, old): new and renamed.get(new, new) for old, new in pairs}
        steps.append({old: new for old, new in step.items() if old != new})
    if steps != rules.steps:
        moves = [f"{old} to {new}" for old, new in renamed.items()]
        log.info(f"What you renamed, merged or dropped follows the source's renaming of {examples(moves)}.")
    return ClassRules(rules.declared, steps)


def declare(rules: ClassRules, names: Sequence[str] | None, found: Sequence[str]) -> ClassRules:
    """The rules with these classes declared, for a source that has the classes `found`."""
    if names is None:
        return rules
    names = list(map(_tidy, names))
    if not all(names) or len(set(names)) < len(names):
        raise WorkbenchError(f"{hints.option('classes')} needs distinct names, but has {examples(names, most=10)}.")
    named = set(matching.names(names, found).values())
    others = [name for name in found if names and name not in named]
    if others and len(others) == len(found) and all(name.isdigit() and rules.final(name) == name for name in found):
        raise WorkbenchError(
            f"The source's classes are numbers, and {hints.option('classes')} would add to them. "
            f"To name them, pass {hints.option('rename_class', f'{found[0]}={names[0]}')} and so on."
        )
    if others := [name for name in others if rules.final(name) == name]:
        log.info(f"The source also has the classes {examples(others)}. {hints.option('drop_class')} leaves one out.")
    return ClassRules(names, rules.steps)


def edit(rules: ClassRules, edits: ClassEdits, originals: Sequence[str]) -> ClassRules:
    """The rules after restoring, renaming and dropping. Asking again for what is in force changes nothing."""
    rules = ClassRules(rules.declared, [dict(step) for step in rules.steps])
    for name in edits.restore:
        ruled = [old for step in rules.steps for old in step]
        if (old := matching.names([name], ruled).get(name)) is None:
            raise unknown("renamed or dropped class", name, set(ruled), "Give the name that it had before.")
        del next(step for step in reversed(rules.steps) if old in step)[old]
    for asked in (edits.rename, [(name, None) for name in edits.drop]):
        if asked:
            _add_step(rules, asked, originals)
    return ClassRules(rules.declared, [step for step in rules.steps if step])


def _add_step(rules: ClassRules, asked: Sequence[str | tuple[str, str | None]], originals: Sequence[str]) -> None:
    classes = rules.classes(originals)
    known = {*classes, *(old for step in rules.steps for old in step)}
    pairs = [_pair(each, known) if isinstance(each, str) else each for each in asked]
    olds = matching.names((old for old, _ in pairs), known)
    # A new name that is another class's, as typed a little differently, merges into that class.
    staying = set(classes) - set(olds.values())
    news = matching.names((new for _, new in pairs if new and len(new) > 1), staying)
    wanted: Step = {}
    for old, new in pairs:
        if old not in olds:
            raise unknown("class", old, classes, "Nothing was changed.")
        if new is not None and not (new := news.get(new, _tidy(new))):
            raise WorkbenchError(f"The class {old!r} needs a new name. {hints.option('drop_class')} leaves it out.")
        if wanted.setdefault(olds[old], new) != new:
            raise WorkbenchError(f"The class {old!r} is given two new names. Keep one.")
    step: Step = {}
    for old, new in wanted.items():
        last = next((s for s in reversed(rules.steps) if old in s or old in s.values()), {})
        related = [pair for s in rules.steps for pair in s.items() if {old, new} & set(pair)]
        if new and related == [(new, old)] and old not in originals:  # renamed back
            del last[new]
        elif old in last and new == old:
            del last[old]
        elif old in last and (old not in classes or last[old] == new):
            last[old] = new
        elif new != old:
            step[old] = new
    rules.steps.append(step)


def _pair(text: str, known: Collection[str]) -> tuple[str, str]:
    """`OLD=NEW`, cut after a class, since names such as `age>=18` hold the sign too."""
    cuts = [(text[:at].strip(), text[at + 1 :]) for at, letter in enumerate(text) if letter == "="]
    if not cuts:
        raise WorkbenchError(f"{hints.option('rename_class')} takes OLD=NEW, not {text!r}.")
    found = matching.names((old for old, _ in cuts), known)
    return next((cut for cut in reversed(cuts) if cut[0] in found), cuts[0])


def _tidy(name: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", name).split())
    if name and (name in missing.ALWAYS or name.casefold() in missing.UNLABELLED):
        raise WorkbenchError(f"A class can't be called {name!r}, which means no label in a source. Give another name.")
    return name


def edits_from(classes: NameList | None, rename: Any, drop: Any, restore: Any) -> ClassEdits:
    """From a method's arguments. Each of the last three is one name or several, and `rename` may be a dict."""

    def several(names: Any) -> list[str]:
        return [] if names is None else list(map(str, [names] if isinstance(names, str | int) else names))

    declared = None if classes is None else [] if takes_back(classes) else read_names(classes)
    if isinstance(rename, Mapping):
        pairs = [(str(old), "" if new is None else str(new)) for old, new in rename.items()]
        return ClassEdits(declared, pairs, several(drop), several(restore))
    return ClassEdits(declared, several(rename), several(drop), several(restore))
