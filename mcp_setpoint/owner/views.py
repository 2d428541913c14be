"""The results of setting up a home, its policy and its tokens."""

from collections.abc import Iterator
from dataclasses import dataclass

from mcp_setpoint.owner.passphrase import TO_RECOVER


@dataclass(frozen=True)
class InitView:
    home: str
    created: bool
    kept: list[str]
    owner: str  # when and how the passphrase was set
    passphrase_checked: bool = False
    set_aside: str | None = None
    left_database: bool = False

    def text(self) -> str:
        return "\n".join(self._as_created() if self.created else self._as_found())

    def _as_created(self) -> Iterator[str]:
        yield f"Set up {self.home}, and applied its policy."
        if self.kept:
            yield f"Kept, and applied as they were: {', '.join(self.kept)}."
        if self.set_aside:
            yield f"The old home is in {self.set_aside}. Its guards, locks, tokens and secrets are no longer in force."
            yield "Read its policies/, tools/ and secrets.env before you copy any of them back."
            yield "Restart every server and coding client, and connect again those that use a team server."
        if self.left_database:
            yield "The old ledger on PostgreSQL is untouched, and other homes that use it keep its owner."
        yield f"Edit the files in {self.home}/policies, then run `mcp-setpoint policy apply`."

    def _as_found(self) -> Iterator[str]:
        yield f"{self.home} is already set up. {self.owner}"
        if self.passphrase_checked:
            yield "You gave that passphrase."
        else:
            yield f"To check that it is yours, run this in a terminal. {TO_RECOVER}"


@dataclass(frozen=True)
class PolicyCheckView:
    valid: bool
    problems: list[str]
    changed: list[str]
    same_meaning: list[str]  # those of them whose edits suspend nothing

    def text(self) -> str:
        if not self.valid:
            return "\n".join([*self.problems, "The policy is not valid. What was last applied stays in force."])
        sentences = ["The policy is valid."]
        if unapplied := [name for name in self.changed if name not in self.same_meaning]:
            sentences.append(f"Not yet applied: {', '.join(unapplied)}.")
        if self.same_meaning:
            sentences.append(f"Edited, but the same in meaning: {', '.join(self.same_meaning)}.")
        return " ".join(sentences)


@dataclass(frozen=True)
class PolicyAppliedView:
    digest: str
    changed: list[str]
    difference: list[str]

    def text(self) -> str:
        return f"Policy {self.digest[:12]} is in force." + ("" if self.changed else " No file had changed.")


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
