"""Requests to a team server. Each is sent once, to that address only, and any failure is a SetpointError."""

import os
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import anyio
import httpx2  # not httpx: the MCP SDK takes only this one's client
from pydantic import BaseModel, ValidationError

from mcp_setpoint.clients import team_terms as terms
from mcp_setpoint.clients.team_address import team_url
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.team import Team
from mcp_setpoint.network.answers import ACCEPT_ENCODING, streamed_body
from mcp_setpoint.network.attempt import Attempt
from mcp_setpoint.network.route import certificates_for, proxy_for

DEADLINE_SECONDS = 10.0  # well within the hook's own
_TRY_LATER = "Try again later. If it lasts, `mcp-setpoint doctor` checks the server."
T = TypeVar("T", bound=BaseModel)


class NothingDoneError(SetpointError):
    """The request never reached a tool."""


class RefusedTokenError(NothingDoneError):
    """The server did nothing, and will do nothing until it is given another token."""


class TeamClient:
    def __init__(self, team: Team, workspace: Path, token: str | None) -> None:
        if token and not re.fullmatch(r"[!-~]{1,500}", token):
            raise SetpointError("That is not a token.", "Give the one word that `mcp-setpoint token add` printed.")
        self.team = team
        self._url = team_url(team.url)
        self._headers = {terms.WORKSPACE_HEADER: quote(os.fsencode(workspace)), **ACCEPT_ENCODING}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"

    async def policy(self) -> terms.TeamPolicy:
        return await self._ask("GET", terms.POLICY_PATH, None, terms.TeamPolicy)

    async def refresh(self) -> terms.TeamPolicy:
        """Fetch the policy, and keep it where hooks read it."""
        policy = await self.policy()
        kept = policy.model_dump(mode="json", include={"guards", "fleet", "steering"})
        if policy.steering:
            kept["steering"]["expires_at"] = time.time() + policy.steering.seconds_left
        await anyio.to_thread.run_sync(self.team.keep_policy, kept)
        return policy

    async def spend(self, needs: dict[str, dict[str, Any]], call: str | None) -> list[str]:
        """The action types that lack a clearance."""
        spending = terms.Spending(needs=needs, call=call)
        spent = await self._ask("POST", terms.SPEND_PATH, spending.model_dump(), terms.Spent)
        return spent.lacking

    @asynccontextmanager
    async def opened(self, seconds: float | None) -> AsyncIterator[httpx2.AsyncClient]:
        attempt = Attempt()
        try:
            with anyio.fail_after(seconds):
                async with self._client(attempt) as http:
                    yield http
        except Exception as error:  # the SDK's come in groups
            raise self._explained(error, attempt) from error

    def _client(self, attempt: Attempt) -> httpx2.AsyncClient:
        async def follow(request: httpx2.Request) -> None:
            request.extensions["trace"] = attempt.trace

        async def bound(response: httpx2.Response) -> None:
            response.stream = _BoundedBody(response, attempt)

        attempt.proxy = proxy_for(self._url)  # never for plain HTTP, which is on loopback: it would see the token
        return httpx2.AsyncClient(
            proxy=attempt.proxy.url if attempt.proxy else None,
            verify=certificates_for(self._url, httpx2.create_ssl_context),
            trust_env=False,
            headers=self._headers,
            timeout=httpx2.Timeout(None, connect=DEADLINE_SECONDS),
            event_hooks={"request": [follow], "response": [bound, self._check]},
        )

    async def _ask(self, method: str, path: str, body: object, shape: type[T]) -> T:
        async with self.opened(DEADLINE_SECONDS) as http:
            response = await http.request(method, self.team.base + path, json=body)
            return shape.model_validate_json(response.content)

    async def _check(self, response: httpx2.Response) -> None:
        if response.is_success:
            return
        server = f"The team server at {self._url}"
        status = response.status_code
        if status == 401:
            remedy = f"Its owner makes one with `mcp-setpoint token add`. {self.team.to_reconnect}"
            raise RefusedTokenError(f"{server} refused the token, which is wrong or has been revoked.", remedy)
        if status < 400:
            raise SetpointError(f"{server} answered with a redirect, which is not followed.", "Use its own address.")
        if status == 404:
            raise SetpointError(f"{server} answered 404.", "Check the address, and that it serves the autonomy loop.")
        await response.aread()
        match _body_of(response):
            case {"problem": str(problem), "remedy": str(remedy)}:
                raise SetpointError(f"{server} says: {problem[:600]}", remedy[:400])
            case {"error": {"message": str(words)}} | str(words):
                raise SetpointError(f"{server} answered {status}: {words[:400].strip().rstrip('.')}.", _TRY_LATER)
        raise SetpointError(f"{server} answered {status} {response.reason_phrase}.", _TRY_LATER)

    def _explained(self, error: Exception, attempt: Attempt) -> SetpointError:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        if attempt.unreadable:  # the SDK would say only that its stream has ended
            problem = f"The team server at {self._url} was not understood. {attempt.unreadable.problem}"
            return SetpointError(problem, "Check the address, and any proxy in front of the server.")
        if not attempt.may_have_sent:
            unsent = f"Nothing was sent to the team server at {self._url}"
            if isinstance(error, SetpointError):
                return NothingDoneError(f"{unsent}. {error.problem}", error.advice)
            return NothingDoneError(f"{unsent}: {attempt.cause_of(error)}.", _TRY_LATER)
        if isinstance(error, SetpointError):
            return error
        if isinstance(error, ValidationError):
            problem = f"The answer from {self._url} is not one that this version of mcp-setpoint understands."
            return SetpointError(problem, "Check the address, and run the same version at both ends.")
        return SetpointError(f"The team server at {self._url} did not answer: {attempt.cause_of(error)}.", _TRY_LATER)


def client_for(team: Team, workspace: Path) -> TeamClient:
    """With the token that `connect` kept. An address that it was never given is not contacted."""
    token = team.token()
    if not token:
        raise SetpointError(f"No token is kept for the team server at {team.url}.", team.to_reconnect)
    return TeamClient(team, workspace, token)


class _BoundedBody(httpx2.AsyncByteStream):
    """It takes the place of a response's stream, because the SDK reads that too."""

    def __init__(self, response: httpx2.Response, attempt: Attempt) -> None:
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        self._raw = response.stream
        self._content_encoding = response.headers.pop("Content-Encoding", "")
        self._attempt = attempt

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in streamed_body(self._raw, self._content_encoding):
                yield chunk
        except SetpointError as error:
            self._attempt.unreadable = error
            raise

    async def aclose(self) -> None:
        await self._raw.aclose()


def _body_of(response: httpx2.Response) -> object:
    """None for a proxy's error page."""
    try:
        if response.headers.get("content-type", "").startswith("text/plain"):
            return response.text
        return response.json()
    except (ValueError, RecursionError):
        return None
