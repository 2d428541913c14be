"""What taking our entries out cannot bring back, such as an empty `"deny": []` that was there before them.

Only such a file is copied, into the home. The copy is filed under what the removal leaves, so it is not found, and not
restored, once the user has changed anything else in the file.
"""

import hashlib
import os
from pathlib import Path

from mcp_setpoint.home.atomic import replace_file
from mcp_setpoint.home.home import Home


class Original:
    def __init__(self, home: Home, path: Path, remainder: bytes | None) -> None:
        self._home, self._remainder = home, remainder
        self._copy = (
            home.root / "connected" / hashlib.sha256(os.fsencode(path) + b"\0" + (remainder or b"")).hexdigest()
        )

    def content(self) -> bytes | None:
        return self._copy.read_bytes() if self._copy.exists() else self._remainder

    def keep(self, content: bytes | None) -> None:
        """None forgets it."""
        if content is None or content == self._remainder:
            self._copy.unlink(missing_ok=True)
            return
        self._home.create()
        self._copy.parent.mkdir(mode=0o700, exist_ok=True)
        replace_file(self._copy, content)
