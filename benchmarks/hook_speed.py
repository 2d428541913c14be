"""What a hook call costs beside `python -c pass`, as the command that `connect` installs, in a workspace in use."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import command, medians, print_ratios

PROGRAM = [sys.executable, "-E", "-P", "-m", "mcp_setpoint"]
ROUNDS = 130
CALLS = {
    "read": {"tool_name": "Read", "tool_input": {"file_path": "a.py"}},
    "edit": {"tool_name": "Edit", "tool_input": {"file_path": "a.py", "old_string": "a", "new_string": "b"}},
    "shell, reading": {"tool_name": "Bash", "tool_input": {"command": "ls 2>/dev/null | wc -l"}},
    "shell, writing": {"tool_name": "Bash", "tool_input": {"command": "npm test > out.log && rm -rf build"}},
    "prompt, interrupting": {"hook_event_name": "UserPromptSubmit", "prompt": "Carry on with the form"},
    "prompt": {"hook_event_name": "UserPromptSubmit", "prompt": "Carry on with the form", "session_id": "third"},
    "stop, after a question": {"hook_event_name": "Stop", "session_id": "other"},
}


def allowed(argv: list[str], stdin: str) -> None:
    reply = subprocess.run(argv, input=stdin, text=True, capture_output=True, check=True).stdout
    assert '"block"' not in reply, reply
    assert "hook failed" not in reply, reply


def main(scratch: Path) -> None:
    workspace, home = scratch / "shop", ["--home", str(scratch / "home")]
    for number in range(30):
        (folder := workspace / f"setpoint-evals/shop/{number:02}").mkdir(parents=True)
        (folder / "test.sh").write_text(f"test {number} != 7\n")
    hook = [*PROGRAM, "hook", "claude", *home]
    common = {"session_id": "one", "cwd": str(workspace), "hook_event_name": "PreToolUse"}
    allowed([*PROGRAM, "init", "--passphrase-stdin", *home], "a passphrase\n")
    for session in ("one", "third"):
        allowed(hook, json.dumps(common | CALLS["prompt"] | {"prompt": "make shop pass", "session_id": session}))
    allowed(hook, json.dumps(common | CALLS["prompt"] | {"session_id": "other"}))
    subprocess.run([*PROGRAM, "run", "--repeat", "10", *home], cwd=workspace, capture_output=True)
    rivals = {"python -c pass": command([sys.executable, "-c", "pass"], workspace)}
    for name, call in CALLS.items():
        allowed(hook, json.dumps(common | call))
        rivals[name] = command(hook, workspace, json.dumps(common | call).encode())
    print_ratios(medians(rivals, ROUNDS))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
