"""Whose vectors an audit uses when it is given no encoder."""

from contextlib import suppress

from workbench.errors import WorkbenchError
from workbench.features import encoders
from workbench.features.encoders import Encoder
from workbench.pipelines.embedding import choice
from workbench.store import Store

# Of the images that the most complete encoder has. The audit embeds the few that were added since.
NEARLY_ALL = 0.9


def of(store: Store, dataset: str) -> Encoder:
    """The vectors that are there, joined. An encoder that the last audit was given stays until other vectors arrive."""
    default = joined(store, dataset)
    last = store.sql(
        "SELECT encoder FROM audit_details WHERE dataset = ? AND default_encoder = ?", [dataset, default.name]
    )
    with suppress(WorkbenchError):  # its weights may be gone
        return choice.named(store, last.item()) if len(last) else default
    return default


def joined(store: Store, dataset: str) -> Encoder:
    """The encoders worth joining, among those with vectors for nearly all images that have any."""
    counts = store.sql(
        """SELECT e.encoder, count(*) / (SELECT count(*) FROM images WHERE dataset = $1) AS share
           FROM embeddings AS e JOIN images AS i USING (image_hash)
           WHERE i.dataset = $1 AND NOT e.mirrored GROUP BY e.encoder ORDER BY e.encoder""",
        [dataset],
    )
    shares: dict[Encoder, float] = {}
    for name, share in counts.iter_rows():
        with suppress(WorkbenchError):
            encoder = choice.named(store, name)
            if share == 1 or not encoder.is_own:  # we can't complete a user's own vectors
                shares[encoder] = share
    there = [encoder for encoder, share in shares.items() if share >= NEARLY_ALL * max(shares.values())]
    return encoders.joined(choice.worth_joining(there)) if there else choice.one(store, dataset, None)
