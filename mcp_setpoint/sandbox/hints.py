"""Telling a failure that confinement may have caused, and the very line that the owner would add to lift it."""

import contextlib
import json
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.rules.code_policy import EvalPolicy
from mcp_setpoint.rules.secrets import is_this_machine
from mcp_setpoint.sandbox.limits import Limits, is_within, real, server_code
from mcp_setpoint.sandbox.mechanism import choose
from mcp_setpoint.sandbox.seccomp import SocketControl

_DOCKER = r"(?i)(?:docker|podman)\.sock|connect to the docker (?:daemon|api)"
_NO_NAME_SERVER = (
    r"(?i)could(?: not|n't) resolve|failure in name resolution|name or service not known|nodename nor servname"
    r"|\bEAI_AGAIN\b|getaddrinfo ENOTFOUND|UnknownHostException|failed to lookup address|dial (?:tcp|udp).*lookup"
)
_NO_DATAGRAMS = r"(?i)address family not supported|\bEAFNOSUPPORT\b|no network interfaces|a usable \w+ IP"
_BROKEN_PIPE = r"(?i)broken ?pipe|\bEPIPE\b"
_ABOUT_DATAGRAMS = r"(?i)udp|dgram|datagram|sendto"
_DENIED = (
    r"(?i)read-only file system|resource busy|permission denied|not permitted|\bE(?:ROFS|ACCES|PERM|BUSY)\b"
    r"|find a suitable destination|AccessDeniedException"  # in the words of Poetry and Java
)
_ABOUT_A_SOCKET = r"(?i)connect|socket|dial |urlopen|/dev/(?:tcp|udp)/"
# HTTP's 401 or 403, though not as a line's number or part of another; or a secret that is said to be missing or bad.
_ABOUT_A_SECRET = (
    r"(?i)(?<![:\w.])(?<!line )40[13](?![\w.%])|unauthori[sz]ed|authentication (?:failed|required|error)"
    r"|(?:missing|invalid|\bno|bad|locate|required?)\b.{0,30}\b(?:credentials?|token|api.?key|secret|password)\b"
    r"|\b(?:credentials?|token|api.?key|secret|password)\b.{0,30}(?:missing|invalid|required|not (?:set|found)|must)"
)
_ABOUT_THE_NETWORK = r"(?i)\bE(?:ACCES|CONN\w+)\b|net::ERR_|fetch failed|connect(?:ion)? ?(?:error|fail)|urlopen|dial "
_ABOUT_A_CONNECTION = r"(?i)socket|unreachable|max retries|URLError|ConnectError"
_NOT_DOWNLOADED = r"(?i)network (?:was|is|connectivity is) disabled"  # by uv, which is told that it is offline
# Where Go, Cargo, pnpm, Hugging Face and Bun keep what they download.
_DOWNLOADS = r"/pkg/(?:mod|sumdb)/|/\.cargo/(?:registry|git)/|/pnpm/store/|/huggingface/hub/|/\.bun/install/"
_A_CHECK_FAILED = r"(?i)assert|\bexpect(?:ed)?\b|--- FAIL|\bnot ok\b|\b(?:Type|Reference|Syntax|Name|Attribute)Error"
# Programs say these and go on.
_WARNING = r"(?i)\bwarn(?:ing)?\b|writing stat cache|/\.(?:bashrc|bash_profile|profile): Perm"
_FROM_A_VERSION_MANAGER = r"/shims/|/nvm\.sh: "  # which goes on too: nvm looks into ~/.npmrc each time it is loaded
# A denial that passes on the system's error, as in `EACCES`, `[Errno 13]` or `open: Permission denied`.
_FROM_THE_SYSTEM = r"\bE(?:ROFS|ACCES|PERM|BUSY)\b|(?i:read-only file|errno|os error|[:(] (?:permission|operation|dev))"
_NO_REHASH = r"(pyenv|rbenv|nodenv): cannot rehash"
_PRIVILEGE = r"no.new.privileges|effective uid is not 0|sudo: .*owned by uid"  # the complaints of sudo
_FOR_ROOT_ONLY = r"\[Errno 1\]|\bEPERM\b|[Oo]peration not permitted"
_DENIED_BY_SHELL = r"\d: ([^:]+): Permission denied$"  # as in `test.sh: line 3: ./run: Permission denied`
_SCRIPT_AND_LINE = r"^\S+: line \d+:"  # with which a shell starts its messages
_GIT_FOLDER = r"\.git(?![\w-])"  # and not .github or .gitignore
_HOST = r"(?:://|/dev/(?:tcp|udp)/)(?:[^\s/@]*@)?([\w.-]+|\[[\w:]+\])"  # in an address, or in bash's /dev/tcp/HOST
# An absolute path. The first group has one in quotes, and the second a bare one that is not part of an address.
_PATH = r"""['‘"`](/[^'’"`\n]+)|(?<![\w.:/])(/[^\s:'’"`,]+)"""
_KERNEL_FOLDERS = (Path("/proc"), Path("/dev"), Path("/sys"))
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
    control: SocketControl
    variables: list[str]
    variables_in_code: Callable[[], list[str]]  # those of them that the workspace's files name

    def for_failure(self, failure: Failure) -> str | None:
        manager = re.search(_NO_REHASH, failure.output)  # a shim that an eval wrote would later run unconfined
        if manager and f"{manager[1]} init" in failure.source and not _says(failure, _A_CHECK_FAILED):
            return f"Evals cannot write {manager[1]}'s shims. Leave out `{manager[1]} init`, or give it --no-rehash."
        needs = [*self._connections(failure), *self._secrets(failure), *self._files(failure)]
        if re.search(_PRIVILEGE, failure.output):
            needs.append(Need("privileges", "sandbox", "off"))
        if needs:
            withheld = ", ".join(dict.fromkeys(need.withheld for need in needs))
            grant = f"If the eval needs that, {self.grant(needs)}"
            return " ".join([f"Confinement withheld {withheld}.", grant, *_other_remedies(failure, needs)])
        if any(self._may_be_ours(line) for line in _denials(failure.output)):
            return (
                "Confinement may be the cause: evals write only the workspace and $TMPDIR, less .git, hook settings "
                f"and protected paths. {self._for_an_unnamed_path()}"
            )
        return None

    def for_test(self, failure: Failure) -> str | None:
        """Only where it is plain, since it excuses the failure. `refused` is of all the tests, and not of this one."""
        is_about_connecting = _says(failure, _NO_NAME_SERVER, _ABOUT_THE_NETWORK, _ABOUT_A_CONNECTION, _DOCKER)
        if not is_about_connecting and not _says(failure, _DENIED):
            failure = failure._replace(refused=())
        needs = [*self._connections(failure), *self._secrets(failure)]
        denials = _denials(failure.output)
        paths = [path for line in denials for path in _paths_in(line)]
        for source in self.limits.copy.lent if self.limits.copy else ():
            name = os.path.relpath(source, self.limits.place_of_copy)
            if any(f"{name}/" in line for line in denials) and not re.search(_GIT_FOLDER, name):
                if self.limits.place_of_copy != self.limits.workspace:
                    return f"{name} is the main checkout's, and is only read. Install the packages in this worktree."
                needs.append(Need(f"writing to {name}, which every run shares", "writable", [name]))
        if not needs and any(is_within(path, [self.limits.workspace, self.limits.place_of_copy]) for path in paths):
            return (
                "Tests run in a copy, and without bubblewrap cannot reach the workspace by its own path. "
                "Make the path relative, or install bubblewrap."
            )
        if os.geteuid() == 0 and not needs and _says(failure, _FOR_ROOT_ONLY):
            needs.append(Need("root's privileges", "sandbox", "off"))
        elif paths:
            needs += [need for need in self._files(failure) if not _is_in(need, self.limits.workspace)]
        if not needs:
            return None
        withheld = ", ".join(dict.fromkeys(need.withheld for need in needs))
        return f"Confinement withheld {withheld}. If the tests need that, {self.grant(needs)}"

    def _for_an_unnamed_path(self) -> str:
        """As when a socket cannot be bound. Most often it is in /tmp, which only bubblewrap can make private."""
        if choose(self.policy.sandbox) == "bubblewrap" or is_within(real("/tmp"), self.limits.writable):
            return "The owner can add another path to writable, under [evals] in policies/code.toml."
        return f"If the code writes to /tmp by name, {self.grant([Need('/tmp', 'writable', ['/tmp'])])}"

    def _may_be_ours(self, denial: str) -> bool:
        """Not if it is a program's own message, or if a file's mode explains it, as of a script with no x bit."""
        if not re.search(_FROM_THE_SYSTEM, denial):
            return False
        limits = self.limits
        by_shell = re.search(_DENIED_BY_SHELL, denial)
        if by_shell:
            denial = f"'{limits.workspace / by_shell[1]}'"
        paths = list(_paths_in(denial))
        if not paths:
            return True
        closed = (*limits.guarded, *limits.hidden)
        return any(is_within(path, closed) or not is_within(path, limits.writable) for path in paths)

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
        if not self.policy.network:
            yield from self._network(failure, is_docker=bool(is_docker))

    def _network(self, failure: Failure, *, is_docker: bool) -> Iterator[Need]:
        addresses = [each for each in failure.refused if not each.startswith(("/", "@"))]
        beyond_dns = [address for address in addresses if not address.endswith(":53")]
        denied_socket = any(re.search(_ABOUT_A_SOCKET, line) for line in _denials(failure.output))
        if addresses and _did_without_network(failure):
            addresses = beyond_dns = []
        if beyond_dns:
            yield Need(f"the network ({beyond_dns[0]})", "network", True)
        elif addresses or _says(failure, _NO_NAME_SERVER, _NOT_DOWNLOADED):
            yield Need("the network", "network", True)
        elif any(re.search(_DOWNLOADS, line) for line in _denials(failure.output)):
            yield Need("the network, for a package that is not downloaded yet", "network", True)
        elif self.control is SocketControl.NO_DATAGRAMS and _lacked_datagrams(failure):
            yield Need("UDP, which cannot be kept to loopback here", "network", True)
        elif self.control is SocketControl.ALL_OR_NOTHING and denied_socket:
            yield Need("every connection, since they cannot be kept to loopback here", "network", True)
        elif denied_socket and sys.platform == "darwin" and not is_docker:  # it keeps no record of what it refused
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
            spellings = rf"(?:~|HOME\W{{0,2}}){re.escape(shown[1:])}\b"  # ~/.aws, $HOME/.aws or "${HOME}"/.aws
            is_in_source = re.search(spellings, failure.source)
            if is_in_source or any(each.is_relative_to(path) for each in named):
                yield Need(shown, "readable", [shown])
        if any(re.search(_GIT_FOLDER, line) for line in denials) and ".git" not in self.policy.writable:
            yield Need("writing to .git", "writable", [".git"])
            return
        limits = self.limits
        explained = (*limits.hidden, *limits.credentials, *limits.guarded, *limits.writable, *_KERNEL_FOLDERS)
        explained += tuple(server_code())  # which is never offered
        for line in denials:
            if re.search(_DOWNLOADS, line) and not self.policy.network:
                continue
            for path in _paths_in(re.sub(_SCRIPT_AND_LINE, "", line)):
                if is_within(path, explained):
                    continue
                if place := _place_to_write(path):
                    yield from self._writing(place, path, line)
                    return

    def _writing(self, place: Path, path: Path, denial: str) -> Iterator[Need]:
        shown = _from_home(place)
        missing = "" if os.path.exists(place) else ", which the owner must make first"
        yield Need(f"writing to {shown}{missing}", "writable", [shown])
        # Landlock, which never says "read-only", can allow no new name in a folder that has something hidden in it.
        may_be_landlock = sys.platform == "linux" and not re.search(r"(?i)read-only|EROFS", denial)
        if may_be_landlock and path.parent == place:
            beside = [_from_home(each) for each in self.limits.credentials if each.is_relative_to(place)]
            for each in beside:
                yield Need(f"{each} beside it", "readable", [each])


def _is_in(need: Need, folder: Path) -> bool:
    return isinstance(need.value, list) and is_within(real(os.path.expanduser(need.value[0])), [folder])


def _says(failure: Failure, *patterns: str) -> bool:
    return any(re.search(pattern, failure.output) for pattern in patterns)


def _lacked_datagrams(failure: Failure) -> bool:
    """A UDP socket that may not send says "broken pipe", as any closed pipe does."""
    is_about_udp = re.search(_ABOUT_DATAGRAMS, f"{failure.output}\n{failure.source}") is not None
    return _says(failure, _NO_DATAGRAMS) or (is_about_udp and _says(failure, _BROKEN_PIPE))


def _did_without_network(failure: Failure) -> bool:
    """Browsers and package managers ask for updates as they start. That is not why a test's own check fails."""
    if not _says(failure, _A_CHECK_FAILED) or _says(failure, _NO_NAME_SERVER, _ABOUT_THE_NETWORK, _DENIED):
        return False
    hosts = re.findall(_HOST, failure.source)
    return all(map(is_this_machine, hosts))


def _other_remedies(failure: Failure, needs: Sequence[Need]) -> Iterator[str]:
    if any(need.value == ["/tmp"] for need in needs):
        yield "An eval that writes to $TMPDIR instead needs no setting."
    if _says(failure, _NOT_DOWNLOADED):
        yield 'For an index on this machine, UV_OFFLINE = "0" in the env of suite.toml is enough.'


def _denials(output: str) -> list[str]:
    """A warning counts only where no check of the eval's own has failed."""
    lines = [line[:1000] for line in output.splitlines() if re.search(_DENIED, line)]
    lines = [line for line in lines if not re.search(_FROM_A_VERSION_MANAGER, line)]
    if re.search(_A_CHECK_FAILED, output):
        lines = [line for line in lines if not re.search(_WARNING, line)]
    return lines[-20:]


def _paths_in(line: str) -> Iterator[Path]:
    for quoted, bare in re.findall(_PATH, line):
        with contextlib.suppress(OSError, ValueError):
            yield real(quoted or bare)


def _is_socket(path: str) -> bool:
    try:
        return path.startswith("/") and stat.S_ISSOCK(os.stat(path).st_mode)
    except (OSError, ValueError):
        return False


def _place_to_write(path: Path) -> Path | None:
    """The nearest folder that is there and is the user's to write. Never all of ~, and never for a program's path."""
    if (os.path.isfile(path) and os.access(path, os.X_OK)) or _is_socket(str(path)):
        return None
    home = real(Path.home())
    if path.is_relative_to(home / ".m2/repository"):  # each download has a folder of its own
        path = home / ".m2/repository"
    path = next((each for each in path.parents if os.path.isfile(each / "pyvenv.cfg")), path)
    folder = next(each for each in (path, *path.parents) if os.path.isdir(each))
    if folder == home and path != home:
        return home / path.relative_to(home).parts[0]
    if home.is_relative_to(folder) or not os.access(folder, os.W_OK):
        return None
    return folder


def _from_home(path: Path) -> str:
    home = real(Path.home())
    return f"~/{path.relative_to(home)}" if home in path.parents else str(path)


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
