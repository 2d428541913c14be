"""The applied policy, as hooks read it on every tool call: standard library only, and no dataclasses.

`applied/policy.json` is replaced in one step. It holds the resolved policy, and names the folder beside it
that holds copies of the policy and toolbelt files as they were when the owner applied them.
"""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.rules.code_policy import RULES, CodePolicy, EvalPolicy, GatePolicy, TestsPolicy
from mcp_setpoint.rules.globs import Glob, translate_anywhere
from mcp_setpoint.wording import Wording

FORMAT = 1
# A snapshot spells out the built-in rules. In one from release 0.1.0, these stand for today's.
_FIRST_RULES = (
    'Define "done" before you edit: adopt a suite, a plan or the user\'s statement with check_gate.',
    "Fix the code, never the evals. If an eval is wrong, tell the user.",
    "Claim done only when run_evals says done.",
    "If you are stuck, call report_blocked and ask.",
)
ByType = dict[str, list[str]]


class Protected(NamedTuple):
    """One pattern of `protect`."""

    written: str
    translated: list[list[str]] | None = None  # release 0.1.0 stored none

    def globs(self) -> list[Glob]:
        if self.translated is not None:
            return [Glob(*each) for each in self.translated]
        from mcp_setpoint.rules.patterns import meant_paths

        return translate_anywhere(meant_paths(self.written))


class Guards(NamedTuple):
    """What hooks refuse: edits to these paths, and these commands and tools without their type's clearance."""

    protect: list[Protected]
    commands: ByType
    tools: ByType
    except_commands: ByType  # a command that matches one of its type's is not that action

    def plus(self, other: "Guards") -> "Guards":
        """Where both guard a type's commands, neither can make an exception to the other's."""

        def both(ours: ByType, theirs: ByType) -> ByType:
            return {name: ours.get(name, []) + theirs.get(name, []) for name in ours | theirs}

        excepted = both(self.except_commands, other.except_commands)
        for name in self.commands.keys() & other.commands.keys():
            agreed = set(self.except_commands.get(name, ())) & set(other.except_commands.get(name, ()))
            excepted[name] = sorted(agreed)
        commands = both(self.commands, other.commands)
        tools = both(self.tools, other.tools)
        return Guards(self.protect + other.protect, commands, tools, excepted)

    def as_written(self) -> dict[str, Any]:
        """For a team's members, who translate `protect` themselves."""
        return self._asdict() | {"protect": [each.written for each in self.protect]}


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
        Wording(
            agent="The owner restores it with `mcp-setpoint policy apply`.",
            person="Restore it with `mcp-setpoint policy apply`.",
        ),
    )


def code_policy(home: Home, workspace: Path, repository: Path | None = None) -> CodePolicy:
    """What governs this workspace: its own entry, that of the nearest folder above it, or the general one.

    A worktree is governed as its `repository` is, unless it has an entry that does not cover that too.
    """
    snapshot = read_snapshot(home)
    if snapshot is None:
        if _has_had_a_policy(home):
            raise damaged(home)
        return CodePolicy()
    try:
        table = _code_table(snapshot["policy"]["code"], workspace, repository or workspace)
        as_tuples = {key: tuple(table["evals"].get(key, ())) for key in ("writable", "readable", "env")}
        evals = table["evals"] | as_tuples
        tests = table.get("tests", {})
        tests_policy = TestsPolicy(**tests | {"command": tuple(tests.get("command", ()))})
        rules = RULES if tuple(table["rules"]) == _FIRST_RULES else tuple(table["rules"])
        return CodePolicy(rules, GatePolicy(**table["gate"]), EvalPolicy(**evals), tests_policy)
    except (LookupError, TypeError, AttributeError) as error:
        raise damaged(home) from error


def guards_from(written: dict[str, Any], globs: dict[str, list[list[str]]] | None) -> Guards:
    """`globs` translates `protect`. Without it, nothing has checked these patterns: they are read for their meaning."""
    protect, commands, tools = written["protect"], written["commands"], written["tools"]
    excepted = written.get("except_commands", {})
    for patterns in (protect, *commands.values(), *tools.values(), *excepted.values()):
        if type(patterns) is not list or not all(type(each) is str for each in patterns):
            raise TypeError("patterns are lists of text")
    if globs is not None:
        return Guards([Protected(each, globs[each]) for each in protect], commands, tools, excepted)
    if commands or tools:
        from mcp_setpoint.rules.patterns import meant_guards

        commands, tools = meant_guards(commands, tools, os.environ)
    return Guards([Protected(each) for each in protect], commands, tools, excepted)


def guards_in(policy: dict[str, Any]) -> Guards:
    actions = policy["actions"]["actions"].items()
    interlocks = policy["interlocks"]
    written = {
        "protect": interlocks["protect"],
        "commands": {name: table["commands"] for name, table in actions if table["commands"]},
        "tools": {name: table["tools"] for name, table in actions if table["tools"]},
        "except_commands": {name: table["except_commands"] for name, table in actions if table.get("except_commands")},
    }
    return guards_from(written, interlocks.get("globs"))


def read_guards(home: Home) -> Guards:
    snapshot = read_snapshot(home)
    if snapshot is None:
        if _has_had_a_policy(home):
            raise damaged(home)
        return Guards([], {}, {}, {})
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


def _code_table(code: dict[str, Any], workspace: Path, repository: Path) -> Any:
    by_folder = code["workspaces"]
    shared = (repository, *repository.parents)
    own = [folder for folder in (workspace, *workspace.parents) if folder not in shared]
    for folder in (*own, *shared):
        if str(folder) in by_folder:
            return by_folder[str(folder)]
    return code


def _has_had_a_policy(home: Home) -> bool:
    try:
        home.applied.lstat()
    except FileNotFoundError:
        return False
    except OSError as error:
        raise damaged(home) from error
    return True
