"""Commands that take in a user's images and predictions."""

from typing import Annotated

import typer

import workbench
from pipelines.cli import output
from pipelines.cli.options import SOURCES, DatasetNameOption, LimitOption, WorkspaceOption

app = typer.Typer()


@app.command()
def add(
    source: Annotated[str, typer.Argument(help=SOURCES)],
    name: DatasetNameOption = None,
    limit: LimitOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Add a source as a data set, or bring it up to date."""
    from features import sources
    from pipelines import add as job

    found = sources.locate(source)
    ws = workbench.open(workspace, create=True)
    output.say(job.summary(ws, job.add(ws, found, name=name, limit=limit)))
    ws.sync()
