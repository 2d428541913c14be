"""Checking the policy files, and putting them in force."""

from dataclasses import dataclass, field, replace
from typing import Any

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.applying import (
    CATCH_UP,
    changes_of_meaning,
    may_be_stale,
    own_snapshot,
    snapshot_of,
    sound_copies,
    write_snapshot,
)
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.owner_files import differing, hashes, read_files
from mcp_setpoint.home.policy_files import CheckedFiles, check_files, difference_in
from mcp_setpoint.home.resolved import autonomy_policy
from mcp_setpoint.ledger import breakers
from mcp_setpoint.ledger.chain import Writing
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.ledger.policies import applied_snapshot, record_policy
from mcp_setpoint.ledger.standings import standing_of
from mcp_setpoint.owner.passphrase import Owner
from mcp_setpoint.rules.autonomy.grading import LOOK_BACK, trips_on_promotion
from mcp_setpoint.rules.autonomy.standing import appraisal


@dataclass(frozen=True)
class Comparison:
    """The policy files as they are now, set against a policy that was applied."""

    checked: CheckedFiles
    changed: list[str]
    difference: list[str]
    against: str | None  # the digest of the policy that it was compared with
    stale: bool  # another home may have applied that policy, and these files may be older
    same_meaning: list[str] = field(default_factory=list)  # those of the changed files that say what they said
    appraisals: tuple[str, ...] = ()  # of the record behind each promotion that these files add or widen

    @property
    def digest(self) -> str:
        return str(snapshot_of(self.checked.files, self.checked.resolved)["digest"])


async def compare_with_ledger(ledger: Ledger, home: Home) -> Comparison:
    """The files as they are now, against the policy that the ledger has in force."""
    async with ledger.reading() as connection:
        applied = await applied_snapshot(connection) or {}
        comparison = _compare(home, applied)
        if comparison.checked.problems:
            return comparison
        promoted_before = autonomy_policy(applied["policy"]).promoted if applied else {}
        policy = autonomy_policy(comparison.checked.resolved)
        appraisals = []
        for name, terms in policy.promoted.items():
            for agent in terms.gainers(promoted_before.get(name)):
                standing = await standing_of(connection, name, policy, ledger.clock(), agent)
                appraisals.append(appraisal(policy, standing, agent))
    return replace(comparison, appraisals=tuple(appraisals))


def compare_with_snapshot(home: Home) -> Comparison:
    """The files as they are now, against this home's snapshot. It needs no ledger."""
    return _compare(home, own_snapshot(home))


async def apply_policy(ledger: Ledger, home: Home, owner: Owner, comparison: Comparison, *, force: bool = False) -> str:
    """Returns the digest of the policy now in force."""
    if not force:
        require_current(comparison)
    async with ledger.writing() as writing:
        if writing.policy != comparison.against:
            problem = "Another policy was applied since the difference was shown; nothing was done."
            raise SetpointError(problem, "Look at the difference again.")
        return await put_in_force(writing, home, owner, comparison.checked)


async def put_in_force(writing: Writing, home: Home, owner: Owner, checked: CheckedFiles) -> str:
    """Should the commit fail after the snapshot is written, the two differ and nothing acts unattended."""
    require_valid(checked)
    snapshot = snapshot_of(checked.files, checked.resolved)
    if snapshot["digest"] != writing.policy:
        before = await applied_snapshot(writing.connection)
        await record_policy(writing, snapshot, owner.actor)
        for name in _promoted(snapshot) - _promoted(before):
            grades = await breakers.latest_grades(writing.connection, name, LOOK_BACK)
            if cause := trips_on_promotion(grades):
                await breakers.trip(writing, name, cause)
    write_snapshot(home, snapshot, checked.files)
    return str(snapshot["digest"])


def require_current(comparison: Comparison) -> None:
    if comparison.stale:
        raise SetpointError(
            "This home lacks the policy in force, and its files could undo another home's changes; nothing was done.",
            f"{CATCH_UP} To put these files in force all the same, run `mcp-setpoint policy apply --force`.",
        )


def require_valid(checked: CheckedFiles) -> None:
    if checked.problems:
        raise SetpointError(f"The policy is not valid. {' '.join(checked.problems)}", "Mend that and try again.")


def _compare(home: Home, applied: dict[str, Any]) -> Comparison:
    against = applied.get("digest")
    try:
        files = read_files(home.root)
    except OSError as error:
        unread = CheckedFiles({}, {}, [f"{error.filename}: {error.strerror}. Make it a readable file."])
        return Comparison(unread, changed=[], difference=[], against=against, stale=False)
    checked = check_files(files)
    changed = differing(applied.get("files", {}), hashes(files))
    kept = sound_copies(home, applied)
    difference = []
    for name in changed:
        difference += difference_in(name, applied, kept, checked)
    same_meaning = sorted(set(changed).difference(changes_of_meaning(home, applied, changed, files)))
    stale = may_be_stale(home, applied, files)
    return Comparison(checked, changed, difference, against, stale, same_meaning)


def _promoted(snapshot: dict[str, Any] | None) -> set[str]:
    return set(snapshot["policy"]["autonomy"]["promoted"]) if snapshot else set()


@dataclass(frozen=True)
class PolicyCheckView:
    valid: bool
    problems: list[str]
    changed: list[str]
    same_meaning: list[str]  # those of them whose edits suspend nothing

    def text(self) -> str:
        if not self.valid:
            return "\n".join([*self.problems, "The policy is not valid. What was last applied stays in force."])
        sentences = ["The policy is valid."]
        if unapplied := [name for name in self.changed if name not in self.same_meaning]:
            sentences.append(f"Not yet applied: {', '.join(unapplied)}.")
        if self.same_meaning:
            sentences.append(f"Edited, but the same in meaning: {', '.join(self.same_meaning)}.")
        return " ".join(sentences)


@dataclass(frozen=True)
class PolicyAppliedView:
    digest: str
    changed: list[str]
    difference: list[str]

    def text(self) -> str:
        in_force = f"Policy {self.digest[:12]} is in force."
        return in_force if self.changed else f"{in_force} No file had changed."
