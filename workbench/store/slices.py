"""Weak slices in the record, and the keys that images can be sliced by."""

from workbench import hints
from workbench.errors import unknown
from workbench.store.transactions import Reader, Transaction


def keys(reader: Reader, dataset: str) -> list[str]:
    """The metadata columns, and then the properties, for which any image has a value."""
    return reader.column(
        "SELECT key FROM image_values WHERE dataset = ? GROUP BY key ORDER BY min(source), key", [dataset]
    )


def require_key(reader: Reader, dataset: str, key: str) -> None:
    if key not in (known := keys(reader, dataset)):
        raise unknown("key", key, known, f"{hints.call('add', dataset, metadata='FILE')} adds columns.")


def outdate(transaction: Transaction, dataset: str) -> None:
    """Drop the slices of a data set's runs. Their searches stay, marked as due."""
    where = "run_id IN (SELECT run_id FROM runs WHERE dataset = ?)"
    transaction.update("slice_searches", "inputs", None, where, [dataset])
    for table in ("found_slices", "slice_images"):
        transaction.delete(table, where, [dataset])
