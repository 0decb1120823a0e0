"""Analyses on cached image features. Start with `workbench.open("workspace")`."""

from workbench.errors import WorkbenchError
from workbench.workspace import Features, Workspace, open

__all__ = ["Features", "WorkbenchError", "Workspace", "open"]
