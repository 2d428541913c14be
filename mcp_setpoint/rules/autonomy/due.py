"""Durations, and when a prediction comes due."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from mcp_setpoint.errors import SetpointError

# A moment, or a wait that is counted from when the action is taken.
Due = datetime | timedelta

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}
_PART = re.compile(
    r"(\d{1,9}(?:\.\d{1,6})?) ?(w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) ?"
)
_LONGEST = timedelta(days=36_500)  # keeps every sum with a date within the calendar


def parse_duration(text: str) -> timedelta | None:
    """`90s`, `1h30m` or `7 days`; None for anything else."""
    spelling = " ".join(text.casefold().split())
    if not 0 < len(spelling) <= 64 or _PART.sub("", spelling):
        return None
    seconds = sum(float(amount) * _SECONDS[unit[0]] for amount, unit in _PART.findall(spelling))
    return timedelta(seconds=min(seconds, _LONGEST.total_seconds()))


def spell_duration(duration: timedelta) -> str:
    seconds = duration.total_seconds()
    unit = next((unit for unit in "dhm" if seconds and seconds % _SECONDS[unit] == 0), "s")
    return f"{seconds / _SECONDS[unit]:.12g}{unit}"


def parse_due(text: str, now: datetime, zone: tzinfo, furthest: timedelta) -> Due:
    """A time without an offset is in `zone`, and a date alone means the end of that day."""
    duration = parse_duration(text)
    due = _parse_time(text, zone) if duration is None else duration
    wait = due - now if isinstance(due, datetime) else due
    if wait <= timedelta(0):
        raise SetpointError(
            f"The due time {text[:64]!r} is not in the future: it is now {now:%Y-%m-%dT%H:%M:%SZ}.",
            "Give a later time, or a duration such as 12h.",
        )
    if wait > furthest:
        raise SetpointError(
            f"The due time {text[:64]!r} is more than {spell_duration(furthest)} away.",
            "Predict something that can be graded sooner.",
        )
    return due


def _parse_time(text: str, zone: tzinfo) -> datetime:
    spelling = text.strip().upper()
    try:
        if len(spelling) <= len("2030-01-31"):
            moment = datetime.combine(date.fromisoformat(spelling), time(23, 59, 59))
        else:
            moment = datetime.fromisoformat(spelling)
        return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)
    except (ValueError, OverflowError):
        raise SetpointError(
            f"Cannot read the due time {text[:64]!r}.",
            "Give a duration (90s, 12h, 7d) or an ISO 8601 time (2030-01-31T09:00:00Z).",
        ) from None


def today(now: datetime, zone: tzinfo) -> tuple[datetime, datetime]:
    """Its first moment, and tomorrow's. A day has 23 to 25 hours."""
    start = start_of_day(now, zone)
    return start, start_of_day(start + timedelta(hours=36), zone)


def start_of_day(now: datetime, zone: tzinfo) -> datetime:
    return datetime.combine(now.astimezone(zone).date(), time.min, zone).astimezone(UTC)
