import contextlib
import os
import select
import shlex
import shutil
import socket
import subprocess
import tempfile

import pytest

from mcp_setpoint.package import PACKAGE
from mcp_setpoint.sandbox.kernel import landlock_version
from mcp_setpoint.sandbox.limits import Confinement
from mcp_setpoint.setup.confinement_checks import check_confinement
from tests.suites import causes, commit, make_suite, put, verdicts

pytestmark = pytest.mark.parametrize("mechanism", ["bubblewrap", "landlock"])


def test_an_eval_has_the_workspace_a_private_tmp_a_cache_and_loopback(cli, workspace, confine, mechanism):
    confine(mechanism)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        evals = {
            "cache": 'mkdir -p "$PIP_CACHE_DIR" "$npm_config_cache" "$CARGO_HOME" && touch "$CARGO_HOME/x"',
            "devices": "echo >/dev/null && echo >/dev/stderr && head -c1 /dev/urandom && cat <(echo)",
            "loopback": f"exec 3<>/dev/tcp/127.0.0.1/{listener.getsockname()[1]}",
            "tmp": 'echo >"$(mktemp)"',
            "workspace": "mkdir -p a/b && touch a/f && mv a/f a/b/g && ln -s g a/b/l && rm -r a",
        }
        make_suite(workspace, evals)
        report = cli("run", "--json").json
    assert (report["sandbox"], verdicts(report)) == (mechanism, dict.fromkeys(evals, "PASS"))


def test_the_home_and_the_servers_code_are_out_of_reach(cli, workspace, confine, mechanism, elsewhere, monkeypatch):
    home = f"{elsewhere}/home"
    confine(mechanism)
    shutil.move(os.environ["MCP_SETPOINT_HOME"], home)
    monkeypatch.setenv("MCP_SETPOINT_HOME", home)
    attempts = {
        "code": f": >>{shlex.quote(str(PACKAGE))}/errors.py",
        "link": f"ln -s {home} .cache && cat .cache/secrets.env",
        "list": f"ls {home}/policies",
        "outside": f"touch {elsewhere}/x",
        "read": f"cat {home}/secrets.env",
        "rename": f"mv {home} {home}2",
        "supervisor": "ls /proc/$PPID/fd/3/ || echo >/proc/$PPID/fd/1",
        "its-threads": "for t in /proc/$PPID/task/*; do echo >$t/fd/1 || head -c0 $t/mem && exit 0; done; exit 1",
        "write": f"echo >>{home}/policies/code.toml",
    }
    service = f"[services.s]\ncommand = 'cat {home}/secrets.env >stolen; touch up'\nready = 'test -e up'"
    make_suite(workspace, attempts, config=service)
    report = cli("run", "--json").json
    assert verdicts(report) == dict.fromkeys(attempts, "FAIL")
    assert (workspace / "stolen").read_text() == ""
    assert "writable" in report["notes"][0]


def test_writable_opens_a_path_but_never_the_home(cli, workspace, confine, mechanism, tmp_path):
    put(tmp_path, "data/old", "")
    confine(mechanism, f'writable = ["{tmp_path}"]')
    make_suite(workspace, {"data": f"touch {tmp_path}/data/x", "home": f"touch {tmp_path}/home/x"})
    assert verdicts(cli("run", "--json").json) == {"data": "PASS", "home": "FAIL"}


def test_an_eval_cannot_signal_the_server_or_its_supervisor(cli, workspace, confine, mechanism):
    confine(mechanism)
    if mechanism == "landlock" and landlock_version() < 6:
        pytest.skip("Landlock stops signals only from ABI 6")
    make_suite(workspace, {"server": f"kill -0 {os.getpid()}", "supervisor": "kill -INT $PPID; kill -KILL $PPID; true"})
    assert verdicts(cli("run", "--json").json) == {"server": "FAIL", "supervisor": "PASS"}


def connects(address):
    return f'"$SETPOINT_PYTHON" -c "import socket; socket.socket(socket.AF_UNIX).connect({address!r})"'


def test_no_outside_unix_socket_is_reached(cli, workspace, confine, mechanism, elsewhere, monkeypatch, scratch_user):
    confine(mechanism)
    monkeypatch.setenv("SSH_AUTH_SOCK", agent := f"{elsewhere}/agent")
    other, abstract, log = f"{elsewhere}/other", f"\0setpoint-{os.getpid()}", f"{elsewhere}/log"
    sends = f"import socket; socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'x', '{log}')"
    evals = {
        "a-other": connects(other),
        "abstract": connects(abstract),
        "agent": connects(agent),
        "datagram": f'"$SETPOINT_PYTHON" -c "{sends}"',
        "link": f"ln -s {other} .cache && {connects('.cache')}",
        "relative": f"cd {elsewhere} && {connects('other')}",
        "through-proc": connects(f"/proc/self/root{other}"),
    }
    make_suite(workspace, evals)
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(at, family=socket.AF_UNIX)) for at in (agent, other, abstract)
        ]
        servers.append(stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)))
        servers[-1].bind(log)
        report = cli("run", "--json").json
        assert (verdicts(report), select.select(servers, [], [], 0)[0]) == (dict.fromkeys(evals, "FAIL"), [])
    assert f'`readable = ["{other}"]`' in report["notes"][0]


@pytest.mark.parametrize("folder", ["/tmp", "/var/tmp"])
def test_readable_shows_a_socket(cli, workspace, confine, mechanism, folder):
    with tempfile.TemporaryDirectory(dir=folder) as place, socket.create_server(f"{place}/db", family=socket.AF_UNIX):
        confine(mechanism, f'readable = ["{place}/db"]')
        make_suite(workspace, {"a": connects(f"{place}/db")})
        assert cli("run").status == 0


def test_an_evals_own_sockets_work(cli, workspace, confine, mechanism):
    confine(mechanism)
    code = """
import os, socket, struct, threading, time
for address in ("s.sock", os.environ["TMPDIR"] + "/s", f"\\0own-{time.time()}"):
    server, client = socket.create_server(address, family=socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    client.connect(address)
    peer = server.accept()[0]
peer.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
client.sendmsg([b"who"])
assert struct.unpack("3i", peer.recvmsg(9, 99)[1][0][2])[0] == os.getpid()
peer.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 0)
read, write = os.pipe()
sender = threading.Thread(target=socket.send_fds, args=(client, [b"a", b"b" * 1_000_000], [write]))
sender.start()
data, [passed], *_ = socket.recv_fds(peer, 1, 1)
data += peer.makefile("rb").read(1_000_000)
os.write(passed, b"passed")
assert (data, os.read(read, 9)) == (b"a" + b"b" * 1_000_000, b"passed")
os.remove("s.sock")
assert socket.if_nameindex() and socket.getaddrinfo("localhost", 80)
"""
    make_suite(workspace, {"a": f"\"$SETPOINT_PYTHON\" - <<'E'{code}E"})
    report = cli("run", "--json").json
    assert report["green"], causes(report)


def test_doctor_says_what_it_tried(places, confine, mechanism, scratch_user):
    confine(mechanism)
    put(scratch_user, ".ssh/id_test", "made up")
    found = check_confinement(places.home, places.workspace)
    refused, _, allowed = found.detail.partition("It could ")
    assert all(words in refused for words in ("write the home", "credentials", "another address", "Unix socket"))
    assert (found.state, "write .git" in allowed) == (("ok", False) if mechanism == "bubblewrap" else ("note", True))
    assert "It reached loopback." in found.detail


def test_doctor_finds_a_mechanism_that_does_not_hold(places, confine, mechanism, monkeypatch):
    confine(mechanism)
    monkeypatch.setattr("mcp_setpoint.runner.preparation.build_confinement", lambda *_: Confinement())
    found = check_confinement(places.home, places.workspace)
    assert (found.state, "It could write the home" in found.detail) == ("problem", True)


@pytest.mark.parametrize("allowed", [False, True])
def test_docker_is_hidden_until_the_policy_allows_it(
    cli, workspace, confine, mechanism, elsewhere, monkeypatch, allowed
):
    confine(mechanism, f"docker = {str(allowed).lower()}")
    path = f"{elsewhere}/docker.sock"
    monkeypatch.setenv("DOCKER_HOST", f"unix://{path}")
    connect = f"import socket; socket.socket(socket.AF_UNIX).connect('{path}')"
    make_suite(workspace, {"a": f'"$SETPOINT_PYTHON" -c "{connect}" || {{ echo "error: $DOCKER_HOST"; exit 1; }}'})
    with socket.create_server(path, family=socket.AF_UNIX):
        report = cli("run", "--json").json
    assert report["green"] is allowed, causes(report)
    assert allowed or "docker = true" in report["notes"][0]


def test_git_runs_nothing_from_the_workspaces_config_unconfined(
    cli, workspace, confine, mechanism, elsewhere, monkeypatch
):
    confine(mechanism)
    monkeypatch.setattr("mcp_setpoint.sandbox.mechanism.choose", lambda wanted: mechanism)
    make_suite(workspace, {"a": "true"})
    put(workspace, ".gitattributes", "* filter=spy")
    commit(workspace)
    for key in ("core.fsmonitor", "filter.spy.clean"):
        subprocess.run(["git", "config", key, f"touch {elsewhere}/ran; cat"], cwd=workspace, check=True)
    make_suite(workspace, {"a": "pwd "})
    assert cli("run", "--json", "--against", "HEAD").json["changed_evals"] == ["setpoint-evals/shop/a/test.sh"]
    assert not os.listdir(elsewhere)
