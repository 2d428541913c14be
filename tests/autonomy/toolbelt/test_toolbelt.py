import json
import os
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import pytest

from mcp_setpoint.autonomy.clearances import spend_clearances, take_action
from mcp_setpoint.autonomy.grading import read_due_sensors
from mcp_setpoint.autonomy.status import find_prediction
from mcp_setpoint.autonomy.views.prediction import fitted_taken
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.owner.audit import verify_ledger
from mcp_setpoint.rules.autonomy.prediction import Filer
from tests.autonomy.desk import ADA
from tests.stores import first_on_both, only_on
from tests.suites import eventually

pytestmark = pytest.mark.anyio
KEY = 'k3y/"$HOME+&x'
PROMOTED = "[promoted.pause]\ndaily_cap = 9"
CHECK = 'check = { sensor = "rate", op = "<", value = 0.02, partial = 0.03 }\n[sensors.rate]\npath = "stats.rate"\n'


@pytest.fixture
def service():
    """Answers as `service.answer` says, and keeps what it was sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.seen.append((self.command, self.path, self.headers, body))
            status, text, delay = server.answer
            time.sleep(delay)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(text.encode())

        do_POST = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.answer, server.url = [], (200, "ok", 0), f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


async def equip(desk, declaration, script=""):
    desk.home.secrets.write_text(f"\ufeffKEY='{KEY}'\r\n")
    desk.home.tools.mkdir(exist_ok=True)
    (desk.home.tools / "tool").write_text(f"#!/bin/sh\n{script}\n")
    (desk.home.tools / "tool").chmod(0o755)
    await desk.apply(f"[actions.pause]\neffects = []\n{declaration}", autonomy=PROMOTED)


async def act(desk, **arguments):
    return await take_action(desk.ledger, desk.home, Filer("ada", "/shop"), (await desk.file(**arguments)).id)


async def read_after(desk, taken, **span):
    desk.wait(**span)
    await read_due_sensors(desk.ledger, desk.home)
    return await find_prediction(desk.ledger, taken.id)


async def test_a_program_gets_arguments_as_json_and_never_as_shell(desk):
    await equip(desk, 'run = ["tools/tool"]', "cat")
    taken = await act(desk, name="$(touch pwned); `id`\n--help")
    assert (taken.state, json.loads(taken.output)) == ("taken", {"name": "$(touch pwned); `id`\n--help"})


@first_on_both(
    ("script", "state", "said"),
    [
        ("exit 3", "failed", "status 3"),
        ("exit 75", "unknown", "status 75"),
        ("kill -9 $$", "unknown", "signal 9"),
        ("echo began; sleep 60", "unknown", "stopped after 1 s.\nbegan"),
        ("sleep 60 & echo left", "taken", "left"),
        ("head -c 3000000 /dev/zero", "taken", "…"),
    ],
)
async def test_how_a_program_ends_decides_the_state(desk, script, state, said):
    await equip(desk, 'run = ["tools/tool"]\ntimeout = 1', script)
    ended = await act(desk)
    assert (ended.state, said in ended.output, len(ended.output) <= 4000) == (state, True, True)


@first_on_both(
    ("settled_as_taken", "status", "state"),
    [(True, 0, "taken"), (True, 1, "taken"), (False, 0, "taken"), (False, 75, "unknown")],
)
async def test_a_result_that_comes_after_settling_is_kept_and_invites_no_repeat(
    desk, tmp_path, settled_as_taken, status, state
):
    began, release = tmp_path / "began", tmp_path / "release"
    script = f"touch {began}; until [ -e {release} ]; do sleep 0.02; done; echo late; exit {status}"
    await equip(desk, 'run = ["tools/tool"]', script)
    cleared = await desk.file()

    async def settle_meanwhile():
        await anyio.to_thread.run_sync(eventually, began.exists)
        desk.wait(seconds=61)
        await desk.settle(cleared.id, settled_as_taken)
        release.touch()

    async with anyio.create_task_group() as owner:
        owner.start_soon(settle_meanwhile)
        reply = fitted_taken(await desk.take(cleared.id))
    assert (reply.state, reply.output[-4:], "do not repeat it" in reply.next.lower()) == (state, "late", True)
    assert ((await desk.find(cleared.id)).output, (await verify_ledger(desk.ledger)).fault) == (reply.output, None)


@only_on("sqlite")
async def test_a_program_that_cannot_start_has_failed_and_says_why(desk):
    await equip(desk, 'run = ["no-such-program"]')
    ended = await act(desk)
    assert (ended.state, "could not start" in ended.output) == ("failed", True)


@only_on("sqlite")
async def test_a_programs_children_end_with_it(desk):
    await equip(desk, 'run = ["tools/tool"]', "sleep 60 & echo $!")
    child = int((await act(desk)).output)
    assert eventually(lambda: "sleep 60" not in os.popen(f"ps -o args= -p {child}").read())


async def test_a_program_sees_the_secrets_and_nothing_else_does(desk, tmp_path, monkeypatch):
    (tmp_path / "cat").write_text("#!/bin/sh\necho planted")
    (tmp_path / "cat").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    await equip(desk, 'run = ["tools/tool"]\nsecrets = ["KEY"]', 'printf "%3990s" x; printf "%s" "$KEY" | cat >&2')
    assert (await act(desk)).output == "x\n[KEY]"
    assert not any(b"k3y" in file.read_bytes() for file in desk.home.root.glob("ledger*"))


@only_on("sqlite")
async def test_only_the_applied_program_runs(desk):
    await equip(desk, 'run = ["tools/tool"]', "echo applied")
    cleared = await desk.file()
    next(desk.home.applied.glob("*/tools/tool")).write_text("#!/bin/sh\necho swapped")
    with pytest.raises(SetpointError, match="not the policy that was applied"):
        await take_action(desk.ledger, desk.home, cleared.filer, cleared.id)


async def test_what_a_program_wrote_beside_itself_is_named_and_then_set_aside(desk):
    await equip(desk, 'run = ["tools/tool"]', "echo once >> tools/done.log")
    await act(desk, n=1)
    held = await desk.approve((await desk.file(n=2)).id)
    with pytest.raises(SetpointError, match=r"differs in tools/done\.log"):
        await desk.take(held.id)
    await desk.apply((desk.home.policies / "actions.toml").read_text())
    assert (await desk.take(held.id)).state == "taken"
    assert [log.read_text() for log in desk.home.applied.glob("set-aside-*/tools/done.log")] == ["once\n"]


async def test_an_argument_is_one_encoded_value_in_an_address(desk, service):
    headers = 'headers = { Authorization = "Bearer ${KEY}", Note = "{name}" }'
    await equip(desk, f'url = "{service.url}/c/{{name}}/pause?key=${{KEY}}"\n{headers}')
    service.answer = (200, json.dumps({"key": KEY}), 0)
    taken = await act(desk, name="../a?b=${KEY}#")
    ((method, path, sent, body),) = service.seen
    assert (method, path) == ("POST", "/c/..%2Fa%3Fb%3D%24%7BKEY%7D%23/pause?key=k3y%2F%22%24HOME%2B%26x")
    assert (sent["Authorization"], sent["Note"], sent["Idempotency-Key"]) == (f"Bearer {KEY}", "{name}", taken.id)
    assert (json.loads(body), taken.output) == ({"name": "../a?b=${KEY}#"}, '{"key": "[KEY]"}')


@first_on_both("name", ["..", ".", "", None, ["a"], {"a": 1}])
async def test_a_value_that_would_change_the_path_is_refused_at_filing(desk, service, name):
    await equip(desk, f'url = "{service.url}/c/{{name}}/pause"')
    with pytest.raises(SetpointError, match="goes into an address"):
        await desk.file(name=name)


@first_on_both(
    ("status", "delay", "state"),
    [(204, 0, "taken"), (404, 0, "failed"), (500, 0, "unknown"), (302, 0, "unknown"), (200, 2, "unknown")],
)
async def test_how_an_address_answers_decides_the_state(desk, service, status, delay, state):
    await equip(desk, f'url = "{service.url}/pause"\ntimeout = {1 if delay else 30}')
    service.answer = (status, "", delay)
    assert ((await act(desk)).state, len(service.seen)) == (state, 1)


@only_on("sqlite")
async def test_an_address_that_was_never_reached_has_failed(desk):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        await equip(desk, f'url = "http://127.0.0.1:{unheard.getsockname()[1]}/"')
        assert (await act(desk)).state == "failed"


@only_on("sqlite")
async def test_a_missing_secret_is_named_and_nothing_is_sent(desk, service):
    await equip(desk, f'url = "{service.url}/?key=${{OTHER}}"')
    assert ("secrets.env has no OTHER" in (await act(desk)).output, service.seen) == (True, [])


@first_on_both(("rate", "grade"), [(0, "hit"), (0.02, "partial"), (0.03, "miss")])
async def test_a_sensor_grades_when_due_and_not_before(desk, service, rate, grade):
    await equip(desk, f'{CHECK}url = "{service.url}/c/{{name}}"')
    service.answer = (200, json.dumps({"stats": {"rate": rate}}), 0)
    taken = await act(desk, name="spring")
    assert (await read_after(desk, taken, minutes=59)).grade is None
    graded = await read_after(desk, taken, minutes=1)
    assert (graded.grade, graded.evidence) == (grade, f"rate read {rate}; the check is < 0.02.")


@first_on_both(
    ("script", "fault"),
    [
        ('echo "bad $KEY" >&2; exit 1', "status 1. bad [KEY]"),
        ("echo '<html>'", "not JSON"),
        ("echo '{}'", "no number"),
        ("""echo '{"stats": {"rate": NaN}}'""", "no number"),
        ("""echo '{"stats": {"rate": "0.01"}}'""", "cannot be compared"),
        ("""echo '{"stats": {"rate": false}}'""", "cannot be compared"),
        ("head -c 2000000 /dev/zero", "over 1000000 bytes"),
        ("sleep 60", "stopped after 1 s"),
    ],
)
async def test_a_failed_reading_is_reported_and_never_guessed(desk, script, fault):
    await equip(desk, f'{CHECK}run = ["tools/tool"]\ntimeout = 1\nsecrets = ["KEY"]', script)
    unread = await read_after(desk, await act(desk), hours=1)
    assert (unread.state, unread.grade, fault in unread.sensor_fault) == ("taken", None, True)


async def test_a_failed_reading_is_retried_and_a_late_one_says_so(desk, service):
    await equip(desk, f'{CHECK}url = "{service.url}/"')
    service.answer = (503, "down", 0)
    taken = await read_after(desk, await act(desk), hours=1)
    service.answer = (200, '{"stats": {"rate": 0.01}}', 0)
    graded = await read_after(desk, taken, hours=3)
    assert (graded.grade, graded.sensor_fault, "late, by 3h" in graded.evidence) == ("hit", None, True)


@first_on_both(
    "use",
    [
        lambda desk, cleared: desk.take(cleared.id),
        lambda desk, _: spend_clearances(desk.ledger, desk.home, ADA, {"pause": {"n": 2}}, None),
    ],
)
async def test_a_miss_that_is_due_trips_before_a_clearance_is_used(desk, use):
    await equip(desk, f'{CHECK}run = ["tools/tool"]', """echo '{"stats": {"rate": 1}}'""")
    await act(desk, due="1s")
    cleared = await desk.file(n=2)
    desk.wait(seconds=1)
    with pytest.raises(SetpointError, match="breaker is tripped"):
        await use(desk, cleared)


@pytest.mark.parametrize(("rate", "state"), [(0, "cleared"), (1, "pending")])
async def test_a_filing_waits_a_while_for_a_reading_that_another_has_claimed(desk, tmp_path, monkeypatch, rate, state):
    began, answer = tmp_path / "began", tmp_path / "answer"
    script = f"touch {began}; until [ -s {answer} ]; do sleep 0.02; done; cat {answer}"
    await equip(desk, f'{CHECK}run = ["tools/tool"]', script)
    await act(desk, due="1s")
    desk.wait(seconds=1)
    async with anyio.create_task_group() as others:
        others.start_soon(read_due_sensors, desk.ledger, desk.home)
        await anyio.to_thread.run_sync(eventually, began.exists)
        with monkeypatch.context() as patch:
            patch.setattr("mcp_setpoint.autonomy.grading.WAIT_SECONDS", 0.05)
            with pytest.raises(SetpointError, match="still being measured; nothing was done"):
                await desk.file(n=2)
        assert (await desk.file(None)).state == "open"
        answer.write_text(json.dumps({"stats": {"rate": rate}}))
        assert (await desk.file(n=2)).state == state


@only_on("sqlite")
async def test_a_call_to_this_machine_does_not_go_through_a_proxy(desk, service, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", service.url)
    await equip(desk, f'url = "{service.url}/pause"')
    await act(desk)
    assert [path for _, path, *_ in service.seen] == ["/pause"]  # a proxy would be asked for the whole URL
