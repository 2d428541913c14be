"""Durations as people write them: exactly in a policy or a prediction, and loosely in an eval's README."""

import functools
import re
from datetime import timedelta

_PART = r"\s*(\d{1,9}(?:\.\d{1,9})?)\s*([a-z]*)"
_COMMON_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3_600.0),
}
_LONG_UNITS = {
    **_COMMON_UNITS,
    **dict.fromkeys(("d", "day", "days"), 86_400.0),
    **dict.fromkeys(("w", "week", "weeks"), 604_800.0),
}
_SHORT_UNITS = {**_COMMON_UNITS, "ms": 0.001, "milliseconds": 0.001, "": 1.0}
_LONGEST = timedelta(days=36_500)  # keeps every sum with a date within the calendar


def parse_duration(text: str) -> timedelta | None:
    """`90s`, `1h30m` or `7 days`; None for anything else."""
    spelling = " ".join(text.casefold().split())
    if not 0 < len(spelling) <= 64:
        return None
    seconds, rest = _leading_seconds(spelling, _LONG_UNITS)
    if rest:
        return None
    return timedelta(seconds=min(seconds, _LONGEST.total_seconds()))


@functools.lru_cache  # a suite's READMEs give few different ones
def read_seconds(text: str) -> float | None:
    """A positive duration at the start of the text: `240`, `240s`, `~4 min`, `1,800s`."""
    spelling = text.lower().lstrip("~≈≤< ")
    without_commas = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", spelling)
    seconds, rest = _leading_seconds(without_commas, _SHORT_UNITS)
    if re.match(r",\d", rest):  # a decimal comma, which would be cut off
        return None
    return seconds or None


def _leading_seconds(text: str, units: dict[str, float]) -> tuple[float, str]:
    """And the rest of the text. Only the first part may lack a unit."""
    seconds = 0.0
    while part := re.match(_PART, text):
        amount, unit = part.groups()
        if unit not in units or (seconds and not unit):
            break
        seconds += float(amount) * units[unit]
        text = text[part.end() :]
    return seconds, text


def spell_seconds(seconds: float) -> str:
    """Roughly, for a person: `40s`, `12m 5s` or `7h 30m`."""
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = {"h": hours, "m": minutes} if hours else {"m": minutes, "s": rest}
    return " ".join(f"{amount}{unit}" for unit, amount in parts.items() if amount) or "0s"


def spell_duration(duration: timedelta) -> str:
    seconds = duration.total_seconds()
    for unit in "dhm":
        if seconds and seconds % _LONG_UNITS[unit] == 0:
            return f"{seconds / _LONG_UNITS[unit]:.12g}{unit}"
    return f"{seconds:.12g}s"
