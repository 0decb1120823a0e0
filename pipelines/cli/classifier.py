"""Commands that take a classifier out of the workspace."""

import typer

app = typer.Typer()
