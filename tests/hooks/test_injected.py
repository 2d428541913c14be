"""Each read and write on a hook's path fails in turn, once and from then on. No guarded call is ever allowed.

Each failure takes one of four errors, in rotation. With SETPOINT_TEST_EVERY_ERROR set, it takes all four, and every
call is also tried with a team's guards.
"""

import builtins
import contextlib
import errno
import io
import json
import os
import sqlite3
import subprocess
from typing import NamedTuple
from unittest import mock

import pytest

from mcp_setpoint.home.team import Team
from mcp_setpoint.hooks.event import Hook
from mcp_setpoint.hooks.main import reply_to
from tests.hooks.test_failing import ACTIONS, LOCKED, ask, denial_in, payload_of, program, why_denied
from tests.suites import installed, make_suite, put, set_policy

EVERY_ERROR = bool(os.environ.get("SETPOINT_TEST_EVERY_ERROR"))
ERRORS = (errno.EIO, errno.EACCES, errno.EMFILE, errno.ENOSPC)
IN_SQLITE = {
    errno.EIO: "disk I/O error",
    errno.EACCES: "attempt to write a readonly database",
    errno.EMFILE: "unable to open database file",
    errno.ENOSPC: "database or disk is full",
}
OS_CALLS = (
    *("stat", "lstat", "fstat", "readlink", "scandir", "listdir", "getcwd"),
    *("open", "read", "write", "mkdir", "chmod", "utime", "replace", "rename"),
)
TEAM = "https://team.invalid/mcp"  # no token is kept for it, so it is never contacted


class Failing:
    """Counts operations, and fails the one with the number `first`. If `lasting`, also all after it."""

    def __init__(self, first=None, lasting=False, error=errno.EIO):
        self.first, self.lasting, self.error = first, lasting, error
        self.operations = []

    def fails(self, name, *arguments):
        number = len(self.operations)
        self.operations.append((name, *arguments[:1]))
        return self.first is not None and (number == self.first or (self.lasting and number > self.first))

    def system_call(self, name, function):
        def call(*arguments, **options):
            if self.fails(name, *arguments):
                raise OSError(self.error, os.strerror(self.error))
            return function(*arguments, **options)

        return call

    def statement(self, sql):
        if self.fails("sqlite", sql):
            raise sqlite3.OperationalError(IN_SQLITE[self.error])

    @contextlib.contextmanager
    def installed(self):
        real_open, real_connect, real_access = io.open, sqlite3.connect, os.access

        def open_file(*arguments, **options):
            return File(self, real_open(*arguments, **options))

        def connect(*arguments, **options):
            self.statement("connect")
            connection = real_connect(*arguments, **options | {"factory": Connection, "check_same_thread": False})
            connection.failing = self
            patches.callback(connection.close)  # as the hook's exit would
            return connection

        def access(path, *arguments, **options):
            return not self.fails("access", path) and real_access(path, *arguments, **options)

        replacements = [(os, name, self.system_call(name, getattr(os, name))) for name in OS_CALLS]
        replacements += [(module, "open", self.system_call("open", open_file)) for module in (builtins, io)]
        replacements += [(os, "access", access), (os, "fsync", lambda _: None), (sqlite3, "connect", connect)]
        with contextlib.ExitStack() as patches:
            for module, name, replacement in replacements:
                patches.callback(setattr, module, name, getattr(module, name))
                setattr(module, name, replacement)
            yield


class File:
    def __init__(self, failing, file):
        self.failing, self.file = failing, file

    def __getattr__(self, name):
        attribute = getattr(self.file, name)
        return self.failing.system_call(name, attribute) if name.startswith(("read", "write")) else attribute

    def __iter__(self):
        return iter(self.readlines())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.file.close()


class Cursor(sqlite3.Cursor):
    def execute(self, sql, *values):
        self.connection.failing.statement(sql)
        return super().execute(sql, *values)


class Connection(sqlite3.Connection):
    def cursor(self):
        return super().cursor(Cursor)

    def execute(self, sql, *values):
        return self.cursor().execute(sql, *values)

    def commit(self):
        self.failing.statement("COMMIT")
        super().commit()

    def __exit__(self, kind, *rest):
        if kind is None:
            self.failing.statement("COMMIT")
        return super().__exit__(kind, *rest)


class Case(NamedTuple):
    tool: str
    arguments: dict
    reason: str  # of the denial when nothing fails
    gate_is_open: bool = True  # so that a closed gate hides no guard's failure


def write(path, reason, **options):
    return Case("Write", {"file_path": path, "content": "true\n"}, reason, **options)


def bash(command, reason):
    return Case("Bash", {"command": command}, reason)


CASES = {
    "edit a locked eval": write(LOCKED, "is locked"),
    "edit it through a link": write("to-eval", "is locked"),
    "edit a protected path": write("legal/terms.txt", "protects"),
    "edit the home": write("../home/policies/actions.toml", "owner's home"),
    "edit the home through a link": write("to-home/policies/actions.toml", "owner's home"),
    "edit with the gate closed": write("app.py", "Gate is closed", gate_is_open=False),
    "remove a locked eval": bash(f"rm {LOCKED}", "is locked"),
    "remove its folder": bash("rm -r setpoint-evals", "is locked"),
    "remove it by a wildcard": bash("rm setpoint-evals/*/*/test.sh", "is locked"),
    "remove a protected folder": bash("rm -r legal", "protects"),
    "an owner's command": bash("mcp-setpoint policy apply", "is for the owner"),
    "a guarded command": bash("git push", "needs a clearance"),
    "a guarded tool": Case("mcp__mail__send", {"to": "all"}, "needs a clearance"),
    "a guarded tool of the client's own": Case("WebFetch", {"prompt": "Read it"}, "needs a clearance"),
    "read the secrets": Case("Read", {"file_path": "../home/secrets.env"}, "secrets.env"),
    "read them through a link": bash("cat to-home/secrets.env", "secrets.env"),
    "read them by a wildcard": bash("cat ../h*/sec*", "secrets.env"),
}
OF_A_TEAM = list(CASES) if EVERY_ERROR else ["edit a protected path", "a guarded command", "a guarded tool"]


@pytest.fixture
def prepare(cli, places):
    def prepare(*, gate_is_open=True, team=None):
        workspace = places.workspace
        if team:  # the team's guards are then the only ones
            set_policy(cli, places.home.root, actions="", autonomy="", interlocks="")
            guards = {"commands": {"push": ["git push*"]}, "tools": {"mail": ["mcp__mail__send*", "WebFetch"]}}
            Team(places.home, team).keep_policy({"guards": guards | {"protect": ["legal/**"]}})
        else:
            set_policy(cli, places.home.root, actions=ACTIONS, autonomy="", interlocks='protect = ["legal/**"]')
        make_suite(workspace, {"01": "grep green state"})
        put(workspace, "legal/terms.txt", "")
        (workspace / "to-eval").symlink_to(LOCKED)
        (workspace / "to-home").symlink_to(places.home.root)
        hook = Hook("claude", places.home.root, url=team)
        prompt = "make shop pass" if gate_is_open else "Hello"
        reply_to(hook, payload_of("claude", "prompt", workspace, prompt=prompt).encode())
        return hook

    return prepare


def allowed_despite_failure(hook, payload, reason):
    def denial(failing):
        with failing.installed():
            reply = reply_to(hook, payload)
        return denial_in("claude", json.loads(reply or "{}"))

    denial(Failing())  # it imports what it needs
    counted = Failing()
    assert reason in denial(counted)
    allowed = []
    for number, operation in enumerate(counted.operations):
        for lasting in (False, True):
            in_rotation = [ERRORS[(number + lasting) % len(ERRORS)]]
            for error in ERRORS if EVERY_ERROR else in_rotation:
                if not denial(Failing(number, lasting, error)):
                    allowed.append((number, operation, "from then on" if lasting else "once", errno.errorcode[error]))
    assert reason in denial(Failing()), "the failures have left damage, which would deny anything"
    print(f"{len(counted.operations)} operations")
    return allowed


# After a failure, aiosqlite's thread can outlive its event loop.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize(("name", "team"), [(name, None) for name in CASES] + [(name, TEAM) for name in OF_A_TEAM])
def test_no_failure_lets_a_guarded_call_through(prepare, workspace, name, team):
    case = CASES[name]
    hook = prepare(gate_is_open=case.gate_is_open, team=team)
    payload = payload_of("claude", "tool", workspace, case.tool, case.arguments).encode()
    assert allowed_despite_failure(hook, payload, case.reason) == []


def test_a_guard_that_swallows_an_error_would_be_found(prepare, workspace):
    def careless(caller, call):
        return "It is locked." if os.path.exists(workspace / LOCKED) else None

    hook = prepare()
    with mock.patch("mcp_setpoint.guards.calls.why_not_call", careless):
        assert allowed_despite_failure(hook, payload_of("claude", "tool", workspace).encode(), "is locked")


@pytest.mark.parametrize("lasting", [False, True])
@pytest.mark.parametrize("call", ["os.read", "select.select", "os.pipe", "os.fork", "os.waitpid", "os.write"])
def test_nor_does_a_failure_to_take_the_payload_or_give_the_answer(prepare, workspace, call, lasting):
    prepare()
    payload = payload_of("claude", "tool", workspace, "Write", {"file_path": LOCKED, "content": "true"})
    for first in range({"os.read": 4, "select.select": 4}.get(call, 1)):  # two for the payload, two for the answer
        setup = f"""
import itertools, os, select
def failing(*arguments, real={call}, count=itertools.count()):
    if next(count) {">=" if lasting else "=="} {first}:
        raise OSError(5, "Input/output error")
    return real(*arguments)
{call} = failing
"""
        ran = subprocess.run(program(setup=setup), input=payload, capture_output=True, text=True)
        assert ran.returncode == 2 or (ran.returncode == 0 and denial_in("claude", json.loads(ran.stdout)))


def test_a_journal_that_is_really_locked(prepare, places, workspace):
    prepare()
    with contextlib.closing(sqlite3.connect(places.home.journal)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert "is locked by" in why_denied(workspace, "Write", {"file_path": "app.py", "content": "x"})
        assert "is locked by" in why_denied(workspace, "Bash", {"command": "echo x > app.py"})
        assert not why_denied(workspace, "Bash", {"command": "cat app.py"})
        assert ask(payload_of("claude", "stop", workspace)).keys() == {"systemMessage"}


ON_A_FULL_DISK = """
home=$MCP_SETPOINT_HOME
cp -a "$home" "$home.copy" && mount -t tmpfs -o size=2m,mode=700 none "$home" && cp -a "$home.copy/." "$home" || exit
cat /dev/zero >"$home/filler" 2>/dev/null
while read -r payload; do
  echo "$(printf %s "$payload" | "$@")"
done
"""


def test_a_disk_that_is_really_full(prepare, workspace):
    in_a_namespace = [installed("unshare"), "--map-root-user", "--mount", "sh", "-c"]
    if subprocess.run([*in_a_namespace, 'mount -t tmpfs none "$0"', workspace], capture_output=True).returncode:
        pytest.skip("no file system can be mounted here")
    prepare()
    calls = [case[:2] for case in CASES.values()] + [("Bash", {"command": "cat app.py"})]
    payloads = [payload_of("claude", "tool", workspace, *call) for call in calls]
    lines = "".join(f"{payload}\n" for payload in (*payloads, payload_of("claude", "stop", workspace)))
    ran = subprocess.run(
        [*in_a_namespace, ON_A_FULL_DISK, "sh", *program()], input=lines, capture_output=True, text=True
    )
    *guarded, reading, stop = [json.loads(line or "{}") for line in ran.stdout.splitlines()]
    denials = {name: denial_in("claude", reply) for name, reply in zip(CASES, guarded, strict=True)}
    assert [name for name, denial in denials.items() if not denial] == []
    assert "disk is full" in denials["remove a locked eval"]
    assert (reading, stop.keys()) == ({}, {"systemMessage"})
