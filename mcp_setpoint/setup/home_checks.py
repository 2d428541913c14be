"""Is the owner's side in order: the home, its owner, its policy and its notifications?"""

import os
import time
from datetime import UTC, datetime

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.applying import departure
from mcp_setpoint.home.crashes import kept_crashes
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.policy_files import gaps_in
from mcp_setpoint.home.snapshot import read_guards, read_snapshot
from mcp_setpoint.journal.journal import Journal
from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.ledger.policies import applied_snapshot
from mcp_setpoint.notify.channels import delivery_faults
from mcp_setpoint.owner.passphrase import TO_RECOVER, passphrase_origin
from mcp_setpoint.owner.policy import compare_with_snapshot
from mcp_setpoint.setup.finding import Finding

_FAILURES_SHOWN = 3
_FAILURE_SHOWN_DAYS = 7


def check_home(home: Home) -> Finding:
    try:
        home.require_set_up()
        with Journal(home, patience=2):
            pass
    except SetpointError as error:
        return Finding("home", "problem", error.problem, error.remedy)
    except OSError as error:
        return Finding("home", "problem", f"{home.root} cannot be used: {error.strerror}.", "Check --home.")
    if not os.access(home.root, os.W_OK):
        return Finding("home", "problem", f"{home.root} cannot be written.", "Check its owner and permissions.")
    if home.is_open():
        return Finding(
            "home", "note", f"{home.root} is open to other users.", "Use a folder of your own, with mode 700."
        )
    return Finding("home", "ok", str(home.root))


async def check_owner(home: Home) -> list[Finding]:
    if not home.has_ledger():
        return []
    try:
        async with open_ledger(home) as ledger:
            origin = await passphrase_origin(ledger)
    except SetpointError:  # the policy's check says so
        return []
    if origin is None:
        return []
    remedy = f"Run `mcp-setpoint init` in a terminal, and type it. {TO_RECOVER}"
    if origin.wrong_attempts:
        detail = f"{origin.sentence} The last that was given was wrong."
        return [Finding("owner", "problem" if origin.is_doubtful else "note", detail, remedy)]
    if origin.is_doubtful:
        return [Finding("owner", "note", f"{origin.sentence} An agent's script could have set it.", remedy)]
    return [Finding("owner", "ok", origin.sentence)]


def check_crashes(home: Home) -> list[Finding]:
    """Notes, since the other checks say whether anything is still wrong."""
    since = time.time() - _FAILURE_SHOWN_DAYS * 86400
    recent = [crash for crash in kept_crashes(home) if crash.at > since]
    findings = []
    for crash in recent[:_FAILURES_SHOWN]:
        when = datetime.fromtimestamp(crash.at, UTC)
        detail = f"At {when:%Y-%m-%d %H:%M} UTC, in {crash.where}: {crash.last_line}"
        remedy = f"The traceback is in {crash.file}. This note ends after a week, or when you delete that file."
        findings.append(Finding("failure", "note", detail, remedy))
    return findings


async def check_policy(home: Home) -> Finding:
    applied = None
    try:
        read_guards(home)
        if home.has_ledger():
            async with open_ledger(home) as ledger, ledger.reading() as connection:
                applied = await applied_snapshot(connection)
    except SetpointError as error:
        return Finding("policy", "problem", error.problem, error.remedy)
    if applied is None:
        detail = "None is applied: the code loop works on defaults, and every action is manual."
        return Finding("policy", "note", detail, "Run `mcp-setpoint init`.")
    if problems := compare_with_snapshot(home).checked.problems:
        return Finding("policy", "problem", problems[0], "`mcp-setpoint policy check` lists all that is wrong.")
    if difference := departure(home, applied):
        return Finding("policy", "problem", difference)
    return Finding("policy", "ok", f"{applied['digest'][:12]} is in force, and the files match it.")


def check_gaps(home: Home) -> list[Finding]:
    try:
        snapshot = read_snapshot(home)
        gaps = gaps_in(snapshot["policy"]) if snapshot else []
    except (SetpointError, LookupError, TypeError, AttributeError):  # the policy's check says that it is damaged
        return []
    return [Finding("policy gap", "note", gap) for gap in gaps]


async def check_channels(home: Home) -> list[Finding]:
    """By each one's latest message: nothing is sent."""
    if not home.has_ledger():
        return []
    try:
        async with open_ledger(home) as ledger:
            faults = await delivery_faults(ledger)
    except SetpointError:  # the policy's check has said so
        return []
    remedy = "Mend that, then try it with `mcp-setpoint notify test`."
    return [Finding(f"channel {fault.channel}", "problem", fault.text, remedy) for fault in faults]
