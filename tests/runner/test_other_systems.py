"""What can be checked from Linux of macOS's profile, and of WSL."""

import re
import socket
from pathlib import Path

import pytest

from mcp_setpoint.sandbox import seatbelt
from mcp_setpoint.sandbox.limits import Limits
from tests.suites import make_suite, verdicts

SHOP = Path('/Users/ada/a "shop")')
LIMITS = Limits(
    SHOP,
    hidden=(Path("/Users/ada/home"),),
    credentials=(Path("/Users/ada/.ssh"),),
    scratch=Path("/private/scratch"),
    writable=(SHOP,),
    guarded=(SHOP / ".git",),
    closed_ports=(53,),
)


def rules(limits):
    """The profile's lines, with each parameter filled in."""
    _, _, profile, *parameters, _ = seatbelt.confinement_for(limits).around_command
    assert "ada" not in profile
    assert profile.count("(") == profile.count(")")
    paths = dict(parameter.removeprefix("-D").split("=", 1) for parameter in parameters)
    return re.sub(r'\(param "(\w+)"\)', lambda found: paths[found[1]], profile).splitlines()


def test_on_macos_each_denial_follows_what_it_narrows(monkeypatch):
    monkeypatch.setattr("os.confstr", lambda name: "/private/var/folders/x/T/")
    wanted = [
        '(allow network-outbound (remote ip "localhost:*"))',
        '(deny network-outbound (remote ip "localhost:53"))',
        f"(allow file-write* (subpath {SHOP}))",
        "(allow file-write* (prefix /private/var/folders/x/T/tmp.))",
        f"(deny file-write* (subpath {SHOP}/.git))",
        "(deny file-read* file-write* (subpath /Users/ada/.ssh))",
    ]
    assert [line for line in rules(LIMITS) if line in wanted] == wanted
    assert "(allow mach-register mach-lookup" in rules(LIMITS)


@pytest.mark.parametrize("network", [False, True])
def test_on_macos_the_network_and_its_services_come_only_with_the_grant(network):
    profile = "\n".join(rules(LIMITS._replace(network=network)))
    assert [word in profile for word in ('remote ip "*:*"', "mDNSResponder", "SecurityServer", "trustd")] == [
        network
    ] * 4


@pytest.mark.parametrize("mechanism", ["bubblewrap", "landlock"])
def test_windows_programs_cannot_be_started_even_with_the_network_open(
    cli, workspace, confine, mechanism, elsewhere, monkeypatch
):
    confine(mechanism, f'network = true\nwritable = ["{elsewhere}"]')
    monkeypatch.setenv("WSL_INTEROP", interop := f"{elsewhere}/8_interop")
    python = '"$SETPOINT_PYTHON" -c "from socket import *; '
    make_suite(
        workspace, {"host": f'{python}socket(AF_VSOCK)"', "interop": f"{python}socket(AF_UNIX).connect('{interop}')\""}
    )
    with socket.create_server(interop, family=socket.AF_UNIX):
        assert verdicts(cli("run", "--json").json) == {"host": "FAIL", "interop": "FAIL"}
