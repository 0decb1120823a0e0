"""Removing runs, data sets and encoders, with everything that depends on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from workbench.errors import examples, unknown
from workbench.store import runs, schema, vectors
from workbench.store.record import CACHES, Store
from workbench.store.transactions import Reader
from workbench.wording import count

KINDS = ("run", "dataset", "encoder")  # each is a column, and with an "s" the table that lists them
OWN_WORK = {  # the tables that hold what a person made, and what a row is called
    "corrections": ("correction", "corrections"),
    "class_rules": ("renamed or dropped class", "renamed or dropped classes"),
    "declared_classes": ("class name", "class names"),
    "given_metadata": ("metadata value", "metadata values"),
}


@dataclass(frozen=True, repr=False)
class Removal:
    """What would go."""

    kind: str
    names: list[str]
    runs: list[str]
    images: int  # rows only: image files are never touched
    vectors: int
    own_work: list[str]  # counts of what a person made, such as "3 corrections"
    own_tables: list[str]  # where that is

    def __repr__(self) -> str:
        listed = f": {examples(self.runs, 10)}" if self.runs else ""
        sentences = [f"This removes {count(len(self.runs), 'run')}{listed}."]
        if self.kind == "dataset":
            sentences.append(f"It forgets {self.images:,} images. Their files and their cached vectors stay.")
        if self.own_work:
            sentences.append(
                f"It deletes {', '.join(self.own_work)}, which can't be made again from the source. "
                f"To keep them, first save the rows of {', '.join(f'`{table}`' for table in self.own_tables)} as CSV."
            )
        if self.kind == "encoder":
            sentences.append(f"It removes {self.vectors:,} cached vectors.")
        return "\n".join(sentences)


def plan(reader: Reader, kind: str, names: Sequence[str]) -> Removal:
    if kind not in KINDS:
        raise unknown("kind", kind, KINDS)
    known = reader.column(f"SELECT {kind} FROM {kind}s") + _joined(reader, kind)
    for stranger in set(names) - set(known):
        raise unknown(kind.replace("dataset", "data set"), stranger, known)
    chosen, listed = f"list_contains(?, {kind})", list(dict.fromkeys(names))
    names = _with_joined(reader, kind, names)

    def rows(table: str) -> int:
        applies = table in schema.tables_with(kind)
        return reader.column(f"SELECT count(*) FROM {table} WHERE {chosen}", [list(names)])[0] if applies else 0

    doomed = reader.column(f"SELECT run FROM runs WHERE {chosen} ORDER BY run", [list(names)])
    work = {table: count(number, *nouns) for table, nouns in OWN_WORK.items() if (number := rows(table))}
    return Removal(kind, listed, doomed, rows("images"), rows("embeddings"), list(work.values()), list(work))


def remove(store: Store, removal: Removal) -> None:
    """Remove it all in one transaction. A data set's vectors stay, since they are costly and others may share them."""
    chosen = f"list_contains(?, {removal.kind})"
    with store.write() as transaction:
        names = [_with_joined(transaction, removal.kind, removal.names)]
        files = transaction.column(f"SELECT weights_file FROM runs WHERE {chosen} AND weights_file IS NOT NULL", names)
        runs.delete(transaction, transaction.column(f"SELECT run_id FROM runs WHERE {chosen}", names))
        for table in set(schema.tables_with(removal.kind)) - set(schema.tables_with("run_id")):
            transaction.delete(table, chosen, names)
    for file in files:
        (store.weights / Path(file).name).unlink(missing_ok=True)


def _joined(reader: Reader, kind: str) -> list[str]:
    """The encoders `A+B` that results name. They have no vectors of their own."""
    tables = set(schema.tables_with("encoder")) - CACHES if kind == "encoder" else ()
    named = {name for table in tables for name in reader.column(f"SELECT DISTINCT encoder FROM {table}") if name}
    return sorted(name for name in named if len(vectors.part_names(name)) > 1)


def _with_joined(reader: Reader, kind: str, names: Sequence[str]) -> list[str]:
    return [*names, *(name for name in _joined(reader, kind) if set(names) & set(vectors.part_names(name)))]
