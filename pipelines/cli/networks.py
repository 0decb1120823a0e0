"""Commands that train networks and run studies."""

import typer

app = typer.Typer()
