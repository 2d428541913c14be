"""Choosing among the evidence: the weightiest near where the work stopped, then what supports it."""

import math
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from mcp_setpoint.rules.causes.dossier import Dossier
from mcp_setpoint.rules.causes.evidence import Evidence, Line
from mcp_setpoint.rules.causes.kinds import Role
from mcp_setpoint.rules.causes.passage import is_remark, last_words, passage, whereabouts

MAX_LINES = 3
_NEAR = 40  # lines within which two findings are likely to be about one failure
_CONVINCING = 50  # a lighter finding may be no more telling than the log's last line
_RIVAL = 14  # a finding within this of the best score is shown too,
_NEIGHBOUR = 25  # or within this, if it is near or convincing
_MOST_FADING = 18  # a test that fails early in a long suite still beats the closing remarks
_AFTERMATH = 8  # taken off for each announcement of clean-up above a finding, up to two
_SILENT = re.compile(
    r"setpoint: \S.*?:\d+: `(?:! )?(?:\(\(|(?:test|\[\[?|false|let)[ `]"
    r"|(?:.*\| *)?(?:[ef]?grep|rg)(?: [^|]*)? (?:-[a-zA-Z]*q|--quiet|--silent)"
    r"|(?:.*\| *)?(?:cmp(?: [^|]*)? (?:-s|--silent|--quiet)|jq(?: [^|]*)? (?:-[a-zA-Z]*e|--exit-status))"
    r"|curl(?![^|]* (?:-[a-zA-Z]*S|--show-error))(?: [^|]*)? (?:-[a-zA-Z]*s|--silent))"
)


def choose(dossier: Dossier, ending: list[Line]) -> list[Line]:
    """At most three lines, most telling first. `ending` is the last meaningful lines, latest first."""
    evidence = dossier.evidence()
    if dossier.death:
        return _explain_death(dossier.death, evidence)
    if not evidence or not ending:
        return ending
    if evidence[-1].kind.role is Role.STEP_FAILED:
        return _distinct([*_explain(evidence, evidence[-1].number, []), evidence[-1].scene.line])
    return _explain(evidence, ending[0].number, ending[:1]) or ending


def _explain_death(death: Evidence, evidence: list[Evidence]) -> list[Line]:
    line = death.scene.line
    earlier = [found for found in evidence if found.number < line.number]
    if _SILENT.match(line.message):
        just_before = [found for found in earlier if line.number - found.number <= MAX_LINES]
        return _distinct([line, *_explain(just_before, line.number, [])])
    said = last_words(death.scene)
    since = said[-1].number if said else line.number - 1
    telling = [found for found in earlier if found.weight >= _CONVINCING or found.number >= since]
    return [*(_explain(telling, line.number, said[:1]) or said)[: MAX_LINES - 1], line]


def _explain(evidence: list[Evidence], end: int, last_said: list[Line]) -> list[Line]:
    ranked = _ranked(evidence, end)
    for top, best in ranked:
        lead = _lead(best, evidence)
        if lines := passage(lead):
            if top < _CONVINCING:
                remarks = list(filter(is_remark, last_said))
                lines = [*remarks, *lines] if lead.survived else [lines[0], *remarks, *lines]
            support = _support(lead, top, ranked)
            return _distinct(chain(lines, _failed_test(lead, evidence), support, whereabouts(lead.scene)))
    return []


def _ranked(evidence: list[Evidence], end: int) -> list[tuple[float, Evidence]]:
    """The longer the work went on after a line, the less likely it is that the line stopped it."""
    scored = []
    clean_ups = 0
    for found in evidence:
        fading = 4 * math.log2(1 + abs(end - found.number) / _NEAR)
        if found.kind.role in (Role.TEST, Role.LISTED):
            fading = min(fading, _MOST_FADING)
        scored.append((found.weight - fading - _AFTERMATH * min(clean_ups, 2), found))
        clean_ups += found.kind.role is Role.CLEAN_UP
    return sorted(scored, key=lambda pair: (pair[1].kind.role is Role.CHECK, pair[0]), reverse=True)


def _lead(best: Evidence, evidence: list[Evidence]) -> Evidence:
    """Later errors often follow from the first of their run, and a reason tells more than a test's name."""
    if best.kind.role in (Role.CHECK, Role.LISTED, Role.TEST, Role.DIFF, Role.POINTER):
        for found in reversed(evidence):
            if (found.kind, found.weight) == (best.kind, best.weight) and _precedes(found, best):
                best = found
    if best.kind.role is Role.TEST:
        reasons = (found for found in evidence if found.kind.role is not Role.TEST and _precedes(best, found, 8))
        return next((found for found in reasons if found.weight >= _CONVINCING), best)
    return best


def _failed_test(lead: Evidence, evidence: list[Evidence]) -> list[Line]:
    """The name of the test that the message is about."""
    tests = [found.scene.line for found in evidence if found.kind.role is Role.TEST and _precedes(found, lead)]
    return tests[-1:]


def _support(lead: Evidence, top: float, ranked: list[tuple[float, Evidence]]) -> Iterator[Line]:
    for score, found in ranked:
        is_near = abs(found.number - lead.number) <= _NEAR
        margin = _NEIGHBOUR if is_near or found.weight >= _CONVINCING else _RIVAL
        if top - score <= margin and not found.survived:
            yield from passage(found)[:1]


def _precedes(first: Evidence, second: Evidence, within: int = _NEAR) -> bool:
    return 0 < second.number - first.number <= within


def _distinct(lines: Iterable[Line]) -> list[Line]:
    kept: list[Line] = []
    for line in lines:
        if not any(line.message in other.message for other in kept):
            kept.append(line)
        if len(kept) == MAX_LINES:
            break
    return kept
