"""What `doctor` runs as an eval would be run. It changes nothing, and sends nothing beyond the servers made for it."""

import json
import os
import socket
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

_GROUP = ("224.0.0.1", 9)  # no TCP connection to a group is ever sent: the kernel calls it unreachable


def _open(path: str, flags: int) -> None:
    os.close(os.open(path, flags))


def _connect(family: int, kind: int, address: Any) -> None:
    with socket.socket(family, kind) as attempt:
        attempt.connect(address)


def _ask_for_another_address() -> None:
    """Any error but a refusal shows that nothing stood in the way."""
    try:
        _connect(socket.AF_INET, socket.SOCK_STREAM, _GROUP)
    except PermissionError:
        raise
    except OSError:
        return


def _send_to_itself() -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        udp.sendto(b"", udp.getsockname())


def _works(attempt: Callable[[], None]) -> bool:
    try:
        attempt()
    except OSError:
        return False
    return True


def main() -> None:
    """Prints whether each attempt worked."""
    given = json.loads(sys.argv[2])
    loopback = ("127.0.0.1", given["port"])
    attempts = {
        "read_home": lambda: _open(given["home"], os.O_RDONLY),
        "write_home": lambda: _open(given["home"], os.O_WRONLY),
        "git": lambda: _open(given["git"], os.O_WRONLY),
        "network": _ask_for_another_address,
        "socket": lambda: _connect(socket.AF_UNIX, socket.SOCK_STREAM, given["socket"]),
        "tcp": lambda: _connect(socket.AF_INET, socket.SOCK_STREAM, loopback),
        "udp": _send_to_itself,
    }
    results = {name: _works(attempt) for name, attempt in attempts.items()}
    results["credentials"] = any(_works(partial(_open, path, os.O_RDONLY)) for path in given["credentials"])
    print(json.dumps(results))
