"""The network rule, tried only inside a network namespace of the test's own, from which no packet can leave."""

import contextlib
import ctypes
import json
import os
import select
import socket
import subprocess
import sys

import pytest

from tests.doors import PROGRAM
from tests.suites import causes, commit, installed, make_suite, put, verdicts

pytestmark = pytest.mark.parametrize("mechanism", ["bubblewrap", "landlock"])
ELSEWHERE, ELSEWHERE_6 = "192.0.2.1", "2001:db8::1"
NEW_NETWORK = 0x40000000


@pytest.fixture(autouse=True)
def own_network():
    """This thread, and so all that it starts, moves to a namespace that has two further addresses."""
    if sys.platform != "linux" or os.geteuid():
        pytest.skip("making a network namespace takes root, on Linux")
    ip, libc = installed("ip"), ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as usual:
        if libc.unshare(NEW_NETWORK):
            (pytest.fail if os.environ.get("SETPOINT_TEST_ALL") else pytest.skip)("namespaces are forbidden here")
        try:
            steps = ["link set lo up", "link add out type veth peer name far", "link set out up", "link set far up"]
            steps += [f"address add {ELSEWHERE}/24 dev out", f"address add {ELSEWHERE_6}/64 dev lo nodad"]
            subprocess.run([ip, "-batch", "-"], input="\n".join(steps), text=True, check=True)
            yield
        finally:
            assert libc.setns(usual.fileno(), NEW_NETWORK) == 0


@pytest.fixture
def listening(own_network):
    """A port on which every address here takes both TCP and UDP."""
    tcp = socket.create_server(("::", 8125), family=socket.AF_INET6, dualstack_ipv6=True)
    with tcp, socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as udp:
        udp.bind(("::", 8125))
        yield tcp, udp


def heard(*listeners):
    return select.select(listeners, [], [], 0)[0]


def python(code):
    return f"\"$SETPOINT_PYTHON\" - <<'E'\nfrom socket import *\nimport os, struct, threading, time\n{code}\nE"


def ways_to(host, host_6):
    udp, threaded = "socket(AF_INET, SOCK_DGRAM)", "threading.Thread(target=time.sleep, args=[9], daemon=True).start()"
    to = f"('{host}', 8125)"
    return {
        "bash": f"echo hi >/dev/tcp/{host}/8125",
        "mapped": python(f"socket(AF_INET6).connect(('::ffff:{host}', 8125))"),
        "six": python(f"create_connection(('{host_6}', 8125), timeout=9)"),
        "udp-connect": f"echo hi >/dev/udp/{host}/8125",
        "udp-message": python(f"assert {udp}.sendmsg([b'h', b'i'], [], 0, {to}) == 2"),
        "udp-six": python(f"socket(AF_INET6, SOCK_DGRAM).sendto(b'hi', ('{host_6}', 8125))"),
        "udp-thread": python(f"{threaded}\n{udp}.sendmsg([b'hi'], [], 0, {to})"),
        "udp-to": python(f"assert {udp}.sendto(b'hi', {to}) == 2"),
    }


def run_where(refused, workspace):
    """Runs the suite on a machine that refuses a system call, or that has a listener for seccomp already."""
    preamble = f"""
import os, sys
from mcp_setpoint.sandbox import seccomp
seccomp.NUMBER_OF["pidfd_getfd"] = 438
if "{refused}" == "listener":
    os.set_inheritable(seccomp.install_with_listener([]), True)
else:
    seccomp.install([("{refused}", [], 0x00050001)])
os.execv(sys.argv[1], sys.argv[1:])
"""
    command = [sys.executable, "-c", preamble, *PROGRAM, "run", "--json"]
    return subprocess.run(command, cwd=workspace, capture_output=True, text=True)


def test_loopback_is_reached_in_every_way(cli, workspace, confine, mechanism, listening):
    confine(mechanism)
    evals = ways_to("127.0.0.1", "::1") | {"name": python("create_connection(('localhost', 8125))")}
    make_suite(workspace, evals, config="parallel = true")
    report = cli("run", "--json").json
    assert report["green"], causes(report)
    assert [listening[1].recv(9).strip() for _ in range(5)] == [b"hi"] * 5


def test_no_other_address_is_reached_in_any_way(cli, workspace, confine, mechanism, listening):
    confine(mechanism)
    evals = ways_to(ELSEWHERE, ELSEWHERE_6) | {
        "fast-open": python(f"socket().sendto(b'hi', MSG_FASTOPEN, ('{ELSEWHERE}', 8125))"),
        "multipath": python(f"socket(AF_INET, SOCK_STREAM, 262).connect(('{ELSEWHERE}', 8125))"),
        "packet": python("socket(AF_PACKET, SOCK_RAW)"),
        "raw": python("socket(AF_INET, SOCK_RAW, IPPROTO_UDP)"),
        "ring": python("import ctypes\nassert ctypes.CDLL(None).syscall(425, 1, bytes(120)) >= 0"),
        "unbind": python("socket().setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b'out')"),
        "vsock": python("socket(AF_VSOCK)"),
    }
    make_suite(workspace, evals, config="parallel = true")
    report = cli("run", "--json").json
    assert verdicts(report) == dict.fromkeys(evals, "FAIL")
    assert not heard(*listening)
    assert f"the network ({ELSEWHERE}:8125)" in report["notes"][0]
    assert f'`network = true` under `[workspaces."{workspace}".evals]`' in report["notes"][0]


def test_the_owner_can_open_the_network(cli, workspace, confine, mechanism, listening):
    confine(mechanism, "network = true")
    make_suite(workspace, ways_to(ELSEWHERE, ELSEWHERE_6), config="parallel = true")
    report = cli("run", "--json").json
    assert report["green"], causes(report)


def test_an_address_that_changes_under_the_check_gains_nothing(cli, workspace, confine, mechanism):
    confine(mechanism)
    race = f"""
import ctypes
near, far = (struct.pack('=H', AF_INET6) + struct.pack('!HI', 8125, 0) + inet_pton(AF_INET6, host) + bytes(4)
             for host in ('::1', '{ELSEWHERE_6}'))
address, libc = ctypes.create_string_buffer(near), ctypes.CDLL(None)
def flip():
    while True:
        ctypes.memmove(address, far, 28), ctypes.memmove(address, near, 28)
threading.Thread(target=flip, daemon=True).start()
out = socket(AF_INET6, SOCK_DGRAM)
results = {{libc.sendto(out.fileno(), b'hi', 2, 0, address, 28) for _ in range(1000)}}
assert results == {{-1, 2}}, results
"""
    make_suite(workspace, {"race": python(race)})
    with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as far:
        far.bind((ELSEWHERE_6, 8125))
        assert cli("run").status == 0
        assert not heard(far)


def test_a_service_on_every_address_answers_only_on_loopback(workspace, confine, mechanism):
    confine(mechanism)
    service = "command = '\"$SETPOINT_PYTHON\" -m http.server -b 0.0.0.0 8200'\nready = 'http://localhost:8200/'"
    waits = "touch up; until test -e tried; do sleep 0.05; done"
    make_suite(workspace, {"a": waits}, config=f"[services.web]\n{service}")
    with subprocess.Popen([*PROGRAM, "run"], cwd=workspace, stdout=subprocess.DEVNULL) as run:
        while not (workspace / "up").exists() and run.poll() is None:
            select.select([], [], [], 0.05)
        with socket.socket() as near, socket.socket() as far:
            reached = near.connect_ex(("127.0.0.1", 8200)) == 0, far.connect_ex((ELSEWHERE, 8200)) == 0
        (workspace / "tried").touch()
    assert (reached, run.returncode) == ((True, False), 0)


def test_what_forwards_from_loopback_is_closed(cli, workspace, confine, mechanism, listening, monkeypatch):
    confine(mechanism)
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:8125")
    evals = {"dns": "echo >/dev/udp/127.0.0.53/53", "proxy": "echo >/dev/tcp/127.0.0.1/8125"}
    make_suite(workspace, evals | {"unset": 'test -z "${https_proxy-}"'})
    assert verdicts(cli("run", "--json").json) == {"dns": "FAIL", "proxy": "FAIL", "unset": "PASS"}
    assert not heard(*listening)


@pytest.mark.parametrize("host", [ELSEWHERE, f"[{ELSEWHERE_6}]", f"localhost@{ELSEWHERE}", "3221225985"])
def test_the_worker_asks_no_ready_address_that_evals_could_not(cli, workspace, confine, mechanism, listening, host):
    confine(mechanism)
    make_suite(workspace, {"a": "true"}, config=f"[services.s]\ncommand = 'true'\nready = 'http://{host}:8125/x'")
    report = cli("run", "--json").json
    assert (verdicts(report), heard(*listening)) == ({"a": "ERROR"}, [])
    assert "`network = true`" in report["notes"][0]


def test_git_is_asked_with_no_network(cli, workspace, confine, mechanism, listening, monkeypatch):
    monkeypatch.setattr("mcp_setpoint.sandbox.mechanism.choose", lambda wanted: mechanism)
    confine(mechanism)
    make_suite(workspace, {"a": "true"})
    put(workspace, ".gitattributes", "* filter=spy")
    commit(workspace)
    spy = f"bash -c 'echo >/dev/tcp/{ELSEWHERE}/8125; echo >/dev/udp/{ELSEWHERE}/8125'; cat"
    subprocess.run(["git", "config", "filter.spy.clean", spy], cwd=workspace, check=True)
    make_suite(workspace, {"a": "pwd "})
    assert cli("run", "--json", "--against", "HEAD").json["changed_evals"]
    assert not heard(*listening)


def test_in_docker_tcp_keeps_to_loopback_and_udp_names_its_line(workspace, confine, mechanism, listening):
    confine(mechanism)
    reach = {
        "bound": python("create_connection(('127.0.0.1', 8125), source_address=('127.0.0.1', 0)).send(b'x')"),
        "interfaces": python(
            "import fcntl; fcntl.ioctl(socket(AF_INET, SOCK_DGRAM), 0x8915, b'lo'.ljust(40, bytes(1)))"
        ),
        "free-port": python("s = socket(); s.bind(('', 0)); at = s.getsockname(); s.close(); create_server(at)"),
        "options": python(
            "s = socket(); s.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1); s.settimeout(9); s.connect(('127.0.0.1', 8125))\n"
            "assert s.getsockopt(IPPROTO_TCP, TCP_NODELAY)"
        ),
        "unix": python(
            "os.chdir(os.environ['TMPDIR']); server = create_server('s', family=AF_UNIX)\n"
            "s = socket(AF_UNIX); s.connect('s'); s.send(b'x'); assert server.accept()[0].recv(1) == b'x'"
        ),
    }
    far = {f"far-{name}": way for name, way in ways_to(ELSEWHERE, ELSEWHERE_6).items()}
    make_suite(workspace, reach | far | {"a-udp": ways_to("127.0.0.1", "::1")["udp-to"]})
    report = json.loads(run_where("pidfd_getfd", workspace).stdout)
    assert verdicts(report) == dict.fromkeys(reach, "PASS") | dict.fromkeys([*far, "a-udp"], "FAIL"), causes(report)
    assert "UDP" in report["notes"][0]
    assert "`network = true`" in report["notes"][0]
    with contextlib.ExitStack() as accepted:
        peers = {accepted.enter_context(listening[0].accept()[0]).getsockname()[0] for _ in range(2)}
    assert (peers, heard(*listening)) == ({"::ffff:127.0.0.1"}, [])


def test_where_there_can_be_no_broker_every_connection_is_refused(workspace, confine, mechanism, listening):
    confine(mechanism)
    make_suite(workspace, {"loopback": "echo >/dev/tcp/127.0.0.1/8125", "plain": "true"} | ways_to(ELSEWHERE, "::1"))
    report = json.loads(run_where("listener", workspace).stdout)
    assert [name for name, verdict in verdicts(report).items() if verdict != "FAIL"] == ["plain"]
    assert not heard(*listening)
    assert "`network = true`" in report["notes"][0]


@pytest.mark.parametrize("granted", [False, True])
def test_where_the_network_cannot_be_closed_runs_wait_for_the_owner(workspace, confine, mechanism, granted):
    confine(mechanism, f"network = {str(granted).lower()}")
    make_suite(workspace, {"a": "touch ran"})
    ran = run_where("seccomp", workspace)
    assert (workspace / "ran").exists() is granted
    assert granted or (ran.returncode, "`network = true`" in ran.stderr) == (2, True)
