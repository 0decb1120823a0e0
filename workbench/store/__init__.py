"""The workspace on disk: the record, its replica, and the rows of data sets, vectors and runs in them."""

from workbench.store.folder import locate
from workbench.store.record import Store
from workbench.store.transactions import Reader, Transaction

__all__ = ["Reader", "Store", "Transaction", "locate"]
