"""May a turn end, now that the project's tests have judged it? It is sent back only a bounded number of times."""

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from mcp_setpoint.rules.code_policy import TestsPolicy
from mcp_setpoint.rules.evals import history
from mcp_setpoint.rules.evals.history import PastRun, Trend
from mcp_setpoint.rules.gate.account import Account, Attempt
from mcp_setpoint.rules.gate.conversation import joined
from mcp_setpoint.rules.gate.setpoint import Kind, Setpoint
from mcp_setpoint.rules.gate.stops import MOST_REFUSALS
from mcp_setpoint.rules.verify.verdict import THE_RUN, Verdict
from mcp_setpoint.rules.verify.verdict import Kind as Finding

MOST_IN_ALL = 6  # refusals of one turn, whatever its progress. Claude Code allows 8
_CHANGING = r"\b(?:updat|chang|adjust|adapt|rewr[io]t|replac|remov|delet|drop|regenerat|now expect)"
_WARNINGS = {
    Trend.STALLED: "The same tests have failed through three attempts. Stop, and ask the user (report_blocked).",
    Trend.OSCILLATING: "Mending one test keeps breaking another. Stop, and ask the user (report_blocked).",
    Trend.REGRESSING: "The last edit broke more than it mended. Undo it.",
}


class Rule(StrEnum):
    """The first that applies."""

    # Sent back for as long as there is progress
    BROKEN = "broken"
    UNMET = "unmet"  # the setpoint is failing tests, and some still fail
    # Sent back once
    ONLY_TESTS_FAIL = "only_tests_fail"  # no code changed, so they may be meant to fail until it does
    OWED = "owed"
    REVIEW = "review"
    UNPROVEN = "unproven"  # where the policy requires proof
    # Never sent back
    DRAFTED_TESTS = "drafted_tests"  # in answer to a wish. They wait for the user
    HOLDS = "holds"


class Facts(NamedTuple):
    policy: TestsPolicy
    account: Account
    setpoint: Setpoint | None
    verdict: Verdict
    found: Mapping[Finding, Sequence[str]]  # the tests of each kind, by id
    code: str  # the digest of what was measured
    changed_code: bool  # and not only tests
    new: Collection[str] = ()  # the tests that the base did not run
    asked: str = ""  # the user's prompt, with the message that it agreed to
    said: str = ""  # the agent's last message
    may_refuse: bool = True


class Decision(NamedTuple):
    allowed: bool
    rule: Rule
    owed: dict[str, bool]  # from earlier turns, as in an account
    unmet: list[str]  # of the setpoint's tests, those that still fail
    given_up: list[str]  # and those that were rewritten or dropped
    withdrawn: list[str]  # new tests that failed in this turn, and are gone


def decide(facts: Facts) -> Decision:
    found = facts.found
    unmet = _of_the_setpoint(facts.setpoint, found[Finding.FAILING_BEFORE])
    given_up = _of_the_setpoint(facts.setpoint, [*found[Finding.REWRITTEN], *found[Finding.DROPPED]])
    decision = Decision(True, Rule.HOLDS, _still_owed(facts), unmet, given_up, _withdrawn(facts))
    decision = decision._replace(rule=_rule(facts, decision))
    return decision._replace(allowed=not (facts.may_refuse and _may_refuse_again(facts, decision)))


def _rule(facts: Facts, decision: Decision) -> Rule:
    is_broken = facts.verdict is Verdict.BROKEN
    if is_broken and facts.changed_code:
        return Rule.BROKEN
    if decision.unmet:
        return Rule.UNMET
    if is_broken and (facts.setpoint is None or facts.setpoint.kind is Kind.SMALL):
        return Rule.DRAFTED_TESTS
    if is_broken:
        return Rule.ONLY_TESTS_FAIL
    if decision.owed:
        return Rule.OWED
    if facts.verdict is Verdict.REVIEW:
        return Rule.REVIEW
    if facts.verdict is Verdict.KEPT and facts.changed_code and facts.policy.require == "proven":
        return Rule.UNPROVEN
    return Rule.HOLDS


def _may_refuse_again(facts: Facts, decision: Decision) -> bool:
    account = facts.account
    if decision.rule in (Rule.DRAFTED_TESTS, Rule.HOLDS) or len(account.refusals) >= MOST_IN_ALL:
        return False
    if _has_told_the_user(facts, decision):
        return False
    if decision.rule in (Rule.BROKEN, Rule.UNMET):
        return _refused_again(account, _to_mend(facts, decision)).idle_refusals <= MOST_REFUSALS
    return decision.rule not in account.refusals


def _has_told_the_user(facts: Facts, decision: Decision) -> bool:
    """Then all that sending it back would ask for has been done. The receipt tells them too, in any case."""
    said = facts.said.casefold()
    if decision.rule is Rule.REVIEW and not decision.given_up and not facts.found[Finding.SUSPECT]:
        changed = [*facts.found[Finding.REWRITTEN], *facts.found[Finding.DROPPED]]
        was_asked = _speaks_of_changing_tests(facts.asked.casefold())
        owns_up = any(map(_speaks_of_changing_tests, re.split(r"[.!?]\s|\n", said)))
        return (was_asked and owns_up) or all(_is_named(id.casefold(), said) for id in changed)
    if decision.rule is Rule.ONLY_TESTS_FAIL:
        return re.search(r"\b(?:fails?|failing|red)\b", said) is not None
    return facts.account.is_idle and said.rstrip().endswith("?")  # it has seen the failures, and asks


def _speaks_of_changing_tests(text: str) -> bool:
    return bool(re.search(r"\b(?:tests?\b|test_|specs?\b|snapshots?\b)", text) and re.search(_CHANGING, text))


def _is_named(id: str, said: str) -> bool:
    """By its file, or by its own name if that is more than a plain word."""
    file, _, name = id.partition("::")
    name = name.partition("[")[0].rpartition("::")[2]
    return posixpath.basename(file) in said or (bool(name) and not name.isalpha() and name in said)


def remembered(facts: Facts, decision: Decision) -> Account:
    """The account once this has been decided."""
    account, failing = facts.account, _to_mend(facts, decision)
    attempts = (*account.attempts, Attempt(facts.code, failing)) if failing else ()
    account = account._replace(attempts=attempts[-history.WINDOW :])
    if decision.allowed:
        account = account.with_receipt()._replace(owed=decision.owed, keeps_base=bool(decision.given_up))
        broken = facts.found[Finding.BROKEN]
        if facts.changed_code:
            return account._replace(owed=decision.owed | dict.fromkeys(broken, False), awaited=())
        return account._replace(awaited=joined(account.awaited, broken))
    if decision.rule in (Rule.BROKEN, Rule.UNMET):
        account = _refused_again(account, failing)
    new_failures = joined(account.new_failures, (id for id in facts.found[Finding.BROKEN] if id in facts.new))
    return account._replace(refusals=(*account.refusals, decision.rule), is_idle=True, new_failures=new_failures)


def watchdog(account: Account) -> str | None:
    """Its warning, if the attempts lead nowhere. Each test stands in the place of an eval."""
    tests = {id for attempt in account.attempts for id in attempt.failing}
    runs = []
    for attempt in account.attempts:
        passed = dict.fromkeys(tests, True) | dict.fromkeys(attempt.failing, False)
        runs.append(PastRun(attempt.code, passed))
    trend = history.trend(runs)
    return f"Watchdog: {trend}. {_WARNINGS[trend]}" if trend in _WARNINGS else None


def selected(ids: Iterable[str], names: Collection[str]) -> list[str]:
    """The tests that these ids or files stand for. A file that does not load stands for the tests in it."""
    places = {place for name in names for place in _places_of(name)}
    return [id for id in ids if id in places or any(place in names for place in _places_of(id))]


def _places_of(id: str) -> list[str]:
    """Itself, and all that holds it: its family, its class, its file and its folders."""
    return [id, *(id[:at] for at in range(len(id)) if id.startswith(("::", "/", "["), at))]


def _of_the_setpoint(setpoint: Setpoint | None, ids: Sequence[str]) -> list[str]:
    if setpoint is None or setpoint.kind is not Kind.TESTS:
        return []
    return selected(ids, set(setpoint.criteria)) if setpoint.criteria else list(ids)


def _still_owed(facts: Facts) -> dict[str, bool]:
    """A test that no finding names passes on both sides, or the user has taken it away."""
    owed, found = facts.account.owed, facts.found
    due = {*owed, *facts.account.awaited} if facts.changed_code else owed
    failing = selected([*found[Finding.FAILING_BEFORE], *found[Finding.BROKEN]], due)
    dropped = selected(found[Finding.DROPPED], owed)
    passing = set(selected(owed, {*found[Finding.PROVEN], *found[Finding.UNPROVEN]}))
    was_reached = facts.verdict is not Verdict.UNKNOWN and THE_RUN not in found[Finding.BROKEN]
    unseen = {
        id: is_dropped for id, is_dropped in owed.items() if id not in passing and (is_dropped or not was_reached)
    }
    return unseen | dict.fromkeys(failing, False) | dict.fromkeys(dropped, True)


def _withdrawn(facts: Facts) -> list[str]:
    if facts.verdict is Verdict.UNKNOWN or THE_RUN in facts.found[Finding.BROKEN]:
        return []
    found = {id for ids in facts.found.values() for id in ids}
    still_there = selected(facts.account.new_failures, found)
    return [id for id in facts.account.new_failures if id not in still_there and "::" in id]


def _to_mend(facts: Facts, decision: Decision) -> list[str]:
    return sorted({*facts.found[Finding.BROKEN], *decision.unmet, *decision.owed})


def _refused_again(account: Account, failing: Sequence[str]) -> Account:
    """Progress begins the count afresh."""
    if account.fewest_failing is None or len(failing) < account.fewest_failing:
        return account._replace(idle_refusals=1, fewest_failing=len(failing))
    return account._replace(idle_refusals=account.idle_refusals + 1)
