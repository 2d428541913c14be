"""Many paths, among which a few are found without a look at each."""

from collections.abc import Iterable, Iterator, Set
from functools import cached_property

from mcp_setpoint.rules.globs import matcher_of, translate
from mcp_setpoint.workspace.files import is_cache


class Paths(Set[str]):
    """Caches are left out."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._given = set(paths)
        self._found: dict[str, frozenset[str]] = {}

    def __contains__(self, path: object) -> bool:
        return isinstance(path, str) and path in self._given and not is_cache(path)

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    @cached_property
    def _all(self) -> list[str]:
        return [path for path in self._given if not is_cache(path)]

    @cached_property
    def _text(self) -> str:
        return "\0".join(["", *self._given, ""])

    def holding(self, part: str) -> frozenset[str]:
        """Those with this text in them. Many evals ask after the same file."""
        if part not in self._found:
            self._found[part] = frozenset(self._search(part))
        return self._found[part]

    def _search(self, part: str) -> set[str]:
        if not part or "\0" in part:
            return {path for path in self if part in path}
        found, text, end = set(), self._text, 0
        while (at := text.find(part, end)) >= 0:
            end = text.index("\0", at)
            found.add(text[text.rindex("\0", 0, at) + 1 : end])
        return {path for path in found if not is_cache(path)}

    def matching(self, patterns: Iterable[str]) -> set[str]:
        globs = translate(patterns)
        near: set[str] = set()
        for glob in globs:
            part = max(glob.clue, glob.stem.lstrip("/"), key=len)
            near |= self.holding(part if part.isascii() else "")  # an accent can be spelt in two ways
        return set(filter(matcher_of(globs), near))


def folders_holding(paths: Iterable[str]) -> set[str]:
    """At every level, but for the root."""
    folders: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    return folders
