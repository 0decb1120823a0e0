"""The `workbench` command: a thin skin on the methods of `Workspace`."""

import os
import sys

import typer

from workbench import hints
from workbench.cli import auditing, correcting, dashboard, datasets, drift, inference, learning, reports, slices, upkeep
from workbench.cli.options import WorkspaceOption
from workbench.errors import WorkbenchError
from workbench.notes import log

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None, name="workbench"
)
for commands in (datasets, learning, correcting, reports, slices, auditing, inference, drift, dashboard, upkeep):
    app.add_typer(commands.app)


@app.callback()
def before_any_command(workspace: WorkspaceOption = None) -> None:
    """Embed images once, then answer every question about a classifier in SQL."""
    if workspace:
        os.environ["WORKBENCH_WORKSPACE"] = str(workspace)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's mistake ends in one message and status 1."""
    if arguments is None and sys.getfilesystemencoding() == "ascii":  # names in the C locale would be stray bytes
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    log.propagate = False
    try:
        with hints.for_command_line():
            app(arguments, prog_name="workbench")
    except (WorkbenchError, OSError) as error:
        log.error(f"Error: {error}")
        sys.exit(1)
    except MemoryError:
        log.error("Error: There is not enough memory for this. Ask for fewer images or rows.")
        sys.exit(1)
    except SystemExit as end:
        if end.code == 130:  # Typer's answer to Ctrl-C
            log.error("Stopped. What was finished is stored, and the same command resumes.")
        raise
