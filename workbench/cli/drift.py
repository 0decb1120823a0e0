"""The command drift."""

import typer

app = typer.Typer()
