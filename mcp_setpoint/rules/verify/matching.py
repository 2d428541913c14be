"""Telling which test of one run is which test of another, when ids change and tests are renamed or moved."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable

from mcp_setpoint.rules.verify.change import Change, Snapshot
from mcp_setpoint.rules.verify.results import Case, Results

_FORM_ONLY = frozenset({"self", "def", "async", "function", "func", "it", "test", "None", "=>", "->"})
_ALIKE = 0.8  # of their words, for one test to be another under a new name
_IMPORTS_AND_TESTS = (
    r"(?m)^([ \t]*)(?:import|from|const .* require|(?:async )?def test|func Test|(?:it|test)\()"
    r".*(?:\n(?:\1[ \t].*|\1[})].*|$))*"
)
_LONGEST = 400  # lines of a definition


def same_tests(first: Results, second: Results) -> dict[str, Case]:
    """By the first run's ids. Parameters can hold an address or a time, so what is left of a family pairs in order."""
    pairs = {id: second.cases[id] for id in first.cases if id in second.cases}
    spare = defaultdict(list)
    for case in reversed(second.cases.values()):
        if case.id not in pairs:
            spare[case.family].append(case)
    for case in first.cases.values():
        if case.id not in pairs and spare[case.family]:
            pairs[case.id] = spare[case.family].pop()
    return pairs


def as_found_in(first: Results, second: Results) -> dict[str, Case]:
    """As `same_tests`, and where a test's file did not load in the second run, that file stands for it."""
    pairs = same_tests(first, second)
    unloaded = {case.file: case for case in second.cases.values() if case.is_whole_file}
    for case in first.cases.values():
        if case.id not in pairs and case.file in unloaded:
            pairs[case.id] = unloaded[case.file]
    return pairs


def renamed(gone: Iterable[Case], fresh: Iterable[Case], change: Change) -> dict[str, Case]:
    """For each test that has gone, the new one that it has become, if any."""
    free = {case.id: (case, _words(change, change.new, case)) for case in fresh if not case.is_whole_file}
    found = {}
    for case in gone:
        words = _words(change, change.old, case)
        best, best_likeness = None, (0.0, 0.0)
        for candidate, its_words in free.values():
            likeness = _likeness(case, words, candidate, its_words)
            if likeness[0] >= _ALIKE and likeness > best_likeness:
                best, best_likeness = candidate, likeness
            if best_likeness == (1.0, 1.0):
                break
        if best:
            found[case.id] = free.pop(best.id)[0]
    return found


def _likeness(old: Case, old_words: list[str], new: Case, new_words: list[str]) -> tuple[float, float]:
    """That of their definitions, and then that of their names."""
    same_label = old.id.removeprefix(old.file) == new.id.removeprefix(new.file)
    same_parameters = old.id.removeprefix(old.family) == new.id.removeprefix(new.family)
    by_name = 1.0 if same_label else (same_parameters + (old.name == new.name)) / 3
    if not old_words or not new_words:
        return float(old.name == new.name), by_name
    if old_words == new_words:
        return 1.0, by_name
    rest = iter(new_words)
    if old.name == new.name or all(word in rest for word in old_words):  # it may have gained checks
        return 0.9, by_name
    matcher = difflib.SequenceMatcher(None, old_words, new_words, autojunk=False)
    return (matcher.ratio() if matcher.quick_ratio() >= _ALIKE else 0.0), by_name


def _words(change: Change, snapshot: Snapshot, case: Case) -> list[str]:
    """One that is inherited is defined in another file."""
    text = definition(snapshot.text(case.file), case)
    for path in change.paths if not text else ():
        text = text or definition(snapshot.text(path), case._replace(line=None))
    return words_but_name(text, case)


def words_but_name(text: str, case: Case) -> list[str]:
    return words_of(text.replace(case.name, "", 1))


def uses_what_is_new(case: Case, change: Change) -> bool:
    """For a test whose whole file, or package, does not load on the old code. That may be a neighbour's doing."""
    text = change.new.text(case.file)
    names = change.new_names | {
        alias for name, alias in re.findall(r"(\w+) as (\w+)", text) if name in change.new_names
    }
    own = definition(text, case)
    if not own or _mentions(own, names):
        return True
    if _mentions(re.sub(_IMPORTS_AND_TESTS, "", text), names):  # a helper or a fixture does
        return True
    return not any(_mentions(change.new.text(path), names) for path in change.tests)


def _mentions(text: str, names: set[str]) -> bool:
    return not names.isdisjoint(re.findall(r"\w+", text))


def words_of(text: str) -> list[str]:
    """What formatting leaves alone."""
    code = re.sub(r"(?m)^\s*(?:#|//).*", "", text)
    return [word for word in re.findall(r"\w+|[=!<>+*/%-]+", code) if word not in _FORM_ONLY]


def loses_a_check(was: str, now: str) -> bool:
    """Whether a line that asserts something is gone from a test, or says something else."""
    words_now = f" {' '.join(words_of(now))} "
    checks = [
        line for line in was.splitlines() if re.search(r"\b(?:assert|expect\b|require\.|t\.(?:Fatal|Error))", line)
    ]
    return any(f" {' '.join(words_of(check))} " not in words_now for check in checks if words_of(check))


def definition(text: str, case: Case) -> str:
    """The test's own lines, by their indentation. Empty if they cannot be found."""
    lines = text.splitlines()
    start = case.line - 1 if case.line and case.line <= len(lines) else _line_defining(lines, case.name)
    if start is None or case.is_whole_file:
        return ""
    depth = _indentation(lines[start])
    taken = [lines[start]]
    is_decorated = lines[start].lstrip().startswith(("@", "#["))
    for line in lines[start + 1 : start + _LONGEST]:
        if line.strip() and _indentation(line) <= depth and not line.lstrip().startswith((")", "]", "}", "{", "`")):
            if not is_decorated:
                break
            is_decorated = line.lstrip().startswith(("@", "#"))
        elif line.strip() and _indentation(line) < depth:
            break
        taken.append(line)
    return "\n".join(line[min(depth, _indentation(line)) :] for line in taken).rstrip()


def inline_definition(text: str, case: Case) -> str:
    """Of a test at the end of a file of code, as in Rust. A function of the code may have the same name."""
    tests = re.search(r"(?s)(?:#\[cfg\(test\)\]|import\.meta\.vitest).*", text)
    return definition(tests[0], case._replace(line=None)) if tests else ""


def examples(text: str, case: Case) -> list[str]:
    """Of a doctest: each prompt with its answer, from its line to the end of its docstring."""
    rest = "\n".join(text.splitlines()[(case.line or 1) - 1 :])
    docstring = re.search(r"(?s)>>>.*?(?=\"\"\"|'''|\Z)", rest)
    found = re.findall(r"(?s)>>>.*?(?=>>>|\n\s*\n|\Z)", docstring[0] if docstring else "")
    return ["\n".join(map(str.strip, example.strip().splitlines())) for example in found]


def _line_defining(lines: list[str], name: str) -> int | None:
    word = re.escape(name.rpartition("::")[2].removesuffix("()"))
    defines = re.compile(rf"""\b(?:def|fn|func|fun|function|void) {word}\b|\(\s*["'`]{word}["'`]""")
    return next((index for index, line in enumerate(lines) if defines.search(line)), None)


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())
