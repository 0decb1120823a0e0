"""Commands that look after the workspace: sync, shell, restore and rm."""

import os

import typer

import workbench
from workbench import Workspace, hints
from workbench.cli import output
from workbench.cli.commands import command
from workbench.cli.options import (
    WorkspaceOption,
    argument,
    switch,
)
from workbench.store.removal import Removal

app = typer.Typer()


@app.command()
def sync(workspace: WorkspaceOption = None) -> None:
    """Bring workbench.duckdb up to date, and rebuild it if it is damaged."""
    ws = Workspace(workspace)
    if not ws.sync(verify=True):
        raise typer.Exit(1)
    output.say(f"{hints.short(ws.store.replica)} is up to date.")


@app.command()
def shell(workspace: WorkspaceOption = None) -> None:
    """Open workbench.duckdb in DuckDB's shell."""
    ws = workbench.open(workspace)
    if ws.store.writable:
        ws.sync()
    access = [] if os.access(ws.store.replica, os.W_OK) else ["-readonly"]
    program = hints.program("duckdb")
    os.execvp(program, [program, *access, str(ws.store.replica)])


@command(app, Workspace.restore)
def restore(ws: Workspace, runs: int) -> None:
    output.say(f"The record is restored, with {runs:,} runs, as workbench.duckdb held them.")


@command(
    app,
    Workspace.rm,
    kind=argument(str, "run, dataset or encoder."),
    names=argument(list[str], "Their names."),
    yes=switch("--yes", "Don't ask."),
)
def rm(ws: Workspace, removed: Removal, *, yes: bool) -> None:
    for line in [*(str(removed).splitlines() if yes else ()), "Removed."]:
        output.say(line)
