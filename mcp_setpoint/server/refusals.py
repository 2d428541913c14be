"""A refusal on /mcp, as the specification has it: a JSON-RPC error with its request's id, or with none, never null."""

import json
from typing import Any

from pydantic_core import from_json
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import Message, Send


def refusal_response(refusal: HTTPException, path: str, request: bytes) -> Response:
    """An MCP client shows the message of a JSON-RPC error, and may drop any other body.

    The code is the HTTP status, since an application's own codes belong outside JSON-RPC's range.
    """
    if path != "/mcp":
        return PlainTextResponse(refusal.detail, refusal.status_code, refusal.headers)
    error = {"code": refusal.status_code, "message": refusal.detail}
    return JSONResponse(_error_for(request, error), refusal.status_code, refusal.headers)


def without_null_ids(send: Send, request: bytes) -> Send:
    """The SDK's own refusals have `"id": null`. It sends each body in one piece."""
    held: list[Message] = []

    async def send_mended(message: Message) -> None:
        if _starts_json_error(message):
            held.append(message)
        elif held:
            await _send_error(send, held.pop(), json.loads(message["body"]), request)
        else:
            await send(message)

    return send_mended


def _starts_json_error(message: Message) -> bool:
    if message["type"] != "http.response.start" or message["status"] < 400:
        return False
    return Headers(raw=message["headers"]).get("content-type", "").startswith("application/json")


async def _send_error(send: Send, start: Message, answer: dict[str, Any], request: bytes) -> None:
    if answer.get("id", "") is None:
        answer = _error_for(request, answer["error"])
    body = json.dumps(answer).encode()
    headers = [header for header in start["headers"] if header[0] != b"content-length"]
    await send({**start, "headers": [*headers, (b"content-length", b"%d" % len(body))]})
    await send({"type": "http.response.body", "body": body})


def _error_for(request: bytes, error: dict[str, Any]) -> dict[str, Any]:
    """`request` may be only the beginning of one."""
    try:
        message = from_json(request, allow_partial=True)
    except ValueError:
        message = None
    match message:
        case {"id": str() | int() as id, "method": _} if not isinstance(id, bool):
            return {"jsonrpc": "2.0", "id": id, "error": error}
    return {"jsonrpc": "2.0", "error": error}
