"""The user speaks: a turn begins, their orders are carried out, and the agent is told where things stand."""

from collections.abc import Sequence
from typing import NamedTuple

from mcp_setpoint.journal import conversations, notes, runs, setpoints
from mcp_setpoint.loops.code.site import Site
from mcp_setpoint.loops.turn.caller import Caller
from mcp_setpoint.setpoint import history
from mcp_setpoint.setpoint.gate import IDLE_SECONDS, Kind, Setpoint
from mcp_setpoint.setpoint.history import Trend
from mcp_setpoint.setpoint.orders import read_orders
from mcp_setpoint.setpoint.policy import CodePolicy


class LastRun(NamedTuple):
    id: str
    state: str
    passed: int
    total: int
    failing: Sequence[str]
    trend: Trend | None


class Briefing(NamedTuple):
    policy: CodePolicy
    setpoint: Setpoint | None
    suspended: bool
    last_run: LastRun | None
    lessons: Sequence[str]
    nudges: Sequence[str]
    answers: Sequence[str] = ()  # to the user's orders


def on_prompt(caller: Caller, prompt: str) -> Briefing | None:
    with caller.site(may_move=True) as site:
        with site.journal.writing():
            if (conversation := caller.recall(site)).is_echo(prompt):
                return None
            site.remember(conversation.next_turn(prompt, site.now()))
            caller.note_client(site)
            conversations.prune(site.journal, site.conversation, site.now())
            if (setpoint := site.setpoint()) and (setpoint.done or setpoint.kind is Kind.SMALL):
                setpoints.end(site.journal, site.workspace, setpoint.conversation)
        if not (orders := read_orders(prompt)):
            return _briefing(caller, site)
        from mcp_setpoint.loops.turn.obeying import obey  # surveying the workspace needs slow imports

        answers = obey(site, orders)
        return _briefing(caller, site)._replace(answers=answers)


def brief(caller: Caller) -> Briefing:
    """For an agent whose context is new, in the middle of a turn or before any."""
    with caller.site() as site:
        return _briefing(caller, site)


def _briefing(caller: Caller, site: Site) -> Briefing:
    conversation = site.recall()
    lessons = [lesson.text for lesson in notes.lessons(site.journal, site.workspace)[:3]]
    suspended = bool(conversation and conversation.suspended)
    return Briefing(site.policy, site.setpoint(), suspended, _last_run(site), lessons, _nudges(caller, site))


def _nudges(caller: Caller, site: Site) -> list[str]:
    if not (team := caller.team) and not site.home.nudges.exists():
        return []
    from mcp_setpoint.home.nudges import cached_nudges, nudges_in

    here = (site.workspace, site.conversation, site.now())
    nudges = nudges_in(team.policy().get("steering"), *here) if team else cached_nudges(site.home, *here)
    return [nudge.directive for nudge in nudges]


def _last_run(site: Site) -> LastRun | None:
    latest = runs.recent(site.journal, site.workspace)
    if not latest or (run := latest[0]).started_at < site.now() - IDLE_SECONDS:
        return None
    pasts = runs.history(site.journal, site.workspace)
    failing = [run.terms.evals[path] for path, passed in pasts[-1].passed.items() if not passed]
    trend = history.trend(history.of_evals(pasts, run.terms.evals)) if failing else None
    return LastRun(run.id, run.state, sum(pasts[-1].passed.values()), len(run.terms.evals), failing, trend)
