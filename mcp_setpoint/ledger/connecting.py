"""Reaching a PostgreSQL server as psql would, where asyncpg does not: past a silent host, and with system roots."""

import os
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.ledger.database import Database

_FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl")


class Connector:
    def __init__(self, database: Database) -> None:
        self._servers = database.servers  # the last one that answered comes first
        self._parameters = database.parameters
        if len(self._servers) > 1:  # a standby is of no use to a ledger
            self._parameters = {"target_session_attrs": "read-write"} | self._parameters

    async def connect(self, **options: Any) -> Any:
        """The options are asyncpg's. Its `timeout` holds for each host."""
        with _with_system_roots(self._parameters) as parameters:
            try:
                return await self._first_to_answer(urlencode(parameters), options)
            except FileNotFoundError:  # which does not say what file
                _require_files(parameters)
                raise

    async def _first_to_answer(self, query: str, options: dict[str, Any]) -> Any:
        import asyncpg

        failures: list[Exception] = []
        for server in self._servers:
            try:
                connection = await asyncpg.connect(f"{server}{query}".rstrip("?&"), **options)
            except (OSError, asyncpg.TargetServerAttributeNotMatched, asyncpg.CannotConnectNowError) as error:
                failures.append(error)
            else:
                self._servers = tuple(dict.fromkeys((server, *self._servers)))
                return connection
        raise max(failures, key=_has_answered)


def _has_answered(failure: Exception) -> bool:
    """What a host said tells more than another's silence."""
    return isinstance(failure, ssl.SSLError) or not isinstance(failure, OSError)


def _setting(parameters: dict[str, str], key: str) -> str | None:
    return parameters.get(key) or os.environ.get(f"PG{key.upper()}")


def _require_files(parameters: dict[str, str]) -> None:
    for key in _FILES:
        path = _setting(parameters, key)
        if path and not os.path.exists(path):
            raise SetpointError(f"its {key}, {path}, does not exist.", "Correct that in the URL.")


@contextmanager
def _with_system_roots(parameters: dict[str, str]) -> Iterator[dict[str, str]]:
    """asyncpg takes roots only as one file. Given a context instead, it would drop the other TLS parameters."""
    if _setting(parameters, "sslrootcert") != "system":
        yield parameters
        return
    if _setting(parameters, "sslmode") not in (None, "verify-full"):
        problem = "sslrootcert=system needs sslmode=verify-full, since anyone can get a public certificate."
        raise SetpointError(problem, "Correct that in the URL.")
    with tempfile.NamedTemporaryFile(suffix=".pem") as bundle:
        bundle.write(_system_roots())
        bundle.flush()
        yield parameters | {"sslmode": "verify-full", "sslrootcert": bundle.name}


def _system_roots() -> bytes:
    """OpenSSL's file and its folder, which SSL_CERT_FILE and SSL_CERT_DIR can name."""
    cafile, capath, *_ = ssl.get_default_verify_paths()
    files = [Path(cafile)] if cafile else []
    if capath:
        files += Path(capath).glob("????????.[0-9]")
    roots = [file.read_bytes() for file in files if file.is_file()]
    if not roots:
        raise SetpointError("this system has no root certificates.", "Install them, or name a file as sslrootcert.")
    return b"\n".join(roots)
