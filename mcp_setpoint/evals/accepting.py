"""Accepting changes to locked evals: those that were made, and those that an agent has proposed.

The agent has no way to accept a change but through the user.
"""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.evals import bases, locking, patches
from mcp_setpoint.evals.patches import PatchedFile
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.home.home import Home
from mcp_setpoint.journal import locks, notes, setpoints
from mcp_setpoint.journal.journal import Journal
from mcp_setpoint.journal.notes import ProposedPatch
from mcp_setpoint.rules.evals.lock import Change, Lock
from mcp_setpoint.rules.gate.setpoint import Kind, Setpoint, Source
from mcp_setpoint.rules.globs import is_under
from mcp_setpoint.site import Site
from mcp_setpoint.wording import Reader
from mcp_setpoint.workspace.manifest import digest_of

PROPOSED = "proposed"
_NONE_LEFT = "None of its finished evals is left. If it was renamed, adopt and run it, so that it holds again."


class Pending(NamedTuple):
    """All that waits for the user's yes. It is made before they are asked, so that nothing is accepted unseen."""

    changes: Sequence[Change] = ()
    locks: Sequence[Lock] = ()  # as they would be, but for the patches
    proposals: Sequence[ProposedPatch] = ()
    patched: Sequence[PatchedFile] = ()
    lapsed: Sequence[tuple[ProposedPatch, str]] = ()  # each with why it no longer applies

    @property
    def digest(self) -> str:
        """Ties the user's answer to the content that they were asked about."""
        contents = [(sorted(lock.files.items()), lock.accepted) for lock in self.locks]
        return hashlib.sha256(repr([contents, self.patched]).encode()).hexdigest()


def locks_in_force(survey: Survey) -> list[Lock]:
    held = locks.by_suite(survey.site.journal, survey.site.workspace).values()
    return [lock for lock in held if not lock.ended and locking.counts(survey, lock)]


def pending(site: Site, suite: str | None = None, *, with_patches: bool = True) -> Pending:
    """Of every suite; or of one, with the patches that were proposed in its job."""
    survey = Survey(site)
    named = survey.suite(suite) if suite else None
    held = locks_in_force(survey)
    found = _proposed(survey, held, named) if with_patches else Pending()
    changes: list[Change] = []
    amended = []
    for lock in held:
        is_patched = bool(_within(lock, found.patched))
        if named not in (None, lock.suite) and not is_patched:
            continue
        to_files = locking.named_changes(survey, lock) if lock.holds else []
        to_tests, lock = bases.awaiting_review(site, lock)
        if to_files or is_patched:
            lock = locking.renewed(survey, lock, [change.path for change in locking.changes_to(survey, lock)])
        if to_files and lock.done and not lock.finished:
            to_files.append(Change(lock.suite, "retired", _NONE_LEFT))
        if to_files or to_tests or is_patched:
            changes += [*to_files, *to_tests]
            amended.append(lock)
    return found._replace(changes=list(dict.fromkeys([*changes, *found.changes])), locks=amended)


def _proposed(survey: Survey, held: Sequence[Lock], named: str | None) -> Pending:
    """Of two patches to one file, the later counts."""
    proposals: list[ProposedPatch] = []
    patched: dict[str, PatchedFile] = {}
    lapsed = []
    for proposal in notes.patches(survey.site.journal, survey.site.workspace):
        try:
            files = patches.try_patch(survey, proposal.patch, held)
        except SetpointError as error:
            lapsed.append((proposal, error.problem))
            continue
        if named not in (None, proposal.setpoint) and not any(is_under(file.path, named or "") for file in files):
            continue
        if any(file.path in patched for file in files):
            lapsed.append((proposal, "A later patch changes the same file."))
            continue
        proposals.append(proposal)
        patched |= {file.path: file for file in files}
    changes = [Change(file.path, PROPOSED, file.diff) for file in patched.values()]
    return Pending(changes, (), proposals, list(patched.values()), lapsed)


def accept(site: Site, accepted: Pending) -> None:
    """A suite that is someone's setpoint, is finished or was patched is locked again as it now is. Any other is let go.

    A job that had stopped for its patch goes on.
    """
    patches.write(site.workspace, accepted.patched)
    amended = [_with_patch(site, lock, _within(lock, accepted.patched)) for lock in accepted.locks]
    with site.journal.writing():
        for proposal in accepted.proposals:
            _resume(site, proposal)
        drop(site, [proposal for proposal, _ in accepted.lapsed])
        adopted = {each.name for each in setpoints.in_force(site.journal, site.workspace, site.now()).values()}
        for lock in amended:
            if lock.suite in adopted or lock.finished or _within(lock, accepted.patched):
                locks.save(site.journal, site.workspace, lock)
            else:
                locks.remove(site.journal, site.workspace, lock.suite)


def drop(site: Site, proposals: Iterable[ProposedPatch]) -> None:
    for proposal in proposals:
        notes.remove_patch(site.journal, site.workspace, proposal)


def _within(lock: Lock, files: Sequence[PatchedFile]) -> list[PatchedFile]:
    return [file for file in files if file.path in lock.files or is_under(file.path, lock.suite)]


def _with_patch(site: Site, shown: Lock, files: Sequence[PatchedFile]) -> Lock:
    """Each file is locked as the user saw it. One that the patch has an eval source is locked as it is."""
    if not files:
        return shown
    lock = locking.renewed(Survey(site), shown, [file.path for file in files])
    digests = lock.files | shown.files
    for file in files:
        if file.new is None:
            digests.pop(file.path, None)
        elif file.path in digests:
            digests[file.path] = digest_of(file.new)
    written = {file.path for file in files}
    authored = [path for path in lock.authored if f"{path}/test.sh" not in written]
    return lock._replace(files=digests, authored=authored)


def _resume(site: Site, proposal: ProposedPatch) -> None:
    drop(site, [proposal])
    notes.clear_block(site.journal, site.workspace, proposal.conversation)
    current = setpoints.in_force(site.journal, site.workspace, site.now()).get(proposal.conversation)
    is_locked = proposal.setpoint in locks.by_suite(site.journal, site.workspace)
    if proposal.setpoint and is_locked and not (current and current.kind is Kind.SUITE):
        setpoint = Setpoint(Kind.SUITE, proposal.setpoint, source=Source.USER, conversation=proposal.conversation)
        setpoints.save(site.journal, site.workspace, setpoint, site.now())


class ChangedEvals(NamedTuple):
    workspace: Path
    changes: list[Change]
    digest: str
    fault: str | None = None


def changed_evals(home: Home) -> list[ChangedEvals]:
    with Journal(home) as journal:
        locked = [workspace for workspace in locks.workspaces(journal) if workspace.is_dir()]
    found = [_changed_in(home, workspace) for workspace in locked]
    return [each for each in found if each.changes or each.fault]


def _changed_in(home: Home, workspace: Path) -> ChangedEvals:
    try:
        with Site(home, workspace) as site:
            waiting = pending(site)
    except SetpointError as error:
        return ChangedEvals(workspace, [], "", error.text(Reader.PERSON))
    return ChangedEvals(workspace, list(waiting.changes), waiting.digest)
