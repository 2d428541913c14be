"""An eval's README, read for its metadata: `**Timeout**: 240s · **Isolation:** parallel-safe`."""

import functools
import re
from typing import NamedTuple

_KEY = re.compile(r"(?:\*\*|__)([A-Za-z][A-Za-z -]{0,30}?) ?(?::(?:\*\*|__)|(?:\*\*|__) ?[:|])")
_PLAIN_KEY = re.compile(r"^[-*> ]{0,8}(timeout|isolation|expected outcome|optional):", re.IGNORECASE)
_NOT_PROSE = re.compile(r"<!--.*?(?:-->|\Z)|^```.*?(?:^```|\Z)", re.DOTALL | re.MULTILINE)
_PARALLEL, _EXPECTED_FAIL, _YES = map(re.compile, ("parallel[- _]safe", "expected[- _]fail", r"(yes|true)\b"))
_AMOUNT = re.compile(r"\s*(\d{1,9}(?:\.\d{1,9})?)\s*([a-z]*)")
_SECONDS = {
    **dict.fromkeys(("ms", "milliseconds"), 0.001),
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
}


class Metadata(NamedTuple):
    timeout: float | None = None
    parallel: bool | None = None
    expected_fail: bool = False
    optional: bool = False
    fault: str | None = None


def read_metadata(text: str) -> Metadata:
    values = _values(text)
    timeout = read_seconds(values.get("timeout", ""))
    unreadable = "timeout" in values and timeout is None
    return Metadata(
        timeout=timeout,
        parallel=bool(_PARALLEL.match(values["isolation"])) if "isolation" in values else None,
        expected_fail=bool(_EXPECTED_FAIL.match(values.get("expected outcome", ""))),
        optional=bool(_YES.match(values.get("optional", ""))),
        fault=f"README.md gives the Timeout as {values['timeout'][:40]!r}. Write it as 90s or 5m."
        if unreadable
        else None,
    )


@functools.lru_cache
def read_seconds(text: str) -> float | None:
    """A positive duration at the start of the text: `240`, `240s`, `~4 min`, `1m30s`."""
    rest, total = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", text.lower().lstrip("~≈≤< ")), 0.0
    while (amount := _AMOUNT.match(rest)) and amount[2] in _SECONDS and (amount[2] or not total):
        total += float(amount[1]) * _SECONDS[amount[2]]
        rest = rest[amount.end() :]
    return None if re.match(r",\d", rest) else total or None


def _values(text: str) -> dict[str, str]:
    lines = [line for line in _NOT_PROSE.sub("", text).splitlines() if ":" in line or "|" in line]
    return dict(reversed([pair for line in lines for pair in _pairs(line)]))  # the first of each key counts


@functools.lru_cache  # a suite's READMEs share most of these lines
def _pairs(line: str) -> list[tuple[str, str]]:
    pieces = _KEY.split(_PLAIN_KEY.sub(r"**\1**:", line.replace("\u00a0", " ")))
    keys, values = pieces[1::2], pieces[2::2]
    return [(k.lower().replace("-", " "), v.strip(" \t*`_|:").lower()) for k, v in zip(keys, values, strict=True)]
