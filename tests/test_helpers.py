import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import TCPServer

import pytest

import mcp_setpoint
from mcp_setpoint.rules.causes.finder import find_cause

HELPERS = Path(mcp_setpoint.__file__).with_name("helpers.sh")
DOCUMENT = '{"n": 3, "ok": true, "none": null, "name": "Zoë", "items": [{"sku": "a"}, {"sku": "b", "kg": 2.0}]}'


class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.count += 1
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.send_response(404 if self.path == "/missing" else 200)
        self.end_headers()
        reply = {"count": self.server.count, "body": body, "types": self.headers.get_all("Content-Type")}
        self.wfile.write(json.dumps(reply).encode())

    def do_POST(self):
        self.do_GET()


@pytest.fixture
def url():
    with TCPServer(("127.0.0.1", 0), Echo) as server:
        server.count = 0
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


@pytest.fixture(params=["", r"set -euo pipefail; IFS=$'\n\t'"], ids=["lax", "strict"])
def run(request, tmp_path):
    def run(script, *arguments):
        (tmp_path / "test.sh").write_text(f'{request.param}\nsource "$SETPOINT_HELPERS"\n{script}\n')
        result = subprocess.run(
            ["bash", "test.sh", *arguments],
            cwd=tmp_path,
            env=os.environ | {"SETPOINT_HELPERS": str(HELPERS), "SETPOINT_PYTHON": sys.executable},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return result.returncode, result.stdout

    return run


def passed(*labels):
    return "".join(f"✓ {label}\n" for label in labels)


def test_checks_that_hold_each_print_their_label(run):
    script = """
        assert_eq same 'a b' 'a b'
        assert_contains part 'b*' 'ab*c'
        assert_json number n 3 "$1"
        assert_json text name Zoë "$1"
        assert_json null none null "$1"
        assert_json index '.items[0].sku' a "$1"
        assert_json length items.length 2 "$1"
        assert_json object items.-1 '{"kg": 2,  "sku": "b"}' "$1"
    """
    assert run(script, DOCUMENT) == (0, passed("same", "part", "number", "text", "null", "index", "length", "object"))


def test_a_passed_check_prints_one_line_to_standard_error_and_succeeds(run, url):
    script = """
        request GET "$1"
        captured=$(assert_status '100%s' 200; echo value)
        assert_eq $'two\\nFAIL:1' value "$captured"
        assert_eq unheard 1 1 2>&-
    """
    assert run(script, url) == (0, passed("100%s", "two FAIL:1"))


@pytest.mark.parametrize(
    ("check", "line"),
    [
        ("fail 'no luck: 100%s'", "no luck: 100%s"),
        ("assert_eq total 3 4", "total: expected 3, got 4"),
        ("assert_eq glob '*' ''", "glob: expected *, got ''"),
        ("assert_eq lines a $'a\\nPASS:1'", "lines: expected a, got 'a\\nPASS:1'"),
        ("assert_eq spaces 'a b' ' Zoë b'", "spaces: expected a b, got ' Zoë b'"),
        ("assert_eq colour a $'\\e[31ma\\a\\r'", "colour: expected a, got '\\x1b[31ma\\x07\\r'"),
        ("assert_contains body id $'{}\\n'", "body: expected text containing id, got {}"),
        (
            "HTTP_STATUS=400 HTTP_BODY=$'{\\r\\n  \"no\": 1\\n}\\n'; assert_status new 201",
            'new: expected HTTP 201, got HTTP 400 { "no": 1 }',
        ),
        (
            "SETPOINT_SERVICES=; stop_service api",
            "stop_service api: only the runner has services. Run this eval with `mcp-setpoint run`.",
        ),
        ("restart_service api HUP", "restart_service: expected KILL or nothing after the name, got HUP"),
        ("assert_eq forgotten", "usage: expected assert_eq LABEL EXPECTED ACTUAL, got 1 argument(s)"),
        ("assert_contains glob 'a*' abc", "glob: expected text containing a*, got abc"),
        ("assert_lacks leak 'b*' 'ab*c'", "leak: expected text without b*, got ...b*c"),
        ("assert_contains empty '' abc", "empty: expected a part to look for, got ''"),
        ('assert_json count n 4 "$1"', "count: expected 4, got 3"),
        ('assert_json flag ok 1 "$1"', "flag: expected 1, got true"),
        ('assert_json absent items.0.kg null "$1"', 'absent: expected null, got no kg in {"sku":"a"}'),
        ("assert_json page n 3 '<html>'", "page: expected 3, got text that is not JSON: <html>"),
        ("assert_json blank n '' ''", "blank: expected '', got an empty text, which is not JSON"),
        ("poll wait 1s true", "wait: expected a whole number of seconds to wait, got 1s"),
        ("id=$(json_get id '{}')", "id: expected a value, got no id in {}"),
        ("echo 4 | while read -r n; do assert_eq piped 3 $n; done", "piped: expected 3, got 4"),
    ],
)
def test_a_failed_check_says_why_and_ends_the_eval_after_its_clean_up(run, check, line):
    script = f"trap 'true; echo cleaned' EXIT\n{check}\necho carried on"
    assert run(script, DOCUMENT) == (1, f"✗ {line}\ncleaned\n")


def test_a_failure_in_the_last_commands_argument_still_fails(run):
    assert run("true \"$(json_get id '{}')\"")[0] == 1


@pytest.mark.parametrize("call", ["skip no docker", "x=$(skip no docker)"])
def test_skip_gives_its_reason_and_status(run, call):
    assert run(f"{call}\necho carried on") == (77, "SKIP: no docker\n")


def test_a_long_value_is_cut(run):
    assert run('assert_eq big a "$1"', "x" * 5000) == (1, f"✗ big: expected a, got {'x' * 200}... (5000 characters)\n")


@pytest.mark.parametrize("value", ["@test.sh", "$(touch ran) `touch ran` '\"\\ %s\n✓", "-n"])
def test_values_stay_data(run, url, tmp_path, value):
    script = """
        request POST "$1/[1-2]" "$2"
        assert_json sent body "$2"
        assert_json once count 1
        assert_eq read "$2" "$(json_get body)"
        assert_json quoted . "$2" "$(json_quote "$2")"
    """
    assert run(script, url, value) == (0, passed("sent", "once", "read", "quoted"))
    assert not (tmp_path / "ran").exists()


def test_a_body_is_json_unless_a_header_says_otherwise(run, url):
    script = "request POST $1 1; json_get types; request POST $1 1 'content-type: text/csv'; json_get types"
    assert run(script, url) == (0, '["application/json"]\n["text/csv"]\n')


def test_a_message_of_several_words_stays_on_one_line(run):
    assert run("fail no luck") == (1, "✗ no luck\n")
    assert run("skip no database") == (77, "SKIP: no database\n")


def test_no_helper_slices_its_arguments_which_bash_3_2_would_join():
    assert "${@:" not in HELPERS.read_text()


def test_a_wrong_status_shows_the_body(run, url):
    status, output = run("request GET $1/missing; assert_status order 200", url)
    assert status == 1
    assert output.startswith('✗ order: expected HTTP 200, got HTTP 404 {"count": 1')


def test_a_request_that_nothing_answers_fails_with_the_reason(run):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/"
        status, output = run("request GET $1", url)
    assert status == 1
    assert output.startswith(f"✗ GET {url}: expected a response, got Connection refused")


def test_polls_go_on_until_the_condition_holds(run, url):
    script = """
        poll_json second 20 "$1" count 2
        json_get count
        fourth() { request GET "$1"; assert_json count count 4; }
        poll fourth 20 fourth "$1"
        request GET "$1"
        json_get count
    """
    assert run(script, url) == (0, "✓ second\n2\n✓ fourth\n5\n")


@pytest.mark.parametrize(
    ("poll", "line"),
    [
        ("poll_json order 0 $1 types done", "order: expected done, got null"),
        ("poll order 0 assert_eq state done queued", "order: state: expected done, got queued"),
        ("poll order 0 test -f absent", "order: expected success, got exit status 1"),
    ],
)
def test_a_poll_that_runs_out_shows_what_it_last_saw(run, url, poll, line):
    assert run(f"{poll}\necho carried on", url) == (1, f"✗ {line} (after 0 s)\n")


def test_the_end_of_each_log_follows_a_failure_only(run, tmp_path):
    (tmp_path / "my service.log").write_text("".join(f"line {n}\n" for n in range(100)))
    assert run("dump_on_failure 'my service.log'; assert_eq total 1 1") == (0, passed("total"))
    status, output = run("dump_on_failure absent.log 'my service.log'; assert_eq total 1 2")
    lines = output.splitlines()
    assert (status, lines[0]) == (1, "✗ total: expected 1, got 2")
    assert lines[-41:] == ["--- end of my service.log ---", *(f"  | line {n}" for n in range(60, 100))]


@pytest.mark.parametrize(
    "label",
    [
        *("error: HTTP 404 not found", "FAIL:1", "expected 3, got 4", "3 tests failed", "retrying as expected"),
        *("Process completed with exit code 1", "Segmentation fault", "a.c:1:2: error: no", "12:00:00 FATAL stop"),
    ],
)
@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("{passed}", ()),
        ("{passed}the cart is empty\n{passed}", ("the cart is empty",)),
        ("[1, 2, 30]{passed}the cart is empty\n", ("the cart is empty", "[1, 2, 30]")),
        ("{passed}KeyError: 'sku'\nsee the manual\n", ("KeyError: 'sku'",)),
        ("{passed}✗ mark: expected a✓ b, got c\n{passed}", ("✗ mark: expected a✓ b, got c",)),
        ("{passed}setpoint: test.sh:3: `false` exited 1\n", ("setpoint: test.sh:3: `false` exited 1",)),
    ],
)
def test_a_passed_checks_label_has_no_part_in_the_cause(label, log, cause):
    assert find_cause([log.format(passed=passed(label)).encode()]).lines == cause
