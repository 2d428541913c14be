import csv
import io
import json
import re
from pathlib import Path

import anyio
import pytest
from sqlalchemy import select, text, update

from mcp_setpoint.autonomy.oversight import approve, reject
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.ledger import audit, breakers, chain, credentials, tables
from mcp_setpoint.ledger.chain import link
from mcp_setpoint.owner.audit import recent_events, verify_ledger
from mcp_setpoint.owner.passphrase import Owner
from mcp_setpoint.owner.tokens import add_token, revoke_token
from mcp_setpoint.rules.autonomy.life import Move
from mcp_setpoint.rules.autonomy.standing import Grade

pytestmark = pytest.mark.anyio
HOSTILE = ["=1+1", "@SUM(A1)", " -2", "a;=1+1;b", 'a;"+1', "'quoted;'", "é\x1b[2J\x9b\u202e\r\n=1"]


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(chain, "PAGE", 4)
    monkeypatch.setattr(audit, "PAGE", 2)


@pytest.fixture
async def history(desk):
    """Something in every table: each kind of grade, a dispute, a void, a reset and a trip."""
    await desk.apply()
    await desk.apply(autonomy="[promoted.pause]\ndaily_cap = 0")
    graded = []
    for number, grade in enumerate([*Grade, Grade.MISS]):
        filed = await desk.file(probability=0.3 + number / 5, n=number, dry=True)
        [cleared] = await approve(desk.ledger, desk.home, Owner(), [filed.id])
        graded.append(await desk.move(await desk.move(cleared, Move.TAKE, taken_at=desk.now), Move.GRADE, grade=grade))
    await desk.move(graded[0], Move.DISPUTE)
    await desk.move(graded[3], Move.VOID)
    await reject(desk.ledger, Owner(), (await desk.file("pay")).id, "no")
    await desk.file("pay", amount=1)
    for name in ("ada", "bob"):
        await add_token(desk.ledger, Owner(), name)
    await revoke_token(desk.ledger, Owner(), "bob")
    async with desk.ledger.writing() as writing:
        await breakers.trip(writing, "pause", graded[2].id)
        await breakers.reset(writing, "pause", "owner", "seen")
        await breakers.trip(writing, "pause", graded[0].id)
    return desk


TAMPERING = {
    "UPDATE events SET actor = 'x' WHERE seq IN (7, 9)": "Event 7 does not match",
    "DELETE FROM events WHERE seq = 5": "Event 5 is missing",
    "UPDATE events SET seq = -1 WHERE seq = 1": "Event 1 is missing",
    "DELETE FROM events WHERE seq > 20": "In head, the row has seq 29; the events give 20",
    "DELETE FROM head": "In head, the row is missing",
    "UPDATE head SET policy = (SELECT subject FROM events WHERE seq = 1)": "In head, the row has policy",
    "UPDATE policies SET snapshot = '{}'": "In policies, .* has snapshot",
    "UPDATE predictions SET state = 'cleared' WHERE state = 'pending'": 'state "cleared"; the events give "pending"',
    """UPDATE predictions SET arguments = '{"amount": true}' WHERE state = 'pending'""": "has arguments",
    "UPDATE predictions SET faulted_seq = NULL": "has faulted_seq",
    "UPDATE predictions SET decided_seq = NULL WHERE state = 'rejected'": "has decided_seq",
    "UPDATE predictions SET lapses_at = '2040-01-01' WHERE state = 'pending'": "has lapses_at",
    "DELETE FROM predictions WHERE grade = 'miss'": "In predictions, p-.* is missing",
    "UPDATE action_types SET tripped_at = NULL, tripped_by = NULL": "In action_types, pause has tripped_at",
    "UPDATE action_types SET reset_seq = 99 WHERE name = 'pause'": "has reset_seq 99",
    "UPDATE tallies SET worth = worth + 0.5": "In tallies, pause/ada/.* has worth",
    "DELETE FROM tallies WHERE worth = 0": "In tallies, .* is missing",
    "INSERT INTO tallies VALUES ('pause', 'eve', 0, 9, 9, 1)": "pause/eve/0 has grades 9",
    "UPDATE credentials SET hash = 'mine'": "token/ada has fingerprint",
    "INSERT INTO credentials SELECT kind, 'bob', hash, created_at FROM credentials": "token/bob has no event",
}
NOT_OF_ITS_TYPE = {
    "UPDATE events SET at = 'noon' WHERE seq = 6": "In events, a row cannot be read",
    "UPDATE predictions SET arguments = '{'": "In predictions, a row cannot be read",
}


async def test_each_kind_of_tampering_is_named(history, store):
    assert (await verify_ledger(history.ledger)).fault is None
    for statement, said in (TAMPERING | (NOT_OF_ITS_TYPE if store.name == "sqlite" else {})).items():
        async with history.ledger.reading() as connection:  # which never commits
            await connection.execute(text(statement))
            assert re.search(said, (await audit.audit_ledger(connection, None)).fault or ""), statement


async def test_a_rewritten_chain_passes_alone_and_fails_against_a_noted_head(history):
    noted = await verify_ledger(history.ledger)
    await history.file(later=True)
    assert (await verify_ledger(history.ledger, noted.head[:16].upper())).expected_at == noted.events
    async with history.ledger.writing() as writing:
        previous = audit.GENESIS
        for event in (await writing.connection.execute(select(tables.events).order_by("seq"))).mappings().all():
            previous = link(previous, {**event, "actor": "eve"})
            await writing.connection.execute(
                update(tables.events).filter_by(seq=event["seq"]), {"actor": "eve", "hash": previous}
            )
        await writing.connection.execute(update(tables.head), {"hash": previous})
    assert (await verify_ledger(history.ledger)).fault is None
    assert "was rewritten" in (await verify_ledger(history.ledger, noted.head)).fault
    with pytest.raises(SetpointError, match="not a hash"):
        await verify_ledger(history.ledger, "")


async def test_writes_during_a_check_are_no_fault(history):
    async def keep_filing():
        for number in range(15):
            await history.file(busy=number)

    async with anyio.create_task_group() as group:
        group.start_soon(keep_filing)
        assert [(await verify_ledger(history.ledger)).fault for _ in range(4)] == [None] * 4


async def test_pages_run_newest_first_without_gaps_while_events_arrive(history):
    page = await recent_events(history.ledger, limit=3)
    seen = [event.seq for event in page.events]
    await history.file(later=True)
    while page.older:
        page = await recent_events(history.ledger, page.older, limit=3)
        seen += [event.seq for event in page.events]
    assert seen == list(range(29, 0, -1))
    about_bob = await recent_events(history.ledger, subject="bob", limit=2)
    assert ([event.kind for event in about_bob.events], about_bob.older) == (["token.revoked", "token.added"], None)


async def test_verify_exits_1_on_a_fault_and_offers_no_head(history, cli):
    sound = await anyio.to_thread.run_sync(cli, "audit", "verify", "--json")
    async with history.ledger.writing() as writing:
        assert (sound.status, sound.json["head"], sound.json["events"]) == (0, writing.hash, writing.seq)
        await writing.connection.execute(text("DELETE FROM tallies"))
    faulty = await anyio.to_thread.run_sync(cli, "audit", "verify", "--json")
    assert (faulty.status, faulty.json["valid"], faulty.json["head"]) == (1, False, None)


def test_a_missing_ledger_does_not_verify(cli, places):
    outcome = cli("audit", "verify")
    assert (outcome.status, "has no ledger" in outcome.err, places.home.has_ledger()) == (2, True, False)


async def test_exports_stay_text_and_the_documented_recipe_recomputes_their_hashes(desk, cli, monkeypatch, capsys):
    async with desk.ledger.writing() as writing:
        for words in HOSTILE:
            await credentials.add(writing, "token", words if words.isascii() else "é", "hash", "=owner")
            await writing.append("note", "x", "agent:ada", {"text": words})
    lines = (await anyio.to_thread.run_sync(cli, "audit", "export")).out
    table = (await anyio.to_thread.run_sync(cli, "audit", "export", "--format", "CSV")).out
    assert (lines + table).replace("\n", "").isprintable()
    for delimiter in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(table), delimiter=delimiter) for cell in row]
        assert [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))] == []
    exported = [json.loads(line) for line in lines.splitlines()]
    restored = [[re.sub(r"(^|[;\t\n])'", r"\1", cell) for cell in row] for row in csv.reader(io.StringIO(table))]
    assert restored == [list(exported[0]), *([str(value or "") for value in event.values()] for event in exported)]
    monkeypatch.setattr("sys.stdin", io.StringIO(lines))
    exec(re.search(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/audit.md").read_text(), re.S)[1], {})
    assert capsys.readouterr().out.strip() == writing.hash
    later = await anyio.to_thread.run_sync(cli, "audit", "export", "--after", "10")
    assert later.out.splitlines() == lines.splitlines()[10:]
