from typing import Annotated

import typer

from mcp_setpoint.autonomy.grading import read_due_sensors
from mcp_setpoint.autonomy.oversight import awaiting_review, review
from mcp_setpoint.autonomy.status import find_prediction
from mcp_setpoint.autonomy.views.inbox import review_view, reviewed_view
from mcp_setpoint.cli.output import AsJson, say, show
from mcp_setpoint.cli.passphrase import FromStdin, ask_owner
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.places import Places
from mcp_setpoint.rules.autonomy.seen import (
    digests,
    of_prediction,
)


async def command(
    places: Places,
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID...]", help="Only these grades.")] = None,
    confirm: Annotated[bool, typer.Option("--confirm", help="Confirm them; with --dispute, all the others.")] = False,
    dispute: Annotated[bool, typer.Option("--dispute", help="Send them back to be graded again.")] = False,
    note: Annotated[str | None, typer.Option(help="Why you dispute. The agent reads it.")] = None,
    from_stdin: FromStdin = False,
    as_json: AsJson = False,
) -> None:
    """Show the grades that rest on the agent's word, and those that confirmed themselves. Confirm or dispute them."""
    if dispute != bool(note) or (ids and not (confirm or dispute)) or (confirm and dispute and not ids):
        raise SetpointError("Those options do not go together.", "Give --confirm, or --dispute [ID...] --note WHY.")
    async with open_ledger(places.home) as ledger:
        await read_due_sensors(ledger, places.home)
        awaiting = await awaiting_review(ledger)
        waiting = review_view(awaiting)
        if not (confirm or dispute):
            return show(waiting, as_json)
        shown = [view.id for view in waiting.grades]
        if shown and not from_stdin and (not ids or (confirm and dispute)):
            say(waiting.listing(), err=True)
        if dispute:
            confirmed = shown if confirm else []
            disputed = ids or shown
        else:
            confirmed = ids or shown
            disputed = []
        named = [await find_prediction(ledger, id) for id in ids or ()]
        seen = digests(fact for graded in (*awaiting.grades, *named) for fact in of_prediction(graded))
        owner = await ask_owner(ledger, from_stdin)
        decided = await review(ledger, places.home, owner, confirmed, disputed, note, seen)
    show(reviewed_view(decided), as_json)
    if not ids and waiting.total > len(shown):
        say(f"{waiting.total - len(shown)} more await review: run it again.", err=True)
    return None
