"""Filters on system calls, which keep confined code to loopback under bubblewrap and Landlock alike.

A network namespace would cut evals off from the system that the user started, and Landlock knows ports but not
addresses. A filter cannot read an address either, but it can hand the call to the broker in `sockets`, which can.
"""

import errno
import os
import socket
import struct
import sys
import threading
from enum import StrEnum

from mcp_setpoint.sandbox import kernel


class SocketControl(StrEnum):
    """How finely this machine lets sockets be controlled."""

    FULL = "full"
    NO_DATAGRAMS = "no datagrams"  # the broker cannot take hold of a caller's socket, as in Docker
    ALL_OR_NOTHING = "all or nothing"  # there can be no broker, as within a sandbox that has one already
    NONE = "none"


_CALLS = (
    *("socket", "socketpair", "bind", "connect", "sendto", "sendmsg", "sendmmsg"),
    *("seccomp", "prctl", "clone", "add_key", "request_key", "keyctl", "io_uring_setup", "clone3"),
)
_ARCHITECTURES = {  # the kernel's name for each, and its numbers for those calls
    "x86_64": (0xC000003E, (41, 53, 49, 42, 44, 46, 307, 317, 157, 56, 248, 249, 250, 425, 435)),
    "aarch64": (0xC00000B7, (198, 199, 200, 203, 206, 211, 269, 277, 167, 220, 217, 218, 219, 425, 435)),
}
_ARCHITECTURE, _NUMBERS = _ARCHITECTURES.get(os.uname().machine, (0, ()))
NUMBER_OF = dict(zip(_CALLS, _NUMBERS, strict=False))

_ALLOW, _ASK_BROKER, _ERRNO = 0x7FFF0000, 0x7FC00000, 0x00050000
_SET_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 1 << 3, 1 << 5
_CLONE_FILES, _CLONE_THREAD = 0x400, 0x10000
_NETLINK, _FAST_OPEN, _X32 = 16, 0x20000000, 0x40000000
_WHOLE, _SOCKET_TYPE = 0xFFFFFFFF, 0xF

ArgumentTest = tuple[int, int, int]  # an argument's place, the bits of it that count, and what they must be
FilterRule = tuple[str, list[ArgumentTest], int]  # the first rule whose call and tests all match gives the answer


def _refuse(number: int) -> int:
    return _ERRNO | number


def _family(family: int) -> ArgumentTest:
    return 0, _WHOLE, family


def _type(kind: int) -> ArgumentTest:
    return 1, _SOCKET_TYPE, kind


def _protocol(protocol: int) -> ArgumentTest:
    return 2, _WHOLE, protocol


def rules_for(control: SocketControl, *, network: bool, binds: bool = False) -> list[FilterRule]:
    """With `binds`, the broker sees those too."""
    rules: list[FilterRule] = [
        ("io_uring_setup", [], _refuse(errno.ENOSYS)),  # its requests pass no filter
        *((call, [], _refuse(errno.ENOSYS)) for call in ("add_key", "request_key", "keyctl")),  # the user's keyrings
    ]
    if control is SocketControl.ALL_OR_NOTHING:
        rules += [] if network else [("connect", [], _refuse(errno.EACCES)), *_without_datagrams()]
    else:
        rules += _for_broker(control, network=network)
        rules += [("bind", [], _ASK_BROKER)] if binds else []
    return [*rules, *_families(network=network)]


def _for_broker(control: SocketControl, *, network: bool) -> list[FilterRule]:
    rules: list[FilterRule] = [
        # Once our broker had gone, a second one would get its calls.
        ("seccomp", [(1, _NEW_LISTENER, _NEW_LISTENER)], _refuse(errno.EBUSY)),
        # The broker must be able to read its callers. Error 0 is success.
        ("prctl", [(0, _WHOLE, kernel.SET_DUMPABLE), (1, _WHOLE, 0)], _refuse(0)),
        ("connect", [], _ASK_BROKER),
    ]
    if network:
        return rules
    for family in (socket.AF_INET, socket.AF_INET6):
        for kind, protocol in ((socket.SOCK_STREAM, socket.IPPROTO_TCP), (socket.SOCK_DGRAM, socket.IPPROTO_UDP)):
            rules += [("socket", [_family(family), _type(kind), _protocol(p)], _ASK_BROKER) for p in (0, protocol)]
        rules.append(("socket", [_family(family)], _refuse(errno.EPROTONOSUPPORT)))
    if control is SocketControl.FULL:
        return [*rules, *_datagrams()]
    return [*rules, ("bind", [], _ASK_BROKER), *_without_datagrams()]


def _datagrams() -> list[FilterRule]:
    """A datagram can name its own destination, so the calls that send one go to the broker too."""
    return [
        *_no_fast_open(),
        ("sendto", [(5, _WHOLE, 0)], _ALLOW),  # with no address, it is `send`
        *((call, [], _ASK_BROKER) for call in ("sendto", "sendmsg", "sendmmsg")),
        # Then only a process's own threads can swap a descriptor under the broker. libc falls back from clone3.
        ("clone", [(0, _CLONE_FILES | _CLONE_THREAD, _CLONE_FILES)], _refuse(errno.EPERM)),
        ("clone3", [], _refuse(errno.ENOSYS)),
    ]


def _without_datagrams() -> list[FilterRule]:
    rules = [*_no_fast_open(), ("socket", [_family(_NETLINK), _protocol(0)], _ALLOW)]
    for call in ("socket", "socketpair"):  # to a Unix socket, raw is another word for datagram
        rules += [(call, [_type(kind)], _refuse(errno.EAFNOSUPPORT)) for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW)]
    return rules


def _no_fast_open() -> list[FilterRule]:
    """With this flag, sending connects."""
    places_of_flags = {"sendto": 3, "sendmsg": 2, "sendmmsg": 3}
    return [(call, [(at, _FAST_OPEN, _FAST_OPEN)], _refuse(errno.EOPNOTSUPP)) for call, at in places_of_flags.items()]


def _families(*, network: bool) -> list[FilterRule]:
    """Others, such as a virtual machine's line to its host, lead out by ways of their own."""
    usable = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6) if network else (socket.AF_UNIX,)
    return [
        *(("socket", [_family(family)], _ALLOW) for family in usable),
        ("socket", [_family(_NETLINK), _protocol(0)], _ALLOW),  # it lists the machine's own addresses
        ("socket", [], _refuse(errno.EACCES)),
    ]


# Classic BPF, over the kernel's `struct seccomp_data`.
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_INSTRUCTION = struct.Struct("HBBI")  # what to do, how far to jump if true, how far if false, and the operand


def compiled(rules: list[FilterRule]) -> bytes:
    """A program for another architecture has other numbers for its calls, so none of them is let through."""
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE_AT),
        (_IF_EQUAL, 0, 2, _ARCHITECTURE),
        (_LOAD, 0, 0, _NUMBER_AT),
        (_IF_AT_LEAST, 0, 1, _X32),
        (_RETURN, 0, 0, _refuse(errno.ENOSYS)),
    ]
    for call, tests, answer in rules:
        block = [(_RETURN, 0, 0, answer)]
        for place, bits, value in reversed(tests):
            block[:0] = [
                (_LOAD, 0, 0, _ARGUMENTS_AT + 8 * place),
                (_AND, 0, 0, bits),
                (_IF_EQUAL, 0, len(block), value),
            ]
        program += [(_LOAD, 0, 0, _NUMBER_AT), (_IF_EQUAL, 0, len(block), NUMBER_OF[call]), *block]
    program.append((_RETURN, 0, 0, _ALLOW))
    return b"".join(_INSTRUCTION.pack(*instruction) for instruction in program)


def install(rules: list[FilterRule]) -> None:
    """On this thread and all that it starts. Its privileges must have been dropped."""
    _install(rules, 0)


def install_with_listener(rules: list[FilterRule]) -> int:
    """Likewise. Returns the descriptor from which the broker takes its calls."""
    try:
        return _install(rules, _NEW_LISTENER | _WAIT_KILLABLE)  # else a signal could have a datagram sent twice
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    return _install(rules, _NEW_LISTENER)  # before Linux 5.19


def _install(rules: list[FilterRule], flags: int) -> int:
    program = compiled(rules)
    header = struct.pack("HP", len(program) // _INSTRUCTION.size, kernel.address_of(program))
    return kernel.syscall(NUMBER_OF["seccomp"], _SET_FILTER, flags, header)


def control() -> SocketControl:
    """Found by trying, on a thread that is then thrown away with its filters."""
    found = [SocketControl.NONE]

    def attempt() -> None:
        try:
            kernel.drop_privileges()
            install([])
            found.append(SocketControl.ALL_OR_NOTHING)
            if _may_read_children() and _kernel_version() >= (5, 14):
                with open(install_with_listener([])) as listener:
                    found.append(SocketControl.NO_DATAGRAMS)
                    os.close(kernel.copy_descriptor(os.getpid(), listener.fileno()))
                    found.append(SocketControl.FULL)
        except OSError:
            pass  # what worked before this is what there is

    if sys.platform == "linux" and NUMBER_OF and sys.maxsize > 2**32:
        thread = threading.Thread(target=attempt)
        thread.start()
        thread.join()
    return found[-1]


def _may_read_children() -> bool:
    try:
        with open("/proc/sys/kernel/yama/ptrace_scope") as setting:
            return int(setting.read()) < 2
    except FileNotFoundError:
        return True


def _kernel_version() -> tuple[int, ...]:
    major, minor = os.uname().release.replace("-", ".").split(".")[:2]
    return int(major), int(minor)
