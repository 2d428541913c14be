"""The broker: it answers the socket calls that the filters in `seccomp` hand over.

Confined code could change an address, or swap a descriptor, after the broker had looked at it. So the broker does not
let such a call go on. It makes the call itself, on the caller's socket, with the copy of the address that it checked.
"""

import contextlib
import errno
import fcntl
import os
import select
import socket
import struct
import threading
from collections.abc import Callable
from typing import NamedTuple

from mcp_setpoint.sandbox import kernel
from mcp_setpoint.sandbox.descendants import descendants
from mcp_setpoint.sandbox.seccomp import NUMBER_OF, SocketControl


class SocketRules(NamedTuple):
    control: SocketControl
    network: bool  # addresses beyond this machine
    closed_ports: list[int]  # on loopback, of services that would pass anything on
    folders: dict[str, bool]  # whether the Unix sockets at or under each may be reached; the nearest decides
    containers: bool  # they may connect to what confined code listens on
    apart: bool = False  # loopback too is closed, and no fixed port is taken, so that it can meet no other run


LOOPBACK = "loopback"  # the destination that is noted when a run that is kept apart is refused


# From linux/seccomp.h and linux/socket.h.
_RECEIVE, _ANSWER, _ADD_DESCRIPTOR, _IS_WAITING = 0xC0502100, 0xC0182101, 0x40182103, 0x40082102
_GO_ON, _AT_THAT_NUMBER, _AS_THE_ANSWER = 1, 1, 2
_CALL = struct.Struct("QIIiIQ6Q")
_MESSAGE = struct.Struct("PIPNPNi4x")
_PIECE = struct.Struct("PN")
_CONTROL = struct.Struct("Nii")
_LONGEST_ADDRESS, _MOST_PIECES, _MOST_CONTROL, _MOST_DATA = 128, 1024, 1 << 16, 1 << 24
_NAME_OF = {number: name for name, number in NUMBER_OF.items()}
_UNIX_TYPES = {b"UNIX-STREAM": socket.SOCK_STREAM, b"UNIX": socket.SOCK_SEQPACKET}
_MOST_UNCONNECTED = 256


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class SystemCall:
    """A system call whose thread waits for its answer. What is opened for it is closed with `opened`."""

    def __init__(self, listener: int, record: bytearray) -> None:
        self._listener = listener
        self._id, self.thread, _, number, _, _, *self.arguments = _CALL.unpack(record)
        self.name = _NAME_OF[number]
        self.descriptor = self.arguments[0] & 0x7FFFFFFF
        self.opened = contextlib.ExitStack()

    def hold(self, descriptor: int) -> int:
        self.opened.callback(os.close, descriptor)
        return descriptor

    def read(self, address: int, size: int) -> bytes:
        if not size:
            return b""
        with open(f"/proc/{self.thread}/mem", "rb", buffering=0) as memory:
            try:
                data = os.pread(memory.fileno(), size, address)
            except (OSError, OverflowError):
                data = b""
        if len(data) < size:
            raise _error(errno.EFAULT)
        return data

    def write(self, address: int, data: bytes) -> None:
        with open(f"/proc/{self.thread}/mem", "r+b", buffering=0) as memory:
            self._check_waiting()
            os.pwrite(memory.fileno(), data, address)

    def field(self, file: str, name: str) -> str:
        """From one of the thread's files in /proc."""
        with open(f"/proc/{self.thread}/{file}", "rb") as lines:
            return lines.read().partition(f"\n{name}:".encode())[2].split(maxsplit=1)[0].decode()

    def borrow(self, descriptor: int) -> int:
        copy = self.hold(kernel.copy_descriptor(int(self.field("status", "Tgid")), descriptor))
        self._check_waiting()
        return copy

    def _check_waiting(self) -> None:
        """Else it has died, and its id may be another's by now."""
        fcntl.ioctl(self._listener, _IS_WAITING, struct.pack("Q", self._id))

    def answer(self, value: int = 0, error: int = 0, flags: int = 0) -> None:
        with contextlib.suppress(FileNotFoundError):  # it was killed meanwhile
            fcntl.ioctl(self._listener, _ANSWER, struct.pack("QqiI", self._id, value, -error, flags))

    def go_on(self) -> None:
        self.answer(flags=_GO_ON)

    def answer_with(self, ours: int, flags: int) -> None:
        self._add_descriptor(_AS_THE_ANSWER, ours, 0, flags)

    def replace_descriptor(self, ours: int, flags: int) -> None:
        self._add_descriptor(_AT_THAT_NUMBER, ours, self.descriptor, flags)

    def _add_descriptor(self, how: int, ours: int, theirs: int, flags: int) -> None:
        request = struct.pack("QIIII", self._id, how, ours, theirs, flags & os.O_CLOEXEC)
        fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, request)


class Broker:
    """It must run outside the filter, and see the same files as its callers. `refused` is told what it refuses."""

    def __init__(self, rules: SocketRules, refused: Callable[[str], None]) -> None:
        self._rules, self._refused = rules, refused
        self._can_borrow = rules.control == SocketControl.FULL
        self._unconnected: dict[int, socket.socket] = {}  # by inode; where sockets cannot be borrowed, they are kept
        self._handlers = {
            "socket": self._make_socket,
            "bind": self._bind,
            "connect": self._connect,
            "sendto": self._send_to,
            "sendmsg": self._send_message,
            "sendmmsg": self._send_message,
        }

    def serve(self, listener: int) -> None:
        kernel.drop_privileges()  # it lends none of root's to a caller
        waiting = select.poll()
        waiting.register(listener, select.POLLIN)
        while waiting.poll()[0][1] & select.POLLIN:
            record = bytearray(_CALL.size)
            with contextlib.suppress(FileNotFoundError, InterruptedError):  # the caller has given up, or will repeat
                fcntl.ioctl(listener, _RECEIVE, record)
                self._dispatch(SystemCall(listener, record))

    def _dispatch(self, call: SystemCall) -> None:
        if call.name in ("socket", "bind"):
            self._handle(call)
            return
        try:
            threading.Thread(target=self._handle, args=(call,), daemon=True).start()  # the others can block
        except RuntimeError:
            call.answer(error=errno.ENOMEM)

    def _handle(self, call: SystemCall) -> None:
        """The answer comes last: a copy of a socket that outlived the call would keep its port in use."""
        try:
            with call.opened:
                value = self._handlers[call.name](call)
        except Exception as error:
            call.answer(error=getattr(error, "errno", None) or errno.EINVAL)
        else:
            if value is not None:
                call.answer(value)

    # Each handler returns the call's result, or None if it has answered.

    def _make_socket(self, call: SystemCall) -> None:
        """Tied to loopback, a server on 0.0.0.0 cannot be reached from other machines."""
        family, kind = call.arguments[0] & 0xFFFFFFFF, call.arguments[1] & 0xFFFFFFFF
        made = socket.socket(family, kind)
        if not self._rules.containers:
            made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        if self._can_borrow:
            call.opened.enter_context(made)
        else:
            self._keep(made)
        if not self._can_borrow and made.type == socket.SOCK_DGRAM:
            _silence(made)
        call.answer_with(made.fileno(), kind)

    def _keep(self, made: socket.socket) -> None:
        self._unconnected[os.fstat(made.fileno()).st_ino] = made
        for inode in list(self._unconnected)[:-_MOST_UNCONNECTED]:
            self._unconnected.pop(inode, None)

    def _take_kept(self, call: SystemCall) -> socket.socket | None:
        kept = self._unconnected.pop(os.stat(f"/proc/{call.thread}/fd/{call.descriptor}").st_ino, None)
        return kept and call.opened.enter_context(kept)

    def _bind(self, call: SystemCall) -> None:
        if self._rules.apart:  # only to spare another run, so it does not matter that the address could yet change
            address = self._address(call, *call.arguments[1:3])
            self._require(_family(address) not in (socket.AF_INET, socket.AF_INET6) or not any(address[2:4]), LOOPBACK)
        if kept := self._take_kept(call):
            kept.close()
        call.go_on()

    def _connect(self, call: SystemCall) -> int | None:
        address = self._address(call, *call.arguments[1:3])
        if _family(address) != socket.AF_UNSPEC:  # which only disconnects
            address = self._permitted(call, address)
        if self._can_borrow:
            return _connect(call.borrow(call.descriptor), address)
        if self._rules.network and _family(address) != socket.AF_UNIX:
            call.go_on()
            return None
        if kept := self._take_kept(call):
            return _connect_fully(kept, address)
        return self._connect_another(call, address)

    def _connect_another(self, call: SystemCall, address: bytes) -> int:
        """The caller's socket is out of reach, so a connected one takes its place."""
        protocol = os.getxattr(f"/proc/{call.thread}/fd/{call.descriptor}", "system.sockprotoname").rstrip(b"\0")
        if not protocol.startswith((b"TCP", b"UNIX")):
            raise _error(errno.EAFNOSUPPORT)
        flags = int(call.field(f"fdinfo/{call.descriptor}", "flags"), 8)
        kind = _UNIX_TYPES.get(protocol, socket.SOCK_STREAM) | (flags & os.O_NONBLOCK)
        made = call.opened.enter_context(socket.socket(_family(address), kind))
        _connect_fully(made, address)
        call.replace_descriptor(made.fileno(), flags)
        return 0

    def _send_to(self, call: SystemCall) -> int:
        _, data_at, size, flags, address_at, address_size = call.arguments
        address = self._permitted(call, self._address(call, address_at, address_size)) if address_at else b""
        return _send(call.borrow(call.descriptor), call.read(data_at, min(size, _MOST_DATA)), flags, address)

    def _send_message(self, call: SystemCall) -> int | None:
        """Of sendmmsg's messages only the first is sent, as the kernel is also free to do."""
        theirs = call.borrow(call.descriptor)
        # A stream takes no address, and a lone thread cannot swap it. Left to the kernel, it keeps the sender's pid.
        if _is_stream(theirs) and call.field("status", "Threads") == "1":
            call.go_on()
            return None
        message_at, flags = call.arguments[1], call.arguments[2 if call.name == "sendmsg" else 3]
        if call.name == "sendmmsg" and not call.arguments[2]:
            return 0
        address_at, address_size, *body, _ = _MESSAGE.unpack(call.read(message_at, _MESSAGE.size))
        has_address = address_at and address_size
        address = self._permitted(call, self._address(call, address_at, address_size)) if has_address else b""
        sent = _send(theirs, _data(call, *body[:2]), flags, address, _controls(call, *body[2:]))
        if call.name == "sendmsg":
            return sent
        call.write(message_at + _MESSAGE.size, struct.pack("I", sent))
        return 1

    def _address(self, call: SystemCall, at: int, size: int) -> bytes:
        if not 2 <= (size := size & 0xFFFFFFFF) <= _LONGEST_ADDRESS:
            raise _error(errno.EINVAL)
        return call.read(at, size)

    def _permitted(self, call: SystemCall, address: bytes) -> bytes:
        """The address to use for the one given, if that may be reached."""
        family = _family(address)
        if family == socket.AF_UNIX and address[2:3] == b"\0":
            self._require(_is_our_abstract_socket(address[3:]), f"@{os.fsdecode(address[3:])}")
        elif family == socket.AF_UNIX:
            return self._permitted_file(call, os.fsdecode(address[2:].partition(b"\0")[0]))
        elif family in (socket.AF_INET, socket.AF_INET6):
            host, port = _host_and_port(address)
            is_local = _is_loopback(host) and port not in self._rules.closed_ports
            self._require(not (is_local and self._rules.apart), LOOPBACK)
            self._require(self._rules.network or is_local, f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
        elif family != socket.AF_NETLINK:
            raise _error(errno.EAFNOSUPPORT)
        return address

    def _permitted_file(self, call: SystemCall, path: str) -> bytes:
        """The socket is opened by its real path, and reached through that descriptor, so no link can come between."""
        path = path.replace("/proc/self/", f"/proc/{call.thread}/", 1)
        real = os.path.realpath(os.path.join(f"/proc/{call.thread}/cwd", path))
        place = call.hold(os.open("/", os.O_PATH))
        try:
            for name in real.split("/")[1:]:
                place = call.hold(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=place))
        except OSError:
            self._refused(real)  # it may be there, but hidden
            raise
        holding = [folder for folder in self._rules.folders if f"{real}/".startswith(f"{folder.rstrip('/')}/")]
        self._require(bool(holding) and self._rules.folders[max(holding, key=len)], real)
        return struct.pack("H", socket.AF_UNIX) + f"/proc/thread-self/fd/{place}".encode()

    def _require(self, allowed: bool, destination: str) -> None:
        if not allowed:
            self._refused(destination)
            raise _error(errno.EACCES)


def _is_loopback(host: str) -> bool:
    """Of an address as inet_ntop spells it. The unspecified one leads to loopback too."""
    host = host.removeprefix("::ffff:")
    return host.startswith("127.") or host in ("0.0.0.0", "::", "::1")


def _family(address: bytes) -> int:
    return int(struct.unpack_from("H", address)[0])


def _host_and_port(address: bytes) -> tuple[str, int]:
    family = _family(address)
    host = address[4:8] if family == socket.AF_INET else address[8:24]
    return socket.inet_ntop(family, host), int.from_bytes(address[2:4])


def _is_our_abstract_socket(name: bytes) -> bool:
    """Such a name is in no folder. It is ours if every socket that has it is open in one of our descendants."""
    ending = b" @" + name.replace(b"\0", b"@")
    with open("/proc/net/unix", "rb") as table:
        inodes = {int(row.split()[6]) for row in table.read().split(b"\n") if row.endswith(ending)}
    if not inodes:
        raise _error(errno.ECONNREFUSED)
    inodes.discard(0)  # a connection that has not been accepted yet
    for pid in descendants():
        with contextlib.suppress(OSError):
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError, ValueError):
                    inodes.discard(int(os.readlink(f"/proc/{pid}/fd/{descriptor}").removeprefix("socket:[")[:-1]))
    return not inodes


def _silence(udp: socket.socket) -> None:
    """Where its datagrams cannot be checked, it can never send one. Java needs such a socket to list interfaces."""
    try:
        udp.shutdown(socket.SHUT_WR)
    except OSError as error:
        if error.errno != errno.ENOTCONN:  # with no peer, the kernel objects and does it anyway
            raise


def _is_stream(descriptor: int) -> bool:
    view = socket.socket(fileno=descriptor)
    try:
        return view.type in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)
    finally:
        view.detach()


def _connect(descriptor: int, address: bytes) -> int:
    return kernel.checked(kernel.libc.connect(descriptor, address, len(address)))


def _connect_fully(ours: socket.socket, address: bytes) -> int:
    """To the end, since the caller could not ask about this socket again. On loopback that takes no time."""
    try:
        return _connect(ours.fileno(), address)
    except OSError as error:
        if error.errno != errno.EINPROGRESS:
            raise
    waiting = select.poll()
    waiting.register(ours, select.POLLOUT)
    waiting.poll(1000)
    if failure := ours.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
        raise _error(failure)
    if not waiting.poll(0):
        raise _error(errno.EINPROGRESS)
    return 0


def _data(call: SystemCall, pieces_at: int, count: int) -> bytes:
    if count > _MOST_PIECES:
        raise _error(errno.EMSGSIZE)
    data = bytearray()
    for at, size in _PIECE.iter_unpack(call.read(pieces_at, count * _PIECE.size)):
        data += call.read(at, min(size, _MOST_DATA - len(data)))
    return bytes(data)


def _controls(call: SystemCall, at: int, size: int) -> bytes:
    """Descriptors to pass on become ours. IP's options are left out: they can choose another route."""
    if size > _MOST_CONTROL:
        raise _error(errno.ENOBUFS)
    given, kept = call.read(at, size), b""
    while len(given) >= _CONTROL.size:
        length, level, kind = _CONTROL.unpack_from(given)
        if not _CONTROL.size <= length <= len(given):
            raise _error(errno.EINVAL)
        content, room = given[_CONTROL.size : length], socket.CMSG_SPACE(length - _CONTROL.size)
        passes_descriptors = (level, kind) == (socket.SOL_SOCKET, socket.SCM_RIGHTS)
        if passes_descriptors:
            content = b"".join(struct.pack("i", call.borrow(each)) for (each,) in struct.iter_unpack("i", content))
        if passes_descriptors or level == socket.IPPROTO_UDP:
            kept += (given[: _CONTROL.size] + content).ljust(room, b"\0")
        given = given[room:]
    return kept


def _send(descriptor: int, data: bytes, flags: int, address: bytes, controls: bytes = b"") -> int:
    piece = _PIECE.pack(kernel.address_of(data), len(data))
    to = kernel.address_of(address) if address else 0
    message = _MESSAGE.pack(
        to, len(address), kernel.address_of(piece), 1, kernel.address_of(controls), len(controls), 0
    )
    return kernel.checked(kernel.libc.sendmsg(descriptor, message, flags & 0x7FFFFFFF))
