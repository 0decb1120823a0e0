"""The job that removes runs, data sets or encoders, once the user has seen what will go."""

import sys
from collections.abc import Sequence
from contextlib import suppress

from workbench import hints, notes
from workbench.errors import WorkbenchError
from workbench.pipelines.networks import checkpoints
from workbench.store import Store, removal
from workbench.store.removal import Removal


def remove(store: Store, kind: str, names: Sequence[str], *, yes: bool) -> Removal:
    with store.read() as reader:
        doomed = removal.plan(reader, kind, names)
    if not (yes or _agrees(doomed)):
        raise WorkbenchError(f"Nothing was removed. Answer y, or pass {hints.option('yes', True)}.")
    removal.remove(store, doomed)
    checkpoints.remove_stale(store)
    return doomed


def _agrees(doomed: Removal) -> bool:
    print(notes.inert(str(doomed)), flush=True)
    print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    with suppress(EOFError, OSError, NotImplementedError):  # there is nobody to ask, as in a notebook run by a script
        return input().strip().lower() in ("y", "yes")
    return False
