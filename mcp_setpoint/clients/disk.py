"""A client's files as they lie in the workspace: read whole, replaced in one step, never reached through a link out.

Taking our entries out cannot bring back everything, such as an empty `"deny": []` that was there before them. Only
such a file is copied, into the home. The copy is filed under what the removal leaves, so it is not found, and not
restored, once the user has changed anything else in the file.
"""

import contextlib
import hashlib
import json
import os
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.clients.formats import ClientFile
from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.atomic import replace_file, staged
from mcp_setpoint.home.home import Home
from mcp_setpoint.rules.decoding import decoded
from mcp_setpoint.rules.toml import toml_refusal
from mcp_setpoint.workspace.root import inside

_BOM = "\ufeff"


class SavedFile(NamedTuple):
    name: str
    path: Path  # real
    content: bytes | None

    @property
    def text(self) -> str:
        """Without the marks of the editor that saved it, which `encode` puts back."""
        text = decoded(self.content or b"", self.name)
        return text.replace("\r\n", "\n") if self._crlf else text

    def encode(self, text: str) -> bytes:
        bom = _BOM if (self.content or b"").startswith(_BOM.encode()) else ""
        if self._crlf:
            text = text.replace("\n", "\r\n")
        return (bom + text).encode()

    @property
    def _crlf(self) -> bool:
        return self.content is not None and 0 < self.content.count(b"\n") == self.content.count(b"\r\n")


class FileChange(NamedTuple):
    before: SavedFile
    after: bytes | None  # None deletes the file

    @property
    def result(self) -> SavedFile:
        return self.before._replace(content=self.after)


class Original:
    """A file as it was before `connect`. `remainder` is what taking our entries out of it leaves."""

    def __init__(self, home: Home, path: Path, remainder: bytes | None) -> None:
        self._home, self._remainder = home, remainder
        key = os.fsencode(path) + b"\0" + (remainder or b"")
        self._copy = home.root / "connected" / hashlib.sha256(key).hexdigest()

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


def read(workspace: Path, file: ClientFile) -> SavedFile:
    name = file.name
    if file.other_name and os.path.lexists(workspace / file.other_name):
        name = file.other_name
    try:
        path = inside(workspace, name)
    except SetpointError as error:
        raise SetpointError(error.problem, "Replace the link with a copy of what it points to.") from error
    if os.path.lexists(path) and not path.is_file():
        raise SetpointError(f"{name} is not a plain file.", "Move it aside.")
    for folder in path.parents:
        if os.path.lexists(folder) and not folder.is_dir():
            raise SetpointError(f"{folder} is not a folder, so {name} cannot be in it.", "Move it aside.")
    return SavedFile(name, path, path.read_bytes() if path.exists() else None)


@contextlib.contextmanager
def explaining_faults(saved: SavedFile) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise SetpointError(f"{saved.name} is nested too deeply. Nothing was changed.", "Flatten it.") from None
    except tomllib.TOMLDecodeError as error:
        refusal = toml_refusal(saved.text, saved.name, error)
        raise SetpointError(f"{refusal.problem} Nothing was changed.", refusal.remedy) from None
    except json.JSONDecodeError as error:
        found = repr(error.doc[error.pos]) if error.pos < len(error.doc) else "the end of the file"
        problem = f"{saved.name} cannot be used: {error}, at {found}. Nothing was changed."
        raise SetpointError(problem, "Mend the file, then try again.") from None
    except ValueError as error:
        problem = f"{saved.name} cannot be used: {error}. Nothing was changed."
        raise SetpointError(problem, "Mend the file, then try again.") from error


def write(workspace: Path, changes: Sequence[FileChange]) -> None:
    """Every file is staged before any is replaced, so a full disk or a read-only folder changes none."""
    for saved, _ in changes:
        if saved.content is not None and not all(os.access(at, os.W_OK) for at in (saved.path, saved.path.parent)):
            raise SetpointError(f"{saved.name} is read-only. Nothing was changed.", "Make it and its folder writable.")
    with contextlib.ExitStack() as tidying:
        replacements = {}
        for saved, after in changes:
            tidying.callback(_remove_empty_folders, workspace, saved.path)
            if after is not None:
                saved.path.parent.mkdir(parents=True, exist_ok=True)
                replacements[saved.path] = tidying.enter_context(staged(saved.path, after, mode=None))
        for saved, after in changes:
            if after is None:
                saved.path.unlink()
            else:
                replacements[saved.path].replace(saved.path)


def _remove_empty_folders(workspace: Path, path: Path) -> None:
    with contextlib.suppress(OSError):
        for folder in path.relative_to(workspace).parents[:-1]:
            (workspace / folder).rmdir()
