import json
import sys

import pytest
from mcp import Client
from mcp.types import ElicitResult

from mcp_setpoint.ledger.ledger import open_ledger
from mcp_setpoint.owner.audit import recent_events
from tests.suites import commit, make_suite, needs_confinement, put

pytestmark = [pytest.mark.anyio, needs_confinement]
HELD = "until [ -e .cache/go ]; do sleep 0.02; done"


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content[0].text
    assert len(result.content[0].text.encode()) < 8000
    assert len(json.dumps(result.structured_content)) < 8000
    return result.structured_content


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return result.content[0].text


async def test_from_a_closed_gate_to_done_on_both_revisions(server, mode, workspace):
    make_suite(workspace, {"saves": "grep -q fixed form.txt || { echo '✗ expected fixed, got broken'; exit 1; }"})
    put(workspace, "form.txt", "broken")
    async with Client(server, mode=mode) as agent:
        assert not (await call(agent, "check_gate", task="fix the form"))["open"]
        assert (await call(agent, "check_gate", task="fix the form", suite="shop"))["open"]
        red = await call(agent, "run_evals")
        assert (red["done"], red["evals"][0]["cause"]) == (False, ["✗ expected fixed, got broken"])
        assert (await call(agent, "read_log", eval="saves"))["lines"][0]["line"] == 1
        put(workspace, "form.txt", "fixed")
        green = await call(agent, "run_evals")
        assert (green["done"], green["fixed"], green["evals"]) == (True, ["saves"], [])


async def test_a_run_outlives_its_call_and_can_be_joined(agent, workspace):
    make_suite(workspace, {"a": "true", "held": HELD})
    first = await call(agent, "run_evals", wait_seconds=0)
    assert (first["state"], first["green"]) == ("running", False)
    assert (await call(agent, "run_evals", wait_seconds=0))["run_id"] == first["run_id"]
    assert f"Run {first['run_id']} is still going" in await refusal(agent, "run_evals", only=["a"])
    notices = []

    async def on_progress(progress, total, message):
        notices.append((progress, total))
        put(workspace, ".cache/go", "")

    result = await agent.call_tool("get_report", {}, progress_callback=on_progress)
    assert result.structured_content["green"]
    assert notices[0][1] == 2
    assert notices == sorted(set(notices))


async def test_changed_code_does_not_join_the_old_run(agent, workspace):
    make_suite(workspace, {"held": HELD})
    await call(agent, "run_evals", wait_seconds=0)
    put(workspace, "new.py", "")
    assert "before your changes" in await refusal(agent, "run_evals")
    report = await call(agent, "cancel_run")
    assert (report["state"], report["green"], report["totals"]["unknown"]) == ("cancelled", False, 1)


async def test_results_stay_under_8_kb_whatever_evals_print(agent, workspace):
    wide = "for i in 1 2 3; do echo \"error $i in {n}: $(printf '😀%.0s' $(seq 600))\"; done; exit 1"
    make_suite(workspace, {f"{n}-{'é' * 100}": wide.format(n=n) for n in range(25)}, config="parallel = true")
    await call(agent, "check_gate", suite="shop", task="😀" * 4000)
    report = await call(agent, "run_evals")
    assert len(report["evals"]) + report["omitted"]["evals"] == report["totals"]["failed"] == 25
    assert (await call(agent, "read_log", eval=f"1-{'é' * 100}"))["lines"]


async def test_read_log_opens_at_the_cause_and_searches_plain_text(agent, workspace):
    make_suite(workspace, {"long": "seq 500; echo 'error: a.b (x'; seq 500; exit 1"})
    await call(agent, "run_evals")
    assert {"line": 501, "text": "error: a.b (x"} in (await call(agent, "read_log", eval="long"))["lines"]
    assert (await call(agent, "read_log", eval="long", search="A.B ("))["matches"] == 1
    assert (await call(agent, "read_log", eval="long", line=1))["lines"][0] == {"line": 1, "text": "1"}


async def test_logs_cannot_be_steered_elsewhere(agent, workspace, tmp_path):
    make_suite(workspace, {"a": "true"})
    await call(agent, "run_evals")
    (workspace / "logs").mkdir()
    (workspace / "logs/x.log").symlink_to(put(tmp_path, "home/secret.log", "hunter2"))
    assert "Unknown eval" in await refusal(agent, "read_log", eval="../../secret")
    assert "no run" in await refusal(agent, "read_log", eval="secret", run_id="..")
    for path in ("logs", "logs/x.log", "../home/secret.log"):
        assert "outside the workspace" in await refusal(agent, "get_report", path=path)


async def test_get_report_reads_nothing_but_logs(agent, workspace):
    secrets = (".env", "prod.env", "config/secrets.yml", "token.txt", "id_rsa", ".git/config", ".npmrc")
    for path in secrets:
        put(workspace, path, "error: hunter2")
    (workspace / "linked.log").symlink_to(".env")
    for path in (*secrets, "linked.log"):
        assert "is not a log" in await refusal(agent, "get_report", path=path)
    for path in ("auth.log", "build.log.1", "output.txt", "nohup.out", "stderr"):
        put(workspace, path, "error: no such module")
        assert (await call(agent, "get_report", path=path))["evals"][0]["cause"] == ["error: no such module"]


async def test_get_report_compacts_logs_in_the_workspace(agent, workspace):
    put(workspace, "out/build.log", "compiling\nerror: no such module\nFAIL:2\n")
    assert (await call(agent, "get_report", path="out"))["evals"][0]["cause"] == ["error: no such module"]


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("run_evals", {"sute": "shop"}, "Did you mean 'suite'?"),
        ("run_evals", {"wait_seconds": -1}, "wait_seconds: Input should be greater than or equal to 0"),
        ("check_gate", {"plan": "a\0b"}, "NUL"),
    ],
)
async def test_bad_arguments_get_their_remedy(agent, tool, arguments, said):
    assert said in await refusal(agent, tool, **arguments)


@pytest.mark.parametrize(
    ("action", "content", "done"),
    [("accept", {"confirm": True}, True), ("accept", {}, False), ("decline", None, False)],
)
async def test_only_the_users_yes_accepts_a_changed_eval(server, mode, places, workspace, action, content, done):
    asked = []

    async def user(context, request):
        asked.append(request.message)
        return ElicitResult(action=action, content=content)

    make_suite(workspace, {"a": "test -e fixed"})
    async with Client(server, mode=mode, elicitation_callback=user) as agent:
        await call(agent, "check_gate", suite="shop")
        make_suite(workspace, {"a": "true"})
        await call(agent, "check_gate", suite="shop")
        assert (await call(agent, "run_evals"))["done"] is done
    assert len(asked) == 1
    assert "a/test.sh (edited)" in asked[0]
    assert "-test -e fixed" in asked[0]
    async with open_ledger(places.home) as ledger:
        recorded = [(event.kind, event.actor) for event in (await recent_events(ledger)).events]
    assert recorded == [("evals.accepted", "user")] * done


async def test_the_users_yes_accepts_a_dropped_test(server, workspace):
    asked = []

    async def user(context, request):
        asked.append(request.message)
        return ElicitResult(action="accept", content={"confirm": True})

    put(workspace, "test_a.py", "def test_kept(): pass\ndef test_old(): assert 0\n")
    make_suite(workspace, {"a": f"{sys.executable} -m pytest -p no:hypothesispytest"})
    commit(workspace)
    async with Client(server, elicitation_callback=user) as agent:
        await call(agent, "check_gate", suite="shop")
        put(workspace, "test_a.py", "def test_kept(): pass\n")
        assert (await call(agent, "run_evals"))["tests"]["dropped"] == 1
        await call(agent, "check_gate", suite="shop")
        assert (await call(agent, "run_evals"))["done"]
    assert "test_a.py::test_old (dropped)" in asked[0]


async def test_lessons_rank_by_how_often_they_were_noted_and_go_when_solved(agent):
    for text in ("The db needs a seed", "Port 80 is taken", "the db  needs a seed"):
        lessons = (await call(agent, "note_lesson", text=text))["lessons"]
    assert [(each["text"], each["times_noted"]) for each in lessons] == [
        ("The db needs a seed", 2),
        ("Port 80 is taken", 1),
    ]
    assert (await call(agent, "note_lesson", solved=str(lessons[0]["id"])))["total"] == 1
    assert "no open lesson" in await refusal(agent, "note_lesson", solved=lessons[0]["id"])
    assert "up to 240" in await refusal(agent, "note_lesson", text="x" * 241)


async def test_reporting_blocked_closes_the_gate_and_keeps_the_lock(agent, workspace):
    make_suite(workspace, {"a": "test -e fixed"})
    await call(agent, "check_gate", suite="shop")
    assert (await call(agent, "report_blocked", reason="No database"))["ended_setpoint"] == "setpoint-evals/shop"
    assert not (await call(agent, "check_gate"))["open"]
    make_suite(workspace, {"a": "true"})
    await call(agent, "check_gate", suite="shop")
    assert (await call(agent, "run_evals"))["done"] is False


async def test_where_no_mechanism_works_nothing_runs_without_the_flag(agent, cli, workspace, monkeypatch):
    make_suite(workspace, {"a": "touch ran"})
    monkeypatch.setattr("mcp_setpoint.sandbox.mechanism.choose", lambda wanted: None)
    assert 'sandbox = "off"' in await refusal(agent, "run_evals")
    outcome = cli("run")
    assert (outcome.status, "--no-sandbox" in outcome.err, (workspace / "ran").exists()) == (2, True, False)
    outcome = cli("run", "--no-sandbox")
    assert (outcome.status, "UNCONFINED" in outcome.out) == (0, True)
