"""Which encoder a job means, in a workspace that may also hold the user's own vectors."""

from collections.abc import Sequence

from workbench import defaults, hints
from workbench.errors import WorkbenchError
from workbench.features import encoders
from workbench.features.encoders import Encoder
from workbench.ingest import remembered
from workbench.store import Store


def named(store: Store, name: str, *, exact: bool = False) -> Encoder:
    if not isinstance(name, str):
        raise WorkbenchError(f"{hints.option('encoder')} takes one name here, not {name!r}.")
    if name not in encoders.BUILT_IN and store.exists():
        with store.read() as reader:
            if name in reader.column("SELECT encoder FROM encoders WHERE architecture = ?", [encoders.OWN]):
                return encoders.own(name)
    return encoders.resolve(name, exact=exact)


def several(
    store: Store,
    dataset: str,
    names: Sequence[str] | None,
    usual: Sequence[str] = (defaults.ENCODER,),
    *,
    exact: bool = False,
) -> list[Encoder]:
    """Without names: the vectors that the data set came as, or else the usual encoders."""
    if names is None:
        with store.read() as reader:
            own = remembered.load(reader, dataset).vectors
        names = [own] if own else usual
    return [named(store, name, exact=exact) for name in names]


def one(store: Store, dataset: str, name: str | None) -> Encoder:
    return several(store, dataset, None if name is None else [name])[0]
