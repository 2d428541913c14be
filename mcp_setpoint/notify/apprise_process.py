"""The process that hands one message to Apprise. It reads JSON, and answers with its exit status.

It prints a line as each target takes the message, and a sentence for each failure. Those are our own words, since
Apprise's log and its libraries' errors can quote a URL.
"""

import json
import signal
import sys
from typing import TYPE_CHECKING, Any

from mcp_setpoint.rules.notify import cut_to_fit

if TYPE_CHECKING:
    from apprise import NotifyBase

REFUSED, BAD_URL, NO_APPRISE = 10, 11, 12
TAKEN = "taken"


def main() -> None:
    signal.alarm(45)  # the server stops it sooner, unless the server was killed
    sys.exit(_send(**json.load(sys.stdin)))


def _send(url: str, title: str, body: str) -> int:
    try:
        import apprise

        from mcp_setpoint.notify.apprise_http import checked_requests
    except ImportError:
        return NO_APPRISE
    services = apprise.Apprise(asset=apprise.AppriseAsset(http_redirects=False))
    if not services.add(url) or any(not 0 <= (service.port or 0) <= 65535 for service in services):
        return BAD_URL
    status = 0
    for service in services:
        _tell_of_each_target(service)
        fitted = body
        if service.overflow_mode != apprise.OverflowMode.SPLIT:
            service.overflow_mode = apprise.OverflowMode.TRUNCATE  # for the title, and what markup adds
            fitted = cut_to_fit(body, _room_for_body(service, title))
        with checked_requests(_tell, follow_redirects=service.redirects):
            if not apprise.Apprise(service).notify(fitted, title, body_format=apprise.NotifyFormat.TEXT):
                status = REFUSED
    return status


def _tell_of_each_target(service: Any) -> None:
    """Apprise's result is one for all targets, but a service marks each that has the message."""
    mark_delivered = service.mark_delivered

    def mark_and_tell(key: object, per_message: bool = False) -> None:
        mark_delivered(key, per_message)
        if not per_message:  # which is an icon, or the like
            _tell(TAKEN)

    service.mark_delivered = mark_and_tell


def _room_for_body(service: "NotifyBase", title: str) -> int:
    title_counts = service.title_maxlen <= 0 or service.overflow_amalgamate_title
    taken = len(f"{title}\r\n") if title_counts else 0
    return int(service.body_maxlen - service.overflow_buffer - taken)


def _tell(line: str) -> None:
    print(line, flush=True)
