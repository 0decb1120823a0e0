"""A workspace, with a method for each job. The command line and the dashboard call these.

A method imports its job when it runs, so that nothing loads torch or the image decoders before it needs them.
"""

from workbench.api.auditing import AuditMethods
from workbench.api.correcting import CorrectingMethods
from workbench.api.datasets import DatasetMethods
from workbench.api.drift import DriftMethods
from workbench.api.inference import InferenceMethods
from workbench.api.learning import LearningMethods
from workbench.api.reports import ReportMethods
from workbench.api.results import PathLike
from workbench.api.slices import SliceMethods
from workbench.api.upkeep import UpkeepMethods


class Workspace(
    DatasetMethods,
    LearningMethods,
    CorrectingMethods,
    ReportMethods,
    SliceMethods,
    AuditMethods,
    InferenceMethods,
    DriftMethods,
    UpkeepMethods,
):
    """A folder of results. It holds no connection between calls, so it never gets in another job's way."""


def open(path: PathLike | None = None, *, create: bool = False) -> Workspace:
    """Open the workspace at `path`, else at WORKBENCH_WORKSPACE, else at ./workspace."""
    workspace = Workspace(path)
    if create:
        workspace.store.create()
    with workspace.store.read():
        return workspace
