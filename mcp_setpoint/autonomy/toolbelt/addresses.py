"""Calling one of the owner's HTTP addresses. An argument is one encoded value in it, and never syntax."""

import functools
import logging
import re
from typing import Any
from urllib.parse import quote

import anyio
import httpx

from mcp_setpoint.autonomy.toolbelt.toolbelt import Capture, Reply, Toolbelt
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.rules.autonomy.contact import PLACEHOLDER, Contact, address_value

logging.getLogger("httpx").setLevel(logging.WARNING)  # below that it logs each address, secrets and all
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.LocalProtocolError)
_DIRECT = dict.fromkeys(("all://127.0.0.1", "all://localhost", "all://[::1]"))  # never by way of HTTP_PROXY
_certificates = functools.cache(httpx.create_ssl_context)  # loading them takes longer than most calls


async def call_address(
    toolbelt: Toolbelt, contact: Contact, method: str, arguments: dict[str, Any], *, shown: str = "", key: str = ""
) -> Reply:
    """Redirects are not followed: they would take the secrets to an address that the owner never wrote.

    `shown` stands for the address in messages, and `key` is for the Idempotency-Key header.
    """
    body = Capture()
    shown = shown or contact.address
    extra = {"Idempotency-Key": key} if key else {}
    try:
        url = PLACEHOLDER.sub(lambda found: quote(_filling(toolbelt, found, arguments), safe=""), contact.address)
        headers = {name: _with_secrets(toolbelt, value) for name, value in contact.headers.items()}
        payload = None if method in ("GET", "DELETE") else arguments
        timeout = httpx.Timeout(None, connect=contact.timeout / 2)  # so that failing to connect is told from a hang
        with anyio.fail_after(contact.timeout):
            async with (
                httpx.AsyncClient(verify=_certificates(), timeout=timeout, mounts=_DIRECT) as client,
                client.stream(method, url, headers={**extra, **headers}, json=payload) as response,
            ):
                await body.fill(response.aiter_bytes(), drain=False)
    except (SetpointError, httpx.InvalidURL, UnicodeEncodeError, *_NEVER_SENT) as error:
        return Reply(False, f"Nothing was sent to {shown}: {str(error) or type(error).__name__}")
    except TimeoutError:
        return Reply(None, f"{shown} did not answer within {contact.timeout:g} s.")
    except httpx.HTTPError as error:
        return Reply(None, f"The call to {shown} broke off: {str(error) or type(error).__name__}")
    if response.is_success:
        return Reply(True, body=body)
    refused = response.is_client_error and response.status_code != httpx.codes.REQUEST_TIMEOUT
    return Reply(False if refused else None, f"{shown} answered {response.status_code}.", body)


def _filling(toolbelt: Toolbelt, found: re.Match[str], arguments: dict[str, Any]) -> str:
    return toolbelt.secrets.value(found["name"]) if found["secret"] else address_value(found["name"], arguments)


def _with_secrets(toolbelt: Toolbelt, text: str) -> str:
    return PLACEHOLDER.sub(lambda found: toolbelt.secrets.value(found["name"]) if found["secret"] else found[0], text)
