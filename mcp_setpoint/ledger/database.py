"""The URL of a PostgreSQL database, as hosts hand them out, and the home's record of it. Only `name` is ever shown."""

from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.atomic import replace_file
from mcp_setpoint.home.home import Home
from mcp_setpoint.rules.decoding import decoded

_SCHEMES = ("postgres", "postgresql", "postgresql+asyncpg")
# Meant for other clients. asyncpg would pass them on as settings, which the server refuses.
_NOT_OURS = ("channel_binding", "connect_timeout", "gssencmode", "keepalives", "pgbouncer", "schema", "supa")


@dataclass(frozen=True)
class Database:
    name: str
    url: str = field(repr=False)


def read_url(written: str, where: str = "--database") -> Database:
    """Refuses any in which a part of the password could pass for the host or the name, and so be shown."""
    unfit = SetpointError(
        f"{where} does not hold a PostgreSQL URL.",
        "Write it like postgresql://USER:PASSWORD@HOST:5432/NAME, with any of @ / ? # [ ] in the user or the password "
        "percent-encoded (@ is %40).",
    )
    written = written.strip().strip("'\"")
    if not written.isprintable():  # urlsplit would join two lines into one
        raise SetpointError(
            f"{where} has a second line, or an invisible character.", "Give the URL alone, on one line."
        )
    try:
        url = urlsplit(written)
        query = dict(parse_qsl(url.query, strict_parsing=True))
        hosts = url.netloc.rpartition("@")[2]
        for host in hosts.split(","):
            _ = urlsplit(f"//{host}").port
    except ValueError:
        raise unfit from None
    if url.scheme not in _SCHEMES or "://" not in written or "#" in written or written.count("@") > ("@" in url.netloc):
        raise unfit
    if tls := query.pop("ssl", None):
        query.setdefault("sslmode", {"true": "require", "false": "disable"}.get(tls, tls))
    ours = urlencode({key: value for key, value in query.items() if not key.startswith(_NOT_OURS)})
    name = f"{unquote(hosts) or query.get('host', 'localhost')}{unquote(url.path)}"
    return Database(name, f"postgresql://{url.netloc}{url.path}?{ours}".removesuffix("?"))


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
