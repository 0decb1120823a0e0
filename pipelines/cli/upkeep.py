"""Commands that look after the workspace."""

import os
import sys
from typing import Annotated

import typer

import workbench
from pipelines.cli import output
from pipelines.cli.options import WorkspaceOption
from workbench import WorkbenchError, removal, replica
from workbench.errors import examples
from workbench.store import Store
from workbench.workspace import locate

app = typer.Typer()


@app.command()
def sync(workspace: WorkspaceOption = None) -> None:
    """Bring workbench.duckdb up to date, and rebuild it if it is damaged."""
    ws = workbench.open(workspace)
    if obstacle := replica.sync(ws.store, verify=True):
        raise WorkbenchError(f"{ws.store.replica} can't be updated: {obstacle}. Run this again once it is free.")
    output.say(f"{output.short(ws.store.replica)} is up to date.")


@app.command()
def shell(workspace: WorkspaceOption = None) -> None:
    """Open workbench.duckdb in DuckDB's shell."""
    ws = workbench.open(workspace)
    if ws.store.writable:
        ws.sync()
    access = [] if os.access(ws.store.replica, os.W_OK) else ["-readonly"]
    program = output.program("duckdb")
    os.execvp(program, [program, *access, str(ws.store.replica)])


@app.command()
def restore(workspace: WorkspaceOption = None) -> None:
    """Rebuild a damaged or lost record from workbench.duckdb."""
    replica.restore(Store(locate(workspace)))
    [count] = workbench.open(workspace).sql("SELECT count(*) FROM runs").row(0)
    output.say(f"The record is restored, with {count:,} runs, as workbench.duckdb held them.")


@app.command()
def rm(
    kind: Annotated[str, typer.Argument(help="run, dataset or encoder.")],
    names: Annotated[list[str], typer.Argument(help="Their names.")],
    yes: Annotated[bool, typer.Option("--yes", help="Don't ask.")] = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Remove runs, data sets or encoders, with what depends on them."""
    from pipelines.networks import checkpoints

    ws = workbench.open(workspace)
    with ws.store.read() as reader:
        doomed = removal.plan(reader, kind, names)
    output.say(
        f"This removes {len(doomed.runs):,} run{'s' * (len(doomed.runs) != 1)}"
        + (f": {examples(doomed.runs, 10)}." if doomed.runs else ".")
    )
    if kind == "dataset":
        output.say(f"It forgets {doomed.images:,} images. Their files and their cached vectors stay.")
    if kind == "encoder":
        output.say(f"It removes {doomed.vectors:,} cached vectors.")
    if not yes:
        print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise WorkbenchError("Nothing was removed. Answer y, or pass --yes.")
    removal.remove(ws.store, doomed)
    checkpoints.remove_stale(ws.store)
    ws.sync()
    output.say("Removed.")
