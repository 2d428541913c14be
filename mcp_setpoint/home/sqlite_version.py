"""The SQLite that both stores need. An older one rejects their statements in words that would pass for damage."""

import sqlite3

from mcp_setpoint.errors import SetpointError

_NEEDED = (3, 35)  # for RETURNING


def require_sqlite() -> None:
    if sqlite3.sqlite_version_info < _NEEDED:
        needed = ".".join(map(str, _NEEDED))
        raise SetpointError(
            f"mcp-setpoint needs SQLite {needed} or later, and its Python has {sqlite3.sqlite_version}.",
            "Install it again with a Python that has a newer one, such as uv's or conda's. The home can stay as it is.",
        )
