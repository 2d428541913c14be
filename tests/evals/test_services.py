from tests.suites import Sleeper, causes, make_suite, put, verdicts

WEB = """
[services.web]
command = 'exec "$SETPOINT_PYTHON" -m http.server --bind 127.0.0.1 "$WEB_PORT"'
port_env = "WEB_PORT"
ready = "http://127.0.0.1:${WEB_PORT}/"
"""


def test_a_service_is_up_for_the_evals_and_its_log_can_be_read(cli, workspace):
    put(workspace, "price.json", '{"cents": 5}')
    script = 'source "$SETPOINT_HELPERS"; request GET "http://127.0.0.1:$WEB_PORT/price.json"; assert_json it cents 5'
    make_suite(workspace, {"price": script}, config=WEB)
    assert cli("run").status == 0
    assert "GET /price.json" in cli("log", "web").out


def test_a_daemon_lives_until_the_end_and_the_stop_command_runs(cli, workspace):
    sleeper = Sleeper()
    config = f"""[services.daemon]
        command = '(sleep 0.2; touch "$TMPDIR/up"; exec {sleeper}) &'
        ready = 'test -e "$TMPDIR/up"'
        stop = 'touch stopped'"""
    make_suite(workspace, {"a": 'test -e "$TMPDIR/up" && test ! -e stopped'}, config=config)
    assert cli("run").status == 0
    assert (workspace / "stopped").exists()
    assert not sleeper.alive()


def test_a_service_that_dies_gives_its_cause_for_every_eval(cli, workspace):
    config = """[services.api]\ncommand = "echo 'error: no config'; exit 3"\nready = 'false'"""
    make_suite(workspace, {"a": "true", "b": "true"}, config=config)
    report = cli("run", "--json").json
    assert verdicts(report) == {"a": "ERROR", "b": "ERROR"}
    assert causes(report)["b"] == "The service api exited with status 3.\nerror: no config"


def test_a_service_that_is_never_ready_is_stopped(cli, workspace):
    sleeper = Sleeper()
    make_suite(
        workspace, {"a": "true"}, config=f"[services.api]\ncommand='{sleeper}'\nready='false'\nready_timeout=0.3"
    )
    assert "not ready in 0.3s" in causes(cli("run", "--json").json)["a"]
    assert not sleeper.alive()


def test_evals_never_test_a_server_that_was_there_before(cli, workspace):
    second = "[services.again]\ncommand = 'true'\nready = 'http://127.0.0.1:${WEB_PORT}/'"
    make_suite(workspace, {"a": "true"}, config=WEB + second)
    assert "Something already answers" in causes(cli("run", "--json").json)["a"]


def test_ready_can_be_a_variable_that_holds_an_address(cli, workspace):
    config = 'env.WEB_URL = "http://127.0.0.1:${WEB_PORT}"\n' + WEB.replace(
        "http://127.0.0.1:${WEB_PORT}", "${WEB_URL}"
    )
    make_suite(workspace, {"a": "true"}, config=config + "ready_timeout = 20")
    assert cli("run").status == 0


def test_a_ready_address_that_is_malformed_is_named_as_that(cli, workspace):
    make_suite(workspace, {"a": "true"}, config="[services.api]\ncommand = 'true'\nready = 'http://127.0.0.1:80811/'")
    assert "a port from 1 to 65535" in causes(cli("run", "--json").json)["a"]
