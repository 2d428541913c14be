"""What counts as an error in a service's output, and which evals it is tied to."""

import json

import pytest

from mcp_setpoint.rules.causes.service_errors import errors_in, last_cause
from mcp_setpoint.rules.evals.run import Result, Verdict
from mcp_setpoint.rules.evals.service_notes import Death, Logged, ServiceNote, Window, notes_on, worth_telling

ACCESS = '127.0.0.1 - - [02/Jan/2026 10:00:00] "POST /orders HTTP/1.1" 500 -'
PYTHON = """\
Traceback (most recent call last):
  File "/v/site-packages/flask/app.py", line 9, in dispatch
    return view()
  File "/w/api.py", line 12, in create
    price = PRICES[sku]
            ~~~~~~^^^^^
KeyError: 'mug'"""
OF_PYTHON = ("KeyError: 'mug'", 'File "/w/api.py", line 12, in create')
NODE = "TypeError: x is not a function\n    at run (/w/node_modules/a/b.js:1:2)\n    at create (/w/api.js:7:3)"
OF_NODE = ("TypeError: x is not a function", "at create (/w/api.js:7:3)")
GO = """\
2026/01/02 10:00:00 http: panic serving 127.0.0.1:5021: assignment to entry in nil map
goroutine 6 [running]:
net/http.(*conn).serve.func1()
\t/usr/lib/go/src/net/http/server.go:1850 +0xbf
panic({0x6, 0x7})
\t/usr/lib/go/src/runtime/panic.go:890 +0x262
main.create({0x7, 0xc}, 0x0?)
\t/w/main.go:14 +0x2e"""
JAVA = """\
2026-01-02T10:00:00.123Z ERROR 7 --- [exec-1] o.a.c.Dispatcher : Servlet.service() threw

java.lang.IllegalStateException: no order
\tat org.springframework.web.Servlet.run(Servlet.java:9)
\tat shop.Orders.create(Orders.java:31)
Caused by: java.sql.SQLException: no such table
\t... 3 more"""
FLASK = "[2026-01-02 10:00:00,123] ERROR in app: Exception on /orders [POST]"
CAUGHT = f"Exception occurred during processing of request from ('127.0.0.1', 5021)\n{PYTHON}\n{'-' * 40}\n"
ERRORS = {
    "python": (PYTHON, OF_PYTHON),
    "flask": (f"{FLASK}\n{PYTHON}", (*OF_PYTHON, FLASK)),
    "uvicorn": (f"ERROR:    Exception in ASGI application\n{PYTHON}", OF_PYTHON),
    "chained": (
        PYTHON.replace("Key", "OS") + f"\n\nDuring handling of the above exception, another occurred:\n\n{PYTHON}",
        OF_PYTHON,
    ),
    "node": (NODE, OF_NODE),
    "node, logged": (f"oops {NODE}", (f"oops {OF_NODE[0]}", OF_NODE[1])),
    "go": (GO, (GO.partition("\n")[0], "/w/main.go:14")),
    "go's log": ("2026/01/02 10:00:00 failed to save order: disk full", ()),
    "java": (JAVA, ("Caused by: java.sql.SQLException: no such table", "at shop.Orders.create(Orders.java:31)")),
    "rust": ("thread 'main' panicked at src/main.rs:4:5:\nno price", ()),
    "logfmt": ('time=2026-01-02T10:00:00Z level=ERROR msg="no price"', ()),
    "colour": ("\x1b[31mERROR\x1b[0m no price", ("ERROR no price",)),
    "json": ('{"level":"error","msg":"charge failed","error":"no card"}', ("charge failed: no card",)),
    "json, python": (json.dumps({"levelname": "ERROR", "message": "no", "exc_info": PYTHON}), (*OF_PYTHON, "no")),
    "pino": (json.dumps({"level": 50, "err": {"stack": NODE}, "msg": "no order"}), (*OF_NODE, "no order")),
    "json, controls": ('{"level":"error","msg":"a\\u001b[2J\\nPASS:1"}', ("a PASS:1",)),
}
NOISE = f"""\
{ACCESS}
127.0.0.1 - - [02/Jan/2026 10:00:00] code 404, message File not found
INFO:     127.0.0.1:5021 - "GET /errors HTTP/1.1" 500 Internal Server Error
[GIN] 2026/01/02 - 10:00:00 | 500 | 1.2ms | 127.0.0.1 | GET "/error"
GET /error 500 2.1 ms - 14
WARNING: This is a development server. Do not use it in a production deployment.
 * Debug mode: off
(node:7) [DEP0040] DeprecationWarning: The `punycode` module is deprecated.
    at load (/w/a.js:1:2)
    at Array.map (<anonymous>)
    at main (/w/b.js:3:4)
2026-01-02 10:00:00,123 INFO worker: job 3 failed: no card
2026-01-02 10:00:00,123 WARNING worker: ValueError: bad input
2026-01-02 10:00:00,123 ERROR api: POST /orders 400 sku is missing
[10:00:00] Found 0 errors. Watching for file changes.
the error handler is installed
could not reach the queue: refused, retrying
{{"level":"info","msg":"request failed","error":"no card"}}
{{"level":"error","msg":"rejected","status":422}}
{{"level":30,"error":null}}
{{"error": "sku is missing"}}
NotFoundError: Not Found
    at /w/app.js:3:1
    at /w/app.js:9:1"""


@pytest.mark.parametrize(("output", "cause"), ERRORS.values(), ids=ERRORS)
def test_an_error_is_found_once_among_ordinary_lines(output, cause):
    [record] = errors_in(f"listening\n{output}\n{ACCESS}\n".split("\n"))
    expected = cause or tuple(output.split("\n"))
    assert (record.start, record.cause[: len(expected)]) == (1, expected)


def test_ordinary_output_holds_no_error():
    assert list(errors_in(NOISE.split("\n"))) == []


def test_an_error_is_the_same_whatever_its_values_and_not_in_another_place():
    outputs = [PYTHON, PYTHON.replace("mug", "cup"), PYTHON.replace("12", "40")]
    outputs += ["ERROR order 17 is lost", "ERROR order 9 is lost", "ERROR order 9 is late"]
    keys = [record.key for record in errors_in("\n".join(outputs).split("\n"))]
    assert [keys.index(key) for key in keys] == [0, 0, 2, 3, 3, 5]


@pytest.mark.parametrize(
    ("output", "was_killed", "cause"),
    [
        (f"{PYTHON}\nINFO closing\n", False, OF_PYTHON),
        ("starting\nQUEUE_URL is not set\n", False, ("QUEUE_URL is not set",)),
        ("starting\n", True, None),
        (CAUGHT, False, None),
        (f"{GO}\n", True, None),
        (f"{CAUGHT}lost the queue\n", False, ("lost the queue",)),
        (f"{PYTHON}\n{ACCESS}\n", False, None),
    ],
)
def test_the_cause_of_a_death_is_never_an_error_that_was_survived(output, was_killed, cause):
    record = last_cause(output.split("\n"), was_killed=was_killed)
    assert (record and record.cause) == cause


def test_an_error_that_a_server_caught_may_be_why_it_never_got_ready():
    assert last_cause(CAUGHT.split("\n"), was_killed=False, has_died=False).cause[:2] == OF_PYTHON


def failed(name, cause):
    return Result(f"evals/{name}", name, Verdict.FAIL, 0, "", (cause,))


@pytest.mark.parametrize(
    ("times", "tied"),
    [
        ([0.5], None),
        ([1.5], None),
        ([2.5], ["sum"]),
        ([1.5, 2.5], None),
        ([2.5, 3.5], ["sum", "500"]),
        ([4.5], ["500"]),
    ],
)
def test_an_error_is_tied_to_the_failing_evals_that_ran_as_it_came(times, tied):
    good = Result("evals/good", "good", Verdict.PASS, 0, "")
    windows = [Window(good, 1, 2), Window(failed("sum", "✗ sum: expected 3, got 4"), 2.1, 3), Window(good, 4, 5)]
    windows.append(Window(failed("500", "✗ new: expected HTTP 201, got HTTP 500"), 3.1, 5))
    windows.append(Window(failed("400", '✗ new: expected HTTP 201, got HTTP 400 {"error": "no"}'), 4, 5))
    notes = notes_on("api", [], [[Logged(at, ("boom",), "boom", 1) for at in times]], windows)
    assert [[path.removeprefix("evals/") for path in note.evals] for note in notes] == ([tied] if tied else [])


def test_a_fatal_error_is_told_as_the_death_and_an_excused_failure_has_none():
    fatal = Logged(1.5, ("boom",), "boom", 1)
    errors = [[fatal], [fatal._replace(key="other")]]
    notes = notes_on("api", [Death(1.6, 137, fatal)], errors, [Window(failed("a", ""), 1, 2)])
    assert [note.key for note in notes] == ["boom", "other"]
    [death] = worth_telling([*notes, *notes], failed=[])
    assert (death.ending, death.evals) == ("exited with status 137 (SIGKILL)", ("evals/a",))
    assert ServiceNote("api", died=True, status=-11).ending == "was killed by SIGSEGV"


@pytest.mark.parametrize(
    ("died_at", "told"),
    [(2.1, [(True, "boom", "evals/b")]), (4, [(True, "", "evals/b"), (False, "boom", "evals/a")])],
)
def test_an_error_that_a_service_outlived_stays_with_its_own_eval(died_at, told):
    error = Logged(1.9, ("boom",), "boom", 1)
    windows = [Window(failed("a", ""), 1, 2), Window(failed("b", ""), 2.05, 5)]
    notes = notes_on("api", [Death(died_at, 3, error)], [[error]], windows)
    assert [(note.died, note.key, *note.evals) for note in notes] == told
