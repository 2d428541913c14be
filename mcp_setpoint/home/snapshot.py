"""The applied policy, as hooks read it on every tool call: standard library only, and no dataclasses.

`applied/policy.json` is replaced in one step. It holds the resolved policy, and names the folder beside it
that holds copies of the policy and toolbelt files as they were when the owner applied them.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.setpoint.policy import CodePolicy, EvalPolicy, GatePolicy

FORMAT = 1


def read_snapshot(home: Home) -> dict[str, Any] | None:
    """None until the owner first applies a policy."""
    try:
        snapshot: dict[str, Any] = json.loads(home.snapshot.read_bytes())
        newer = snapshot["format"] > FORMAT
    except FileNotFoundError:
        return None
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise damaged(home) from error
    if newer:
        raise SetpointError(
            f"The policy in {home.snapshot} was applied by a newer mcp-setpoint.", "Upgrade mcp-setpoint."
        )
    return snapshot


def damaged(home: Home) -> SetpointError:
    return SetpointError(
        f"The applied policy in {home.snapshot} is damaged or unreadable.",
        "The owner restores it with `mcp-setpoint policy apply`.",
    )


def code_policy(home: Home, workspace: Path) -> CodePolicy:
    """What governs this workspace: its own entry, that of the nearest folder above it, or the general one."""
    snapshot = read_snapshot(home)
    if snapshot is None:
        return CodePolicy()
    try:
        code = snapshot["policy"]["code"]
        own = code["workspaces"]
        chosen = next((own[str(at)] for at in (workspace, *workspace.parents) if str(at) in own), code)
        evals = chosen["evals"] | {key: tuple(chosen["evals"].get(key, ())) for key in ("writable", "readable", "env")}
        return CodePolicy(tuple(chosen["rules"]), GatePolicy(**chosen["gate"]), EvalPolicy(**evals))
    except (LookupError, TypeError, AttributeError) as error:
        raise damaged(home) from error


class Guards(NamedTuple):
    """What hooks refuse: edits to these paths, and these commands and tools without their type's clearance."""

    protect: list[str]
    commands: dict[str, list[str]]
    tools: dict[str, list[str]]

    def plus(self, other: "Guards") -> "Guards":
        def both(ours: dict[str, list[str]], theirs: dict[str, list[str]]) -> dict[str, list[str]]:
            return {name: ours.get(name, []) + theirs.get(name, []) for name in ours | theirs}

        return Guards(self.protect + other.protect, both(self.commands, other.commands), both(self.tools, other.tools))


def guards_in(policy: dict[str, Any]) -> Guards:
    actions = policy["actions"]["actions"].items()
    commands, tools = ({name: table[key] for name, table in actions if table[key]} for key in ("commands", "tools"))
    return Guards(policy["interlocks"]["protect"], commands, tools)


def read_guards(home: Home) -> Guards:
    snapshot = read_snapshot(home)
    if snapshot is None:
        if home.applied.exists():  # there has been one
            raise damaged(home)
        return Guards([], {}, {})
    try:
        return guards_in(snapshot["policy"])
    except (LookupError, TypeError, AttributeError) as error:
        raise damaged(home) from error


def declares_fleet(home: Home) -> bool:
    try:
        snapshot = read_snapshot(home)
        return bool(snapshot and snapshot["policy"]["fleet"]["channels"])
    except (SetpointError, LookupError, TypeError):
        return False


def may_have_channels(home: Home) -> bool:
    """Where the snapshot is damaged, only the ledger can tell."""
    try:
        snapshot = read_snapshot(home)
        return bool(snapshot and snapshot["policy"]["notify"]["channels"])
    except (SetpointError, LookupError, TypeError):
        return True
