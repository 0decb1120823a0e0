"""The job that turns a file of another model's predictions into a run."""

from dataclasses import replace
from pathlib import Path

from workbench import Workspace, diagnosis, imports, prediction_files, runs, tables
from workbench.prediction_files import Kind, Layout

OWN = "dataset"  # as --train-counts or --classes: the data set's own


def import_file(
    workspace: Workspace,
    dataset: str,
    path: Path,
    naming: runs.Naming,
    *,
    train_counts: str | None = None,
    classes: str | None = None,
    in_order: bool = False,
    scores: Kind | None = None,
    out_of_fold: bool = False,
) -> str:
    """Store and diagnose the predictions in a file, or refuse them whole. The arguments are those of the command."""
    target = imports.Target.of(workspace.store, dataset)
    known, ids = target.dataset.classes, target.test["image_id"].to_list() if in_order else None
    counts: imports.TrainCounts = train_counts
    if train_counts not in (None, OWN):
        counts = tables.read_numbers_by_class(Path(str(train_counts)), known, whole=True)
    given = prediction_files.read(path, known, Layout(ids, _order(classes, known), scores))
    name = imports.save(workspace.store, target, replace(given, out_of_fold=out_of_fold), naming, counts)
    diagnosis.diagnose(workspace.store, name)
    workspace.sync()
    return name


def _order(text: str | None, known: list[str]) -> list[str] | None:
    """The classes that --classes names: the data set's, those in a file with one a line, or a list with commas."""
    if text is None or text == OWN:
        return None if text is None else known
    in_file = "," not in text or (len(text) < 256 and Path(text).is_file())
    names = tables.read_text(Path(text)).splitlines() if in_file else text.split(",")
    return [name.strip() for name in names if name.strip()]
