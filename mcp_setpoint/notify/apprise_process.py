"""The process that hands one message to Apprise. It reads JSON, and answers with its exit status.

Apprise's log can quote a URL, so all that leaves here is the HTTP status in it.
"""

import json
import logging
import re
import signal
import sys

REFUSED, BAD_URL, NO_APPRISE = 10, 11, 12


class _Statuses(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if status := re.search(r"\berror=([1-5]\d\d)\b", record.getMessage()):
            print(status[1])


def send(url: str, title: str, body: str) -> int:
    try:
        import apprise
    except ImportError:
        return NO_APPRISE
    logging.getLogger("apprise").addHandler(_Statuses())
    service = apprise.Apprise.instantiate(url)
    if service is None:
        return BAD_URL
    sent = apprise.Apprise(service).notify(body, title, body_format=apprise.NotifyFormat.TEXT)
    return 0 if sent else REFUSED


if __name__ == "__main__":
    signal.alarm(45)  # the server stops it sooner, unless the server was killed
    sys.exit(send(**json.load(sys.stdin)))
