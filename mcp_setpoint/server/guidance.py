"""What the server tells a model before it has called anything: instructions, and prompts."""

from collections.abc import Collection

from mcp_setpoint.server.tools import StrictServer

# Some clients keep only the first 512 characters, so the code loop's paragraph stands alone within them.
_INSTRUCTIONS = {
    "code": (
        'Code work starts only once "done" is defined. Where the prompt carries a Setpoint Gate line, follow it. '
        "Otherwise call check_gate before you edit code, with a suite, a plan, failing tests or the user's words, and "
        "verify_change before you say done. With a suite, call run_evals, fix the code (never the evals) and repeat; "
        "say that you are done only when the report says done. If you are stuck, call report_blocked."
    ),
    "autonomy": (
        "Before an action outside the code (deploying, spending, sending, publishing), call file_prediction with what "
        "will happen, by when, and your honest probability. Once it is cleared, call take_action, and grade it when "
        "due. If it is pending, tell the user, and carry on with other work, or call take_action with wait_seconds. "
        "get_autonomy_status lists the action types."
    ),
    "fleet": "You are one of a fleet. Call get_steering before you choose an item of work, and report_activity after.",
}

_WRITE_EVALS_FIRST = """\
Write the evals for this task before any code: {task}

1. Ask me what is unclear about "done". Then list the behaviours that would show it, failure cases included.
2. Make one eval for each: setpoint-evals/SUITE/NN-name/test.sh, with a README.md that says what it proves.
   `mcp-setpoint new SUITE NAME...` makes the folders. An eval drives the real system from outside, without mocks,
   exits 0 only if the behaviour holds, and otherwise prints what it expected and what it got.
3. Call run_evals, and check that each new eval fails, and for the right reason.
4. Show me the evals and stop. Once I agree, adopt the suite with check_gate, which locks them."""

_MAKE_SUITE_PASS = """\
Make {suite} pass.

1. Adopt it with check_gate, then call run_evals.
2. Take the first cause in the report, and fix the code. read_log shows more. Never edit, skip or delete an eval:
   if you think that one is wrong, tell me why.
3. Run again with failed_only while you work, and the whole suite at the end.
4. Finish only when the report says done. If it says stalled or oscillating, stop and tell me what is in the way."""


def instructions(loops: Collection[str]) -> str:
    return "\n\n".join(text for loop, text in _INSTRUCTIONS.items() if loop in loops)


def add_prompts(server: StrictServer) -> None:
    @server.prompt(title="Write the evals first")
    def write_evals_first(task: str) -> str:
        """Turn a task into failing evals, and agree on them before any code."""
        return _WRITE_EVALS_FIRST.format(task=task)

    @server.prompt(title="Make this suite pass")
    def make_suite_pass(suite: str) -> str:
        """Adopt a suite as the setpoint, and work until it is done."""
        return _MAKE_SUITE_PASS.format(suite=suite)
