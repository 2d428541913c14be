"""Turning a parsed word into the arguments that a program would get: braces, `~`, variables and substitutions.

Wildcards are left in, for whoever can look at the files.
"""

import re
from collections.abc import Callable, Iterator, Mapping

from mcp_setpoint.rules.shell.syntax import Array, Budget, Parameter, Substitution, Text, Word

Words = tuple[str, ...]

UNKNOWN = "\0"  # stands in a word for text that the line does not show; no real argument can hold it
_LONGEST_RANGE = 100


class Expander:
    def __init__(self, variables: Mapping[str, Words], run: Callable[[Substitution], str], budget: Budget) -> None:
        self._variables, self._run, self._budget = variables, run, budget

    def arguments(self, words: list[Word]) -> Words:
        found: list[str] = []
        for word in words:
            for each in _unbraced(word, self._budget):
                found += _split(self._pieces(each))
        self._budget.spend(len(found))
        return tuple(found)

    def text(self, word: Word) -> str:
        """For where a word is not split, as in an assignment."""
        return "".join(piece.text if piece else " " for piece in self._pieces(word))

    def _pieces(self, word: Word) -> Iterator[Text | None]:
        """A piece that is not quoted is still to be split at its blanks. None ends an item of an array."""
        for part in self._with_home(word):
            for piece in self._pieces_of(part):
                self._budget.spend(characters=20 + len(piece.text) if piece else 20)
                yield piece

    def _pieces_of(self, part: Text | Parameter | Substitution | Array) -> Iterator[Text | None]:
        match part:
            case Text():
                yield part
            case Substitution():
                yield Text(self._run(part), part.quoted)
            case Array():
                self.arguments(part.items)
                yield Text(UNKNOWN, quoted=True)
            case Parameter():
                yield from self._parameter(part)

    def _parameter(self, parameter: Parameter) -> Iterator[Text | None]:
        operand = list(self._pieces(parameter.operand))  # its commands count, whether or not it is used
        items = self._variables.get(parameter.name)
        operator = parameter.operator.lstrip(":")
        is_set = items is not None and (any(items) or operator == parameter.operator)
        if operator == "+" or (operator in ("-", "=") and not is_set):
            yield from operand
        elif items is None:
            yield Text(UNKNOWN, quoted=True)
        else:
            blur = UNKNOWN if operator == "other" else ""  # as in ${name%.py}, which is only like the value
            for index, item in enumerate(items):
                if index:
                    yield None
                yield Text(blur + item + blur, parameter.quoted)

    def _with_home(self, word: Word) -> Word:
        if not word or not isinstance(word[0], Text) or word[0].quoted or not word[0].text.startswith("~"):
            return word
        prefix, slash, rest = word[0].text.partition("/")
        name = {"~": "HOME", "~+": "PWD", "~-": "OLDPWD"}.get(prefix)
        if name not in self._variables:
            return word
        return [Parameter(name or "", "", [], quoted=True), Text(slash + rest, quoted=False), *word[1:]]


def _split(pieces: Iterator[Text | None]) -> list[str]:
    arguments: list[list[str]] = [[]]
    for piece in pieces:
        if piece is None:
            arguments.append([])
        elif piece.quoted:
            arguments[-1].append(piece.text)
        else:
            for index, text in enumerate(re.split(r"[ \t\n]+", piece.text)):
                if index:
                    arguments.append([])
                if text:
                    arguments[-1].append(text)
    return ["".join(texts) for texts in arguments if texts]


def _unbraced(word: Word, budget: Budget) -> Iterator[Word]:
    """`a/{b,c}` is `a/b` and `a/c`."""
    if not any(isinstance(part, Text) and not part.quoted and "{" in part.text for part in word):
        yield word
        return
    pending = [_cut_at_braces(word)]
    while pending:
        parts = pending.pop()
        budget.spend(1, characters=40 * len(parts))
        group = _first_group(parts)
        if group is None:
            yield parts
            continue
        start, end, choices = group
        pending += [parts[:start] + choice + parts[end + 1 :] for choice in reversed(choices)]


def _cut_at_braces(word: Word) -> Word:
    parts: Word = []
    for part in word:
        if isinstance(part, Text) and not part.quoted:
            parts += [Text(text, quoted=False) for text in re.split(r"([{,}])", part.text) if text]
        else:
            parts.append(part)
    return parts


def _first_group(parts: Word) -> tuple[int, int, list[Word]] | None:
    """Where the leftmost pair of braces that holds choices starts and ends, and the choices."""
    first = None
    open_groups: list[list[int]] = []  # of each, where its brace and its commas are
    for index, part in enumerate(parts):
        mark = part.text if isinstance(part, Text) and not part.quoted else ""
        if mark == "{":
            open_groups.append([index])
        elif mark == "," and open_groups:
            open_groups[-1].append(index)
        elif mark == "}" and open_groups:
            cuts = [*open_groups.pop(), index]
            has_choices = len(cuts) > 2 or (index == cuts[0] + 2 and _range(parts[index - 1]))
            if has_choices and (first is None or cuts[0] < first[0]):
                first = cuts
    if first is None:
        return None
    if len(first) == 2:
        return first[0], first[1], [[Text(text, quoted=False)] for text in _range(parts[first[0] + 1])]
    return first[0], first[-1], [parts[first[at] + 1 : first[at + 1]] for at in range(len(first) - 1)]


def _range(part: Text | Parameter | Substitution | Array) -> list[str]:
    """`1..3` or `a..c`. A long one becomes a wildcard that takes in all its numbers."""
    text = part.text if isinstance(part, Text) and not part.quoted else ""
    found = re.fullmatch(r"(?:(-?\d{1,19})\.\.(-?\d{1,19})|([a-zA-Z])\.\.([a-zA-Z]))(?:\.\.-?(\d{1,19}))?", text)
    if not found:
        return []
    start, end = (int(found[1]), int(found[2])) if found[1] else (ord(found[3]), ord(found[4]))
    if abs(end - start) > _LONGEST_RANGE:
        return ["[-0-9]*"]
    direction = 1 if start <= end else -1
    steps = range(start, end + direction, direction * (int(found[5] or 1) or 1))
    if found[3]:
        return [chr(step) for step in steps]
    is_padded = any(len(bound) > 1 and bound.startswith("0") for bound in (found[1], found[2]))
    width = max(len(found[1]), len(found[2])) if is_padded else 0
    return [str(step).zfill(width) for step in steps]
