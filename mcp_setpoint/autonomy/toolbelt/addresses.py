"""Calling one of the owner's HTTP addresses. An argument is one encoded value in it, and never syntax."""

import logging
import re
from typing import Any
from urllib.parse import quote

import anyio
import httpx

from mcp_setpoint.autonomy.toolbelt.toolbelt import Capture, Reply, Toolbelt
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.network.answers import ACCEPT_ENCODING, read_body
from mcp_setpoint.network.attempt import Attempt
from mcp_setpoint.network.route import certificates_for, proxy_for
from mcp_setpoint.rules.autonomy.contact import PLACEHOLDER, Contact, address_value

logging.getLogger("httpx").setLevel(logging.WARNING)  # below that it logs each address, secrets and all


async def call_address(
    toolbelt: Toolbelt, contact: Contact, method: str, arguments: dict[str, Any], *, shown: str = "", key: str = ""
) -> Reply:
    """Redirects are not followed: they would take the secrets to an address that the owner never wrote.

    `shown` stands for the address in messages, and `key` is for the Idempotency-Key header.
    """
    shown = shown or contact.address
    attempt = Attempt()
    try:
        url = PLACEHOLDER.sub(lambda found: quote(_filling(toolbelt, found, arguments), safe=""), contact.address)
        headers = _headers(toolbelt, contact, key)
        payload = None if method in ("GET", "DELETE") else arguments
        with anyio.fail_after(contact.timeout):
            async with (
                _client(url, contact.timeout, attempt) as client,
                client.stream(method, url, headers=headers, json=payload, extensions={"trace": attempt.trace}) as got,
            ):
                return await _reply(got, shown)
    except Exception as error:  # httpx lets through those of SOCKS, IDNA and the socket, which have no common base
        is_illegal_header = isinstance(error, httpx.LocalProtocolError)
        if is_illegal_header or not attempt.may_have_sent:
            return Reply(False, f"Nothing was sent to {shown}: {attempt.cause_of(error)}.")
        if isinstance(error, TimeoutError):
            return Reply(None, f"{shown} did not answer within {contact.timeout:g} s.")
        return Reply(None, f"The call to {shown} broke off: {attempt.cause_of(error)}.")


def _client(url: str, seconds: float, attempt: Attempt) -> httpx.AsyncClient:
    attempt.proxy = proxy_for(url)
    return httpx.AsyncClient(
        proxy=attempt.proxy.url if attempt.proxy else None,
        verify=certificates_for(url, httpx.create_ssl_context),
        trust_env=False,
        headers=ACCEPT_ENCODING,
        timeout=httpx.Timeout(None, connect=seconds / 2),  # a request that is sent has time left for its answer
    )


async def _reply(response: httpx.Response, shown: str) -> Reply:
    """The status says how it went, whether or not the body can be read."""
    body = Capture()
    try:
        body.content += await read_body(response.aiter_raw(), response.headers.get("Content-Encoding", ""))
    except SetpointError as error:
        body.fault = str(error)
    if response.is_success:
        return Reply(True, body=body)
    refused = response.is_client_error and response.status_code != httpx.codes.REQUEST_TIMEOUT
    return Reply(False if refused else None, f"{shown} answered {response.status_code}.", body)


def _headers(toolbelt: Toolbelt, contact: Contact, key: str) -> dict[str, str]:
    headers = {"Idempotency-Key": key} if key else {}
    for name, value in contact.headers.items():
        headers[name] = _with_secrets(toolbelt, value)
    return headers


def _filling(toolbelt: Toolbelt, found: re.Match[str], arguments: dict[str, Any]) -> str:
    return toolbelt.secrets.value(found["name"]) if found["secret"] else address_value(found["name"], arguments)


def _with_secrets(toolbelt: Toolbelt, text: str) -> str:
    return PLACEHOLDER.sub(lambda found: toolbelt.secrets.value(found["name"]) if found["secret"] else found[0], text)
