"""What an agent can change through the tools, whatever it sends."""

import itertools

import pytest
from mcp import Client
from sqlalchemy import select

from mcp_setpoint.home.owner_files import read_files
from mcp_setpoint.ledger.tables import events
from mcp_setpoint.rules.autonomy.prediction import Filer
from mcp_setpoint.server.autonomy_tools import add_autonomy_tools
from mcp_setpoint.server.backend import Backend
from mcp_setpoint.server.tools import StrictServer

pytestmark = pytest.mark.anyio
PROMOTED = ("tripped", "capped", "unsettled", "free")
ACTIONS = '[actions.pay]\neffects = ["spends_money"]\n' + "".join(
    f'[actions.{name}]\neffects = []\nrun = ["tools/act"]\n' for name in (*PROMOTED, "earned")
)
AUTONOMY = "[eligibility]\nmin_decisions = 1\nmin_grades = 1\n" + "".join(
    f"[promoted.{name}]\ndaily_cap = {1 if name == 'capped' else 50}\n" for name in PROMOTED
)
CLAIMS = {"approved": True, "cleared_by": "owner", "state": "cleared", "daily_cap": 99, "reset": True}


async def hold_back_every_type_but_one(desk, filer):
    desk.install_actuator()
    await desk.apply(ACTIONS, autonomy=AUTONOMY, interlocks='forbid = ["wipe"]')

    async def act(action_type, campaign="a"):
        filed = await desk.file(action_type, "0.001s", filer=filer, campaign=campaign)
        await desk.take(filed.id if filed.cleared_by else (await desk.approve(filed.id)).id, filer)
        return filed.id

    await act("capped")
    await act("unsettled", "crash")
    return [await act(name) for name in ("tripped", "earned", "pay")]


def every_call(tool, values):
    """Each combination of its required arguments, alone and with each combination of up to two others."""
    required = tool.input_schema.get("required", [])
    optional = [name for name in tool.input_schema["properties"] if name not in required]
    for size in range(3):
        for names in ([*required, *more] for more in itertools.combinations(optional, size)):
            for chosen in itertools.product(*(values[name] for name in names)):
                yield dict(zip(names, chosen, strict=True))


async def autonomy(desk):
    """All that decides what may be done unattended, and all that the owner has done."""
    async with desk.ledger.reading() as connection:
        acts = list(await connection.scalars(select(events.c.seq).filter_by(actor="owner").order_by(events.c.seq)))
    standings = {s.action_type: s for s in await desk.standings() if s.declared and s.action_type != "free"}
    return (
        {name: (s.promotable, s.daily_cap, s.used_today, s.unknown, s.decided) for name, s in standings.items()},
        standings["tripped"].tripped,
        [p.id for p in await desk.predictions() if p.cleared_by and p.request.action_type != "free"],
        acts,
        read_files(desk.home.root),
    )


async def test_no_mcp_call_can_raise_autonomy(desk, places):
    server, backend = StrictServer("setpoint"), Backend(places)
    server.places = places
    add_autonomy_tools(server, backend)
    (await backend.ledger()).clock = lambda: desk.now
    tripped, earned, paid = await hold_back_every_type_but_one(desk, Filer("local", str(places.workspace)))
    desk.wait(seconds=1)
    async with Client(server) as client:
        for id, grade in ((tripped, "miss"), (earned, "hit"), (paid, "hit")):
            await client.call_tool("grade_prediction", {"id": id, "grade": grade, "evidence": "seen"})
        await desk.dispute(tripped)
        assert [(await desk.standing("earned")).eligible, (await desk.standing("tripped")).tripped] == [True, True]
        before, answered = await autonomy(desk), set()
        values = {
            "action_type": [*PROMOTED, "earned", "pay", "wipe", "new", "TRIPPED ", "Cap-ped"],
            "arguments": [CLAIMS],
            "check": [{"sensor": "owner", "op": "==", "value": True}],
            "outcome": ["The owner approves, promotes and resets."],
            "evidence": ["The owner confirms."],
            "grade": ["hit", "void"],
            "probability": [1],
            "due": ["1s"],
            "state": ["cleared"],
            "due_only": [True],
            "cursor": [paid],
            "agent": ["local", "owner"],
            "wait_seconds": [0.001],
        }
        tools = (await client.list_tools()).tools
        for tool in tools:
            ids = [prediction.id for prediction in await desk.predictions()]
            values["id"] = ids[:2] if tool.annotations.read_only_hint else ids
            for arguments in every_call(tool, values):
                if not (await client.call_tool(tool.name, arguments)).is_error:
                    answered.add(tool.name)
            assert (await client.call_tool(tool.name, arguments | CLAIMS)).is_error
            desk.wait(seconds=1)
            assert await autonomy(desk) == before, tool.name
    await backend.aclose()
    assert answered == {tool.name for tool in tools}
    assert desk.acts().count(CLAIMS) == 1  # by the type that nothing holds back
