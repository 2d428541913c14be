"""Taking the claim that a hook left for a call. It names the conversation, and the checkout to act on."""

from collections.abc import Mapping

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.gate.lineage import clients_conversations
from mcp_setpoint.journal import conversations
from mcp_setpoint.journal.conversations import Claim
from mcp_setpoint.site import Site
from mcp_setpoint.workspace.worktrees import checkouts_of

_CONTESTED = "contested "  # before the key of a call whose claim could not be told from another's


def take_claim(site: Site, tool: str, arguments: Mapping[str, object]) -> bool:
    """The site joins the conversation whose hook saw this call coming, if any did."""
    call = conversations.call_key(tool, arguments)
    with site.journal.writing():
        claims = _open_claims(site, call)
        if claims and not _are_rivals(site, tool, claims):
            conversations.remove_claim(site.journal, claims[0])
            site.conversation, site.workspace = claims[0].conversation, claims[0].workspace
            return True
        contested = claims or _open_claims(site, _CONTESTED + call)
        if not contested:
            return False
        # One of them is this call's. The calls of the others are refused too, if they come.
        conversations.remove_claim(site.journal, contested[0])
        for claim in contested[1:]:
            conversations.refile_claim(site.journal, claim, _CONTESTED + call)
    raise SetpointError(
        "Another agent has made this very call, and there is no telling which is yours. Nothing was done.",
        "Call again, and name your suite or run_id if the tool takes one.",
    )


def _open_claims(site: Site, call: str) -> list[Claim]:
    """Those that this process may have been called for, the newest first."""
    checkouts = checkouts_of(site.workspace)
    claims = [claim for claim in conversations.claims(site.journal, call, site.now()) if claim.workspace in checkouts]
    are_all_here = all(claim.workspace == site.workspace for claim in claims)
    if are_all_here and len(claims) <= 1:
        return claims
    # Clients that work side by side each have a server, and make the very same calls.
    ours = clients_conversations(site.journal)
    of_our_client = [claim for claim in claims if claim.conversation in ours]
    return of_our_client if of_our_client or (ours and not are_all_here) else claims


def _are_rivals(site: Site, tool: str, claims: list[Claim]) -> bool:
    """Whether it matters which of them the call is answered for."""
    if len(claims) == 1 or tool == "gate":  # a command is placed by its ancestry too
        return False
    if tool == "verify_change":  # each turn has its own base
        return True
    return len({(claim.workspace, _aim_of(site, claim)) for claim in claims}) > 1


def _aim_of(site: Site, claim: Claim) -> tuple[str, str] | None:
    theirs = site.at(claim.workspace)
    theirs.conversation = claim.conversation
    setpoint = theirs.setpoint()
    return (setpoint.kind, setpoint.name) if setpoint else None
