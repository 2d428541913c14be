"""Waiting for the owner's decision, and then acting on it. Any process may record that decision, so this polls."""

import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import anyio
from anyio.lowlevel import checkpoint

from mcp_setpoint.autonomy.clearances import take_action
from mcp_setpoint.autonomy.status import find_prediction
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.ledger.predictions import undecided_among
from mcp_setpoint.ledger.store import UnavailableError
from mcp_setpoint.owner.tokens import Token, is_revoked
from mcp_setpoint.rules.autonomy.life import State
from mcp_setpoint.rules.autonomy.prediction import Filer, Prediction

POLL_SECONDS = 0.5
WAITS_PER_AGENT = 200
_NOT_TO_TAKE = (State.PENDING, State.REJECTED, State.EXPIRED, State.VOID)


class Wait(NamedTuple):
    filer: Filer
    token: Token | None
    until: float  # by anyio's clock
    keep_alive: Callable[[], Awaitable[None]]  # called between polls


class Waiting:
    """The calls that wait in this process. One query serves them all, and no transaction is held between polls."""

    def __init__(self, ledger: Ledger, home: Home, is_stopping: Callable[[], bool]) -> None:
        self._ledger, self._home, self._is_stopping = ledger, home, is_stopping
        self._awaited: dict[str, list[str]] = {}  # by agent, an id for each call
        self._undecided: set[str] = set()
        self._polled_at = -math.inf

    async def take_when_decided(self, id: str, wait: Wait) -> Prediction:
        """The owner's answer is a result, as is none in time. Whatever else cannot be taken, take_action refuses."""
        prediction = await find_prediction(self._ledger, id)
        if prediction.filer != wait.filer:
            return await take_action(self._ledger, self._home, wait.filer, id)
        while True:
            if prediction.state is State.PENDING:
                prediction = await self._decision_on(prediction, wait)
                await self._require_token(wait)
            if prediction.state in _NOT_TO_TAKE:
                return prediction
            await checkpoint()  # the ledger's reads are shielded, and a call may have been cancelled during one
            prediction = await take_action(self._ledger, self._home, wait.filer, id)
            if prediction.state is not State.PENDING:  # else its clearance has gone back to the owner
                return prediction

    async def _decision_on(self, pending: Prediction, wait: Wait) -> Prediction:
        """Still pending if the time runs out, or the server stops."""
        with self._counted(wait.filer.agent, pending.id):
            while (left := wait.until - anyio.current_time()) > 0:
                await wait.keep_alive()
                await anyio.sleep(min(left, POLL_SECONDS))
                if self._is_stopping():
                    return pending
                with suppress(UnavailableError):  # it may be back before the time is up
                    if decided := await self._if_decided(pending.id):
                        return decided
        return await find_prediction(self._ledger, pending.id)

    async def _if_decided(self, id: str) -> Prediction | None:
        await self._poll()
        if id in self._undecided:
            return None
        prediction = await find_prediction(self._ledger, id)
        return None if prediction.state is State.PENDING else prediction

    async def _poll(self) -> None:
        if anyio.current_time() - self._polled_at < POLL_SECONDS:
            return
        self._polled_at = anyio.current_time()
        ids = {id for awaited in self._awaited.values() for id in awaited}
        async with self._ledger.glancing() as connection:
            self._undecided = await undecided_among(connection, ids, self._ledger.clock())

    async def _require_token(self, wait: Wait) -> None:
        if wait.token and await is_revoked(self._ledger, wait.token):
            problem = "The token was revoked while this call waited; nothing was done."
            raise SetpointError(problem, "Tell the user: only the owner can make another.")

    @contextmanager
    def _counted(self, agent: str, id: str) -> Iterator[None]:
        awaited = self._awaited.setdefault(agent, [])
        if len(awaited) >= WAITS_PER_AGENT:
            problem = f"{agent} has {WAITS_PER_AGENT} calls waiting already, which is the limit; nothing was done."
            raise SetpointError(problem, "Call again when one has ended. list_predictions shows the owner's answer.")
        awaited.append(id)
        try:
            yield
        finally:
            awaited.remove(id)
