"""A write into any checkout of the conversation's repository is judged by its path within that checkout."""

import functools
from collections.abc import Sequence
from pathlib import Path

from mcp_setpoint.guards.paths import Locked, OffLimits, Target
from mcp_setpoint.home.snapshot import Protected
from mcp_setpoint.journal import locks
from mcp_setpoint.rules.globs import is_under
from mcp_setpoint.site import Site
from mcp_setpoint.workspace.worktrees import checkout_holding, main_checkout_of


class Checkouts:
    """Make one for each call."""

    def __init__(self, site: Site, protect: Sequence[Protected]) -> None:
        self._site = site
        self._off_limits = functools.cache(lambda checkout: OffLimits(site.home.root, checkout, protect))
        self._locked = functools.cache(self._locks_for)

    def why_not(self, target: Target, *, may_be_locked: bool = True) -> str | None:
        for checkout, names in self._names_by_checkout(target).items():
            part = target._replace(names=names)
            if why := self._off_limits(checkout).why_not(part):
                return why
            for locked in self._locked(checkout) if may_be_locked else ():
                if why := locked.why_not(part):
                    return why
        return None

    def _names_by_checkout(self, target: Target) -> dict[Path, list[str]]:
        """What is in none is judged from the workspace, and so is the removal of a folder that holds the workspace."""
        workspace = self._site.workspace
        found: dict[Path, list[str]] = {}
        for name in target.names:
            checkout = checkout_holding(Path(name), workspace) or workspace
            if target.removes and name == str(checkout) and main_checkout_of(checkout):
                checkout = workspace  # a worktree may be cleared away, unless the conversation is in it
            found.setdefault(checkout, []).append(name)
            if target.removes and checkout != workspace and is_under(str(workspace), name):
                found.setdefault(workspace, []).append(name)
        return found

    def _locks_for(self, checkout: Path) -> list[Locked]:
        """Its own, and the conversation's."""
        site = self._site
        holders = dict.fromkeys((site.workspace, checkout))
        return [Locked(site.home.root, each, locks.live(site.journal, each), checkout) for each in holders]
