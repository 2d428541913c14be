"""May this edit go ahead? The guards have let it through already, so only the gate is asked here."""

from enum import StrEnum
from typing import NamedTuple

from mcp_setpoint.rules.code_policy import GatePolicy
from mcp_setpoint.rules.gate.conversation import Conversation, SmallChange, joined
from mcp_setpoint.rules.gate.files import needs_gate
from mcp_setpoint.rules.gate.setpoint import Kind, Setpoint, defines_done

_WAYS = (
    'adopt a suite or a plan with check_gate (with no arguments it lists them); ask the user to say "done = …"; '
    "or write a plan in plans/ or evals in setpoint-evals/, which needs no gate, and show it to the user."
)
_PROPOSE = "end your turn by saying what you would change and how you would check it, and the user's yes will open it."


class Rule(StrEnum):
    NO_CODE = "no_code"  # it changes only plans, evals, prose and tests
    GATE_OFF = "gate_off"
    GATE_OPEN = "gate_open"
    SMALL_ENOUGH = "small_enough"
    COUNTED_ALREADY = "counted_already"
    GATE_CLOSED = "gate_closed"
    OUTGROWN = "outgrown"  # it is too much for the small change that is in force


class Facts(NamedTuple):
    policy: GatePolicy
    conversation: Conversation
    setpoint: Setpoint | None
    paths: tuple[str, ...]  # from the workspace
    lines: int = 0  # of code that it changes. These two are needed only if `depends_on_size`
    call: str | None = None  # as `call_mark` gives it

    @property
    def code(self) -> list[str]:
        return [path for path in self.paths if needs_gate(path)]


class Decision(NamedTuple):
    allowed: bool
    rule: Rule

    @property
    def is_ungated(self) -> bool:
        """In the mode `warn` it is allowed all the same, and the user is told."""
        return self.rule in (Rule.GATE_CLOSED, Rule.OUTGROWN)


def decide(facts: Facts) -> Decision:
    policy, small_change = facts.policy, facts.conversation.small_change
    only_warns = policy.mode == "warn"
    if not facts.code:
        return Decision(True, Rule.NO_CODE)
    if policy.mode == "off" or facts.conversation.suspended:
        return Decision(True, Rule.GATE_OFF)
    if facts.setpoint is None:
        return Decision(only_warns, Rule.GATE_CLOSED)
    if facts.setpoint.kind is not Kind.SMALL:
        return Decision(True, Rule.GATE_OPEN)
    if _is_same_call(facts.call, small_change.last_call):
        return Decision(True, Rule.COUNTED_ALREADY)
    grown = _grown(facts)
    if not policy.is_small(len(grown.files), grown.lines):
        return Decision(only_warns, Rule.OUTGROWN)
    return Decision(True, Rule.SMALL_ENOUGH)


def depends_on_size(facts: Facts) -> bool:
    """Counting an edit's lines takes reading its file, so that is done only where it matters."""
    return decide(facts._replace(call=None)).rule in (Rule.SMALL_ENOUGH, Rule.OUTGROWN)


def remembered(facts: Facts, decision: Decision) -> Conversation:
    """The conversation once this has been decided."""
    conversation = facts.conversation
    if decision.rule is Rule.OUTGROWN:
        conversation = conversation.outgrowing()
    if not decision.allowed:
        return conversation
    if decision.rule is Rule.SMALL_ENOUGH:
        conversation = conversation._replace(small_change=_grown(facts))
    if decision.rule is Rule.COUNTED_ALREADY:
        conversation = conversation._replace(small_change=conversation.small_change._replace(last_call=facts.call))
    if decision.is_ungated:
        conversation = conversation.with_ungated(facts.code)
    edited = [path for path in facts.paths if not defines_done(path)]
    return conversation.with_edited(edited).with_drafted(path for path in facts.paths if path not in facts.code)


def denial(rule: Rule, policy: GatePolicy) -> str:
    files, lines = policy.small_files, policy.small_lines
    if policy.words == "any" and rule is Rule.OUTGROWN:
        return f"The Setpoint Gate allows only a small change for a wish ({files} files, {lines} lines), so {_PROPOSE}"
    if policy.words == "any":
        return f'The Setpoint Gate is closed until "done" is defined, so {_PROPOSE}'
    if rule is Rule.OUTGROWN:
        return (
            f'This is more than a small change ({files} files, {lines} lines), so "done" must be defined. Now {_WAYS}'
        )
    return (
        f'The Setpoint Gate is closed: "done" is not defined for this task. For a small change (up to {files} files '
        f"and {lines} lines), call check_gate with done_when set to words from the user's prompt. For more, {_WAYS}"
    )


def call_mark(id: str, changes: int, *, through_shell: bool) -> str:
    """Tells one call from others: by what tool it came, a checksum of what it changes, and its id."""
    tool = "shell" if through_shell else "edit"
    return f"{tool} {changes} {id}"


def _is_same_call(mark: str | None, last: str | None) -> bool:
    """A hook may fire twice for one call. And Codex follows a patch in the shell with the same patch as an edit."""
    if mark is None or last is None:
        return False
    tool, changes, _ = mark.split(" ", 2)
    return mark == last or (tool == "edit" and last.startswith(f"shell {changes} "))


def _grown(facts: Facts) -> SmallChange:
    so_far = facts.conversation.small_change
    files = joined(so_far.files, facts.code)
    return so_far._replace(files=files, lines=so_far.lines + facts.lines, last_call=facts.call)
