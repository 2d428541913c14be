"""Whom a bearer token names. The ledger is asked on every request, so that revoking one takes effect at once."""

import logging
import math
import time
from collections.abc import Awaitable, Callable

from starlette.exceptions import HTTPException

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.owner.tokens import Token, agent_for, hash_of, read_token, token_hashes
from mcp_setpoint.server.limits import FAILED_AUTHENTICATIONS_PER_MINUTE, Allowance

_ASK = "The owner makes one with `mcp-setpoint token add NAME`; send it as `Authorization: Bearer TOKEN`."
_LEDGER_DOWN = (
    "The ledger's database cannot be used, so the token cannot be checked and nothing was done. "
    "Try again shortly; the server's log says why."
)


class Bearers:
    def __init__(self, ledger: Callable[[], Awaitable[Ledger]], clock: Callable[[], float] = time.monotonic) -> None:
        self._ledger, self._clock = ledger, clock
        self._failures = Allowance(FAILED_AUTHENTICATIONS_PER_MINUTE, clock)
        self._listed: set[str] = set()
        self._listed_at = -math.inf
        self._last_fault = ""
        self._by_agent: dict[str, Token] = {}

    async def token(self, authorization: str) -> Token:
        scheme, _, token = authorization.partition(" ")
        try:
            found = await self._check(token.strip() if scheme.lower() == "bearer" else "")
        except (SetpointError, OSError) as error:  # its words may name the database, and this caller is a stranger
            if self._last_fault != str(error):
                logging.getLogger(__name__).warning("Tokens cannot be checked: %s", error)
            self._last_fault, self._listed_at = str(error), -math.inf
            raise HTTPException(503, _LEDGER_DOWN, {"Retry-After": "5"}) from error
        self._last_fault = ""
        return found

    async def _check(self, token: str) -> Token:
        wait = self._failures.wait()
        worth_asking = token and (not wait or await self._is_listed(token))
        if worth_asking and (found := await self._find(token)):
            return found
        problem = "The token is unknown or revoked." if token else "The request has no token."
        if wait:
            flood = f"Over {FAILED_AUTHENTICATIONS_PER_MINUTE} requests have failed to authenticate in a minute."
            raise HTTPException(429, f"{problem} {flood} {_ASK}", {"Retry-After": str(wait)})
        self._failures.spend()
        raise HTTPException(401, f"{problem} {_ASK}", {"WWW-Authenticate": 'Bearer realm="mcp-setpoint"'})

    async def _find(self, token: str) -> Token | None:
        """A token's access never changes, so that is read only once."""
        ledger, hashed = await self._ledger(), hash_of(token)
        if (agent := await agent_for(ledger, token)) is None:
            return None
        known = self._by_agent.get(agent)
        if known and known.hash == hashed:
            return known
        if found := await read_token(ledger, agent, hashed):
            self._by_agent[agent] = found
        return found

    async def _is_listed(self, token: str) -> bool:
        """A flood of wrong tokens costs one query a second, and shuts out no right one."""
        if self._clock() - self._listed_at >= 1:
            self._listed_at = self._clock()
            self._listed = await token_hashes(await self._ledger())
        return hash_of(token) in self._listed
