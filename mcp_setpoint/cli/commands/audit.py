"""Check the ledger, or export its events."""

from typing import Annotated, Literal

import typer

from mcp_setpoint.cli.output import AsJson, say, show
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.owner.audit import CSV_HEADER, all_events, audit_view, csv_rows, json_lines, verify_ledger
from mcp_setpoint.places import Places


async def verify(
    places: Places,
    expect: Annotated[
        str | None, typer.Option(metavar="HASH", help="An earlier head that must be in the chain.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Recompute the chain of events, and check the ledger's state against it."""
    async with open_ledger(_with_ledger(places.home)) as ledger:
        view = audit_view(await verify_ledger(ledger, expect))
    show(view, as_json, good=view.valid)


async def export(
    places: Places,
    form: Annotated[Literal["jsonl", "csv"], typer.Option("--format", case_sensitive=False)] = "jsonl",
    after: Annotated[int | None, typer.Option(min=0, max=2**62, metavar="SEQ", help="Only later events.")] = None,
) -> None:
    """Print the events, oldest first, with all that their hashes cover."""
    async with open_ledger(_with_ledger(places.home)) as ledger:
        if form == "csv":
            say(CSV_HEADER)
        async for page in all_events(ledger, after):
            if page:
                say(csv_rows(page) if form == "csv" else json_lines(page))


def _with_ledger(home: Home) -> Home:
    """Opening a mistyped home would make an empty ledger, which would pass for sound."""
    if not home.has_ledger():
        raise SetpointError(f"{home.root} has no ledger.", "Check --home, or begin with `mcp-setpoint init`.")
    return home


SUBCOMMANDS = {"verify": verify, "export": export}
