"""When other jobs search for weak slices and shortcuts. Where nothing is due, that costs one query and no import."""

from workbench.analysis.slices import SliceReport
from workbench.store import Store, slices

QUICK = 10_000  # predictions, at most, that are searched unasked


def prepare(store: Store, name: str) -> None:
    """Search the main job's run, and leave the words for regions ready, so that no later search loads a text tower."""
    from workbench.pipelines.slicing import finding, naming, shortcuts

    report = SliceReport(name, store.sql)
    refresh(store, report.dataset)
    if report.size:
        finding.find(store, name)
        shortcuts.find(store, name)
        if store.writable and (encoder := finding.scope_of(store, name, {}).encoder):
            naming.embedded(store, encoder)


def find_if_quick(store: Store, name: str) -> None:
    """Search a run that hasn't been, unless that means decoding images, loading a model or storing nothing."""
    report = SliceReport(name, store.sql)
    if not store.writable or report.searched or not 0 < report.size <= QUICK:
        return
    from workbench.pipelines.slicing import finding, shortcuts

    if finding.find_from_cache(store, name):
        shortcuts.find(store, name)


def refresh(store: Store, dataset: str) -> None:
    """Repeat the searches that a change of metadata has outdated."""
    with store.read() as reader:
        due = slices.outdated(reader, dataset)
    for name in due:
        from workbench.pipelines.slicing import finding, shortcuts

        finding.find(store, name)
        shortcuts.find(store, name)
