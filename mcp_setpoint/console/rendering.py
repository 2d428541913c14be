"""Turning a template into a page. Every value is escaped, and made inert, unless a template wrote it."""

import re
from collections.abc import Mapping
from datetime import datetime
from itertools import groupby
from pathlib import PurePath
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from starlette.responses import HTMLResponse

from mcp_setpoint.autonomy.views.prediction import visible_json
from mcp_setpoint.console.event_fields import fields_of
from mcp_setpoint.evals.logs import OVERWRITTEN
from mcp_setpoint.fleet.views import figure
from mcp_setpoint.rules.spelling import SPELLING, can_be_seen, spelt_in_diff
from mcp_setpoint.text import as_unicode, count, inert, percent

_UNITS = ((86_400, "day"), (3_600, "hour"), (60, "minute"))


class Tag(NamedTuple):
    text: str
    tone: str = ""


def _as_text(value: Any) -> Any:
    if value is None:
        return ""
    if isinstance(value, str | PurePath) and not isinstance(value, Markup):
        return inert(str(value))
    return value


def _relative(moment: datetime, now: datetime) -> str:
    seconds_ago = (now - moment).total_seconds()
    for size, unit in _UNITS:
        if abs(seconds_ago) >= size:
            span = count(round(abs(seconds_ago) / size), unit)
            return f"{span} ago" if seconds_ago > 0 else f"in {span}"
    return "just now" if seconds_ago >= 0 else "in seconds"


def _visible(text: str) -> Markup:
    """Line breaks and tabs stay. Any other character that a reader could not see is spelt out, and marked."""
    pieces = []
    for is_plain, run in groupby(text.replace("\r\n", "\n"), lambda mark: can_be_seen(mark) or mark in "\n\t"):
        piece = "".join(run)
        pieces.append(piece if is_plain else Markup("<mark>{}</mark>").format(visible_json(piece)[1:-1]))
    return Markup().join(pieces)


def _marked(text: str) -> Markup:
    """Of a line of a diff or a log, in which what cannot be seen has been spelt out."""
    escaped = str(escape(inert(text)))
    return Markup(re.sub(f"(?:{SPELLING}|{OVERWRITTEN})+", r"<mark>\g<0></mark>", escaped))


def _in_url(value: str | Mapping[str, object]) -> str:
    if isinstance(value, str):
        return quote(as_unicode(value))
    return urlencode({key: as_unicode(str(each)) for key, each in value.items()})


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_as_text,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "relative": _relative,
    "due": lambda due, now: _relative(datetime.fromisoformat(due), now) if due.endswith("Z") else due,
    "counted": count,
    "json": visible_json,
    "visible": _visible,
    "spelt_in_diff": spelt_in_diff,
    "marked": _marked,
    "percent": lambda rate, places=0: "–" if rate is None else percent(rate, places),
    "figure": figure,
    "fields": fields_of,
    "urlencode": _in_url,
}


def render(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    unset = dict.fromkeys(("session", "warning", "total_waiting", "fault", "resume", "here"))
    page = _templates.get_template(f"{template}.html").render(unset | values)
    return HTMLResponse(as_unicode(page), status)
