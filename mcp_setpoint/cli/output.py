"""Printing a result. All that reaches the terminal passes through here, and stays text."""

from typing import Annotated

import typer

from mcp_setpoint.text import inert
from mcp_setpoint.view import View, to_json

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def say(text: str, *, err: bool = False) -> None:
    typer.echo(inert(text), err=err)


def show(view: View, as_json: bool, *, good: bool = True) -> None:
    """Print the view; a negative answer then exits 1."""
    say(to_json(view) if as_json else view.text())
    if not good:
        raise typer.Exit(1)
