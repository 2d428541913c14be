"""What each start of the agent is told: the spec, the last report, what was tried, and the lessons.

It reaches a client as the user's prompt, so all that an agent or an eval wrote is quoted, and orders nothing.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from mcp_setpoint.evals.criteria import criteria_view
from mcp_setpoint.evals.report import short_report
from mcp_setpoint.jobs.judging import Judge
from mcp_setpoint.rules.jobs.job import UNATTENDED, Job
from mcp_setpoint.rules.jobs.starts import Start
from mcp_setpoint.text import inert, one_line, some_of

MAX_BYTES = 3_900
STARTS_TOLD = 5
_MOST = 24  # the room that each part is given, where all fits
_TASK = f"""\
{UNATTENDED} Nobody will answer a question.
Change the code in this folder until the suite of evals named below is done, and break none of the project's own \
tests. The suite is your setpoint already.
Measure with the tool run_evals, or with `mcp-setpoint run` in a shell. The evals are run again when you stop, and \
only that counts: what you say does not. Never edit, skip or delete an eval.
If you stop before it is done, a fresh agent goes on from your files, your last message and what you leave with \
note_lesson. Call report_blocked only if it takes a person, as when an eval is wrong: that ends the job."""
_MEND_TESTS = "Next: Mend the code. Change a test only if the spec changes what it checks, and then say so."


class Facts(NamedTuple):
    job: Job
    plans: Sequence[str]
    judge: Judge
    earlier: Sequence[Start]
    lessons: Sequence[str]
    rules: Sequence[str]


def briefing(facts: Facts) -> str:
    """Every part shrinks together, so that none is left out whole."""
    for most in range(_MOST, 0, -1):
        text = _build(facts, most)
        if len(text.encode(errors="replace")) <= MAX_BYTES:
            return text
    return text.encode(errors="replace")[:MAX_BYTES].decode(errors="ignore")


def _build(facts: Facts, most: int) -> str:
    width = 40 + 12 * most
    parts = {
        f"Start {facts.job.rounds}. The spec:": _spec(facts, most),
        "The last report:": _report(facts.judge, facts.job, most),
        "What earlier starts tried:": map(_tried, facts.earlier[-1 - most // 5 :]),
        "Lessons:": facts.lessons[: 1 + most // 4],
        "The owner's rules:": facts.rules[: 2 + most // 2],
    }
    blocks = [_TASK]
    for heading, lines in parts.items():
        if quoted := _quoted(lines, width):
            blocks.append(f"{heading}\n{quoted}")
    return "\n\n".join(blocks) + "\n"


def _quoted(lines: Iterable[str], width: int) -> str:
    return "\n".join(f"> {'  ' if line.startswith(' ') else ''}{inert(one_line(line, width))}" for line in lines)


def _spec(facts: Facts, most: int) -> Iterator[str]:
    yield f"Suite: {facts.job.suite}. Each eval is a folder with a test.sh, and often a README.md."
    if facts.plans:
        yield f"Plan: {some_of(facts.plans, most=3)}"
    if (assessment := facts.judge.assessment) and assessment.run:
        names = assessment.run.terms.names
        yield from criteria_view(assessment.requirements, assessment.verdicts, assessment.swayed, names, most).lines()


def _report(judge: Judge, job: Job, most: int) -> list[str]:
    """Without the watchdog, which would tell an agent that has tried nothing to give up."""
    if judge.assessment is None:
        return [*judge.why_not_done(job)]
    if judge.broken_tests:
        broken = [f"  {test.id}: {test.cause or 'fails'}" for test in judge.broken_tests[:most]]
        return [*judge.why_not_done(job), *broken, _MEND_TESTS]
    report = short_report(judge.assessment._replace(trend=None))
    *lines, step = replace(report, criteria=[], criteria_totals={}, vector=[]).text().splitlines()
    left_out = ["… get_report, or `mcp-setpoint report`, has the rest."] if lines[4 + most :] else []
    return [*lines[: 4 + most], *left_out, step]


def _tried(start: Start) -> str:
    told = f"{start.number}: {start.outcome()}"
    if start.code:
        told += f". It changed {some_of(start.changed, start.changed_total, most=3) or 'no file'}"
    if start.fault:
        told += f". The client {start.fault}"
    return f"{told}. It said: {start.last_words}" if start.last_words else f"{told}."
