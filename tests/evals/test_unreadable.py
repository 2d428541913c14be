"""What cannot be read never passes for absent, which would leave it out of a lock or a result."""

import errno
import os

import pytest

from mcp_setpoint.workspace.files import real_path
from tests.suites import make_suite, put

SUITE = "setpoint-evals/shop"


def failing_on(monkeypatch, call, ending):
    real = getattr(os, call)

    def failing(path, *arguments, **options):
        if str(path).endswith(ending):
            raise OSError(errno.EIO, os.strerror(errno.EIO), str(path))
        return real(path, *arguments, **options)

    monkeypatch.setattr(os, call, failing)


@pytest.fixture
def suite(workspace):
    make_suite(workspace, {"a": "source lib.sh"}, config='lock = ["checks"]')
    put(workspace, "lib.sh", "true")
    put(workspace, "checks/test_a.sh", "true")


@pytest.mark.usefixtures("suite")
@pytest.mark.parametrize(
    ("call", "path"),
    [
        *(("open", path) for path in (f"{SUITE}/suite.toml", f"{SUITE}/a/test.sh", "lib.sh")),
        *(("stat", path) for path in ("lib.sh", "checks/test_a.sh")),
        ("scandir", f"{SUITE}/a"),
    ],
)
def test_a_suite_is_not_locked_in_part(cli, monkeypatch, call, path):
    failing_on(monkeypatch, call, path)
    outcome = cli("gate", "--suite", "shop")
    assert (outcome.status, f"{path} cannot be read: Input/output error" in outcome.err) == (2, True)


@pytest.mark.usefixtures("suite")
def test_a_new_file_that_cannot_be_looked_at_does_not_leave_a_result_done(cli, workspace, monkeypatch):
    cli("gate", "--suite", "shop")
    assert cli("run", "--json").json["done"]
    put(workspace, "app.py", "")
    failing_on(monkeypatch, "stat", "app.py")
    assert "app.py cannot be read" in cli("report").err


def test_a_script_is_not_read_in_part(cli, workspace):
    make_suite(workspace, {"a": f"# {'x' * (4 << 20)}\nsource lib.sh"})
    assert "4 MB or more" in cli("gate", "--suite", "shop").err


def test_settings_behind_a_link_that_is_not_followed_are_not_ignored(cli, workspace, tmp_path):
    (make_suite(workspace, {"a": "true"}) / "suite.toml").symlink_to(put(tmp_path, "shared.toml", 'lock = ["checks"]'))
    assert "not a file within the workspace" in cli("gate", "--suite", "shop").err


def test_paths_are_resolved_as_the_standard_library_resolves_them(tmp_path):
    put(tmp_path, "a/b/file", "")
    for name, target in {"near": "a/b", "far": tmp_path / "near", "a/up": "..", "loose": "absent/x"}.items():
        (tmp_path / name).symlink_to(target)
    names = ("a", "near", "far", "up", "loose", "file", "..", ".", "", "absent")
    paths = [f"{tmp_path}/{first}/{second}/{third}" for first in names for second in names for third in names]
    assert list(map(real_path, paths)) == list(map(os.path.realpath, paths))


def test_a_file_that_is_no_part_of_a_suite_does_not_stop_the_user_adopting_it(chat, monkeypatch):
    put(chat.root, "data/rows", "")
    chat.calls("run_evals", suite="shop")
    failing_on(monkeypatch, "stat", "data/rows")
    chat.says("Go on with shop")
    assert chat.calls("check_gate", suite="shop")["open"]


@pytest.mark.parametrize("gate_is_off", [True, False])
def test_an_edit_is_measured_only_while_the_gate_is_on(chat, monkeypatch, gate_is_off):
    put(chat.root, "app.py", "")
    if gate_is_off:
        chat.says("setpoint: off")
    chat.says("Tidy it up")
    failing_on(monkeypatch, "open", "app.py")
    assert bool(chat.writes("app.py")) != gate_is_off


def test_nothing_runs_while_a_secret_could_go_unmasked(cli, workspace):
    make_suite(workspace, {"a": "tail -n 1 .env; false"})
    put(workspace, ".env", f"# {'x' * (4 << 20)}\nAPI_TOKEN=tok-91f3a7c2d8e4b605\n")
    outcome = cli("run")
    assert ".env is 4 MB or more" in outcome.out + outcome.err
    assert "tok-91f3" not in outcome.out + outcome.err
