"""Telling a failure that confinement may have caused, and the very line that the owner would add to lift it."""

import contextlib
import json
import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.sandbox.limits import Limits, is_within, real
from mcp_setpoint.sandbox.seccomp import Control
from mcp_setpoint.setpoint.policy import EvalPolicy

_DOCKER = r"(?i)(?:docker|podman)\.sock|connect to the docker (?:daemon|api)"
_NO_NAME_SERVER = (
    r"(?i)could(?: not|n't) resolve|failure in name resolution|name or service not known|nodename nor servname"
    r"|\bEAI_AGAIN\b|getaddrinfo ENOTFOUND|UnknownHostException|failed to lookup address|dial (?:tcp|udp).*lookup"
)
_NO_DATAGRAMS = r"(?i)address family not supported|\bEAFNOSUPPORT\b"
_DENIED = r"(?i)read-only file system|resource busy|permission denied|not permitted|\bE(?:ROFS|ACCES|PERM|BUSY)\b"
_ABOUT_A_SOCKET = r"(?i)connect|socket|dial |urlopen|/dev/(?:tcp|udp)/"
_ABOUT_A_SECRET = r"(?i)\b40[13]\b|unauthori[sz]ed|authenticat|credential|token|api.?key|secret|password"
_PRIVILEGE = r"no.new.privileges|effective uid is not 0|sudo: .*owned by uid"
_PATH = r"""['‘"`](/[^'’"`\n]+)|(?<![\w.:/])(/[^\s:'’"`,]+)"""
_TRIED_IN_PASSING = r"/(?:nscd|sssd?|systemd|dbus|avahi-daemon)/|^/dev/log$|/bus$|^@"  # by libc, which does without


class Failure(NamedTuple):
    output: str  # the end of its log, and of its services' logs
    source: str  # its script, and its suite's settings
    refused: Sequence[str]  # where it, or its services, tried to connect


class Need(NamedTuple):
    withheld: str
    key: str
    value: bool | str | list[str]


class Hints(NamedTuple):
    """What confinement kept from a run."""

    limits: Limits
    policy: EvalPolicy
    control: Control
    variables: list[str]
    variables_in_code: Callable[[], list[str]]  # those of them that the workspace's files name

    def for_failure(self, failure: Failure) -> str | None:
        needs = [*self._connections(failure), *self._secrets(failure), *self._files(failure)]
        if re.search(_PRIVILEGE, failure.output):
            needs.append(Need("privileges", "sandbox", "off"))
        if needs:
            withheld = ", ".join(dict.fromkeys(need.withheld for need in needs))
            return f"Confinement withheld {withheld}. If the eval needs that, {self.grant(needs)}"
        if re.search(_DENIED, failure.output):
            return (
                "Confinement may be the cause: evals write only the workspace and $TMPDIR, less .git, hook settings "
                "and protected paths. The owner can add another path to writable, under [evals] in policies/code.toml."
            )
        return None

    def grant(self, needs: Sequence[Need]) -> str:
        values: dict[str, bool | str | list[str]] = {}
        for _, key, value in needs:
            if isinstance(value, list):
                so_far = values.get(key, getattr(self.policy, key))
                value = list(dict.fromkeys([*so_far, *value]))  # type: ignore[misc]
            values[key] = value
        lines = " and ".join(f"`{key} = {_toml(value)}`" for key, value in values.items())
        table = f"[workspaces.{_toml(_from_home(self.limits.workspace))}.evals]"
        return f"the owner adds {lines} under `{table}` in policies/code.toml, and runs `mcp-setpoint policy apply`."

    def _connections(self, failure: Failure) -> Iterator[Need]:
        is_docker = not self.policy.docker and re.search(_DOCKER, "\n".join([failure.output, *failure.refused]))
        if is_docker:
            yield Need("Docker", "docker", True)
        for path in failure.refused:
            if _is_socket(path) and not re.search(f"{_DOCKER}|{_TRIED_IN_PASSING}", path):
                yield Need(f"the socket {path}", "readable", [_from_home(Path(path))])
        if self.policy.network:
            return
        addresses = [each for each in failure.refused if not each.startswith(("/", "@"))]
        beyond_dns = [address for address in addresses if not address.endswith(":53")]
        denied_socket = any(re.search(_ABOUT_A_SOCKET, line) for line in _denials(failure.output))
        if beyond_dns:
            yield Need(f"the network ({beyond_dns[0]})", "network", True)
        elif addresses or re.search(_NO_NAME_SERVER, failure.output):
            yield Need("the network", "network", True)
        elif self.control is Control.NO_DATAGRAMS and re.search(_NO_DATAGRAMS, failure.output):
            yield Need("UDP, which cannot be kept to loopback here", "network", True)
        elif self.control is Control.ALL_OR_NOTHING and denied_socket:
            yield Need("every connection, since they cannot be kept to loopback here", "network", True)
        elif denied_socket and not (failure.refused or is_docker):  # macOS keeps no record
            yield Need("the network", "network", True)

    def _secrets(self, failure: Failure) -> Iterator[Need]:
        words = set(re.findall(r"\w+", f"{failure.output}\n{failure.source}"))
        names = [name for name in self.variables if name in words]
        if not names and self.variables and re.search(_ABOUT_A_SECRET, failure.output):
            names = self.variables_in_code()
        yield from (Need(f"${name}", "env", [name]) for name in names[:5])

    def _files(self, failure: Failure) -> Iterator[Need]:
        denials = _denials(failure.output)
        named = [path for line in denials for path in _paths_in(line)]
        for path in self.limits.credentials:
            shown = _from_home(path)
            is_in_source = re.search(rf"(?:~|HOME\W{{0,2}}){re.escape(shown[1:])}\b", failure.source)
            if is_in_source or any(each.is_relative_to(path) for each in named):
                yield Need(shown, "readable", [shown])
        if any(re.search(r"\.git\b(?!\w)", line) for line in denials) and ".git" not in self.policy.writable:
            yield Need("writing to .git", "writable", [".git"])
            return
        limits = self.limits
        explained = (
            *limits.hidden,
            *limits.credentials,
            *limits.guarded,
            *limits.writable,
            Path("/proc"),
            Path("/dev"),
        )
        for path in named:
            if not is_within(path, explained) and (place := _place_to_write(path)):
                yield Need(f"writing to {place}", "writable", [place])
                return


def _denials(output: str) -> list[str]:
    return [line[:1000] for line in output.splitlines() if re.search(_DENIED, line)][-20:]


def _paths_in(line: str) -> Iterator[Path]:
    for quoted, bare in re.findall(_PATH, line):
        with contextlib.suppress(OSError, ValueError):
            yield real(quoted or bare)


def _is_socket(path: str) -> bool:
    try:
        return path.startswith("/") and stat.S_ISSOCK(os.stat(path).st_mode)
    except (OSError, ValueError):
        return False


def _place_to_write(path: Path) -> str | None:
    """The nearest folder that is there and is the user's to write. Never all of ~, and never for a program's path."""
    if os.path.isfile(path) and os.access(path, os.X_OK):
        return None
    folder = next(each for each in (path, *path.parents) if os.path.isdir(each))
    if real(Path.home()).is_relative_to(folder) or not os.access(folder, os.W_OK):
        return None
    return _from_home(folder)


def _from_home(path: Path) -> str:
    home = real(Path.home())
    return f"~/{path.relative_to(home)}" if home in path.parents else str(path)


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
