"""Bearer tokens for agents that connect over HTTP."""

from typing import Annotated

import typer

from mcp_setpoint.cli.output import AsJson, say, show
from mcp_setpoint.cli.passphrase import FromStdin, ask_owner
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.owner.tokens import Access, ListedToken, TokensView, TokenView, add_token, list_tokens, revoke_token
from mcp_setpoint.places import Places

Name = Annotated[str, typer.Argument(metavar="NAME", help="The agent that the token names.")]
_ACCESS = "own: it sees its own predictions. all: every agent's. metrics: it opens only /metrics."


async def add(
    places: Places,
    name: Name,
    access: Annotated[Access, typer.Option(help=_ACCESS, case_sensitive=False)] = Access.OWN,
    from_stdin: FromStdin = False,
    as_json: AsJson = False,
) -> None:
    """Make a token and print it, once."""
    async with open_ledger(places.home) as ledger:
        token = await add_token(ledger, await ask_owner(ledger, from_stdin), name, access)
    say(f"The bearer token of {name}. Only its hash is kept, so copy it now.", err=True)
    show(TokenView(name, token), as_json)


async def revoke(places: Places, name: Name, from_stdin: FromStdin = False, as_json: AsJson = False) -> None:
    """End a token at once."""
    async with open_ledger(places.home) as ledger:
        await revoke_token(ledger, await ask_owner(ledger, from_stdin), name)
    show(TokenView(name, None), as_json)


async def list_(places: Places, as_json: AsJson = False) -> None:
    """List the agents that have a token, and the access of each."""
    issued = []
    if places.home.has_ledger():
        async with open_ledger(places.home) as ledger:
            issued = await list_tokens(ledger)
    listed = [ListedToken(token.agent, token.at.isoformat(timespec="seconds"), token.access) for token in issued]
    show(TokensView(listed), as_json)


SUBCOMMANDS = {"add": add, "list": list_, "revoke": revoke}
