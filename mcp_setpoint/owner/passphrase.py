"""The owner's passphrase. Every owner act takes an `Owner`, which comes from here."""

import math
import unicodedata
from dataclasses import dataclass
from datetime import datetime

from anyio import sleep, to_thread
from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.ledger import credentials, sign_ins
from mcp_setpoint.ledger.chain import Writing, last_event_at
from mcp_setpoint.ledger.ledger import Ledger

OWNER = "owner"
SHORTEST_PASSPHRASE = 12
FREE_ATTEMPTS = 5
LONGEST_WAIT_SECONDS = 300
_TURN_SECONDS, _TURNS = 0.1, 300  # how an attempt queues behind others that are being checked
_CONFIRMED = "passphrase.confirmed"

TO_RECOVER = (
    "If you never set it, or have lost it, `mcp-setpoint init --start-over` sets this home aside and starts a new one."
)


@dataclass(frozen=True)
class Owner:
    """Someone who has given the passphrase."""

    actor: str = OWNER
    wrong_attempts: int = 0  # by anyone, since the last right one
    fingerprint: str | None = None  # of the passphrase's hash at that time


@dataclass(frozen=True)
class PassphraseOrigin:
    """How the passphrase in force was set. Whoever runs `init` first is the owner, and that may have been an agent."""

    at: datetime
    typed: bool | None  # at a terminal. None: set by a release that did not record it
    confirmed: bool  # it has been typed at a terminal since
    wrong_attempts: int  # since the last right one

    @property
    def is_doubtful(self) -> bool:
        return not (self.typed or self.confirmed)

    @property
    def sentence(self) -> str:
        how = {
            True: "at a terminal",
            False: "from standard input, not at a terminal",
            None: "by an earlier release, which did not record how",
        }[self.typed]
        since = " It has been typed at a terminal since." if self.confirmed else ""
        return f"The owner's passphrase was set on {self.at:%Y-%m-%d at %H:%M} UTC, {how}.{since}"


async def passphrase_origin(ledger: Ledger) -> PassphraseOrigin | None:
    async with ledger.reading() as connection:
        at = (await credentials.added_at(connection, "passphrase")).get(OWNER)
        if at is None:
            return None
        addition = await credentials.last_addition(connection, "passphrase", OWNER)
        confirmed_at = await last_event_at(connection, _CONFIRMED, OWNER)
        confirmed = confirmed_at is not None and confirmed_at >= at
        return PassphraseOrigin(at, addition.get("typed"), confirmed, await sign_ins.wrong_so_far(connection))


async def confirm_owner(ledger: Ledger, owner: Owner) -> None:
    """Record that the passphrase has been typed at a terminal."""
    async with ledger.writing() as writing:
        await writing.append(_CONFIRMED, OWNER, owner.actor, {})


async def has_owner(ledger: Ledger) -> bool:
    return await _stored(ledger) is not None


async def require_owner(ledger: Ledger) -> str:
    """The passphrase's hash."""
    if stored := await _stored(ledger):
        return stored
    raise SetpointError("This home has no owner yet.", "Run `mcp-setpoint init` to set the passphrase.")


async def sign_in(ledger: Ledger, passphrase: str) -> Owner:
    """The attempt is committed first, so neither guessing in parallel nor killing the process gets a free one."""
    stored = await require_owner(ledger)
    attempt = await _admit(ledger)
    right = await to_thread.run_sync(_matches, stored, passphrase)
    async with ledger.writing() as writing:
        if right:
            return Owner(OWNER, await sign_ins.succeed(writing, attempt), credentials.fingerprint(stored))
        await sign_ins.fail(writing, attempt, OWNER)
        wait = _seconds_left(writing, await sign_ins.so_far(writing))
    first = f"Wait {wait} s, then give" if wait else "Give"
    raise SetpointError(
        "Wrong passphrase; nothing was changed.", f"{first} the one last set, by `init` or `passphrase`. {TO_RECOVER}"
    )


async def is_still_owner(ledger: Ledger, owner: Owner) -> bool:
    """Not once the passphrase has been changed, in any process."""
    return owner.fingerprint == credentials.fingerprint(await require_owner(ledger))


async def change_passphrase(ledger: Ledger, owner: Owner, passphrase: str, *, typed: bool = False) -> None:
    hashed = await hash_passphrase(passphrase)
    async with ledger.writing() as writing:
        stored = (await credentials.hashes(writing.connection, "passphrase"))[OWNER]
        if owner.fingerprint != credentials.fingerprint(stored):
            problem = "The passphrase was changed meanwhile; this change was not made."
            raise SetpointError(problem, "Try again with the new one.")
        await credentials.revoke(writing, "passphrase", OWNER, owner.actor)
        await credentials.add(writing, "passphrase", OWNER, hashed, owner.actor, typed=typed)


async def hash_passphrase(passphrase: str) -> str:
    require_long_enough(passphrase)
    return await to_thread.run_sync(PasswordHasher().hash, _as_bytes(passphrase))


def require_long_enough(passphrase: str) -> None:
    """Only of a new one: a short one that was set before this rule still signs in."""
    length = len(unicodedata.normalize("NFKC", passphrase).strip())
    if length < SHORTEST_PASSPHRASE:
        raise SetpointError(
            "The passphrase is too short." if length else "The passphrase is empty.",
            f"Choose one of at least {SHORTEST_PASSPHRASE} characters that your agents cannot guess or read.",
        )


async def _admit(ledger: Ledger) -> str:
    """Attempts that are still being checked may prove right, so one that they hold up waits to see."""
    for _ in range(_TURNS):
        async with ledger.writing() as writing:
            attempts = await sign_ins.so_far(writing)
            wait = _seconds_left(writing, attempts)
            if not wait:
                return await sign_ins.begin(writing)
        if not attempts.being_checked:
            break
        await sleep(_TURN_SECONDS)
    raise SetpointError(
        f"After {attempts.count} wrong passphrases, this one was not checked; nothing was changed.",
        f"Wait {wait} s and try again. If those were not yours, stop whatever is guessing. {TO_RECOVER}",
    )


def _seconds_left(writing: Writing, attempts: sign_ins.Attempts) -> int:
    if attempts.latest is None or attempts.count < FREE_ATTEMPTS:
        return 0
    wait = min(2 << (attempts.count - FREE_ATTEMPTS), LONGEST_WAIT_SECONDS)
    return max(0, math.ceil(wait - (writing.now - attempts.latest).total_seconds()))


def _matches(stored: str, passphrase: str) -> bool:
    try:
        return PasswordHasher().verify(stored, _as_bytes(passphrase))
    except (VerificationError, InvalidHashError):
        return False


async def _stored(ledger: Ledger) -> str | None:
    async with ledger.reading() as connection:
        return (await credentials.hashes(connection, "passphrase")).get(OWNER)


def _as_bytes(passphrase: str) -> bytes:
    """Keyboards differ in how they compose an accented letter."""
    return unicodedata.normalize("NFKC", passphrase).encode(errors="surrogatepass")
