"""The two routes that a team server offers to hooks. Neither grants anything: one reads, and one uses up."""

from collections.abc import Awaitable, Callable

from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from mcp_setpoint.clients.team_terms import POLICY_PATH, SPEND_PATH, Refusal, Spending
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.server.backend import Backend


def hook_routes(backend: Backend) -> list[Route]:
    """They check no token themselves, and belong behind the same checks as /mcp."""
    from mcp_setpoint.guards.team import policy_for_hooks, spend_for_hook

    async def policy(_: Request) -> BaseModel:
        return await policy_for_hooks(await backend.ledger(), backend.places.home, backend.agent())

    async def spend(request: Request) -> BaseModel:
        spending = Spending.model_validate_json(await request.body())
        return await spend_for_hook(await backend.ledger(), backend.places.home, backend.filer(), spending)

    return [_route("GET", POLICY_PATH, policy), _route("POST", SPEND_PATH, spend)]


def _route(method: str, path: str, answer: Callable[[Request], Awaitable[BaseModel]]) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            body = await answer(request)
        except ValidationError as error:
            remedy = 'Send JSON like {"needs": {"publish": {"command": "npm publish"}}, "call": "an id"}.'
            return _response(400, Refusal(problem=f"Bad request: {error.errors()[0]['msg']}.", remedy=remedy))
        except SetpointError as error:
            return _response(409, Refusal(problem=error.problem, remedy=error.remedy))
        return _response(200, body)

    return Route(path, endpoint, methods=[method])


def _response(status: int, body: BaseModel) -> Response:
    return JSONResponse(body.model_dump(mode="json"), status, {"Cache-Control": "no-store"})
