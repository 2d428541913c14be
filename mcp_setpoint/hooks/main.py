"""`mcp-setpoint hook CLIENT`: one payload in, one answer out, and exit status 0 whatever happens.

It runs before every tool call, so each event imports only what it needs, and ordinary ones only the standard library.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` only adds enums, in 2% of a call's time
import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.hooks.dialects import CLIENTS, read_event, write_answer
from mcp_setpoint.hooks.event import Answer, Event
from mcp_setpoint.hooks.tool_calls import folder_of, is_harmless

if TYPE_CHECKING:
    from mcp_setpoint.loops.turn.caller import Caller

DEADLINE_SECONDS = 20  # clients let a tool run when its hook times out, so this must come first


def run_if_plain(arguments: list[str]) -> None:
    """A call as `connect` writes it is spared the command line's libraries. Any other is left to them."""
    options = dict(zip(arguments[1::2], arguments[2::2], strict=False))
    if len(arguments) % 2 and arguments[0] in CLIENTS and options.keys() <= {"--home", "--workspace", "--url"}:
        home, workspace = (Path(options[key]) if key in options else None for key in ("--home", "--workspace"))
        run(arguments[0], home, workspace, options.get("--url"))


def run(client: str, home: Path | None, workspace: Path | None, url: str | None) -> NoReturn:
    def finish(answer: Answer) -> NoReturn:
        signal.alarm(0)
        if reply := write_answer(client, payload, answer):
            sys.stdout.write(json.dumps(reply) + "\n")
            sys.stdout.flush()
        os._exit(0)  # at the deadline, threads may be waiting; and tearing down takes a tenth of the time

    payload, event = _read(client)
    if event is None:
        finish(Answer())
    signal.signal(signal.SIGALRM, lambda *_: finish(_fail_safe(client, event, f"It took over {DEADLINE_SECONDS} s.")))
    signal.alarm(DEADLINE_SECONDS)
    finish(respond(client, event, home, workspace, url))


def _read(client: str) -> tuple[dict[str, Any], Event | None]:
    """What is not understood is an unknown event, and passes."""
    try:
        payload = json.loads(sys.stdin.buffer.read().decode(errors="replace").removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return {}, None
    return (payload, read_event(client, payload)) if isinstance(payload, dict) else ({}, None)


def respond(
    client: str, event: Event, home: Path | None = None, workspace: Path | None = None, url: str | None = None
) -> Answer:
    try:
        from mcp_setpoint.loops.places import Places
        from mcp_setpoint.loops.turn.caller import Caller

        places = Places(home, workspace, cwd=Path(event.cwd) if event.cwd else None)
        if not places.holds_home:
            places.home.require_set_up()
        return _respond(Caller(client, event.conversation, places.cwd, places, url), event)
    except Exception as error:
        bug = f"{type(error).__name__}: {error}. `mcp-setpoint doctor` may say more."
        return _fail_safe(client, event, str(error) if isinstance(error, SetpointError) else bug)


def _respond(caller: "Caller", event: Event) -> Answer:
    if event.call:
        from mcp_setpoint.loops.turn.calling import why_not_call

        return Answer(block=why_not_call(caller._replace(cwd=caller.cwd / folder_of(event.call)), event.call))
    try:
        return _between_tools(caller, event)
    except SetpointError as error:
        from mcp_setpoint.hooks.misplaced import is_misplacement, misplaced_answer

        if not is_misplacement(error, caller):
            raise
        return Answer() if event.kind == "stop" else misplaced_answer(caller)


def _between_tools(caller: "Caller", event: Event) -> Answer:
    if event.kind == "stop":
        from mcp_setpoint.hooks.ending import ending_answer
        from mcp_setpoint.loops.turn.stopping import on_stop

        return ending_answer(on_stop(caller))
    from mcp_setpoint.hooks.briefing import briefing_text
    from mcp_setpoint.loops.turn.prompting import brief, on_prompt

    briefing = on_prompt(caller, event.prompt) if event.kind == "prompt" else brief(caller)
    return Answer(context=briefing_text(briefing), notice=" ".join(briefing.answers) or None) if briefing else Answer()


def _fail_safe(client: str, event: Event, fault: str) -> Answer:
    """Never block a prompt or trap a stop. Deny what may write or act, since it went unchecked."""
    if event.call is None:
        unchecked = " Whether the work is done was not checked." if event.kind == "stop" else ""
        return Answer(notice=f"The mcp-setpoint hook failed. {fault}{unchecked}")
    if is_harmless(client, event.call):
        return Answer()
    return Answer(block=f"The mcp-setpoint hook could not check this. {fault}")
