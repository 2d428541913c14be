"""What git has noted of the moves of HEAD and of branches."""

import re
from typing import NamedTuple

from mcp_setpoint.workspace.checkout import MADE_HERE
from mcp_setpoint.workspace.git import Tree

_MOST_ENTRIES = 1000
_ALSO_MADE_HERE = r"\((?:pick|continue|reword|edit|squash|fixup)\)|: Merge made"


class Step(NamedTuple):
    """An entry of a reflog."""

    commit: str
    ref: str
    at: int  # in whole seconds
    action: str

    @property
    def makes_it(self) -> bool:
        is_local = not self.ref.startswith("refs/remotes/")
        return is_local and (self.action.startswith(MADE_HERE) or re.search(_ALSO_MADE_HERE, self.action) is not None)

    @property
    def fetches_it(self) -> bool:
        is_remote = self.ref.startswith("refs/remotes/")
        return self.action.startswith("fetch") or (is_remote and self.action.startswith("pull"))


def read_reflogs(tree: Tree, *refs: str) -> list[Step]:
    """The newest first."""
    options = ("--walk-reflogs", f"-{_MOST_ENTRIES}", "--date=unix", "--no-show-signature", "-z")
    steps = []
    for entry in tree.git("log", *options, "--format=%H %gD %gs", *refs, "--") or ():
        commit, selector, action = entry.split(" ", 2)
        ref, _, at = selector.removesuffix("}").rpartition("@{")
        steps.append(Step(commit, ref, int(at), action))
    return steps
