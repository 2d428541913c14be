"""What is kept beside a receipt for a person to read later: the turn's files, and each test's cause and diff.

It is a copy from the verification's report, in which secrets are masked already. So it needs neither the files nor git.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from mcp_setpoint.gate.receipts import MOST_NAMES
from mcp_setpoint.rules.verify.verdict import Finding

MOST_FILES = 500
MOST_CHARACTERS = 100_000  # of all a receipt's causes and diffs


class KeptTest(NamedTuple):
    id: str
    file: str
    line: int | None
    cause: str | None
    diff: int | None  # its place among the diffs, since many tests may have the same
    left_out: Sequence[str]  # "cause" or "diff", if there was one and no room for it


@dataclass(frozen=True)
class Details:
    files: Sequence[str] = ()
    total_files: int = 0
    tests: Mapping[str, Sequence[KeptTest]] = dataclasses.field(default_factory=dict)  # by kind
    totals: Mapping[str, int] = dataclasses.field(default_factory=dict)  # of those lists, which may be cut
    diffs: Sequence[str] = ()


def of_files(paths: Sequence[str]) -> Details:
    return Details(paths[:MOST_FILES], len(paths))


def with_tests(details: Details, found: Mapping[str, Sequence[Finding]]) -> Details:
    """The kinds that come first have the first call on the room."""
    room = _Room()
    tests = {kind: [room.keep(finding) for finding in findings[:MOST_NAMES]] for kind, findings in found.items()}
    totals = {kind: len(findings) for kind, findings in found.items()}
    return replace(details, tests=tests, totals=totals, diffs=room.diffs)


class _Room:
    def __init__(self) -> None:
        self.diffs: list[str] = []
        self._left = MOST_CHARACTERS

    def keep(self, finding: Finding) -> KeptTest:
        cause, diff, left_out = finding.cause, finding.diff, []
        if cause and not self._take(cause):
            cause = None
            left_out.append("cause")
        if diff and diff not in self.diffs:
            if self._take(diff):
                self.diffs.append(diff)
            else:
                diff = None
                left_out.append("diff")
        place = self.diffs.index(diff) if diff else None
        return KeptTest(finding.id, finding.file, finding.line, cause, place, left_out)

    def _take(self, text: str) -> bool:
        if len(text) > self._left:
            return False
        self._left -= len(text)
        return True


def as_stored(details: Details) -> dict[str, Any]:
    return vars(details)


def from_stored(stored: dict[str, Any]) -> Details:
    tests = {kind: [KeptTest(*fields) for fields in kept] for kind, kept in stored["tests"].items()}
    return replace(Details(**stored), tests=tests)
