from dataclasses import replace

import pytest

from mcp_setpoint.autonomy.clearances import take_action
from mcp_setpoint.autonomy.filing import file_prediction
from mcp_setpoint.autonomy.grading import grade_prediction
from mcp_setpoint.autonomy.oversight import approve, reject
from mcp_setpoint.autonomy.promotion import promote
from mcp_setpoint.autonomy.status import read_status
from mcp_setpoint.autonomy.views.status import status_view
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.owner.passphrase import Owner
from mcp_setpoint.rules.autonomy.prediction import Filer
from mcp_setpoint.rules.autonomy.request import Filing

pytestmark = pytest.mark.anyio
ASKED = Filing("bounces fall", "1h", 0.9, "pause")


async def file(desk, agent, number):
    return await file_prediction(desk.ledger, desk.home, Filer(agent, ""), replace(ASKED, arguments={"n": number}))


@pytest.fixture
async def team(desk):
    """Ada has one approval and one hit, and Bo one rejection."""
    await desk.apply(autonomy="[eligibility]\nmin_decisions = 1\nmin_grades = 1\n")
    good, bad = await file(desk, "ada", 1), await file(desk, "bo", 2)
    await approve(desk.ledger, desk.home, Owner(), [good.id])
    await reject(desk.ledger, Owner(), bad.id, "No")
    await take_action(desk.ledger, desk.home, good.filer, good.id)
    desk.wait(hours=1)
    await grade_prediction(desk.ledger, desk.home, "ada", good.id, "hit", "seen")
    await desk.confirm(good.id)
    return desk


async def test_a_standing_can_be_read_for_one_agent(team):
    views = [
        status_view(await read_status(team.ledger, team.home, "pause", who)).types[0] for who in ("ada", "bo", None)
    ]
    seen = [(view.approval_rate, view.graded, len(view.calibration), view.eligible) for view in views]
    assert seen == [(1, 1, 1, True), (0, 0, 0, False), (0.5, 1, 1, False)]
    with pytest.raises(SetpointError, match="Unknown agent 'adda'"):
        await read_status(team.ledger, team.home, agent="adda")


async def test_a_promotion_can_be_limited_to_agents_with_a_record_of_their_own(team):
    async def promoted(cap, **terms):
        await promote(team.ledger, team.home, Owner(), "pause", cap, **terms)

    with pytest.raises(SetpointError, match="not yet eligible for bo"):
        await promoted(5, agents=["ada", "bo"])
    await promoted(4, agents=["ada"])
    await promoted(5)  # a new cap keeps the limit
    assert [(await file(team, agent, agent)).state for agent in ("ada", "bo")] == ["cleared", "pending"]
    with pytest.raises(SetpointError, match="not yet eligible"):
        await promoted(5, agents=[])
    await promoted(5, agents=[], force=True)
    cleared = await file(team, "bo", 3)
    assert (cleared.state, "agents" in (team.home.policies / "autonomy.toml").read_text()) == ("cleared", False)
    await promoted(5, agents=["ada"])
    with pytest.raises(SetpointError, match="not for bo"):
        await take_action(team.ledger, team.home, cleared.filer, cleared.id)
