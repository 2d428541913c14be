"""The way to an address: by which proxy, and trusting which certificates.

httpx would read every proxy variable for every call, and fail on one that has nothing to do with it. This reads only
what the address needs, and as curl does. No message quotes a proxy's address, which may hold a password.
"""

import functools
import ipaddress
import os
import re
import ssl
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit
from urllib.request import getproxies

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.rules.secrets import is_this_machine

_PORTS = {"http": 80, "https": 443}
_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")
_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR")
_KEY_LOG_VARIABLE = "SSLKEYLOGFILE"
_HASHED_NAME = re.compile(r"[0-9a-f]{8}\.\d+")  # OpenSSL finds a certificate in a folder by no other
_CORRECT_IT = "Correct that setting in the environment, or unset it."


class Proxy(NamedTuple):
    variable: str
    url: str


def proxy_for(url: str) -> Proxy | None:
    """None for an address that is called directly. Refuses an address or a proxy that cannot be called."""
    address = _with_host_and_port(url)
    if address is None:
        raise SetpointError("The address has no valid host and port.", "Correct it: a port is from 1 to 65535.")
    if is_loopback(url) or is_this_machine(address.hostname or ""):
        return None
    settings = getproxies()
    exceptions = settings.get("no", "").lower().replace(",", " ").split()
    if any(_covers(exception, address) for exception in exceptions):
        return None
    for scheme in (address.scheme, "all"):
        if written := settings.get(scheme, "").strip():
            return _proxy(scheme, written)
    return None


def certificates_for(url: str, load: Callable[[], ssl.SSLContext]) -> ssl.SSLContext:
    """`load` is the HTTP library's own reader of them. Plain HTTP needs none, and gets a context that trusts nobody."""
    if urlsplit(url).scheme != "https":
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    settings = tuple(f"{name}={os.environ[name]}" for name in _CERTIFICATE_VARIABLES if os.environ.get(name))
    key_log = os.environ.get(_KEY_LOG_VARIABLE)
    if not os.environ.get("SSL_CERT_FILE") and (folders := os.environ.get("SSL_CERT_DIR")):
        _require_certificates_in(folders)
    try:
        return _loaded(load, (*settings, key_log))
    except OSError as error:
        if key_log and error.filename == key_log:
            problem = f"The log of TLS keys cannot be written ({_KEY_LOG_VARIABLE}={key_log}): {error.strerror}."
            raise SetpointError(problem, _CORRECT_IT) from error
        source = error.filename or next(iter(settings), "this installation")
        problem = f"The certificates cannot be loaded ({source}): {error.strerror}."
        raise SetpointError(problem, _CORRECT_IT) from error


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@functools.cache  # loading them takes longer than most calls
def _loaded(load: Callable[[], ssl.SSLContext], _settings: tuple[str | None, ...]) -> ssl.SSLContext:
    return load()


def _require_certificates_in(folders: str) -> None:
    """OpenSSL looks there only in mid-handshake, and then blames the server. One good folder in the list is enough."""
    cause: str | None = None
    for folder in filter(None, folders.split(os.pathsep)):
        try:
            if any(_HASHED_NAME.fullmatch(name) for name in os.listdir(folder)):
                return
        except OSError as error:
            if os.path.isdir(folder) and os.access(folder, os.X_OK):  # it can be searched, though not listed
                return
            cause = cause or error.strerror
    cause = cause or "No file there is named as `openssl rehash` names certificates"
    raise SetpointError(f"The certificates cannot be loaded (SSL_CERT_DIR={folders}): {cause}.", _CORRECT_IT)


def _proxy(scheme: str, written: str) -> Proxy:
    variable = f"{scheme}_proxy"
    if variable not in os.environ:
        variable = variable.upper()
    url = written if "://" in written else f"http://{written}"
    address = _with_host_and_port(url)
    if address is None or address.scheme not in _PROXY_SCHEMES or " " in url or not url.isprintable():
        raise SetpointError(
            f"{variable} is not the address of a proxy that can be used.",
            "In the environment, write it like http://proxy.example.com:3128 or socks5://HOST:1080.",
        )
    return Proxy(variable, url)


def _with_host_and_port(url: str) -> SplitResult | None:
    try:
        address = urlsplit(url)
        return address if address.hostname and address.port != 0 else None
    except ValueError:
        return None


def _covers(exception: str, address: SplitResult) -> bool:
    """An entry of NO_PROXY is `*`, a network, or a host with all below it. The last may have a scheme and a port."""
    host = (address.hostname or "").rstrip(".")
    if exception == "*" or _is_in_network(host, exception):
        return True
    entry = _with_host_and_port(exception if "://" in exception else f"//{exception}")
    if entry is None or entry.scheme not in ("", "all", address.scheme):
        return False
    if entry.port not in (None, address.port or _PORTS.get(address.scheme)):
        return False
    domain = (entry.hostname or "").strip("*.")
    return host == domain or host.endswith(f".{domain}")


def _is_in_network(host: str, network: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return False
