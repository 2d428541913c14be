import pytest

from tests.suites import causes, make_suite, put, verdicts


def test_every_verdict_is_counted(cli, workspace):
    expected_fail = "**Expected outcome:** EXPECTED-FAIL"
    evals = {
        "1-pass": "true",
        "2-fail": "echo '✗ total: expected 3, got 4'; seq 200; exit 1",
        "3-skip": "echo 'SKIP: no database'; exit 77",
        "4-slow": ("echo waiting; sleep 60", "**Timeout**: 0.3s"),
        "5-xfail": ("exit 1", expected_fail),
        "6-upass": ("exit 0", expected_fail),
        "10-error": "#!/no/such/shell\ntrue",
    }
    make_suite(workspace, evals)
    outcome = cli("run", "--json")
    report = outcome.json
    assert (outcome.status, report["green"], report["done"]) == (1, False, None)
    assert list(verdicts(report).values()) == ["PASS", "FAIL", "SKIP", "TIMEOUT", "XFAIL", "UPASS", "ERROR"]
    assert report["totals"] == dict.fromkeys(report["totals"], 1) | {"total": 7, "unknown": 0}
    assert report["vector"] == [1, 0, 0, 0, 0, 0, 0]
    assert causes(report)["2-fail"].startswith("✗ total: expected 3, got 4")
    assert causes(report)["3-skip"] == "SKIP: no database"
    assert "time limit of 0.3s" in causes(report)["4-slow"]


def test_evals_are_found_by_the_convention_and_in_natural_order(cli, workspace):
    for folder in (
        *("evals/SE-10-b", "evals/SE-9-a", "apps/web/setpoint-evals/cart/01-add"),
        *("evals/00-template", "evals/.old/01", "node_modules/x/setpoint-evals/01", "src/evals/01"),
    ):
        put(workspace, f"{folder}/test.sh", "true")
    put(workspace, "evals/shared/helpers.sh", "true")
    put(workspace, "evals/SE-9-a/readme.md", b"\xef\xbb\xbf**Timeout**: 9s \xc2\xb7 **Isolation**: parallel-safe")
    listed = [(e["name"], e["suite"], e["timeout_seconds"], e["parallel"]) for e in cli("list", "--json").json["evals"]]
    assert listed == [
        ("01-add", "apps/web/setpoint-evals/cart", 120, False),
        ("SE-9-a", "evals", 9, True),
        ("SE-10-b", "evals", 120, False),
    ]


@pytest.mark.parametrize("evals", [{}, {"a": "exit 77", "b": "exit 77"}], ids=["empty", "all skipped"])
def test_a_suite_in_which_nothing_passes_is_never_green(cli, workspace, evals):
    make_suite(workspace, evals).mkdir(parents=True, exist_ok=True)
    outcome = cli("run", "shop", "--json")
    assert (outcome.status, outcome.json["green"]) == (1, False)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", "shp"], "Did you mean 'shop'?"),
        (["run", "--only", "01-chekout"], "Did you mean '01-checkout'?"),
        (["run", "01-checkout"], "is an eval, not a suite"),
        (["report"], "No evals have been run"),
        (["compact", "nowhere"], "not a log file"),
        (["run", "--home", "inside"], "inside the workspace"),
    ],
)
def test_bad_input_gets_its_remedy(cli, workspace, arguments, said):
    make_suite(workspace, {"01-checkout": "true"})
    outcome = cli(*arguments)
    assert outcome.status == 2
    assert said in outcome.err


def test_a_script_that_a_shell_would_misread_says_why(cli, workspace):
    scripts = {
        "bom": b"\xef\xbb\xbftrue\n",
        "crlf": b"#!/bin/bash\r\ntrue\r\n",
        "empty": b"",
        "utf": "true".encode("utf-16"),
    }
    make_suite(workspace, scripts)
    report = cli("run", "--json").json
    assert set(verdicts(report).values()) == {"ERROR"}
    for name, word in {"bom": "byte-order mark", "crlf": "CRLF", "empty": "empty", "utf": "UTF-16"}.items():
        assert word in causes(report)[name]


def test_flags_on_the_first_line_count(cli, workspace):
    make_suite(workspace, {"strict": "#!/bin/bash -e\nfalse\ntrue"})
    assert verdicts(cli("run", "--json").json) == {"strict": "FAIL"}


def test_an_eval_starts_at_the_root_with_no_input_and_its_variables(cli, workspace):
    script = """set -e
        [ "$PWD" = "$REPO_ROOT" ]; [ -f "$EVAL_DIR/test.sh" ]; [ -f "$SETPOINT_HELPERS" ]; [ -z "$(cat)" ]
        [ "$GREETING" = "hello $REPO_ROOT" ]; [ -z "$MCP_SETPOINT_HOME" ]"""
    suite = make_suite(workspace, {"env": script}, config='env = { GREETING = "hello $REPO_ROOT" }')
    cli.cwd = suite
    assert cli("run").status == 0


def test_parallel_safe_evals_run_together_and_the_others_alone_afterwards(cli, workspace):
    meet = 'touch "$TMPDIR/{}"; until [ -e "$TMPDIR/{}" ]; do sleep 0.01; done'
    alone = 'set -e; [ -e "$TMPDIR/a" ]; mkdir "$TMPDIR/busy"; sleep 0.1; rmdir "$TMPDIR/busy"'
    safe = "**Isolation**: parallel-safe"
    evals = {"1": alone, "2": (meet.format("a", "b"), safe), "3": alone, "4": (meet.format("b", "a"), safe)}
    make_suite(workspace, evals, config="timeout = 20")
    assert cli("run", "--json").json["totals"]["passed"] == 4


def test_five_hundred_failures_fit_one_screen_with_exact_totals(cli, workspace):
    evals = {f"{n}-case": f"echo '✗ total {n}: expected {n}, got none'; exit 1" for n in range(500)}
    make_suite(workspace, evals, config="parallel = true")
    lines = cli("run").out.splitlines()
    shown = sum(line.startswith("FAIL ") for line in lines)
    assert len(lines) <= 40
    assert "0/500 passed, 500 failed" in lines[0]
    assert f"… and {500 - shown} more evals with other causes." in lines
    assert len(cli("report", "--json").json["evals"]) == 500


def test_failures_with_one_cause_are_grouped(cli, workspace):
    refused = 'echo "$(date +%T.%N) error: connection refused in $(basename "$EVAL_DIR")"; exit 1'
    make_suite(workspace, {f"{n}-x": refused for n in range(30)} | {"other": "echo 'error: disk'; exit 1"})
    out = cli("run").out
    assert "FAIL 0-x, 1-x, 2-x and 27 more" in out
    assert out.count("connection refused") == 1
    assert "error: disk" in out


def test_progress_is_plain_lines_off_a_terminal(cli, workspace):
    make_suite(workspace, {"a": "true", "b": "printf '\\033[31merror: red\\033]0;title\\007'; exit 1"})
    outcome = cli("run")
    assert [line.split()[:2] for line in outcome.err.splitlines()] == [["PASS", "a"], ["FAIL", "b"]]
    assert "\x1b" not in outcome.out + cli("log", "b").out


def test_a_home_that_cannot_be_written_leaves_the_run_unrecorded(cli, workspace, tmp_path, monkeypatch):
    make_suite(workspace, {"a": "true"})
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    outcome = cli("run", "--json", "--home", put(tmp_path, "file", "") / "home")
    assert (outcome.status, outcome.json["done"]) == (0, None)
    assert "unrecorded" in outcome.json["notes"][0]


def test_compact_reads_any_runners_logs(cli, tmp_path):
    logs = {"a": "ok\nPASS:3\n", "b": "error: no table\nFAIL:1.5\r\n\r\n", "c": "panic: cut off", "d": "TIMEOUT:120"}
    for name, text in logs.items():
        put(tmp_path, f"results/{name}.log", text)
    outcome = cli("compact", tmp_path / "results", "--json")
    assert verdicts(outcome.json) == {"a": "PASS", "b": "FAIL", "c": "UNKNOWN", "d": "TIMEOUT"}
    assert (outcome.status, causes(outcome.json)["c"]) == (1, "panic: cut off")


def test_compact_agrees_with_the_run_that_wrote_the_logs(cli, workspace, tmp_path):
    make_suite(workspace, {"a": "true", "b": "printf 'no newline'; exit 1", "c": "exit 77"})
    ran = cli("run", "--json").json
    assert verdicts(cli("compact", tmp_path / "home/runs/r1", "--json").json) == verdicts(ran)


def test_nothing_is_written_into_the_workspace(cli, workspace):
    make_suite(workspace, {"a": "true"})
    before = set(workspace.rglob("*"))
    assert cli("gate", "--suite", "shop").status == cli("run").status == 0
    assert set(workspace.rglob("*")) == before


def test_a_check_that_bash_cannot_find_is_no_pass(cli, workspace):
    evals = {
        "misspelt": 'source "$SETPOINT_HELPERS"\nassert_equal a 2 1\nassert_eq b 1 1',
        "unsourced": "assert_eq a 2 1\necho",
        "tolerant": "no-such-tool || true",
    }
    make_suite(workspace, evals)
    report = cli("run", "--json").json
    assert verdicts(report) == {"misspelt": "ERROR", "unsourced": "ERROR", "tolerant": "PASS"}
    assert "assert_equal, which is not defined" in causes(report)["misspelt"]
    assert report["notes"] == ["tolerant passed, but its command no-such-tool was not found."]


def test_a_misnamed_script_is_pointed_out(cli, workspace):
    make_suite(workspace, {"a": "true"})
    for path in ("a/tests.sh", "b/tests.sh", "c/Test.sh", "00-template/test.sh"):
        put(workspace, f"setpoint-evals/shop/{path}", "false")
    [note] = cli("run", "--json").json["notes"]
    assert note.endswith("test.sh: setpoint-evals/shop/b/tests.sh, setpoint-evals/shop/c/Test.sh.")
