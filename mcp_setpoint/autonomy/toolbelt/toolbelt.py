"""The toolbelt as the owner applied it, the secrets that only it may see, and what one of its tools answered."""

from collections.abc import AsyncIterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcp_setpoint.autonomy.toolbelt.secrets import read_values, require_declared
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.applying import copies, require_copies
from mcp_setpoint.home.hashing import forget_hashes
from mcp_setpoint.home.home import Home
from mcp_setpoint.home.owner_files import Files, differing, hashes, read_files
from mcp_setpoint.network.answers import MAX_BYTES
from mcp_setpoint.rules.autonomy.contact import Contact
from mcp_setpoint.rules.secrets import masked_by_name
from mcp_setpoint.text import some_of
from mcp_setpoint.wording import Wording

_LONGEST_SPELLING = 12  # characters for one of a secret's, as in a JSON escape beyond U+FFFF


@dataclass
class Capture:
    content: bytearray = field(default_factory=bytearray)
    fault: str = ""  # why there is no content: it could not be unpacked

    @property
    def too_long(self) -> bool:
        return len(self.content) > MAX_BYTES

    @property
    def text(self) -> str:
        return self.content.decode("utf-8-sig", "replace").replace("\0", "\ufffd")

    async def fill(self, chunks: AsyncIterable[bytes]) -> None:
        """The excess is read and dropped, so that a talkative program is not stopped in mid-action."""
        async for chunk in chunks:
            if not self.too_long:
                self.content += chunk


@dataclass(frozen=True)
class Reply:
    succeeded: bool | None  # None: it began, and there is no telling how far it got
    ending: str = ""  # unless it succeeded
    body: Capture = field(default_factory=Capture)
    stderr: Capture = field(default_factory=Capture)  # a program's standard error
    ran: bool = False  # a program started, so it may have acted whatever its exit status says


@dataclass(frozen=True)
class Secrets:
    by_name: dict[str, str] = field(repr=False)

    def value(self, name: str) -> str:
        if not self.by_name.get(name):
            raise SetpointError(
                f"secrets.env has no {name}.",
                Wording(
                    agent=f"The owner adds a line {name}=... to it.",
                    person=f"Add a line {name}=... to it.",
                ),
            )
        return self.by_name[name]

    def redact(self, text: str) -> str:
        return masked_by_name(text, self.by_name)

    def text_of(self, capture: Capture) -> str:
        """One that was cut off may end in half a secret, which no mask would know. So it loses its end."""
        if not capture.too_long or not self.by_name:
            return capture.text
        longest = max(map(len, self.by_name.values()))
        return self.redact(capture.text)[: -(longest + 1) * _LONGEST_SPELLING]


@dataclass(frozen=True)
class Toolbelt:
    folder: Path  # the snapshot's copies
    hashes: dict[str, str] = field(repr=False)  # of what was applied
    secrets: Secrets

    def require_ready(self, contact: Contact) -> None:
        """Refuses a program that would go without a secret, or is not to the byte what was applied."""
        require_declared(contact, self.secrets.by_name, self._applied_files())
        for name in contact.needed_secrets:
            self.secrets.value(name)

    def _applied_files(self) -> Files:
        """Read afresh, since a write through a memory map can leave a file's times as they were."""
        remedy = "The owner runs `mcp-setpoint policy apply`."
        try:
            files = read_files(self.folder)
        except OSError as error:
            raise SetpointError(f"{error.filename} cannot be read: {error.strerror}.", remedy) from error
        if different := differing(hashes(files), self.hashes):
            forget_hashes()
            raise SetpointError(f"{self.folder} differs from what was applied, in {some_of(different)}.", remedy)
        return files


def open_toolbelt(home: Home, snapshot: dict[str, Any]) -> Toolbelt:
    require_copies(home, snapshot)
    return Toolbelt(copies(home, snapshot["digest"]), snapshot["files"], read_secrets(home))


def read_secrets(home: Home) -> Secrets:
    return Secrets(read_values(home.secrets))
