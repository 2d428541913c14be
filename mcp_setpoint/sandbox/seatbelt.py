"""macOS's sandbox-exec. Paths go in as parameters, so that none is ever read as part of the profile."""

import os
import subprocess
from pathlib import Path

from mcp_setpoint.sandbox.limits import Confinement, Limits, is_within, real

_PROGRAM = "/usr/bin/sandbox-exec"
_DARWIN_USER_TEMP_DIR = 65537  # for confstr, from unistd.h
_BASE = """(version 1)
(deny default)
(allow process-exec process-fork file-read* sysctl-read system-socket ipc-posix* pseudo-tty iokit-open)
(allow signal process-info* (target same-sandbox))
(allow file-write-data file-ioctl (subpath "/dev"))
(allow user-preference-read)
; Servers bind 0.0.0.0, which "localhost" does not match, and no rule can tell who connects to them.
(allow network-bind network-inbound (local ip "*:*"))
(allow mach-lookup
  (global-name-prefix "com.apple.system.")
  (global-name-prefix "com.apple.SystemConfiguration.")
  (global-name-prefix "com.apple.cfprefsd.")
  (global-name "com.apple.bsd.dirhelper" "com.apple.logd"))
; Chromium's processes find each other by names that they register.
(allow mach-register mach-lookup
  (global-name-prefix "org.chromium.")
  (global-name-prefix "com.google.chrome.for.testing.")
  (global-name-regex #"\\.MachPortRendezvousServer\\.[0-9]+$"))"""
_LOOPBACK = '(allow network-outbound (remote ip "localhost:*"))'
# Names are looked up, and certificates checked, by services that would reach the network on an eval's behalf.
_NETWORK = """(allow network-outbound (remote ip "*:*") (remote unix-socket (literal "/private/var/run/mDNSResponder")))
(allow mach-lookup
  (global-name-prefix "com.apple.trustd")
  (global-name "com.apple.SecurityServer" "com.apple.networkd" "com.apple.ocspd" "com.apple.dnssd.service"))"""
_SOCKETS = "network-bind network-inbound network-outbound"


def works() -> bool:
    probe = [_PROGRAM, "-p", f"{_BASE}\n{_LOOPBACK}", "/usr/bin/true"]
    return os.path.exists(_PROGRAM) and subprocess.run(probe, capture_output=True).returncode == 0


def confinement_for(limits: Limits) -> Confinement:
    rules = _path_rules(limits)
    profile = [_BASE, _NETWORK if limits.network else _LOOPBACK]
    profile += [f'(deny network-outbound (remote ip "localhost:{port}"))' for port in limits.closed_ports]
    profile += [rule.format(f'(param "P{index}")') for index, (rule, _) in enumerate(rules)]
    parameters = [f"-DP{index}={path}" for index, (_, path) in enumerate(rules)]
    return Confinement(around_command=(_PROGRAM, "-p", "\n".join(profile), *parameters, "--"), read_only=limits.guarded)


def _path_rules(limits: Limits) -> list[tuple[str, Path]]:
    """The last rule that matches decides."""
    unreadable = limits.unreadable()
    parents = sorted({parent for path in (*limits.guarded, *unreadable) for parent in path.parents})
    writable = (*limits.writable, *filter(None, [limits.scratch]))
    rules = [("(allow file-write* (subpath {}))", path) for path in writable]
    if limits.scratch:  # macOS's mktemp makes its tmp.XXXXXXXX there, whatever $TMPDIR says
        rules += [("(allow file-write* (prefix {}))", folder / "tmp.") for folder in _users_tmp()]
    rules += [("(deny file-write* (subpath {}))", path) for path in limits.guarded]
    rules += [("(deny file-write-unlink (literal {}))", path) for path in parents if is_within(path, writable)]
    rules += [("(deny file-read* file-write* (subpath {}))", path) for path in unreadable]
    for path, reachable in sorted(limits.socket_folders().items(), key=lambda entry: len(entry[0])):
        rules.append((f"({'allow' if reachable else 'deny'} {_SOCKETS} (subpath {{}}))", Path(path)))
    return rules


def _users_tmp() -> list[Path]:
    try:
        folder = os.confstr(_DARWIN_USER_TEMP_DIR)
    except OSError:
        return []
    return [real(folder)] if folder else []
