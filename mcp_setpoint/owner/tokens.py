"""Bearer tokens. Each names an agent, and only its hash is kept."""

import hashlib
import re
import secrets
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from mcp_setpoint.errors import SetpointError, unknown
from mcp_setpoint.ledger import credentials
from mcp_setpoint.ledger.ledger import Ledger
from mcp_setpoint.owner.passphrase import Owner
from mcp_setpoint.rules.autonomy.prediction import LOCAL


class Access(StrEnum):
    """What a token opens. It is a fact in the event that added the token, so it never changes."""

    OWN = "own"  # the tools, with its own agent's predictions; the hooks' routes; /metrics
    ALL = "all"  # and it reads every agent's predictions and record
    METRICS = "metrics"  # /metrics alone


class Token(NamedTuple):
    agent: str
    hash: str
    access: Access

    @property
    def sees_all(self) -> bool:
        return self.access is Access.ALL


class Issued(NamedTuple):
    agent: str
    access: Access
    at: datetime


async def add_token(ledger: Ledger, owner: Owner, name: str, access: Access = Access.OWN) -> str:
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name) or name.casefold() == LOCAL:
        raise SetpointError(
            f"{name[:80]!r} cannot name an agent.",
            f"Use up to 64 letters, digits and . _ - @; {LOCAL!r} is kept for callers without a token.",
        )
    token = f"setpoint_{secrets.token_urlsafe(32)}"
    async with ledger.writing() as writing:
        if name in await credentials.hashes(writing.connection, "token"):
            raise SetpointError(f"{name} already has a token.", f"Run `mcp-setpoint token revoke {name}` first.")
        await credentials.add(writing, "token", name, hash_of(token), owner.actor, access=access)
    return token


async def revoke_token(ledger: Ledger, owner: Owner, name: str) -> None:
    async with ledger.writing() as writing:
        names = await credentials.hashes(writing.connection, "token")
        if name not in names:
            raise unknown("token name", name, names)
        await credentials.revoke(writing, "token", name, owner.actor)


async def agent_for(ledger: Ledger, token: str) -> str | None:
    async with ledger.glancing() as connection:
        return await credentials.holder(connection, "token", hash_of(token))


async def read_token(ledger: Ledger, agent: str, hashed: str) -> Token | None:
    """None if the agent has been given another since: this one must not get the other's access."""
    async with ledger.glancing() as connection:
        addition = await credentials.last_addition(connection, "token", agent)
    if addition.get("fingerprint") != credentials.fingerprint(hashed):
        return None
    return Token(agent, hashed, _access_in(addition))


async def is_revoked(ledger: Ledger, token: Token) -> bool:
    async with ledger.glancing() as connection:
        return await credentials.holder(connection, "token", token.hash) is None


async def token_hashes(ledger: Ledger) -> set[str]:
    async with ledger.reading() as connection:
        return set((await credentials.hashes(connection, "token")).values())


async def list_tokens(ledger: Ledger) -> list[Issued]:
    """By the agent's name."""
    issued = []
    async with ledger.reading() as connection:
        for agent, at in sorted((await credentials.added_at(connection, "token")).items()):
            addition = await credentials.last_addition(connection, "token", agent)
            issued.append(Issued(agent, _access_in(addition), at))
    return issued


def hash_of(token: str) -> str:
    """256 random bits cannot be guessed, so the hash need not be slow."""
    return hashlib.sha256(token.encode(errors="surrogatepass")).hexdigest()


def _access_in(addition: dict[str, Any]) -> Access:
    """Release 0.1.0 recorded none. One that only a later release knows opens the least."""
    recorded = addition.get("access", Access.OWN)
    return Access(recorded) if recorded in list(Access) else Access.METRICS


@dataclass(frozen=True)
class TokenView:
    name: str
    token: str | None  # None once revoked

    def text(self) -> str:
        return self.token or f"The token of {self.name} is revoked."


@dataclass(frozen=True)
class ListedToken:
    name: str
    added_at: str
    access: str


@dataclass(frozen=True)
class TokensView:
    tokens: list[ListedToken]

    def text(self) -> str:
        width = max((len(token.name) for token in self.tokens), default=0)
        lines = (f"{token.name:<{width}}  access {token.access:<7}  added {token.added_at}" for token in self.tokens)
        return "\n".join(lines) or "There are no tokens. `mcp-setpoint token add NAME` makes one."
