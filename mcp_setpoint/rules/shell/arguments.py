"""Reading a command's words: the program's name, its options, and whether it matches one of the owner's patterns."""

import fnmatch
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from mcp_setpoint.rules.shell.expansion import UNKNOWN, Words

# These take no value, in whichever program has them.
_FLAGS = frozenset(
    {"--", "--silent", "--quiet", "--verbose", "--debug", "--dry-run", "--force", "--yes", "--global", "--recursive"}
    | {"--offline", "--frozen", "--locked", "--if-present", "--json", "--rm"}
)
GIT_VALUED = "-C -c --git-dir --work-tree --namespace --config-env --super-prefix --attr-source"
_FLAGS_OF = {
    "git": "-p -P --paginate --bare --literal-pathspecs --glob-pathspecs --noglob-pathspecs --icase-pathspecs",
    "npm": "-s -q -d -g -y -f -ws --workspaces",
    "pnpm": "-s -r -w -g --workspace-root",
    "yarn": "-s",
    "cargo": "-q -v -vv",
    "docker": "-D --tls --tlsverify -d -i -t -T -it -ti",
    "make": "-s -k -B",
}
_VALUED_OF = {
    "git": GIT_VALUED,
    "npm": "-w --workspace --prefix",
    "pnpm": "-C -F --dir --filter",
    "yarn": "workspace --cwd",
    "kubectl": "-n --namespace --context",
    "make": "-C -f",
}


def program_name(word: str) -> str:
    """`/usr/bin/npm`, `npm@10`, WSL's `npm.cmd` and, where the file system ignores case, `NPM` are all `npm`."""
    if word.endswith("/__main__.py"):
        word = word.removesuffix("/__main__.py")
    name = word.rpartition("/")[2].replace(UNKNOWN, "").casefold()
    for mark in ("@", "==", "[", ".__main__"):
        name = name.partition(mark)[0] or name
    return name.removesuffix(".exe").removesuffix(".cmd")


def may_take_value(option: str, program: str = "") -> bool:
    """Whether the word after this one could belong to it."""
    if not option.startswith("-") or "=" in option or option.startswith("--no-"):
        return False
    return option not in _FLAGS and option not in _FLAGS_OF.get(program, "").split()


class Options:
    """Arguments as getopt reads them. `valued` lists the options that take a value, and `attached` those that take
    one only in the same word. With `in_order`, the options end at the first operand."""

    def __init__(self, arguments: Words, valued: str = "", *, attached: str = "", in_order: bool = False) -> None:
        self.given: list[tuple[str, str]] = []
        operands: list[str] = []
        rest = iter(arguments)
        for word in rest:
            if word == "--":
                operands += rest
            elif word.startswith("--"):
                name, equals, value = word.partition("=")
                takes_next = not equals and _is_among(name, valued.split())
                self.given.append((name, next(rest, "") if takes_next else value))
            elif word.startswith("-") and word != "-":
                self._read_letters(word, rest, valued.split(), attached.split())
            else:
                operands += [word, *rest] if in_order else [word]
        self.operands = tuple(operands)

    def _read_letters(self, word: str, rest: Iterator[str], valued: list[str], attached: list[str]) -> None:
        for index in range(1, len(word)):
            name = f"-{word[index]}"
            if name in valued:
                self.given.append((name, word[index + 1 :] or next(rest, "")))
                return
            if name in attached:
                self.given.append((name, word[index + 1 :]))
                return
            self.given.append((name, ""))

    def values(self, names: str) -> Words:
        return tuple(value for name, value in self.given if _is_among(name, names.split()))

    def has(self, names: str) -> bool:
        return bool(self.values(names))


def _is_among(given: str, names: list[str]) -> bool:
    """A long option may be cut short."""
    return any(name == given or (given.startswith("--") and name.startswith(given)) for name in names)


class Command(NamedTuple):
    words: Words
    names: dict[int, str]  # where a program may stand, and its name: behind an unknown one, at almost any word
    is_computed: bool = False  # some of it came from a variable or a substitution

    def matches(self, pattern: str, exceptions: Collection[str] = ()) -> bool:
        """`git push*` also matches `/usr/bin/git -C shop push`, and `git push -f*` matches `git push origin -f`."""
        program, *rest = pattern.split() or [""]
        wanted = [program.rpartition("/")[2].casefold(), *rest]
        if not any(mark in program for mark in "*?[") and wanted[0] not in self.names.values():
            return False  # as most of a hundred patterns do, and so none of them is compiled
        for spelling in self._spellings(wanted):
            is_excepted = any(fnmatch.fnmatchcase(spelling, exception) for exception in exceptions)
            if not is_excepted or self.is_computed or any(" " in word or UNKNOWN in word for word in self.words):
                return True
        return False

    def _spellings(self, wanted: list[str]) -> Iterator[str]:
        yield from _spellings(self.words, self.names, wanted)
        if wanted[0] == "npm":  # which takes any start of a command's name that no other shares
            in_full = tuple("publish" if len(word) > 1 and "publish".startswith(word) else word for word in self.words)
            yield from _spellings(in_full, self.names, wanted)
        if any(UNKNOWN in word for word in self.words):  # what is unknown may be empty
            words = [word.replace(UNKNOWN, "") or UNKNOWN for word in self.words]
            while words and words[-1] == UNKNOWN:
                words.pop()
            yield from _spellings(tuple(words), self.names, wanted)


class _Progress(NamedTuple):
    """One way of reading the words so far."""

    program: str
    met: int  # of the pattern's words
    option: str = ""  # the word before, if the next may be its value


def _spellings(words: Words, names: dict[int, str], wanted: list[str]) -> Iterator[str]:
    """Each way in which the words match, without the options that it passes over.

    Few programs' options are known, so this keeps every reading of them at once, in one pass over the words.
    """
    text = " ".join(words)
    if wanted[0].startswith("*") and fnmatch.fnmatchcase(text, " ".join(wanted)):
        yield text
    programs = {index: name for index, name in names.items() if fnmatch.fnmatchcase(name, wanted[0])}
    if len(wanted) == 1:
        whole = [index for index in programs if wanted[0].endswith("*") or index == len(words) - 1]
        yield from (" ".join([programs[index], *words[index + 1 :]]) for index in whole)
    if len(wanted) == 1 or not programs:
        return
    tails = [re.compile(fnmatch.translate(" ".join(wanted[met:]))) for met in range(len(wanted))]
    readings: set[_Progress] = set()
    offset = 0
    for index, word in enumerate(words):
        for reading in readings:
            if not _needs_value(reading) and tails[reading.met].match(text, offset):
                yield " ".join([reading.program, *wanted[1 : reading.met], text[offset:]])
        readings = {after for reading in readings for after in _after(reading, word, wanted)}
        if index in programs:
            readings.add(_Progress(programs[index], 1))
        offset += len(word) + 1


def _needs_value(reading: _Progress) -> bool:
    return _is_valued(reading.option, reading.program)


def _is_valued(word: str, program: str) -> bool:
    return word in _VALUED_OF.get(program, "").split()


def _after(reading: _Progress, word: str, wanted: list[str]) -> Iterator[_Progress]:
    program, met, option = reading
    if option:
        yield _Progress(program, met)
    if _needs_value(reading):
        return
    if met + 1 < len(wanted) and fnmatch.fnmatchcase(word, wanted[met]):
        yield _Progress(program, met + 1)
    if may_take_value(word, program) or _is_valued(word, program):
        yield _Progress(program, met, word)
    elif word.startswith(("-", "+", UNKNOWN)) or word in ("true", "false") or wanted[met].startswith("-"):
        yield _Progress(program, met)
