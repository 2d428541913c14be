"""A locked file at one moment, as far as its content is known. Hooks import this: standard library only."""

import hashlib
from typing import NamedTuple

from mcp_setpoint.rules.evals.lock import is_decisive

_UNREADABLE = "unreadable "  # how a manifest begins the digest of what has no content to read


class Version(NamedTuple):
    content: bytes | None = None  # of a link, that of the file which it leads to
    size: int | None = None  # known without the content for a file that is binary or too large
    link: bytes = b""  # where it leads, if it is one
    why_not: str = ""  # there is no content, as the end of a sentence that begins "It"

    @property
    def digest(self) -> str:
        """As a manifest gives it, for one whose content is known."""
        return hashlib.sha256(self.link + (self.content or b"")).hexdigest()[:32]

    def has_digest(self, digest: str) -> bool:
        """Of a version without content, this checks no more than there is."""
        if self.content is not None:
            return self.digest == digest
        if is_unreadable(digest):
            return digest.startswith(_UNREADABLE + hashlib.sha256(self.link).hexdigest()[:16])
        return True


def is_unreadable(digest: str) -> bool:
    return digest.startswith(_UNREADABLE)


def is_binary(path: str, content: bytes) -> bool:
    """A script never is: one NUL in a comment would hide the rest of it."""
    return b"\0" in content[:8000] and not (is_decisive(path) or path.endswith(".sh") or content.startswith(b"#!"))
