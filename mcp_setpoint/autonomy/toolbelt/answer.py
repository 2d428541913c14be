"""What a program or an address answered, within a size limit."""

from collections.abc import AsyncIterable
from dataclasses import dataclass, field

MAX_BYTES = 1_000_000


@dataclass
class Capture:
    content: bytearray = field(default_factory=bytearray)

    @property
    def too_long(self) -> bool:
        return len(self.content) > MAX_BYTES

    @property
    def text(self) -> str:
        return self.content.decode("utf-8-sig", "replace").replace("\0", "\ufffd")

    async def fill(self, chunks: AsyncIterable[bytes], *, drain: bool) -> None:
        """Draining drops the excess, so that a talkative program is not stopped in mid-action."""
        async for chunk in chunks:
            if not self.too_long:
                self.content += chunk
            elif not drain:
                return


@dataclass(frozen=True)
class Answer:
    succeeded: bool | None  # None: it began, and there is no telling how far it got
    ending: str = ""  # unless it succeeded
    body: Capture = field(default_factory=Capture)
    remarks: Capture = field(default_factory=Capture)  # a program's standard error
    ran: bool = False  # a program started, so it may have acted whatever its exit status says
