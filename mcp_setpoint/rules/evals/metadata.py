"""What an eval's README says of it. Its readers are apart from this, since their patterns are slow to compile."""

from collections.abc import Iterable
from typing import NamedTuple


class Covers(NamedTuple):
    """A `**Covers**:` line of an eval's README."""

    line: int
    text: str
    following: tuple[str, ...] = ()  # the rest of its paragraph: more of the text if that was wrapped, or else remarks


class Metadata(NamedTuple):
    timeout: float | None = None
    parallel: bool | None = None
    expected_fail: bool = False
    optional: bool = False
    fault: str | None = None  # why the eval cannot be run
    by_tests: bool | None = None  # None leaves it to what the script runs
    covers: tuple[Covers, ...] = ()
    title: str = ""  # its first heading


def readme_among(names: Iterable[str]) -> str | None:
    return min((name for name in names if name.lower() == "readme.md"), default=None)
