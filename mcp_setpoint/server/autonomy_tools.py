"""The autonomy loop's tools. No owner act is among them. Each imports its use case when first called."""

from typing import Annotated, Any

import anyio
from mcp.server.mcpserver import Context
from mcp.types import CallToolResult
from pydantic import StrictFloat

from mcp_setpoint.autonomy.views.prediction import (
    PAGE,
    PredictionsView,
    PredictionView,
    fitted_page,
    fitted_prediction,
    fitted_taken,
)
from mcp_setpoint.autonomy.views.status import StatusView, fitted_status
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.rules.autonomy.request import Filing
from mcp_setpoint.server.backend import Backend
from mcp_setpoint.server.call import WaitSeconds
from mcp_setpoint.server.tools import ACTS, READS, RECORDS, StrictServer, reply

FILE_PREDICTION = (
    "Ask before you act outside the code: predict the action's observable outcome, with a probability from 0 to 1. "
    "Act only once it is cleared. With no action_type it is a plain forecast. "
    "due: 90s, 12h or 7d after the action, or an ISO 8601 time; a policy's `after` replaces it. "
    "check: {sensor, op, value, partial?} or {sensor: 'evals', suite}. "
    "get_autonomy_status lists types and sensors."
)
TAKE_ACTION = (
    "Use a cleared prediction, once. If its type has an actuator, the server acts and returns the output. "
    "Otherwise next tells you to go ahead. wait_seconds: if it is pending, wait for the owner's decision first."
)
GRADE_PREDICTION = (
    "Grade your own prediction as hit, partial or miss, with evidence that the owner can check. "
    "Report a miss at any time, even of one that a sensor grades. Better only once it is due, if it has no check."
)
LIST_PREDICTIONS = (
    "Predictions, newest first, with the owner's decisions and notes. id: one in full. "
    "state: such as pending or cleared. due_only: those that need a grade."
)
GET_AUTONOMY_STATUS = (
    "The action types you can ask for: each one's arguments, track record, daily cap, "
    "and what it lacks for promotion. Also the sensors. agent: only that agent's record."
)


_PROGRESS_SECONDS = 2.0


class _Progress:
    """Some clients drop a call that sends no progress, and it must rise with every notice."""

    def __init__(self, context: Context, total: float) -> None:
        self._context, self._total = context, total
        self._began = anyio.current_time()
        self._next = 0.0

    async def tell(self) -> None:
        waited = anyio.current_time() - self._began
        if waited >= self._next:
            self._next = waited + _PROGRESS_SECONDS
            await self._context.report_progress(round(waited, 1), self._total, "Waiting for the owner's decision")


def add_autonomy_tools(server: StrictServer, backend: Backend) -> None:
    @server.tool(description=FILE_PREDICTION, annotations=RECORDS)
    async def file_prediction(
        outcome: str,
        due: str,
        probability: StrictFloat,
        action_type: str | None = None,
        arguments: dict[str, Any] | None = None,
        check: dict[str, Any] | None = None,
    ) -> Annotated[CallToolResult, PredictionView]:
        from mcp_setpoint.autonomy.filing import file_prediction, read_check

        filing = Filing(outcome, due, probability, action_type, arguments or {}, read_check(check))
        prediction = await file_prediction(await backend.current(), backend.places.home, backend.filer(), filing)
        return reply(fitted_prediction(prediction))

    @server.tool(description=TAKE_ACTION, annotations=ACTS)
    async def take_action(
        context: Context, id: str, wait_seconds: WaitSeconds = 0
    ) -> Annotated[CallToolResult, PredictionView]:
        from mcp_setpoint.autonomy.clearances import take_action
        from mcp_setpoint.autonomy.status import require_visible
        from mcp_setpoint.autonomy.waiting import Wait

        until = anyio.current_time() + wait_seconds
        progress = _Progress(context, wait_seconds)
        ledger = await backend.current()
        home = backend.places.home
        await require_visible(ledger, id, backend.sees_only())
        if not wait_seconds:
            return reply(fitted_taken(await take_action(ledger, home, backend.filer(), id)))
        waiting = await backend.waiting()
        wait = Wait(backend.filer(), backend.token(), until, progress.tell)
        return reply(fitted_taken(await waiting.take_when_decided(id, wait)))

    @server.tool(description=GRADE_PREDICTION, annotations=RECORDS)
    async def grade_prediction(id: str, grade: str, evidence: str) -> Annotated[CallToolResult, PredictionView]:
        from mcp_setpoint.autonomy.grading import grade_prediction
        from mcp_setpoint.autonomy.status import require_visible

        ledger = await backend.current()
        home = backend.places.home
        await require_visible(ledger, id, backend.sees_only())
        return reply(fitted_prediction(await grade_prediction(ledger, home, backend.agent(), id, grade, evidence)))

    @server.tool(description=LIST_PREDICTIONS, annotations=READS)
    async def list_predictions(
        id: str | None = None,
        state: str | None = None,
        action_type: str | None = None,
        due_only: bool = False,
        cursor: str | None = None,
    ) -> Annotated[CallToolResult, PredictionsView]:
        from mcp_setpoint.autonomy.status import find_prediction, list_predictions

        ledger = await backend.current()
        home = backend.places.home
        agent = backend.sees_only()
        if id:
            return reply(fitted_page([await find_prediction(ledger, id, agent)]))
        found = await list_predictions(
            ledger,
            home,
            limit=PAGE + 1,
            state=state,
            action_type=action_type,
            due_only=due_only,
            cursor=cursor,
            agent=agent,
        )
        return reply(fitted_page(found))

    @server.tool(description=GET_AUTONOMY_STATUS, annotations=READS)
    async def get_autonomy_status(
        action_type: str | None = None, agent: str | None = None
    ) -> Annotated[CallToolResult, StatusView]:
        from mcp_setpoint.autonomy.status import read_own_status, read_status

        ledger = await backend.current()
        home = backend.places.home
        own = backend.sees_only()
        if own is None:
            return reply(fitted_status(await read_status(ledger, home, action_type, agent)))
        if agent and agent != own:
            remedy = "Leave out agent, or ask the owner for a token made with `--access all`."
            raise SetpointError(f"This token sees only the record of {own}.", remedy)
        return reply(fitted_status(await read_own_status(ledger, home, own, action_type)))
