"""What the hooks add to a whole turn that changes no code, in a connected repository, beside an earlier commit's.

python benchmarks/turn_cost.py COMMIT
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from timing import command, medians, print_ratios

ROOT = Path(__file__).resolve().parent.parent
ROUNDS = 40
FILES = 500
SAID = "The total is rounded in cart.py, by round(), which sends halves to the even neighbour. " * 10
READ = ("Read", {"file_path": "src/0.py"})
TURNS = {
    "a question": ("how is the total rounded?", [READ, READ, ("Bash", {"command": "grep -rn round src | head"})]),
    "a README change": (
        "done = the README has an example",
        [READ, ("Write", {"file_path": "README.md", "content": "x"})],
    ),
    "running the tests": ("run the tests", [READ, ("Bash", {"command": "pytest -q"})]),
}


def program(source: Path) -> list[str]:
    start = f"import sys; sys.path.insert(0, {str(source)!r}); from mcp_setpoint.__main__ import main; main()"
    return [sys.executable, "-E", "-P", "-c", start]


def connected(source: Path, folder: Path) -> tuple[Path, list[str]]:
    """A repository, and the hook's command there."""
    workspace, home = folder / "shop", ["--home", str(folder / "home")]
    (workspace / "src").mkdir(parents=True)
    for number in range(FILES):
        (workspace / f"src/{number}.py").write_text(f"x = {number}\n")
    (workspace / "test_shop.py").write_text("def test_shop():\n    pass\n")
    git = "git init -q && git add . && git -c user.name=x -c user.email=x@example.invalid commit -qm first"
    subprocess.run(git, shell=True, cwd=workspace, check=True)
    command([*program(source), "connect", "claude", *home], workspace, HOME=str(folder))()
    return workspace, [*program(source), "hook", "claude", *home]


def turn(workspace: Path, hook: list[str], name: str) -> Callable[[], None]:
    prompt, calls = TURNS[name]
    events = [
        {"hook_event_name": "UserPromptSubmit", "prompt": prompt},
        *({"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": given} for tool, given in calls),
        {"hook_event_name": "Stop", "last_assistant_message": SAID},
    ]
    payloads = [json.dumps({"session_id": name, "cwd": str(workspace), **event}).encode() for event in events]
    for payload in payloads:
        reply = subprocess.run(hook, input=payload, capture_output=True, check=True).stdout
        assert b"hook failed" not in reply, reply
    steps = [command(hook, workspace, payload) for payload in payloads]

    def run() -> None:
        for step in steps:
            step()

    return run


def main(commit: str, scratch: Path) -> None:
    earlier = scratch / "source"
    earlier.mkdir()
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x"], input=archive, cwd=earlier, check=True)
    sides = {commit: connected(earlier, scratch / "earlier"), "now": connected(ROOT, scratch / "now")}
    for name in TURNS:
        print_ratios(medians({f"{name}, {side}": turn(*place, name) for side, place in sides.items()}, ROUNDS))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], Path(folder))
