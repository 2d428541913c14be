"""The agent wants to stop. A turn that took on a suite is sent back until it is done, or plainly cannot be."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.gate import hook_settings
from mcp_setpoint.gate.caller import Caller
from mcp_setpoint.journal import notes, runs, setpoints
from mcp_setpoint.rules.gate.conversation import MOST_BLOCKS, Conversation
from mcp_setpoint.rules.gate.setpoint import Kind, Setpoint
from mcp_setpoint.rules.globs import is_under
from mcp_setpoint.site import Site

if TYPE_CHECKING:
    from mcp_setpoint.evals.results import Assessment
else:
    Assessment = object  # quoted in a NamedTuple, it would start the compiler, for 5% of a hook's time

SENT_BACK = "The Setpoint Gate sends this turn back."


class Ending(NamedTuple):
    verdict: Literal["free", "remind", "hold", "unmet", "blocked"] = "free"
    setpoint: Setpoint | None = None
    assessment: Assessment | None = None  # of the suite's last run, if it has had one
    reason: str = ""  # the agent's for being blocked, or why there is no assessment
    ungated: Sequence[str] = ()
    overrun: Sequence[str] = ()
    overrun_lines: int | None = None
    left: Sequence[str] = ()
    unhooked: Sequence[str] = ()  # settings that have lost our hooks
    connect: str = ""  # the command that puts them back


def on_stop(caller: Caller) -> Ending:
    with caller.site() as site:
        if (conversation := site.recall()) is None:
            return Ending()
        if conversation.has_worked or conversation.shell_since:
            setpoints.keep_alive(site.journal, site.workspace, site.conversation, conversation.awake_since, site.now())
        if conversation.shell_since:
            from mcp_setpoint.evals.survey import Survey
            from mcp_setpoint.gate.shell_changes import judge_shell_changes

            judge_shell_changes(Survey(site))
        conversation = caller.recall(site)
        ending, mode = Ending(), site.policy.gate.mode
        if mode != "off" and not conversation.suspended:
            ending, conversation = _judge(site, conversation, enforce=mode == "enforce")
        ending, conversation = _with_lost_hooks(caller, site, ending, conversation)
        if ending.verdict in ("remind", "hold"):  # stored first: a block that went uncounted could recur for ever
            site.remember(conversation._replace(sent_back=SENT_BACK))
            return ending
        site.remember(conversation.ended(site.now()))
        return ending._replace(
            ungated=conversation.ungated,
            overrun=conversation.overrun,
            overrun_lines=conversation.overrun_lines,
            left=conversation.left,
        )


def _with_lost_hooks(
    caller: Caller, site: Site, ending: Ending, conversation: Conversation
) -> tuple[Ending, Conversation]:
    """Told even with a turn that is sent back, since the client may fire no further stop."""
    if not conversation.hook_settings:
        return ending, conversation
    now = hook_settings.hook_entries(site.workspace)
    lost = [path for path, entries in conversation.hook_settings if dict(now).get(path, 0) < entries]
    team = f" --url {caller.url}" if caller.url else ""
    ending = ending._replace(unhooked=lost, connect=f"mcp-setpoint connect {caller.client}{team}")
    return ending, conversation._replace(hook_settings=now)


def _judge(site: Site, conversation: Conversation, *, enforce: bool) -> tuple[Ending, Conversation]:
    if (setpoint := site.setpoint()) is None:
        block = notes.block_since(site.journal, site.workspace, site.conversation, conversation.awake_since)
        return Ending("blocked", reason=block.reason) if block else Ending(), conversation
    if setpoint.kind is Kind.SMALL or not conversation.has_worked:
        return Ending(), conversation
    if setpoint.kind is not Kind.SUITE:
        return Ending("remind" if enforce and not conversation.sent_back else "free", setpoint), conversation
    try:
        assessment, fault = _last_assessment(site, setpoint.name), ""
    except SetpointError as error:  # else a typo in any suite.toml would be a way out
        assessment, fault = None, str(error)
    if assessment and assessment.adopted and not assessment.obstacles:
        return Ending(), conversation
    outcomes = runs.last_outcomes(site.journal, site.workspace)
    passing = sum(ok for path, ok in outcomes.items() if is_under(path, setpoint.name))
    conversation = conversation.sent_back_again(passing)
    held = enforce and conversation.blocks <= MOST_BLOCKS
    return Ending("hold" if held else "unmet", setpoint, assessment, fault), conversation


def _last_assessment(site: Site, suite: str) -> Assessment | None:
    from mcp_setpoint.evals.results import assess_run, find_run

    run = runs.latest_of(site.journal, site.workspace, suite)
    return assess_run(site, find_run(site, run.id)) if run else None
