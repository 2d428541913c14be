"""What every request to the console must pass, and the headers on every answer."""

import re
from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "strict-origin",  # a page's path holds the session's secret, and proxies log the Referer
    "X-Content-Type-Options": "nosniff",
}


class OwnSite:
    """Tells requests for this server from those that a web page elsewhere has a browser send."""

    def __init__(self, hosts: Collection[str], proxy_origins: Collection[str] = ()) -> None:
        self._hosts = {_name(host) for host in hosts}
        self._proxy_origins = proxy_origins

    def check(self, headers: Headers, method: str) -> None:
        self.check_host(headers)
        self.check_origin(headers, method)

    def check_host(self, headers: Headers) -> None:
        if _name(headers.get("host", "")) not in self._hosts:
            remedy = "Use the address that it printed, or have the owner add the name with `serve --allow-host`."
            raise HTTPException(421, f"The server does not answer to this host name. {remedy}")

    def check_origin(self, headers: Headers, method: str) -> None:
        """An Origin must match to the port: an agent's own server may be next door."""
        host = headers.get("host", "").lower()
        origin = headers.get("origin")
        is_foreign = origin not in (None, f"http://{host}", f"https://{host}", *self._proxy_origins)
        is_cross_site_post = method == "POST" and headers.get("sec-fetch-site") not in (None, "same-origin")
        if is_foreign or is_cross_site_post:
            raise HTTPException(403, "This request came from another site; nothing was changed.")


class Guard:
    def __init__(self, app: ASGIApp, site: OwnSite) -> None:
        self._app, self._site = app, site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        app = self._app
        try:
            if scope["type"] == "http":
                self._site.check(Headers(scope=scope), scope["method"])
        except HTTPException as refusal:
            app = PlainTextResponse(refusal.detail, refusal.status_code)
        await app(scope, receive, send_with_headers)


def _name(host: str) -> str:
    return re.sub(r":\d+$", "", host.lower())
