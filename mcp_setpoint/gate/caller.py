"""Where a hook's conversation works. A call that only reads needs no journal, so all that goes with one loads late."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from mcp_setpoint.home.home import Home
from mcp_setpoint.places import Places

if TYPE_CHECKING:
    from mcp_setpoint.home.team import Team
    from mcp_setpoint.rules.gate.conversation import Conversation
    from mcp_setpoint.site import Site

_PATIENCE = 2.0  # seconds, for a locked journal


class Caller(NamedTuple):
    client: str
    conversation: str
    cwd: Path
    places: Places
    url: str | None = None  # of the team server

    @property
    def home(self) -> Home:
        return self.places.home

    @property
    def team(self) -> "Team | None":
        if self.url is None:
            return None
        from mcp_setpoint.home.team import Team

        return Team(self.home, self.url)

    def site(self, *, may_move: bool = False) -> "Site":
        """A conversation stays in the workspace where the user spoke, wherever the agent's `cd` has taken it."""
        from mcp_setpoint.journal import conversations
        from mcp_setpoint.site import Site

        site = Site(self.places.home, self.places.root, self.conversation, patience=_PATIENCE)
        known = conversations.workspace_of(site.journal, self.conversation)
        if known and (not may_move or self.cwd.is_relative_to(known)):
            site.workspace = known
        else:
            site.workspace = self.places.workspace
        return site

    def recall(self, site: "Site") -> "Conversation":
        from mcp_setpoint.rules.gate.conversation import Conversation, Turn

        return site.recall() or Conversation(self.client, turn=Turn(began_at=site.now()))

    def note_client(self, site: "Site", *, runs_command: bool = False) -> None:
        from mcp_setpoint.gate import lineage

        lineage.note_client(site.journal, self.client, self.conversation, site.now(), runs_command=runs_command)

    def lets_command_run(self, site: "Site") -> None:
        """Before a shell command or an eval runs: whatever it starts is the agent's, and so is whatever it writes."""
        with site.journal.writing():
            self.note_client(site, runs_command=True)
            conversation = self.recall(site)
            if conversation.work.shell_since is None:
                site.remember(conversation.with_commands_since(site.now()))
