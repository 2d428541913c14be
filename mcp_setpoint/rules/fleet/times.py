"""Reading the times of one source's items, and judging whether they can be believed.

A misread time does not fail. It moves its item out of the frame, and a busy fleet then looks idle. So the odd ones are
counted: a few are strays, which get a note, and more are a fault.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.rules.fleet.fleet import ActivitySource
from mcp_setpoint.rules.fleet.plain import plain

SKEW = timedelta(minutes=15)  # how far ahead an honest clock may be
EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)

_WIDEST_ZONE = timedelta(hours=14)
_MILLISECONDS_FROM = 1e11  # as seconds, the year 5138
_UNIX = re.compile(r"\d{9,}(\.\d*)?")  # a shorter number may be a date, such as 20300131
_ISO = re.compile(r"(\d{4}-?(?:\d\d-?\d\d|W\d\d-?\d))(?:[T _](\d[\d:.,]*) ?(Z|[+-][\d:]+)?)?( ?(?:UTC|GMT))?")
_FORMS = "Write times in ISO 8601, or as Unix seconds or milliseconds."
_ZONE = "If they are local times, set the source's `timezone` in fleet.toml."


@dataclass(frozen=True)
class Span:
    """The time that a frame covers."""

    end: datetime
    length: timedelta
    now: datetime  # later than the end, when an earlier frame is replayed


class Times:
    def __init__(self, source: ActivitySource, span: Span) -> None:
        self._source = source
        self._span = span
        self._zone = ZoneInfo(source.timezone) if source.timezone and source.timezone != "UTC" else UTC
        self._start = span.end - span.length
        self._counts_as_now = span.now + min(SKEW, span.length / 10)
        self._all = self._in_frame = self._later = self._future = self._hours_ahead = self._ancient = self._days = 0
        self._latest_without_zone = EARLIEST

    def read(self, value: Any) -> datetime | None:
        """None if it is no time."""
        try:
            at = self._moment(value)
        except (ValueError, OverflowError, OSError):
            return None
        self._all += 1
        if self._span.now < at <= self._counts_as_now:
            at = self._span.now
        if at > self._span.end:
            self._later += at > self._span.end + SKEW
            self._future += at > self._span.now + SKEW
            self._hours_ahead += SKEW < at - self._span.now <= _WIDEST_ZONE + SKEW
        elif at > self._start:
            self._in_frame += 1
        elif at < EARLIEST:
            self._ancient += 1
        return at

    def judge(self, written: float) -> list[str]:
        """Notes on the strays, once all are read. `written` is when the file last was."""
        in_future = f"Items whose time lies in the future: {self._future:,}."
        too_old = f"Items whose time lies before {EARLIEST.year}: {self._ancient:,}."
        only_days = (
            f"Items with a date and no time of day, which no frame shorter than a day can place: {self._days:,}."
        )
        if self._future_is_more_than_strays():
            raise SetpointError(in_future, f"{_FORMS} {_ZONE}")
        if self._later == self._all > 0:
            raise SetpointError("All its items lie in the future of this frame.", f"Step a later time. {_ZONE}")
        if self._ancient > self._all / 2:
            raise SetpointError(too_old, _FORMS)
        if self._days > self._all / 2:
            raise SetpointError(only_days, "Map `time` to a full time in fleet.toml, or set `frame` to 1d or more.")

        notes = []
        if self._future:
            notes.append(f"{in_future} They were left out. {_ZONE}")
        if self._ancient:
            notes.append(f"{too_old} {_FORMS}")
        if self._days:
            notes.append(f"{only_days} They were taken for midnight.")
        if self._may_be_behind(written):
            notes.append(f"It was written in this frame, but read as UTC its times are all earlier. {_ZONE}")
        return notes

    def _future_is_more_than_strays(self) -> bool:
        """Local times are let off less, since those of them that are not in the future fill the frame wrongly."""
        may_be_local = self._hours_ahead > max(1, self._in_frame / 4)
        return may_be_local or self._future > max(1, self._in_frame) or self._future > self._all / 2

    def _may_be_behind(self, written: float) -> bool:
        """Local times west of Greenwich look like a fleet that stopped some hours ago. So does one that did."""
        was_written = self._start.timestamp() < written <= self._span.end.timestamp()
        if self._in_frame or self._source.timezone or not was_written:
            return False
        return self._start - _WIDEST_ZONE < self._latest_without_zone <= self._start

    def _moment(self, value: Any) -> datetime:
        if isinstance(value, str):
            text = plain(value[:100]).strip().upper()
            return _from_unix(float(text)) if _UNIX.fullmatch(text) else self._from_iso(text)
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise ValueError(value)
        return _from_unix(value)

    def _from_iso(self, text: str) -> datetime:
        at = read_iso(text)
        if len(text) <= len("2030-01-31") and self._span.length < timedelta(days=1):
            self._days += 1
        if at.tzinfo:
            return at.astimezone(UTC)
        at = at.replace(tzinfo=self._zone).astimezone(UTC)
        self._latest_without_zone = max(self._latest_without_zone, at)
        return at


def read_iso(text: str) -> datetime:
    """`fromisoformat` alone takes any character for the T, and so reads 2030-01-31+02:00 as two o'clock."""
    found = _ISO.fullmatch(text)
    if found is None:
        raise ValueError(text)
    day, time_of_day, offset, says_utc = found.groups("")
    if says_utc and not offset:
        offset = "Z"
    return datetime.fromisoformat(f"{day}T{time_of_day or '00'}{offset}")


def _from_unix(number: float) -> datetime:
    seconds = number / 1000 if number > _MILLISECONDS_FROM else number
    return datetime.fromtimestamp(seconds, UTC)
