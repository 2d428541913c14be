"""What each kind of token can see, by every way in."""

import pytest

from mcp_setpoint.autonomy import promotion
from mcp_setpoint.autonomy.views.prediction import PAGE
from mcp_setpoint.ledger import credentials
from mcp_setpoint.owner.passphrase import Owner
from mcp_setpoint.owner.tokens import Access, hash_of, read_token, revoke_token
from mcp_setpoint.rules.autonomy.prediction import Filer
from tests.server.in_process import open_team
from tests.server.service import as_owner, bearer

pytestmark = pytest.mark.anyio


@pytest.fixture
async def team(places, store):
    async with open_team(places) as team:
        yield team


async def listed(team, headers, **filters):
    ids, cursor = [], None
    while True:
        page = await team.result(headers, "list_predictions", cursor=cursor, **filters)
        ids += [prediction["id"] for prediction in page["predictions"]]
        if not (cursor := page["cursor"]):
            return ids[::-1]


async def test_pages_and_filters_hold_only_a_tokens_own_predictions_unless_it_is_given_all(team):
    bo, auditor = await team.token("bo"), await team.token("auditor", Access.ALL)
    filed = [await team.file(agent, n=n) for n in range(PAGE + 2) for agent in ("bo", "ada")]
    for filters in ({}, {"state": "pending"}, {"action_type": "Pause"}):
        assert await listed(team, bo, **filters) == filed[::2]
    assert await listed(team, auditor) == filed
    due = (await team.desk.file(None, "0.001s")).id
    assert [await listed(team, who, due_only=True) for who in (bo, auditor)] == [[], [due]]


async def test_anothers_id_is_refused_exactly_as_an_unknown_one_is(team):
    bo, auditor = await team.token("bo"), await team.token("auditor", Access.ALL)
    pending, cleared = await team.file("ada", n=1), await team.file("ada", n=2)
    await team.desk.approve(cleared)
    for tool, key, more in [
        ("list_predictions", "id", {}),
        ("list_predictions", "cursor", {}),
        ("take_action", "id", {}),
        ("grade_prediction", "id", {"grade": "miss", "evidence": "it rose"}),
        ("grade_prediction", "id", {"grade": "no grade", "evidence": ""}),
    ]:
        unknown = await team.refusal(bo, tool, **{key: "p-0"}, **more)
        for id in (pending, f" {cleared.upper()}"):
            assert await team.refusal(bo, tool, **{key: id}, **more) == unknown.replace("p-0", id)
    assert "cleared for ada" in await team.refusal(auditor, "take_action", id=cleared)
    assert team.desk.acts() == []


async def test_the_status_holds_a_tokens_own_record_and_what_all_share(team):
    ada, bo, auditor = await team.token("ada"), await team.token("bo"), await team.token("auditor", Access.ALL)
    await promotion.promote(team.desk.ledger, team.desk.home, Owner(), "pause", 3, agents=["ada"], force=True)
    await team.file("ada", "buy_rival")
    await team.file("bo", "sell_shop")
    await team.desk.take(missed := await team.file("ada"), Filer("ada", ""))
    await team.desk.grade(missed, "miss")

    async def pause(headers, *fields):
        [standing] = (await team.result(headers, "get_autonomy_status", action_type="pause"))["types"]
        return [standing[field] for field in fields]

    fields = ("tripped", "used_today", "graded", "tripped_by", "promoted_for")
    assert await pause(ada, *fields) == await pause(auditor, *fields) == [True, 1, 1, missed, ["ada"]]
    assert await pause(bo, *fields) == [True, 1, 0, "another agent's prediction", ["other agents"]]
    await team.desk.reset()
    assert [await pause(who, "reset_note") for who in (ada, auditor, bo)] == [["mended"], ["mended"], [None]]
    status = await team.result(bo, "get_autonomy_status", agent="bo")
    assert [standing["action_type"] for standing in status["types"]] == ["pause", "pay", "sell_shop"]
    assert len({await team.refusal(bo, "get_autonomy_status", agent=name) for name in ("ada", "adb", "local")}) == 1
    for tool in ("get_autonomy_status", "list_predictions"):
        assert "Unknown action type" in await team.refusal(bo, tool, action_type="buy_rival")
        assert "rival" not in await team.refusal(bo, tool, action_type="buy_riv")
        await team.result(bo, tool, action_type="sell_shop")
    assert (await team.result(auditor, "get_autonomy_status", agent="ada"))["agent"] == "ada"


async def test_steering_hooks_and_metrics_tell_nothing_of_another_agent(team):
    zelda, bo = await team.token("zelda"), await team.token("bo")
    await team.result(zelda, "report_activity", agent="zelda", channel="zeldas-place", text="by zelda")
    await team.file("zelda", "zeldas_idea", who="zelda")
    await team.desk.approve(id := await team.file("zelda", "pay", who="zelda"))
    spent = await team.http.post("/hooks/spend", headers=bo, json={"needs": {"pay": {"who": "zelda"}}, "call": "c"})
    assert spent.json() == {"lacking": ["pay"]}
    pages = [(await team.http.get(path, headers=bo)).raise_for_status().text for path in ("/hooks/policy", "/metrics")]
    told = str([await team.result(bo, "get_steering", agent="zelda"), pages])
    assert ("zelda" in told, id in told) == (False, False)


async def test_a_token_for_metrics_opens_nothing_else(team):
    scraper = await team.token("prometheus", Access.METRICS)
    assert (await team.http.get("/metrics", headers=scraper)).status_code == 200
    for path in ("/mcp", "/mcp/", "/hooks/policy", "/hooks/spend", "/metrics/%2e%2e/mcp"):
        for method in ("GET", "POST"):
            refusal = await team.http.request(method, path, headers=scraper)
            assert (refusal.status_code, "opens only /metrics" in refusal.text) == (403, True)


async def test_a_new_token_under_an_old_name_has_its_own_access(team):
    id = await team.file("ada")
    wide = await team.token("bo", Access.ALL)
    assert await listed(team, wide) == [id]
    await revoke_token(team.desk.ledger, Owner(), "bo")
    assert await listed(team, await team.token("bo")) == []
    assert await read_token(team.desk.ledger, "bo", hash_of(wide["Authorization"].split()[1])) is None


async def test_a_token_from_before_there_was_a_choice_sees_its_own_and_still_scrapes(team):
    async with team.desk.ledger.writing() as writing:
        await credentials.add(writing, "token", "bo", hash_of("old"), "owner")
    await team.file("ada", n=1)
    own = await team.file("bo", n=2)
    assert await listed(team, bearer("old")) == [own]
    assert (await team.http.get("/metrics", headers=bearer("old"))).status_code == 200


async def test_with_no_auth_a_caller_sees_all(places):
    async with open_team(places, auth=False) as team:
        id = await team.file("ada")
        assert await listed(team, {}) == [id]


def test_the_owner_chooses_the_access_and_the_list_shows_it(cli):
    as_owner(cli, "init")
    for name, flags in {"ada": [], "bo": ["--access", "all"], "cy": ["--access", "metrics"]}.items():
        as_owner(cli, "token", "add", name, *flags)
    assert [token["access"] for token in cli("token", "list", "--json").json["tokens"]] == ["own", "all", "metrics"]
    assert "access metrics" in cli("token", "list").out
    refused = cli("token", "add", "di", "--access", "everything")
    assert (refused.status, "metrics" in refused.err) == (2, True)
    assert cli("audit", "verify").status == 0
