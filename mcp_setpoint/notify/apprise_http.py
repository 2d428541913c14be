"""Holding Apprise's HTTP calls to the rules of our own: the same proxy, no redirect, and a bound on the answer.

Its services each call `requests` themselves, so the one place that they share is that library's adapter.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.network.answers import ACCEPT_ENCODING, MAX_BYTES
from mcp_setpoint.network.route import Proxy, proxy_for

_plain_send = HTTPAdapter.send


@contextmanager
def checked_requests(tell: Callable[[str], None], *, follow_redirects: bool) -> Iterator[None]:
    """`tell` gets the cause of each failure. A service passes on to its next target after a RequestException."""

    def send(adapter: HTTPAdapter, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        try:
            response = _answer(adapter, request, options)
        except SetpointError as error:
            tell(error.problem)
            raise requests.RequestException from error
        if 300 <= response.status_code < 400 and not follow_redirects:
            tell(f"The service answered with a redirect (HTTP status {response.status_code}), which is not followed.")
            raise requests.RequestException
        if response.status_code >= 400:
            tell(f"The service answered with HTTP status {response.status_code}.")
        return response

    HTTPAdapter.send = send  # type: ignore[assignment, method-assign]
    try:
        yield
    finally:
        HTTPAdapter.send = _plain_send  # type: ignore[method-assign]


def _answer(adapter: HTTPAdapter, request: requests.PreparedRequest, options: dict[str, Any]) -> requests.Response:
    proxy = proxy_for(request.url or "")
    options["proxies"] = {"all": proxy.url} if proxy else {}
    request.headers.update(ACCEPT_ENCODING)
    try:
        response = _plain_send(adapter, request, **options)
    except OSError as error:  # as all of requests' own are
        raise SetpointError(_cause_of(error, proxy), "Mend that.") from error
    with response:
        response._content = response.raw.read(MAX_BYTES, decode_content=True)  # requests would read it all
    return response


def _cause_of(error: OSError, proxy: Proxy | None) -> str:
    if not isinstance(error, requests.RequestException):
        return "The certificates that REQUESTS_CA_BUNDLE or CURL_CA_BUNDLE names cannot be found."
    if isinstance(error, requests.exceptions.SSLError):
        return "TLS failed: the service's certificate is not trusted, or it does not speak TLS there."
    if isinstance(error, requests.ReadTimeout):
        return "The service did not answer in time."
    if proxy and isinstance(error, requests.exceptions.InvalidSchema):
        return f"The SOCKS proxy in {proxy.variable} needs PySocks, which comes with the extra `notify`."
    if proxy:
        return f"The service could not be reached by way of the proxy in {proxy.variable}."
    return "The service could not be reached."
