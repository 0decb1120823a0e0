"""Looking after the workspace."""

from collections.abc import Sequence

from workbench.api.base import Base
from workbench.api.results import Run
from workbench.store import recovery
from workbench.store.removal import Removal


class UpkeepMethods(Base):
    def sync(self, *, verify: bool = False) -> bool:
        """Bring workbench.duckdb up to date. If it is held, say by whom and return False.

        Jobs do this by themselves. `verify` also reads every block, to undo edits and to rebuild it if it is damaged.
        """
        return self.store.sync(verify=verify)

    def restore(self) -> int:
        """Rebuild a damaged or lost record from workbench.duckdb.

        Returns the number of runs that it has.
        """
        recovery.restore(self.store)
        return len(self.sql("SELECT run_id FROM runs"))

    def rm(self, kind: str, names: Run | str | Sequence[Run | str], *, yes: bool = False) -> Removal:
        """Remove runs, data sets or encoders, with what depends on them.

        `kind` is run, dataset or encoder. Without `yes`, this says what will go and asks.
        """
        from workbench.pipelines.remove import remove

        several = [names] if isinstance(names, Run | str) else names
        with self.store.job():
            return remove(self.store, kind, [str(name) for name in several], yes=yes)
