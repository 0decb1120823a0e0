"""Commands that audit a data set."""

import typer

app = typer.Typer()
