"""Why each weak class of a run is weak, how sure that is, and what to do next."""

from workbench.store import Reader, Store, runs, schema
from workbench.store.runs import StoredRun

VERSION = 3  # of the method. Raise it when results change, so that old diagnoses are made again


def diagnose(store: Store, name: str) -> bool:
    """Fill `class_diagnoses`, `diagnosis_details` and `learning_curves` for a run. Returns False if that was done.

    The evidence is the cross-validated predictions of all images, or else those of validation. A run that has neither
    is described from its test predictions, which is marked, and nothing is tuned on them.
    """
    if not store.writable:  # what is stored stays, even by an earlier method
        return False
    with store.read() as reader:
        run = runs.get(reader, name)
        split = _split(reader, run)
        if split == "test" and not run.test_images_hash:  # nothing has a label
            return False
        stored = reader.row(
            """SELECT split, version FROM class_diagnoses JOIN diagnosis_details USING (run_id)
               WHERE run_id = ? LIMIT 1""",
            [run.run_id],
        )
        if stored == {"split": split, "version": VERSION}:
            return False
        from workbench.analysis.diagnosis import examination  # SciPy takes longer to load than a report to print

        case = examination.gather(reader, run, split)
    rows, curves = examination.examine(case)
    rows = rows.with_columns(version=VERSION)
    with store.write() as transaction:
        # Another command may have renamed or removed the run meanwhile.
        for current in transaction.column("SELECT run FROM runs WHERE run_id = ?", [run.run_id]):
            for table, frame in (("class_diagnoses", rows), ("diagnosis_details", rows), ("learning_curves", curves)):
                own = [column for column in frame.columns if column in schema.tables()[table].columns]
                transaction.replace(table, frame.select(own), run=current, run_id=run.run_id)
    return True


def _split(reader: Reader, run: StoredRun) -> str:
    if runs.is_cross_validated(reader, run):
        return "all"
    return "validation" if runs.has_validation(reader, run) else "test"
