"""The command that starts the dashboard."""

import typer

app = typer.Typer()
