"""The diffs of all that waits to be accepted. Only who shows them, or records them, pays for them."""

import contextlib
import os
import posixpath
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.evals import accepting, bases
from mcp_setpoint.evals.accepting import PROPOSED, Item, Pending
from mcp_setpoint.evals.patches import PatchedFile
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.home.locked_copies import LockedCopies
from mcp_setpoint.rules.evals.file_diffs import ABSENT, Difference, difference
from mcp_setpoint.rules.evals.versions import Version, is_unreadable
from mcp_setpoint.rules.globs import is_under
from mcp_setpoint.rules.spelling import spelt
from mcp_setpoint.rules.verify.verdict import may_be_cut
from mcp_setpoint.site import Site
from mcp_setpoint.text import count
from mcp_setpoint.workspace.files import TOO_LARGE
from mcp_setpoint.workspace.manifest import digest_of
from mcp_setpoint.workspace.versions import read_version, versions_in_git

MOST_BYTES = 32 << 20  # that are read of each side, for all the diffs together
_TRIES = 3
_NO_COPY = Version(why_not="is not to be had: the home has no copy of it, and nor has git")
_NO_EVAL = "Its eval is gone from the suite. No locked content has changed with it."
_ABOUT = {
    accepting.NEW: "It was not locked, and will be. An eval that the agent wrote stays marked as its work.",
    accepting.RELEASED: "It has not changed, but will no longer be locked.",
}


class FileDiff(NamedTuple):
    item: Item
    notes: list[str]
    lines: list[str]
    is_whole: bool = True
    sides: Sequence[Version] = ()  # that it was made from
    holds_credentials: bool = False  # see `disclosure`

    @property
    def name(self) -> str:
        return spelt(self.item.path)

    @property
    def paths(self) -> list[str]:
        """Of each file whose content it may show, through a link or not."""
        if self.item.test:
            return self.item.test.files
        folder = posixpath.dirname(self.item.path)
        links = [posixpath.join(folder, os.fsdecode(side.link)) for side in self.sides if side.link]
        return [self.item.path, *map(posixpath.normpath, links)]

    def text(self) -> str:
        return "\n".join([f"{self.item.what:<8} {self.name}", *(f"    {line}" for line in (*self.notes, *self.lines))])


class Shown(NamedTuple):
    """What the user is asked about."""

    pending: Pending
    diffs: Sequence[FileDiff] = ()
    reasons: Sequence[str] = ()  # the agent's, for its patches

    @property
    def counts(self) -> str:
        return accepting.counted([diff.item.what for diff in self.diffs])

    @property
    def incomplete(self) -> int:
        return sum(not diff.is_whole for diff in self.diffs)

    @property
    def warning(self) -> str | None:
        """Of the tests whose diffs are no longer of the files as they are."""
        number = sum(bool(diff.item.test and diff.item.note) for diff in self.diffs)
        if not number:
            return None
        return (
            f"For {count(number, 'test')}, the diff is of an earlier run, and a file has changed since. "
            "Only what is shown would be accepted. To see it as it is now, run the evals again."
        )


class UnsettledError(SetpointError):
    """A file is no longer what its digest says."""


def to_show(site: Site, suite: str | None = None, *, with_patches: bool = True) -> Shown:
    """Each diff is made from bytes that have the very digest which would be locked."""
    for _ in range(_TRIES - 1):
        with contextlib.suppress(UnsettledError):
            return with_diffs(site, accepting.pending(site, suite, with_patches=with_patches))
    return with_diffs(site, accepting.pending(site, suite, with_patches=with_patches))


def with_diffs(site: Site, waiting: Pending) -> Shown:
    if not waiting.items:
        return Shown(waiting)
    sides = _Sides(Survey(site), waiting)
    reasons = [spelt(" ".join(proposal.reason.split())) for proposal in waiting.proposals]
    return Shown(waiting, [sides.diff_of(item) for item in waiting.items], reasons)


class _Sides:
    def __init__(self, survey: Survey, waiting: Pending) -> None:
        self._survey, self._waiting = survey, waiting
        self._patched = {file.path: file for file in waiting.patched}
        files = [item for item in waiting.items if item.old != item.new and item.what != PROPOSED and not item.test]
        files = [item for item in files if not self._is_hidden(item.path)]
        self._old = self._as_locked({item.path: item.old for item in files if item.old})
        self._new = dict(self._as_they_are([item for item in files if item.new]))
        self._tests_shown: set[tuple[object, ...]] = set()

    def diff_of(self, item: Item) -> FileDiff:
        if item.test:
            found = self._of_test(item.test)
            return FileDiff(item, [*filter(None, [item.note]), *found.notes], found.lines, found.is_whole)
        if item.what == PROPOSED:
            file = self._patched[item.path]
            found = self._of_patch(file)
            sides = _version_of(file.old), _version_of(file.new)
            return FileDiff(item, [*found.notes, *filter(None, [item.note])], found.lines, found.is_whole, sides)
        if self._is_hidden(item.path):
            return FileDiff(item, ["It belongs to a hidden eval, so its content is not shown."], [], False)
        notes = [note for note in (_ABOUT.get(item.what), item.note) if note]
        if item.old == item.new:
            return FileDiff(item, notes or [_NO_EVAL], [])
        old = self._old.get(item.old, _NO_COPY) if item.old else ABSENT
        new = self._new[item] if item.new else ABSENT
        found = difference(item.path, old, new)
        return FileDiff(item, [*notes, *found.notes], found.lines, found.is_whole, (old, new))

    def _is_hidden(self, path: str) -> bool:
        """Another lock may still list its files, and an agent can run the command that prints these diffs."""
        return any(is_under(path, each.path) for each in self._survey.hidden)

    def _as_locked(self, digests: dict[str, str]) -> dict[str, Version]:
        kept = LockedCopies(self._survey.site.home).find(digests.values(), MOST_BYTES)
        lacking = {path: digest for path, digest in digests.items() if digest not in kept}
        return kept | versions_in_git(self._survey.tree, lacking)

    def _as_they_are(self, items: Sequence[Item]) -> Iterator[tuple[Item, Version]]:
        """The smallest first, so that fixtures never take the room of scripts."""
        workspace = self._survey.site.workspace
        room = MOST_BYTES
        for item in sorted(items, key=lambda item: _size_of(f"{workspace}/{item.path}")):
            version = read_version(workspace, item.path, min(room, TOO_LARGE))
            is_gone = version.content is None and not os.path.exists(workspace / item.path)
            if not version.has_digest(item.new or "") or (is_gone and not is_unreadable(item.new or "")):
                raise _unsettled(item.path)
            room -= len(version.content or b"")
            yield item, version

    def _of_patch(self, file: PatchedFile) -> Difference:
        """It starts from the file as it is, which has a diff of its own if that is not as it was locked."""
        for lock in self._waiting.locks:
            if file.path in lock.files and (file.old is None or digest_of(file.old) != lock.files[file.path]):
                raise _unsettled(file.path)
        found = difference(file.path, _version_of(file.old), _version_of(file.new))
        if file.old is None:
            found.notes.insert(0, "The patch adds this file.")
        if file.new is None:
            found.notes.insert(0, "The patch deletes this file.")
        return found

    def _of_test(self, test: bases.ChangedTest) -> Difference:
        """Its run has kept a diff of the test itself. Where that may lack something, its file's is given too."""
        attention = test.attention
        notes = [spelt(line) for line in (attention.cause or "").splitlines()]
        lines = [spelt(line) for line in attention.diff.split("\n")] if attention.diff else []
        if attention.diff and not may_be_cut(attention.diff):
            return Difference(notes, lines)
        if (attention.file, test.review) in self._tests_shown:
            return Difference([*notes, f"The diff of {spelt(attention.file)} is given above."], lines)
        old, new = (bases.content_at(self._survey, state, attention.file) for state in test.review)
        if old is None or new is None or old == new:
            lack = "Its run may have kept only a part of this diff." if lines else "There is no diff of its own file."
            return Difference([*notes, lack], lines, False)
        self._tests_shown.add((attention.file, test.review))
        found = difference(attention.file, _version_of(old), _version_of(new))
        notes += [f"This is the diff of all of {spelt(attention.file)}.", *found.notes]
        is_of_other_files = bool(lines) and lines[0].startswith("@@ ")
        if is_of_other_files:
            return Difference([*notes, "The start of other files' diffs follows it."], [*found.lines, *lines], False)
        return Difference(notes, found.lines, found.is_whole)


def _version_of(content: bytes | None) -> Version:
    return ABSENT if content is None else Version(content, len(content))


def _size_of(file: str) -> int:
    try:
        return os.stat(file).st_size
    except OSError:
        return 0


def _unsettled(path: str) -> UnsettledError:
    problem = f"{spelt(path)} changed while it was being read, so no diff of it would be true."
    return UnsettledError(problem, "Stop what writes it, or name it under `outputs` in suite.toml, and look again.")
