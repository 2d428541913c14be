"""/health, for load balancers. Anyone may ask, so it tells no more than a word or two."""

import asyncio

from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from mcp_setpoint.autonomy.vitals import is_policy_applied
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.server.backend import Backend
from mcp_setpoint.server.capacity import Capacity

PATIENCE_SECONDS = 3.0
_DOWN = {"status": "unavailable", "ledger": "unreachable"}


class Health:
    """Callers share the look that is under way, so that a flood of them takes one connection to the database."""

    def __init__(self, backend: Backend, capacity: Capacity) -> None:
        self._backend, self._capacity = backend, capacity
        self._look: asyncio.Task[dict[str, str]] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._look is None or self._look.done():
            self._look = asyncio.create_task(self._state())
        look = self._look
        await asyncio.wait([look], timeout=PATIENCE_SECONDS)  # a query cannot be cancelled, only left behind
        state = look.result() if look.done() else _DOWN
        if state is not _DOWN and self._capacity.is_full():
            state = state | {"status": "full"}
        status = 200 if state["status"] == "ok" else 503
        await JSONResponse(state, status, {"Cache-Control": "no-store"})(scope, receive, send)

    async def _state(self) -> dict[str, str]:
        try:
            applied = await is_policy_applied(await self._backend.ledger(), self._backend.places.home)
        except (SetpointError, OSError):
            return _DOWN
        return {"status": "ok", "ledger": "reachable", "policy": "applied" if applied else "unapplied"}
