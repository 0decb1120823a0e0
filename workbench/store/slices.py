"""Weak slices in the record, and the keys that images can be sliced by."""

from workbench import hints
from workbench.errors import unknown
from workbench.store.transactions import Reader, Transaction

FROM_METADATA = (
    "found_slices", "slice_images", "shortcut_searches", "shortcut_keys", "shortcut_pairs", "hold_out_predictions",
)  # fmt: skip


def keys(reader: Reader, dataset: str) -> list[str]:
    """The metadata columns, and then the properties, for which any image has a value."""
    return reader.column(
        "SELECT key FROM image_values WHERE dataset = ? GROUP BY key ORDER BY min(source), key", [dataset]
    )


def require_key(reader: Reader, dataset: str, key: str) -> None:
    if key not in (known := keys(reader, dataset)):
        why = "A source's group only keeps images together, so give it as metadata too. " if key == "group" else ""
        raise unknown("key", key, known, f"{why}{hints.call('add', dataset, metadata='FILE')} adds columns.")


def outdate(transaction: Transaction, dataset: str) -> None:
    """Drop what was found by metadata for a data set's runs. Their searches for slices stay, marked as due."""
    where = "run_id IN (SELECT run_id FROM runs WHERE dataset = ?)"
    transaction.update("slice_searches", "inputs", None, where, [dataset])
    for table in FROM_METADATA:
        transaction.delete(table, where, [dataset])


def outdated(reader: Reader, dataset: str) -> list[str]:
    """The runs whose search is due again."""
    query = "SELECT s.run FROM slice_searches AS s JOIN runs USING (run_id) WHERE dataset = ? AND inputs IS NULL"
    return reader.column(query, [dataset])
