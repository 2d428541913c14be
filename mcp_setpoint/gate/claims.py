"""Taking the claim that a hook left for a call. It names the conversation, and the checkout to act on."""

from collections.abc import Mapping

from mcp_setpoint.gate.lineage import clients_conversations
from mcp_setpoint.journal import conversations
from mcp_setpoint.site import Site
from mcp_setpoint.workspace.worktrees import checkouts_of


def take_claim(site: Site, tool: str, arguments: Mapping[str, object]) -> bool:
    """The site joins the conversation whose hook saw this call coming, if any did."""
    checkouts = checkouts_of(site.workspace)
    claims = conversations.claims(site.journal, conversations.call_key(tool, arguments), site.now())
    claims = [claim for claim in claims if claim.workspace in checkouts]
    if any(claim.workspace != site.workspace for claim in claims) and (ours := clients_conversations(site.journal)):
        # Clients that work side by side in worktrees each have a server, and make the very same calls.
        claims = [claim for claim in claims if claim.conversation in ours]
    for claim in claims:
        if conversations.take_claim(site.journal, claim):
            site.conversation, site.workspace = claim.conversation, claim.workspace
            return True
    return False
