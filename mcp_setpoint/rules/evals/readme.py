"""The settings in an eval's README. Each is understood whole, or the eval has a fault; prose sets nothing."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.rules.durations import UNITS, parse_duration, read_duration
from mcp_setpoint.rules.evals.covers import take_covers
from mcp_setpoint.rules.evals.fields import Block, Field, blocks_in
from mcp_setpoint.rules.evals.metadata import Covers, Metadata
from mcp_setpoint.rules.evals.prose import Prose, prose_of

_HEADING = re.compile(r"^ {0,3}#{1,6}[ \t]+(?P<marked>\S.*)|^(?P<underlined>\S.*)\n={3,}[ \t]*$", re.MULTILINE)
_UNIT = "|".join(UNITS)
_ROUGHLY = r"(?:[~≈≤<]=? ?|(?:about|approx\.?|around|up to|at most|max\.?|maximum) )?"
_TIME = rf"\d[\d.,]* ?(?:(?:{_UNIT})(?![a-z])|$)"
_OPENS_WITH_TIME = re.compile(_ROUGHLY + _TIME, re.IGNORECASE)
# A remark follows a value in brackets, after punctuation or as a reason. A further time, or a second thought, is none.
_REMARK = re.compile(
    rf" ?[()\[]|(?: ?[—–;#|]| --? |[,.:!](?: |$))(?! ?(?:{_ROUGHLY}{_TIME}|(?:or|but|maybe|plus|unless)\b))"
    r"| (?:until|because|since|as|while|due to) ",
    re.IGNORECASE,
)
_A_CHOICE = r"yes|no|true|false|pass|expected-fail|parallel-safe|destructive|tests|exit status"
_TIMEOUT_IN_UNIT = re.compile(rf"time[-_ ]?out[-_,/ ]*[(\[]?(?:in )?(?P<unit>{_UNIT})[)\]]?", re.IGNORECASE)
_UNIT_IN_BRACKETS = re.compile(rf"(?<=\d) ?[(\[](?:in )?({_UNIT})[)\]]", re.IGNORECASE)
_IN_BRACKETS = "Put any remark in brackets after it."
# Names that show a list or a table to be the eval's own, and those that do not show what it is about.
_OF_AN_EVAL = re.compile(r"(?i)category|area|duration|author|tags|(?:(?:this|the) )?eval(?:'s)?(?: \w+)?")
_NEUTRAL = re.compile(
    r"(?:test )?(?:key|value|setting|field|property|metadata|why|note|remark|reason"
    r"|title|owner|purpose|description|test|priority)s?|(?-i:Name|ID)",
    re.IGNORECASE,
)


class _Key(NamedTuple):
    name: str
    read: Callable[[Field], Any]  # gives None for prose
    opening: str  # how a value begins that is meant for this key, whether or not it is right
    mistaken: tuple[str, ...] = ()  # other names that people give it, in letters alone
    is_common: bool = False  # the system under test may well have a setting of this name
    loosens_done: bool = False

    def suits(self, field: Field) -> bool:
        return re.match(rf"\W*(?:{self.opening})", field.value, re.IGNORECASE) is not None


def read_metadata(text: str) -> Metadata:
    prose = prose_of(text)
    covers, other_lines = take_covers(prose.text)
    title = _title(prose.text)
    try:
        if prose.unclosed:
            _refuse_unclosed(prose)
        if _is_a_criterion(title, covers):  # a plan's words set nothing
            other_lines = ["" if line.startswith("# ") else line for line in other_lines]
        values = _values(tuple(blocks_in(other_lines)))
    except SetpointError as error:
        return Metadata(fault=f"README.md, {error}", covers=covers, title=title)
    return Metadata(**values, covers=covers, title=title)


def _title(prose: str) -> str:
    heading = _HEADING.search(prose)
    if not heading:
        return ""
    title = (heading["marked"] or heading["underlined"]).strip()
    return re.sub(r" #+$", "", title).rstrip()


def _is_a_criterion(title: str, covers: Iterable[Covers]) -> bool:
    return any(each.text and (title.endswith(each.text) or each.text.endswith(title)) for each in covers)


def _refuse_unclosed(prose: Prose) -> None:
    for field in _own_fields(blocks_in(prose.unclosed.split("\n"))):
        if _setting_named(field.name) and not field.is_loose:
            problem = f"line {prose.unclosed_at}: a code block or a comment is left open, and hides {field.name}."
            raise SetpointError(problem, "Close it.")


@functools.lru_cache  # a suite's READMEs often have the same fields
def _values(blocks: tuple[Block, ...]) -> dict[str, Any]:
    given: dict[str, list[Field]] = {}
    for field in _own_fields(blocks):
        if setting := _setting_named(field.name):
            given.setdefault(setting, []).append(field)
        else:
            _refuse_misspelt(field)
    values = {setting: _agreed(_KEYS[setting], own) for setting, own in given.items()}
    return {setting: value for setting, value in values.items() if value is not None}


def _own_fields(blocks: Iterable[Block]) -> Iterator[Field]:
    """A bold key counts anywhere. A plain one does not count in a list or a table about something else."""
    for block in blocks:
        other_keys = [
            each.name for each in block.fields if not _key_for(each.name) and each.value not in block.captions
        ]
        other_captions = [name for name in block.captions if not _key_for(name) and not _NEUTRAL.fullmatch(name)]
        others = other_keys + other_captions
        is_marked = any(map(_OF_AN_EVAL.fullmatch, others)) or any(map(_is_telling, block.fields))
        is_own = is_marked or all(map(_NEUTRAL.fullmatch, others))
        is_mixed = not all(map(_OF_AN_EVAL.fullmatch, others))
        for field in block.fields:
            if field.is_bold:
                yield field
            elif is_own and (_is_telling(field) or not _ends_a_sentence(field)):
                yield field._replace(in_passing=field.in_passing or is_mixed)


@functools.lru_cache
def _key_for(name: str) -> _Key | None:
    """The key that is surely meant, however it is spelt. "Status" or "Parallel" may be anything's."""
    if setting := _setting_named(name):
        return _KEYS[setting]
    key = _nearly_named(name)
    return key if key and (key.is_common or _letters(name) not in key.mistaken) else None


def _is_telling(field: Field) -> bool:
    """Only an eval has such a setting, as `Isolation: destructive`."""
    key = _key_for(field.name)
    return key is not None and key.suits(field) and not key.is_common


def _ends_a_sentence(field: Field) -> bool:
    """As "Timeout: 5000ms exceeded." does, where a line was wrapped just before it."""
    if not field.in_passing:
        return False
    has_more = re.search(rf"\d[a-z]* (?!(?:{_UNIT}|max)\b)[a-z]", _without_remark(field.value))
    return bool(has_more) or field.value.endswith(".")


def _is_prose(field: Field) -> bool:
    """Whether a value that cannot be read is a sentence, which only looks like one."""
    is_whole = field.value.endswith(".") and not _OPENS_WITH_TIME.match(field.value)
    return field.is_loose and _is_sentence(field, words=3 if is_whole else 5)


def _agreed(key: _Key, fields: Sequence[Field]) -> Any:
    """The one value that they give. Beside a field that suits the key, sentences under the same word are prose."""
    meant = [field for field in fields if key.suits(field)]
    others = [field for field in fields if not field.is_loose and not key.suits(field)]
    if meant:
        others = [field for field in others if field.value and not _is_sentence(field)]
    lines_by_value: dict[Any, int] = {}
    for field in (*meant, *others):
        try:
            lines_by_value.setdefault(_read(key, field), field.line)
        except SetpointError as error:
            if not _is_prose(field):
                raise SetpointError(f"line {field.line}: {error.problem}", error.remedy) from None
    lines_by_value.pop(None, None)
    if len(lines_by_value) > 1:
        first, second, *_ = sorted(lines_by_value.values())
        problem = f"line {second}: {key.name} differs from what line {first} gives."
        raise SetpointError(problem, "Remove one, or put it in backticks if it is not this eval's setting.")
    return next(iter(lines_by_value), None)


def _read(key: _Key, field: Field) -> Any:
    value = key.read(field)
    if not (value and key.loosens_done and field.in_passing):
        return value
    if field.is_loose and not field.is_bold:
        return None
    problem = f"{key.name} loosens what counts as done, and here it may be about something else."
    raise SetpointError(problem, f"Open a line with **{key.name}**: if it is this eval's, or put it in backticks.")


@functools.lru_cache
def _setting_named(name: str) -> str | None:
    if _TIMEOUT_IN_UNIT.fullmatch(name):
        return "timeout"
    return next((setting for setting, key in _KEYS.items() if _letters(key.name) == _letters(name)), None)


def _refuse_misspelt(field: Field) -> None:
    key = _nearly_named(field.name)
    if key and key.suits(field) and not _is_sentence(field, words=5):
        raise SetpointError(f"line {field.line}: {field.name!r} is not a key.", f"Did you mean **{key.name}**?")


@functools.lru_cache
def _nearly_named(name: str) -> _Key | None:
    letters = _letters(re.split(r"[(\[]", name)[0])
    for key in (*_KEYS.values(), _COVERS):
        if letters in key.mistaken or _is_one_slip_from(letters, _letters(key.name)):
            return key
    return None


def _is_one_slip_from(written: str, meant: str) -> bool:
    """A letter is missing, extra, wrong or out of place."""
    if abs(len(written) - len(meant)) > 1:
        return False
    return not _shortened(written).isdisjoint(_shortened(meant))


def _shortened(word: str) -> set[str]:
    return {word[:at] + word[at + 1 :] for at in range(len(word) + 1)}


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def _is_sentence(field: Field, words: int = 3) -> bool:
    return len(_without_remark(field.value).split()) >= words


def _without_remark(value: str) -> str:
    return _REMARK.split(value, maxsplit=1)[0].strip(" *_")


def _choice(field: Field) -> str:
    """The value's own words, in letters alone. A second choice is no remark, as in `yes | no`."""
    if re.search(rf"\w ?[:,;|] ?(?:{_A_CHOICE})\W*$", field.value, re.IGNORECASE):
        return _letters(field.value)
    return _letters(_without_remark(field.value))


def _not_a_choice(field: Field, choices: str) -> SetpointError:
    return SetpointError(f"{field.name} cannot be {field.value[:60]!r}.", f"Write {choices}. {_IN_BRACKETS}")


def _timeout(field: Field) -> float | None:
    if _is_sentence(field) and not _OPENS_WITH_TIME.match(field.value):
        has_time = re.search(rf"^\W*\d|\d ?(?:{_UNIT})\b|\d$|second|minute|hour", field.value, re.IGNORECASE)
        if not has_time or (not field.is_bold and _is_sentence(field, words=5)):
            return None
    value = _UNIT_IN_BRACKETS.sub(r" \1", field.value)
    written = _without_remark(value)
    written = re.sub(rf"(?i)^{_ROUGHLY}| (?:max|maximum|at most|(?:in )?total)$", "", written)
    named = _TIMEOUT_IN_UNIT.fullmatch(field.name)
    unit = named["unit"] if named else "s"
    if written[-1:].isdigit() and re.search(r"(?i)\b(?:min|minute|hour)s?\b", value):  # it may be the number's unit
        times = re.findall(rf"(?i)(?:\d[\d.]* ?(?:{_UNIT})\b ?)+", value[:100])
        if parse_duration(written + unit) not in set(map(parse_duration, times)) - {None}:
            written = value
    try:
        return read_duration(written, field.name, unit).total_seconds()
    except SetpointError as error:
        if _is_sentence(field):
            raise SetpointError(error.problem, f"{error.remedy} {_IN_BRACKETS}") from None
        raise


def _parallel(field: Field) -> bool:
    """To run alone is always safe, so any other word means that."""
    choice = _choice(field)
    if choice == "parallelsafe":
        return True
    if choice.startswith("paral") or _is_one_slip_from(choice, "parallelsafe"):
        raise _not_a_choice(field, "parallel-safe or destructive")
    return False


def _expected_fail(field: Field) -> bool | None:
    """Its value is often a sentence about the system, and that may well begin "Expected failure"."""
    choice = _choice(field)
    is_all = re.sub(r" (?:\([^()]*\)\W*$|[-–—] .*)", "", field.value).rstrip(".") == _without_remark(field.value)
    has_the_word = re.match(r"(?:(?!not )\w+)?\W*expected[-_]fail\b", field.value, re.IGNORECASE)
    if choice == "xfail" or (choice == "expectedfail" and (has_the_word or is_all)):
        return True
    if choice in ("pass", "green"):
        return False
    is_nearly = choice in ("fail", "expectfail", "expectedfailure", "expectedtofail")
    is_nearly = is_nearly or _is_one_slip_from(choice, "expectedfail")
    if has_the_word or (is_nearly and is_all):
        raise _not_a_choice(field, "EXPECTED-FAIL if the eval is to fail, and PASS if not")
    return None


def _optional(field: Field) -> bool | None:
    """As a label, the word often introduces advice: "Optional: install jq"."""
    choice = _choice(field)
    if choice in ("yes", "true", "no", "false"):
        return choice in ("yes", "true")
    if len(field.value.split()) == 1 or re.match(r"yes\b", field.value, re.IGNORECASE):
        raise _not_a_choice(field, "yes or no")
    return None


def _by_tests(field: Field) -> bool | None:
    choice = re.sub(r"^(?:its|the)", "", _choice(field))
    if choice in ("tests", "exitstatus", "exitcode"):
        return choice == "tests"
    if not _is_sentence(field) or choice.startswith(("test", "exit")):
        raise _not_a_choice(field, "tests or exit status")
    return None


_KEYS = {
    "timeout": _Key(
        "Timeout",
        _timeout,
        rf"{_ROUGHLY}\d|(?:\w+ ){{1,2}}(?:second|minute|hour)s?$",
        ("timelimit", "maxtime", "maxduration", "maxtimeout", "testtimeout", "evaltimeout"),
        is_common=True,
    ),
    "parallel": _Key(
        "Isolation",
        _parallel,
        r"paral|(?:non-?)?destructive|not parallel|(?:yes|no|true|false)$",
        ("parallel", "parallelsafe", "isolationlevel", "isolationmode"),
    ),
    "expected_fail": _Key(
        "Expected outcome",
        _expected_fail,
        r"expected[-_ ]fail\b|xfail\b",
        ("expected", "expectedresult", "expectedstatus", "expectedverdict", "outcome", "status"),
        loosens_done=True,
    ),
    "optional": _Key("Optional", _optional, r"(?:yes|no|true|false)\b", is_common=True, loosens_done=True),
    "by_tests": _Key("Judged by", _by_tests, r"(?:its |the )?(?:tests|exit)\b", ("judged", "judgeby", "judgedon")),
}
_COVERS = _Key("Covers", str, r"[A-Z]{1,4}-\d")  # the right spelling has been taken out by then
