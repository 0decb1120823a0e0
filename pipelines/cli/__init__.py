"""The `workbench` command: a thin skin on the jobs. Commands import their job when they run, to start fast."""

import logging
import os
import sys

import typer

from pipelines.cli import answers, auditing, classifier, data, inputs, lab, networks, serving, upkeep
from pipelines.cli.options import WorkspaceOption
from pipelines.cli.output import NoteHandler
from workbench import WorkbenchError

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None, name="workbench"
)
for commands in (data, inputs, lab, networks, answers, auditing, classifier, serving, upkeep):
    app.add_typer(commands.app)


@app.callback()
def before_any_command(workspace: WorkspaceOption = None) -> None:
    """Embed images once, then answer every question about a classifier in SQL."""
    if workspace:
        os.environ["WORKBENCH_WORKSPACE"] = str(workspace)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's mistake ends in one message and status 1."""
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    log = logging.getLogger("workbench")
    log.handlers, log.propagate = [NoteHandler()], False
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="workbench")
    except (WorkbenchError, OSError) as error:
        log.error(f"Error: {error}")
        sys.exit(1)
    except SystemExit as end:
        if end.code == 130:  # Typer's answer to Ctrl-C
            log.error("Stopped. What was finished is stored, and the same command resumes.")
        raise
