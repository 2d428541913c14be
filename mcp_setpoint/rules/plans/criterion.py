"""Judges one sentence: could someone check it and answer yes or no?

A sentence passes unless it shows a known fault. The word lists are English, so other languages
are refused only for their placeholders. This module knows nothing of plans or sections.
"""

import re

from mcp_setpoint.rules.plans.labels import without_manual_mark

EMPTY = "says nothing"
PLACEHOLDER = "holds an unfilled placeholder"
PROMPT = "asks for a criterion instead of stating one"
DUMMY = "names nothing to check"
WISH = "is a wish with no result to observe"


def _vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Words for talking about criteria, of which templates and dummies are made.
_TEMPLATE_WORDS = _vocabulary("""
    ac acs acceptance action actor behavior behaviour capability command condition conditions context
    criteria criterion definition description dod dummy event example expected feature features goal goals
    here item items measurable metric observable outcome outcomes placeholder precondition proof requirement
    requirements response result role sample scenario scenarios specific state step system target task tasks
    testable text trigger value verifiable verification n x y z foo bar baz asdf blah
""")
_FILLER = _TEMPLATE_WORDS | _vocabulary("""
    a above additional all also an and another any app application are as at be been below but by can check
    clean code complete completed do does done else etc everything fifth finished first fix fixed for
    fourth from fully functional functionality functioning functions get given go goes happens happy has
    have i i'm implementation implemented in is it it's its just later look looks make me met more must my
    n/a na new no none nothing now of ok okay on one or other our overall ready really right run runs
    satisfied second see shall should so some something stuff sure test that the then these they thing
    things third this three to two up updated user users verify very we when whatever will with work working
    works yes yet you your
""")
_VAGUE = _vocabulary("""
    acceptable appropriate appropriately awesome beautiful better cleaner correctly decent easier easily
    easy efficient efficiently elegant enhanced fast faster fine good gracefully great improved improves
    intuitive maintainable modern nice nicely nicer optimal optimised optimized perfect perfectly
    performant polished properly quickly readable reasonable reliable robust scalable seamless seamlessly
    secure simpler smooth smoother smoothly snappy stable user-friendly well
""")
_AS_EXPECTED = re.compile(r"\bas (?:expected|intended|designed|desired|it should)\b|\bhigh.quality|quality is high")
_WISH_VERB = re.compile(
    r"(?:(?:we|i) (?:should|want to|need to|will) )?"
    r"(?:improve|enhance|optimi[sz]e|polish|streamline|moderni[sz]e|refactor|simplify|tidy|clean up|speed up"
    r"|consider|explore|investigate|look into|try to|maybe|ideally|hopefully)\b"
)
_OBSERVABLE = re.compile(
    r"\b(?:pass|fail|return|exit|print|show|display|appear|render|contain|list|match|equal|reject|redirect"
    r"|save|open|compile|build|succeed|raise|emit|send|receive|name|exist|resolve|sort|parse)(?:e?s|e?d)?\b"
    r"|\b(?:so that|until|without|no longer|than)\b"
)
_VERDICT = re.compile(r"pass(?:es)?|fails?|green|success|succeeds|compiles|builds|\w+[^e]ed|\w+test|.*[^a-z].*")
_SPECIFIC_ENOUGH = 4  # this many words of its own, and a sentence is about something in particular

_CODE = re.compile(r"(?<!`)(`{1,3})([^`]+)\1")
_LINK = re.compile(r"\[([^\[\]]*)\](?:\([^()\s]*\)|\[[\w-]+\])")
_LEAD = re.compile(
    r"(?>(?:\[[ x~-]\]|[^\w\[{<(`]|_|(?<=#)\d+\b|\d+[.)](?!\d)|\[?[a-z]{1,4}-?\d[\d.]*(?:\]|:|(?<=\.) )"
    r"|[a-z]{2,4}-\d+\b)*)",
    re.IGNORECASE,
)
_UNDECIDED = re.compile(
    r"\bNEEDS CLARIFICATION\b|\$ARGUMENTS|(?<!\w)_{3,}(?!\w)|\b[XN]{1,2} ?%"
    r"|(?:^|: )(?:TODO|FIXME|WIP|XXX)\b(?![ -]?[a-z]+s\b)"
    r"|(?i:\btb[dca]\b|\blorem ipsum\b|(?:^|: |\bcriteria )to be (?:added|confirmed|written|filled)\b"
    r"|\b(?:to be|not yet|no (?:\w+ )?criteria) (?:determined|defined|decided|specified)\b"
    r"|^(?:todo|wip|fixme|xxx|pending|unknown|coming soon|not applicable)(?:\W*$|:))|^(?:待定|未定|待补充)"
)
_SLOT = re.compile(
    r"(?<![A-Za-z0-9/\]])\[(?P<square>(?>(?:[^\[\]]|\[[^\[\]]*\])+))\]"
    r"|(?<![A-Za-z0-9/$%{])\{+(?P<curly>[^{}]++)\}"
    r"|(?<![A-Za-z0-9/])<(?!https?:)(?P<angle>[^\W\d][^<>]*+)(?<! )>"
)
_LITERAL = re.compile(r"""[\W\d]*|P|[A-Z]{1,5}-?\d[\w.,\- ]*|\s*["'].*|\s*\w+\s*[:=]\s*["'\d].*""")
_FIELDS = re.compile(r"\s*\w+(?:\s*[,:]\s*\w+)+\s*")
_PROMPT = re.compile(
    r"(?:please )?(?:describe|define|list|add|write|specify|state|explain|outline|enter|insert|provide"
    r"|fill in|replace this)\b(?:[^.`]{0,60}\b(?:here\W*$|criteri(?:a|on)(?:\W*$| (?:here|for|that)\b)"
    r"|how (?:you|we|to|this)\b|what (?:must|done|success)|conditions (?:that|for)))"
    r"|(?:e\.g\.|for example|example:|how (?:to|do|will) (?:we |you )?(?:verify|know|test))"
)
_WORD = re.compile(r"[^\W_]+(?:['/.-][^\W_]+)*")
_MEASURE = re.compile(r"\d|`|\"[^\"]+\"")


def why_not_checkable(text: str) -> str | None:
    """Say in a short phrase why `text` cannot serve as a criterion, or return None if it can."""
    sentence = _sentence(text)
    if holds_placeholder(text):
        return PLACEHOLDER
    sentence = sentence.lower()
    if not _WORD.search(sentence):
        return EMPTY
    if sentence.endswith(("?", "？")) or _PROMPT.match(sentence):
        return PROMPT
    if _is_wish(sentence):
        return WISH
    return DUMMY if _is_dummy(sentence) else None


def holds_placeholder(text: str) -> bool:
    """Whether some part of `text` was left for its author to fill in."""
    sentence = _sentence(text)
    if _UNDECIDED.search(sentence) or sentence.endswith((" ...", " …")):
        return True
    specific = len(_own_words(_SLOT.sub(" ", sentence).lower())) >= _SPECIFIC_ENOUGH
    return any(_is_blank(slot, specific) for slot in _SLOT.finditer(sentence))


def without_lead(text: str) -> str:
    """Drop the checkbox, number, id and marks that come before a sentence's first word."""
    return _LEAD.sub("", text, count=1)


def _sentence(text: str) -> str:
    """The words alone, with each code span masked so that its contents are never judged."""
    text = _CODE.sub(_mask, " ".join(without_manual_mark(text).split()))
    return without_lead(_LINK.sub(r"\1", text).replace("*", "").replace("’", "'"))


def _mask(span: re.Match[str]) -> str:
    code = span[2].strip()
    is_blank = _SLOT.fullmatch(code) and set(_WORD.findall(code.lower())) & _TEMPLATE_WORDS
    return code if code in ("TBD", "...") or (is_blank and '"' not in code) else "`span`"


def _is_blank(slot: re.Match[str], in_specific_sentence: bool) -> bool:
    """Tell a template's `[expected outcome]` from a real sentence's `[1, 2]`, `{id, name}` or `<file>`."""
    inside = slot["square"] or slot["curly"] or slot["angle"]
    if _LITERAL.fullmatch(inside) or (slot["curly"] and _FIELDS.fullmatch(inside)):
        return inside.strip() in ("...", "…") and not in_specific_sentence
    is_name = inside.isascii() and " " not in inside and inside.lower() not in _TEMPLATE_WORDS
    is_variable = inside.isupper() and ("_" in inside or bool(slot["curly"]))
    return is_variable or not (is_name and in_specific_sentence)


def _own_words(sentence: str) -> list[str]:
    words = _WORD.findall(sentence)
    return [word for word in words if word not in _FILLER and word not in _VAGUE and not word.isdigit()]


def _is_wish(sentence: str) -> bool:
    if _MEASURE.search(sentence):
        return False
    if _WISH_VERB.match(sentence):
        return not re.search(r"\b(?:so|until)\b", sentence)
    words = _WORD.findall(sentence)
    own = _own_words(sentence)
    if not own and {"work", "works", "working"}.intersection(words):
        return True
    if _VAGUE.isdisjoint(words) and not _AS_EXPECTED.search(sentence):
        return False
    is_comparison = not {"better", "improved", "enhanced", "more"}.isdisjoint(words)
    return not _OBSERVABLE.search(sentence) and (is_comparison or len(own) <= _SPECIFIC_ENOUGH)


def _is_dummy(sentence: str) -> bool:
    own = [word for word in _own_words(sentence) if len(word) > 1 or not word.isascii()]
    if not own:
        return not re.search(r"\b(?:response|result|value|state|code) (?:is|be) \d", sentence)
    is_one_word = len(_WORD.findall(sentence)) == 1 and "`" not in sentence
    return is_one_word and not _VERDICT.fullmatch(own[0])
