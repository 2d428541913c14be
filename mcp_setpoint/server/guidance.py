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
        "\n\nFor a feature that the user describes in wishes, or will leave you alone with, agree on a spec first, "
        "even if the gate is open. "
        "Write plans/NAME.md, with what a user could observe as a list under `## Acceptance criteria`; include what "
        "must be refused or kept private, and mark `(manual)` what only a person can judge. "
        "`mcp-setpoint new NAME --plan plans/NAME.md` makes stubs. Turn them into three to seven evals that drive the "
        "running system, each with a `**Covers**:` line for every criterion that it proves. Mend them until "
        "check_evals says ready. Then name the suite in check_gate, show the user the plan, and ask for their yes."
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

1. Ask me what is unclear about "done". Then write plans/NAME.md, with a list under `## Acceptance criteria`. Each item
   says what a user could observe. Include failure cases, and what must be refused or kept private. Mark `(manual)`
   what only a person can judge.
2. Run `mcp-setpoint new NAME --plan plans/NAME.md`. It makes a stub for each criterion, under setpoint-evals/NAME/.
3. Turn the stubs into three to seven evals. Where one proves several criteria, give its README.md a `**Covers**:` line
   for each, and delete the spare stubs. An eval drives the real system from outside, without mocks: declare its
   services in suite.toml, and use the helpers that the stubs show. Use values that differ from run to run where you
   can, so that no fixed answer passes.
4. Call check_evals, and mend the suite until it is ready. Each eval should fail, and for a reason of its own. Read
   over every check that was not reached: a typo there would show only after the code is written.
5. Name the suite in check_gate. Show me the criteria, the evals and what the check still says, and stop. My yes
   adopts and locks it. If the prompt's Setpoint Gate line does not then name the suite, call check_gate again."""

_MAKE_SUITE_PASS = """\
Make {suite} pass.

1. Adopt it with check_gate, then call run_evals.
2. Take the first cause in the report, and fix the code. read_log shows more. Never edit, skip or delete an eval:
   if one is wrong, call report_blocked with a patch that mends it.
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
