"""What the user's prompt orders: "done = X", "make NAME pass" and `setpoint:` lines. A mere mention orders nothing."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

OPENING = r"(?:definition\s+of\s+done[ \t*_]*(?:[:=]|is\b:?|(?=\n))|done[ \t*_]*(?:=(?!=)|when\b:?|means\b:?))"
_ENDS = 200  # lines read at each end of a prompt: what lies between was pasted
_LONGEST_LINE = 2000
_ACROSS_THE_CUT = 100  # characters of an order that may stand before the point where its line is cut
_CUT = "\ue000"  # stands where text was left unread
_WIDE_MARKS = str.maketrans({"＝": "=", "：": ":"})
_FENCED = r"(?ms)^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)"
_QUOTED_OR_LOGGED = r"\s*>|\W*(?:\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d|(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR)\b)"
_CLAUSE = r"(?:^[ \t]*(?:[-*•]|\d+[.)]|#+)?|[.!?;,:(—–。！？；，]|\s-)[ \t*_]*"
_SETPOINT = rf"(?im)(?:^[ \t]*`|{_CLAUSE})setpoint[ \t]*:[ \t]*(?P<unlock>unlock\b)?(?P<rest>[^\n]*)$"
_AFTER_NAME = r"[.,;!](?:\s|$)|[。，！]|\s(?:please|for|and|then)\b"
_DATA = r"[-+]?[\d.]+(?:\W|$)(?![\w-])|.*,\s*(?!setpoint)\w+:"  # a thermostat has a setpoint too
_SUBJECT = (
    r"(?:(?:and|so)\s+)?(?:(?:it|this|that|we|you|(?:the|this)\s+(?:task|work|fix|change|feature|ticket))"
    r"(?:['’]s|['’]re|\s+is|\s+are|\s+will\s+be)\s+|consider\s+it\s+)?"
)
_ITEM = r"[ \t]*(?:[-*•]|\d+[.)])[ \t]"
_BELOW = rf"(?:\s*\n{_ITEM}[^\n]+)*"  # a list
_STATEMENT = (
    rf"(?im)(?:{_CLAUSE}{_SUBJECT}|[ \t](?=done[ \t]+=|definition))"
    rf"(?P<opening>{OPENING})(?:[ \t*_]*\n(?=[ \t]*[^\W\d]))?(?P<text>[^\n]*{_BELOW})"
)
_NO_ASSERTION = r"(?i)\b(?:not|if|const|let|var|bool|boolean|mut)\s*$"  # just before "done ="
_VALUE = r"(?i:true|false|none|null|nil)\b|[!-_a-~]+$|[\w. ]+\(.*\)$|.*[;{]$|.*[=!]=="  # just after it
_NAME = r"(?:[\w./\udc80-\udcff-]|\\x(?=[89a-f]))+"  # with bytes that are not UTF-8, raw or as we show them
_SUITE = (
    r"(?:(?:all|every|each)(?:\s+one)?\s+(?:of\s+)?)?(?:the\s+)?(?:\d+\s+)?"
    r"(?P<before>suite\s+|(?:evals?|tests?|everything|(?<=all\s))\s*(?:in|under|inside|within|of|for)\s+"
    r"(?:the\s+)?(?:suite\s+)?)?"
    rf"[`'\"“‘@*]{{0,4}}(?P<name>{_NAME})[`'\"”’*]{{0,4}}"
    r"(?P<after>\s+(?:eval\s+)?(?:suite|evals?|tests|folder))?(?:\s+all)?"
)
_PASS = r"(?:pass|passes|passing|(?:(?:go|turn|be|is|are)\s+)?green|(?:be|is|are)\s+passing)\b"
_ANOTHER = rf"(?:\s+and\s+(?:the\s+)?[`'\"]?(?P<another>{_NAME})[`'\"]?(?:\s+(?:suites?|evals))?(?:\s+both)?)?"
_MAKE = rf"(?i)\b(?:(?:make\s+sure|ensure)(?:\s+that)?|make|get)\s+(?:both\s+)?{_SUITE}{_ANOTHER}\s+(?:to\s+)?{_PASS}"
_KEEP = rf"(?i)\bkeep(?:ing)?\s+{_SUITE}{_ANOTHER}\s+(?:passing|green)\b"
# A demand has no verb of ours to open it, so it must fill its clause: "checkout must pass the id on" is none.
_DEMAND = (
    r"(?i)[\s)*•-]*+(?:\d+\)\s+)?(?:(?P<lead>\S+\s.*)\b(?:and|then)\s+)?(?:(?:and|but|then|so|now|also|finally|afterwards)\s+)*"
    rf"(?P<wanted>(?:i|we)(?:\s+need|\s+want|['’]d\s+like)\s+)?{_SUITE}\s+"
    r"(?(wanted)(?:to\s+)?|(?P<modal>must|should|shall|(?:will\s+)?(?:needs?|ha(?:s|ve))\s+to)\s+)"
    rf"(?:(?:all|also)\s+)?{_PASS}[\s*]*"
    r"(?:(?:\(|(?:and|but|before|after|when|once|by|without|again|too|please|as\s+well|(?:at|in)\s+the\s+end)\b).*)?"
)
_NO_NAME = (
    r"(?i)i|we|you|it|they|them|this|that|these|those|which|who|what|all|both|each|every(?:thing)?|some|the|one"
    r"|no|not|none|nothing|neither|tests?|evals?|suite"
)
_SUPPOSED = r"(?i)\b(?:if|whether|unless|why|how|says?|said|claims?|thinks?|thought|maybe|perhaps|theory|later)\b"
_REQUEST = (  # all that may come before "make" in its clause
    r"(?i)[\s\d)*•-]*(?:.*\b(?:and|then)\s+|(?:please\s+)?(?:fix|implement|change|update|add|write|edit|do)\b.*\bto\s+)?"
    r"(?:(?:please|pls|now|just|first|next|also|so|ok|okay|go|try|help|me|to|let['’]?s|(?:can|could|would|will)\s+you"
    r"|(?:i|we|you)(?:\s+need|\s+want|\s+have|\s+must|['’]d\s+like)(?:\s+you)?|your\s+(?:task|job|goal)\s+is)\s+)*"
)
_DOUBT = r"(?i)\b(?:not|never|how|why|what|whether|if|did|does|should|tried|can\s+i)\b|n['’]t\b"
_LIKE_AN_ORDER = rf"(?i)\bsetpoint[ \t]*:|\b{OPENING}|\b(?:make|ensure|must|keep)\b.{{1,100}}\b(?:pass|passing|green)\b"

UNREAD_ORDER = (
    f"What looks like an order was not followed: only the first and last {_ENDS} lines of a prompt are read, and "
    f"{_LONGEST_LINE:,} characters of each. If you meant it, type it again by itself."
)


def without_opening(statement: str) -> str:
    opening = re.match(rf"(?i)\s*{OPENING}", statement)
    return " ".join(statement[opening.end() if opening else 0 :].split())


class Order(NamedTuple):
    verb: Literal["off", "on", "waive", "unlock", "adopt", "make_pass", "keep", "statement", "overlong_statement"]
    text: str = ""


def read_orders(prompt: str) -> list[Order]:
    """The cheap tests spare most prompts the patterns."""
    folded = prompt.casefold()
    readers = {"setpoint": _setpoint_lines, "pass": _make_pass, "green": _make_pass, "done": _statements}
    wanted = dict.fromkeys(reader for word, reader in readers.items() if word in folded)
    own = _own_words(prompt) if wanted else ""
    return [order for reader in wanted for order in reader(own)]


def without_orders(prompt: str) -> str:
    """What is left to speak for itself, where they have adopted nothing."""
    return re.sub(_STATEMENT, "", re.sub(_SETPOINT, "", _own_words(prompt)))


def may_have_unread_order(prompt: str) -> bool:
    if len(prompt) <= _LONGEST_LINE and prompt.count("\n") < 2 * _ENDS:
        return False
    lines = _outside_code_blocks(prompt)
    for number, line in enumerate(lines):
        is_between_ends = _ENDS <= number < len(lines) - _ENDS
        if not is_between_ends and len(line) <= _LONGEST_LINE:
            continue
        unread = line if is_between_ends else line[_LONGEST_LINE - _ACROSS_THE_CUT :]
        if re.search(_LIKE_AN_ORDER, unread) and not re.match(_QUOTED_OR_LOGGED, line):
            return True
    return False


def _outside_code_blocks(prompt: str) -> list[str]:
    return re.sub(_FENCED, "", prompt.replace("\r\n", "\n")).split("\n")


def _own_words(prompt: str) -> str:
    """Code blocks, quoted lines and logs are somebody else's."""
    lines = _outside_code_blocks(prompt)
    if len(lines) > 2 * _ENDS:
        lines[_ENDS:-_ENDS] = [f"- {_CUT}" if re.match(_ITEM, lines[_ENDS]) else ""]
    own = (_shortened(line.rstrip()) for line in lines if not re.match(_QUOTED_OR_LOGGED, line))
    return "\n".join(own).translate(_WIDE_MARKS)


def _shortened(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE].rstrip()} {_CUT}"


def _setpoint_lines(prompt: str) -> Iterator[Order]:
    for found in re.finditer(_SETPOINT, prompt):
        if re.match(_DATA, found["rest"]):
            continue
        name = re.split(_AFTER_NAME, found["rest"])[0].strip(" \t`'\"*@")
        if found["unlock"]:
            yield Order("unlock", name)
        elif name.casefold() == "waive":
            yield Order("waive")
        elif name.casefold() in ("off", "on"):
            yield Order("off" if name.casefold() == "off" else "on")
        elif name:
            yield Order("adopt", name)


def _make_pass(prompt: str) -> Iterator[Order]:
    for sentence in re.split(r"(?<=[.!?])\s|(?<=[。！？])|\n", prompt):
        may_demand = not sentence.rstrip().endswith(("?", "？"))
        for clause in re.split(r"[.!?;,:](?:\s|$)|[。！？；，—]|\s-\s", sentence):
            may_demand = may_demand and not re.search(_SUPPOSED, re.split(r"\b(?:pass|green)", clause)[0])
            names = _requested(clause)
            if not names and may_demand and (demanded := _demanded(clause)):
                names = [demanded]
            yield from (Order("make_pass", name) for name in names)
            if (kept := re.search(_KEEP, clause)) and not re.search(_DOUBT, clause[: kept.start()]):
                yield from (Order("keep", name) for name in _names_in(kept))


def _names_in(found: re.Match[str]) -> list[str]:
    return list(filter(None, [found["name"], found["another"]]))


def _requested(clause: str) -> list[str]:
    """The suite of "make NAME pass", or the two of "make A and B pass"."""
    if found := re.search(_MAKE, clause):
        lead = clause[: found.start()]
        if re.fullmatch(_REQUEST, lead) and not re.search(_DOUBT, lead):
            return _names_in(found)
    return []


def _demanded(clause: str) -> str | None:
    """The suite of "all evals in NAME must pass"."""
    found = re.search(r"(?i)pass|green", clause) and re.fullmatch(_DEMAND, clause)
    if not found or re.fullmatch(_NO_NAME, found["name"]) or re.search(_DOUBT, found["lead"] or ""):
        return None
    speaks_of_evals = found["before"] or found["after"] or "evals/" in found["name"]
    is_firm = found["modal"] and found["modal"].lower() != "should"  # "login should pass" may only be what is expected
    return found["name"] if speaks_of_evals or is_firm else None


def _statements(prompt: str) -> Iterator[Order]:
    for found in re.finditer(_STATEMENT, prompt):
        text = " ".join(found["text"].split()).strip("*_ ")
        lead = prompt[: found.start("opening")].rpartition("\n")[2]
        is_question = re.match(r"[^.!。]*[?？](?:\s|$)", text)
        is_code = "=" in found["opening"] and (
            lead.startswith(("    ", "\t")) or re.search(_NO_ASSERTION, lead) or re.match(_VALUE, text)
        )
        if text and not is_question and not is_code:
            yield Order("overlong_statement") if _CUT in text else Order("statement", text)


def is_quoted(words: str, prompt: str) -> bool:
    """Whole words in their order, whatever the case, spacing and punctuation."""
    quote, source = (" ".join(re.findall(r"\w+", text.casefold())) for text in (words, prompt))
    unspaced = not quote.isascii()  # some scripts put no spaces between words
    return bool(quote) and (quote in source if unspaced else f" {quote} " in f" {source} ")
