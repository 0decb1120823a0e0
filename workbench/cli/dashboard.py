"""The command that starts the dashboard."""

import logging
import os
import socket
import sys
from pathlib import Path
from typing import Annotated

import typer

from workbench.cli.options import WorkspaceOption
from workbench.errors import WorkbenchError
from workbench.store import locate

APP = Path(__file__).parents[1] / "dashboards" / "app.py"
LOOPBACK = ("127.0.0.1", "localhost")
EVERY_INTERFACE = "0.0.0.0"

log = logging.getLogger("workbench")
app = typer.Typer()


@app.command()
def dashboard(
    port: Annotated[
        int | None, typer.Option(min=1, max=65_535, help="The port.  [default: 8501, or the next free one]")
    ] = None,
    host: Annotated[
        str,
        typer.Option(help="The address to listen on. Whoever reaches it can read and add results: there is no login."),
    ] = LOOPBACK[0],
    workspace: WorkspaceOption = None,
) -> None:
    """Open the dashboard in a browser."""
    try:
        socket.create_server((host, port or 0)).close()
    except OSError as error:
        raise WorkbenchError(
            f"Can't listen on {host}{f':{port}' if port else ''}: {error.strerror}. Choose another --port or --host."
        ) from error
    flags = [f"--server.address={host}", *([f"--server.port={port}"] if port else [])]
    if host not in LOOPBACK:
        log.warning(f"The dashboard is open to everyone who can reach {host}. It has no login.")
    # On every interface, the names that people will reach this machine by are unknown.
    flags += [f"--server.allowedHosts={name}" for name in (["*"] if host == EVERY_INTERFACE else {host, *LOOPBACK})]
    # A set address keeps Streamlit from asking an outside service for the public one.
    flags.append(f"--browser.serverAddress={'localhost' if host == EVERY_INTERFACE else host}")
    os.environ["WORKBENCH_WORKSPACE"] = str(locate(workspace))
    # Streamlit takes this process's place, so whatever stops the command stops the server, even a kill.
    os.execv(sys.executable, [sys.executable, "-P", "-m", "streamlit", "run", str(APP), *flags])
