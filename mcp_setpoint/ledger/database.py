"""The URL of a PostgreSQL database, as hosts hand them out, and the home's record of it. Only `name` is ever shown.

asyncpg reads only some of libpq's parameters, and passes the others on as settings, which the server refuses.
"""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.atomic import replace_file
from mcp_setpoint.home.home import Home
from mcp_setpoint.rules.decoding import decoded

_URL = re.compile(
    r"(?i:postgres|postgresql|postgresql\+asyncpg)://"
    r"(?P<user>[^@/?#\[\]]*@)?(?P<hosts>[^@/?#]*)(?P<path>/[^@?#]*)?(?:\?(?P<query>[^@#]*))?"
)
# How their names begin. They tune the connection, or are meant for other clients.
_IGNORED = (
    "channel_binding",
    "client_encoding",
    "connect_timeout",
    "connection_limit",
    "fallback_application_name",
    "gssdelegation",
    "keepalives",
    "load_balance_hosts",
    "max_protocol_version",
    "min_protocol_version",
    "pgbouncer",
    "pool_timeout",
    "schema",
    "sslcompression",
    "sslsni",
    "supa",
    "tcp_user_timeout",
)
# These say whom to trust, so none can be dropped, unless it has a value that asks for nothing.
_UNSUPPORTED = {
    "gssencmode": ("disable", "prefer"),
    "hostaddr": (),
    "replication": ("0", "false", "no", "off"),
    "require_auth": (),
    "requirepeer": (),
    "sslcertmode": ("allow",),
    "sslcrldir": (),
}
_OLDER_TLS = {"true": "require", "1": "require", "false": "disable", "0": "prefer"}


@dataclass(frozen=True)
class Database:
    name: str
    url: str = field(repr=False)
    parameters: dict[str, str] = field(repr=False, compare=False)  # but for `host` and `port`
    servers: tuple[str, ...] = field(repr=False, compare=False)  # a URL for each host, to which those are added


def read_url(written: str, where: str = "--database") -> Database:
    """Refuses any in which a part of the password could pass for the host or the name, and so be shown."""
    unfit = SetpointError(
        f"{where} does not hold a PostgreSQL URL.",
        "Write it like postgresql://USER:PASSWORD@HOST:5432/NAME, with any of @ / ? # [ ] in the user or the password "
        "percent-encoded (@ is %40). A port is from 1 to 65535.",
    )
    written = written.strip().strip("'\"")
    if not written.isprintable():
        raise SetpointError(
            f"{where} has a second line, or an invisible character.", "Give the URL alone, on one line."
        )
    url = _URL.fullmatch(written)
    if url is None:
        raise unfit
    user, written_hosts, path, query = url.groups("")
    try:
        parameters = _ours(dict(parse_qsl(query, strict_parsing=True)), where)
        whole = f"postgresql://{user}{written_hosts}{path}?{urlencode(parameters)}".removesuffix("?")
        hosts = _hosts(written_hosts, parameters.pop("host", ""), parameters.pop("port", ""))
    except ValueError:
        raise unfit from None
    name = f"{unquote(','.join(hosts)) or 'localhost'}{unquote(path)}"
    return Database(name, whole, parameters, tuple(_server(user, host, path) for host in hosts))


def remembered(home: Home) -> Database | None:
    if not home.has_database():
        return None
    try:
        return read_url(decoded(home.database.read_bytes(), str(home.database)), str(home.database))
    except OSError as error:
        problem = f"{home.database} cannot be read: {error.strerror}."
        raise SetpointError(problem, "Make it a readable file that holds the ledger's URL.") from error


def remember(home: Home, database: Database) -> None:
    replace_file(home.database, f"{database.url}\n".encode())


def _ours(query: dict[str, str], where: str) -> dict[str, str]:
    for older in ("ssl", "requiressl"):
        if tls := query.pop(older, None):
            query.setdefault("sslmode", _OLDER_TLS.get(tls, tls))
    for key, harmless in _UNSUPPORTED.items():
        if key in query and query.pop(key) not in harmless:
            problem = f"{where} has the parameter {key}, which the driver, asyncpg, cannot honour."
            raise SetpointError(problem, "Remove it from the URL.")
    return {key: value for key, value in query.items() if not key.startswith(_IGNORED)}


def _hosts(written: str, host_parameter: str, port_parameter: str) -> list[str]:
    """Each as it stands in a URL, with its port. As in libpq, a parameter replaces what is before the path."""
    names, ports = map(list, zip(*map(_name_and_port, written.split(",")), strict=True))
    if host_parameter:
        names = [_as_in_url(name) for name in host_parameter.split(",")]
    if port_parameter:
        ports = port_parameter.split(",")
    if len(ports) == 1:
        ports *= len(names)
    hosts = [f"{name}:{port}".removesuffix(":") for name, port in zip(names, ports, strict=True)]
    if any(urlsplit(f"//{host}").port == 0 for host in hosts):
        raise ValueError("port 0")
    return hosts


def _name_and_port(host: str) -> tuple[str, str]:
    if host.endswith("]") or ":" not in host:
        return host, ""
    name, _, port = host.rpartition(":")
    return name, port


def _as_in_url(name: str) -> str:
    if name.startswith("/"):
        return quote(name, safe="")
    is_bare_ipv6 = name.count(":") > 1 and not name.startswith("[")
    return f"[{name}]" if is_bare_ipv6 else name


def _server(user: str, host: str, path: str) -> str:
    """It ends where parameters can be added. asyncpg takes a port with no host only as a parameter."""
    if host.startswith(":"):
        return f"postgresql://{user}{path}?port={host[1:]}&"
    return f"postgresql://{user}{host}{path}?"
