"""Printing a result. All that reaches the terminal passes through here, and stays text."""

from pathlib import Path
from typing import Annotated

import typer

from mcp_setpoint.errors import SetpointError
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


def write_report(file: Path, content: bytes) -> None:
    """The error of a write that fails after the file was opened, as on a full disk, does not name the file."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    except OSError as error:
        cause = error.strerror
        if error.filename not in (None, str(file)):
            cause = f"{cause} ({error.filename})"
        remedy = "Check the path, its permissions and the free space."
        raise SetpointError(f"{file} cannot be written: {cause}.", remedy) from error
