"""A job's summary for a pull request. It fits GitHub's limit for a comment."""

from collections.abc import Iterable

from mcp_setpoint.jobs.summary import Summary
from mcp_setpoint.markup import fenced, span
from mcp_setpoint.rules.jobs.job import Outcome

_MOST_CRITERIA = 50
_MOST_FILES = 60
_MOST_OF_OTHERS = 20


def markdown(summary: Summary) -> str:
    outcome = summary.outcome.spelt.capitalize()
    if summary.outcome not in (Outcome.DONE, Outcome.RUNNING):
        outcome = f"Not done, {summary.outcome.spelt}"
    criteria = [
        f"**{each.state.replace('_', ' ')}** {span(each.text, 200)}: {span(each.evidence, 200)}"
        for each in summary.most_pressing(_MOST_CRITERIA)
    ]
    files = [f"{span(path, 150)} {summary.changes[path]}" for path in summary.changed_files[:_MOST_FILES]]
    evals = [f"{span(path, 150)} {summary.changes[path]}" for path in summary.changed_evals[:_MOST_OF_OTHERS]]
    concerns = [span(concern, 400) for concern in summary.to_look_at[:_MOST_OF_OTHERS]]
    blocks = [
        f"## {outcome}: {span(summary.suite, 100)}",
        f"{summary.effort()[0].upper()}{summary.effort()[1:]}.",
        fenced("\n".join(summary.why())),
        f"**Asked:** {span(summary.asked, 400)}",
        f"### {summary.proof().rstrip('.')}",
        _listed(criteria, len(summary.criteria)),
        _listed([span(each, 400) for each in summary.also_measured], len(summary.also_measured)),
        *summary.course(),
        f"### Files changed: {'not known' if summary.changed_files_total is None else summary.changed_files_total}",
        _listed(files, summary.changed_files_total or 0),
        f"### Evals written or changed: {len(summary.changed_evals)}",
        _listed(evals, len(summary.changed_evals)),
    ]
    if concerns:
        blocks += ["### To look at", _listed(concerns, len(summary.to_look_at))]
    if summary.last_words:
        blocks += ["### The agent's last words, which prove nothing", fenced(summary.last_words)]
    if summary.outcome is not Outcome.DONE:
        blocks += ["### Next", fenced(summary.next)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _listed(items: Iterable[str], total: int) -> str:
    lines = [f"- {item}" for item in items]
    if left := total - len(lines):
        lines.append(f"- and {left} more")
    return "\n".join(lines)
