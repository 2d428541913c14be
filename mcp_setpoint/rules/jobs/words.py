"""Whether the user's prompt asks for an unfinished job to be taken up, without naming it as the setpoint."""

import posixpath
import re

_LONGEST = 200  # characters. A longer prompt has something else to say
_GOING_ON = (
    r"continue|resume|proceed|(?:go|carry|press) on|keep (?:going|working|at it|on)|finish(?: up| off)?"
    r"|(?:pick|take)(?: it| this| that)? up|(?:get|go) back to|try again"
)
_FILLER = frozenset(
    """
    please pls ok okay yes yeah now then just and so good morning hi hello hey thanks can could would will you lets let
    s us we i it this that the a our your my on with from in of to up off again until is its done green pass passes
    where were was left stopped started last night nights yesterday yesterdays previous earlier session conversation
    work working doing what rest remaining
    """.split()  # noqa: SIM905 (as a list it would take eighty lines)
)
_THE_JOB = frozenset({"job", "suite", "evals", "setpoint", "unfinished"})


def asks_to_go_on(prompt: str, suite: str, *, has_other_topic: bool) -> bool:
    """ "Continue" does, unless the conversation has been about something else. "Continue the job" always does."""
    if len(prompt) > _LONGEST:
        return False
    text = " ".join(_words(prompt))
    rest, orders = re.subn(rf"\b(?:{_GOING_ON})\b", " ", text)
    is_question = prompt.rstrip().endswith("?") and not re.search(r"\b(?:can|could|would|will) you\b", text)
    if not orders or is_question:
        return False
    others = set(rest.split()) - _FILLER
    is_named = not others.isdisjoint({*_THE_JOB, *_words(posixpath.basename(suite))})
    return others <= {*_THE_JOB, *_words(suite)} and (is_named or not has_other_topic)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold().replace("'", "").replace("’", ""))
