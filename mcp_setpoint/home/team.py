"""What a home keeps for one team server: the token, and a copy of what hooks need. Standard library only."""

import json
import zlib
from pathlib import Path
from typing import Any

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.snapshot import Guards, guards_from
from mcp_setpoint.wording import Wording


class Team:
    """Each file names its server, so that a token is never taken for another's."""

    def __init__(self, home: Home, url: str) -> None:
        self.home = home
        self.base = url.rstrip("/").removesuffix("/mcp")
        self.url = f"{self.base}/mcp"
        self._folder = home.root / "teams" / f"{zlib.crc32(ascii(self.url).encode()):08x}"
        self.access = self._folder / "token.json"
        self.cache = self._folder / "policy.json"

    @property
    def to_reconnect(self) -> str:
        return f"It takes `mcp-setpoint connect CLIENT --url {self.url}`, which an agent cannot run."

    def token(self) -> str | None:
        return self._read(self.access).get("token")

    def join(self, token: str, connection: str) -> None:
        """One token serves all the clients and workspaces that are connected to the server."""
        connections = sorted({connection, *self._read(self.access).get("connections", ())})
        self._write(self.access, {"token": token, "connections": connections})
        self.access.chmod(0o600)

    def leave(self, connection: str) -> None:
        """The last to leave takes the token along."""
        access = self._read(self.access)
        if others := [each for each in access.get("connections", ()) if each != connection]:
            self._write(self.access, access | {"connections": others})
        elif access:
            import shutil

            shutil.rmtree(self._folder)

    def keep_policy(self, policy: dict[str, Any]) -> None:
        """Its patterns are translated here, so that hooks need no library."""
        guards = guards_from(policy["guards"], None)
        globs = {each.written: each.globs() for each in guards.protect}
        self._write(self.cache, policy | {"guards": guards.as_written(), "globs": globs})

    def policy(self) -> dict[str, Any]:
        """Empty if it is missing or damaged."""
        return self._read(self.cache)

    def guards(self) -> Guards:
        policy = self.policy()
        try:
            return guards_from(policy["guards"], policy.get("globs"))
        except (LookupError, TypeError, AttributeError) as error:
            problem = f"The copy of the team's guards in {self.cache} is missing or damaged."
            remedy = f"The local server fetches it again if it can. Else: {self.to_reconnect}"
            raise SetpointError(problem, remedy) from error

    def _read(self, file: Path) -> dict[str, Any]:
        try:
            content: dict[str, Any] = json.loads(file.read_bytes())
            return content if content["url"] == self.url else {}
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            return {}

    def _write(self, file: Path, content: dict[str, Any]) -> None:
        from mcp_setpoint.home.atomic import replace_file

        self.home.create()
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        replace_file(file, json.dumps(content | {"url": self.url}).encode())


def teams_of(home: Home) -> list[Team]:
    """Every team that this home has joined."""
    try:
        folders = sorted((home.root / "teams").iterdir())
    except FileNotFoundError:
        return []
    return [_team_in(home, folder) for folder in folders if not folder.name.startswith(".")]


def _team_in(home: Home, folder: Path) -> Team:
    for name in ("policy.json", "token.json"):
        try:
            return Team(home, json.loads((folder / name).read_bytes())["url"])
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
            continue
    problem = f"The copy of a team's guards in {folder} is damaged."
    raise SetpointError(
        problem,
        Wording(
            agent="The user removes that folder, and runs `mcp-setpoint connect CLIENT --url URL`.",
            person="Remove that folder, and run `mcp-setpoint connect CLIENT --url URL`.",
        ),
    )
