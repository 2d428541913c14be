import contextlib
from typing import Annotated

import typer

from mcp_setpoint.cli.output import AsJson, say, show
from mcp_setpoint.cli.passphrase import FromStdin, ask_user
from mcp_setpoint.evals.acceptance import is_quoted
from mcp_setpoint.evals.hiding import hide
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.ledger.store import UnavailableError
from mcp_setpoint.places import Places
from mcp_setpoint.site import Site

_QUOTED = (
    "note: a change to this eval was once accepted, and the audit trail may keep that diff for good. "
    "An agent can read it with `audit export`, so consider giving the eval other inputs."
)


async def command(
    places: Places,
    name: Annotated[str, typer.Argument(metavar="EVAL", help="An eval that git has never held.")],
    from_stdin: FromStdin = False,
    as_json: AsJson = False,
) -> None:
    """Move an eval into the home, where it still runs and the agent cannot read it."""
    with Site(places.home, places.workspace) as site:
        await ask_user(site, "Hide it?", from_stdin)
        survey = Survey(site)
        moved = hide(survey, name)
        [path] = [each.path for each in survey.hidden_store.evals() if str(each.files) == moved.place]
    with contextlib.suppress(UnavailableError):
        async with open_ledger(places.home) as ledger:
            if await is_quoted(ledger, path):
                say(_QUOTED, err=True)
    show(moved, as_json)
