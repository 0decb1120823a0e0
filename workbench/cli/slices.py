"""The command slices."""

import typer

app = typer.Typer()
