"""Embed images once, then answer every question about a classifier. Start with `workbench.open("workspace")`."""

from workbench import notes
from workbench.api.drift import Drift
from workbench.api.results import Audit, Comparison, Features, Images, Run
from workbench.api.slices import Slices
from workbench.api.workspace import Workspace, open
from workbench.errors import WorkbenchError

__all__ = ["Audit", "Comparison", "Drift", "Features", "Images", "Run", "Slices", "WorkbenchError", "Workspace", "open"]

notes.show()
