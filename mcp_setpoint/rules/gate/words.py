"""What a prompt means for the gate, judged by the kinds of words in it.

A prompt is a request unless it is plainly something else. So the lists below hold the words that say little, and any
word outside them, in any language, is taken to name something. This module knows nothing of setpoints or `done = X`.
"""

import re
from enum import StrEnum
from typing import NamedTuple


class Meaning(StrEnum):
    REQUEST = "request"  # says what to do or what is wrong
    FAILING_TESTS = "failing_tests"  # "make the tests pass"
    QUESTION = "question"  # "why does /login return 500?"
    WISH = "wish"  # "make it nicer"
    AGREEMENT = "agreement"  # "yes" or "do 1 and 3", after a message that holds something concrete
    CONTINUATION = "continuation"  # "no", "still broken", "thanks": the earlier setpoint goes on


def _kind(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Replies. Words are listed in lower case and without apostrophes. An "ok" before other words may only mean "I heard".
_YES = _kind("""
    yes yess yeah yea yeh yep yup ya yah y aye sure absolutely definitely certainly exactly indeed agree agreed approved
    approve confirmed confirm lgtm sgtm 👍 👌 ✅ si sí sì claro dale adelante sim oui ouais daccord ja tak ano evet да
    давай ага так כן نعم हाँ 是 是的 对 可以 同意 はい うん お願いします 네 예 응
""")
_OK = _kind("ok okay k kk alright fine good great perfect cool nice awesome excellent vale ок хорошо 好 好的 行 继续")
_NO = _kind("""
    no n nope nah naw negative neither none nevermind wait 👎 ❌ non nein nee nej nei nie não nao ne nem hayır нет ні
    не לא لا नहीं 不 不要 不行 不用 不是 不对 不好 不可以 いいえ いや だめ ダメ 違う 아니 아니요 아니오 không tidak
""")
_COURTESY = _kind("""
    please pls plz thanks thank thx ty cheers sorry hi hey hello yo oh ah hm hmm um uh ugh well wow lol actually
    gracias por favor merci danke bitte grazie obrigado obrigada спасибо пожалуйста 谢谢 ありがとう
""")
_LEADS = _COURTESY | _kind("and also so now then just lets let us maybe kindly first")
_GO_ON = _kind("go ahead proceed continue carry resume keep going next start begin ship sounds works sense")
_TAKES_UP = _kind("do implement apply try use take pick choose prefer like love follow execute build run add make")
_POINTERS = _kind("it that this them these those all both everything your plan changes fixes rest remaining")
_CHOICES = _kind("option options first second third fourth last former latter both b c d e")
_OF_PROPOSALS = _kind("""
    plan approach way idea step steps phase item items point points one ones two three four suggestion suggestions
    suggested recommendation recommendations recommended proposal proposed changes fixes finding findings critical
    high medium low major minor important priority order
""")
_NEGATIONS = _kind("not dont never doesnt didnt isnt arent wasnt wont cant cannot shouldnt wouldnt nothing")
_HALTS = _kind("stop hold leave skip cancel abort scrap forget pause ignore drop reject rejected decline denied pass")
_OBJECTIONS = _kind("wrong incorrect disagree still again later yet worse same unsure doubt think hardly alone")

# Wishes.
_MENDS = _kind("fix address resolve solve repair handle tackle correct debug deal")
_OPEN_VERBS = _kind("""
    improve enhance optimize optimise polish refine refactor rework revamp redesign redo rewrite restructure reorganize
    reorganise organize organise overhaul modernize modernise streamline simplify tidy clean cleanup declutter harden
    strengthen stabilize stabilise beautify prettify tweak tune boost elevate upgrade finish finalize finalise refresh
    rethink reimagine revise transform productionize futureproof perfect impress surprise maximize maximise
""")
_PRAISE = _kind("""
    good better best great nice nicer nicely pretty prettier beautiful beautifully elegant clean cleaner cleanly neat
    neater tidier modern fresh sleek slick polished professional premium fancy fancier stylish attractive appealing
    awesome amazing cool cooler stunning gorgeous impressive delightful engaging fun exciting interesting perfect pop
    shine intuitive friendly friendlier usable useful helpful easy easier simple simpler clear clearer readable
    maintainable idiomatic pythonic consistent fast faster quick quicker snappy snappier smooth smoother smoothly
    seamless efficient efficiently performant optimal lean leaner scalable robust solid reliable stable resilient
    bulletproof secure safe safer smart smarter powerful flexible ready proper properly correctly right decent
    sensible appropriate appropriately gracefully expected quality grade class standard standards practices
    improvement improvements enhancements love magic feel feels vibe sense
""")
_COMPLAINTS = _kind("""
    bad ugly mess messy clunky janky hacky awful terrible horrible gross meh boring bland dull dated outdated amateur
    sloppy confusing awkward weird cluttered bloated complicated complexity spaghetti slow sluggish laggy buggy
    fragile brittle rough poor suck sucks crap crappy garbage trash lame debt smells
""")
_PROBLEMS = _kind("bug bugs issue issues problem problems error errors broken missing wrong flaws mistakes gaps")
_ANYTHING = _kind("something anything everything whatever stuff things thing features functionality")

# What makes a sentence concrete, besides the marks of code: a condition, a behaviour, or a list that a tool keeps.
_CONDITIONS = _kind("when whenever if unless after before because instead than without using via per into")
_BEHAVIOURS = _kind("""
    crash hang freeze throw raise return print show display log send allow accept retry redirect overlap overflow leak
    fail exit timeout appear disappear render include duplicate block
""")
_CHECKABLE = _kind("""
    lint linter linting typo typos conflict conflicts comment comments feedback warning warnings ci pr failing failure
    failures compile compilation typecheck todo todos above below following screenshot image attached branch commit
""")
_MARKS = r"""[\d`"“=<>{}\[\]@#$\\|]|\w[_/(]|\w\.\w|(?:^|\s)(?:--?|[./'‘])\w|[a-z][A-Z]"""

_ASKS_TO_BE_TOLD = _kind("what whats why how hows where wheres which who explain describe tell summarize thoughts")
_AUXILIARIES = _kind("is are was were does did has isnt arent")
_WANTS = _kind("should must need needs want wants could like wish meant instead rather prefer")
_GRAMMAR = _kind("""
    a an the i im id ive ill me my we were wed our you youre youd your it its that thats this these those they theyre
    them their there theres here is are was be been being am has have had does did can could would will should must may
    might of to in on at for with by from as about over across through around out up off down and or but so if too very
    really quite much more less most bit little lot kind kinda sort some any all every each whole overall general other
    enough even only just already until own such than
""")
_EVERYDAY = _kind("""
    make makes get give have put work working works look looks looking seems see find know think mean asked said say
    done doing help ensure change code codebase app application project repo site website mind moment sec minute time
    ever today possible necessary needed course problem worries job luck
""")
_PLAIN = frozenset().union(
    *(_YES, _OK, _NO, _LEADS, _GO_ON, _TAKES_UP, _POINTERS, _CHOICES, _OF_PROPOSALS, _NEGATIONS, _HALTS, _OBJECTIONS),
    *(_MENDS, _OPEN_VERBS, _PRAISE, _COMPLAINTS, _PROBLEMS, _ANYTHING, _ASKS_TO_BE_TOLD, _WANTS, _GRAMMAR, _EVERYDAY),
)

_TESTS = _kind("test tests testsuite suite specs ci pipeline checks pytest jest vitest rspec mocha phpunit tox ctest")
_PASSING = _kind("pass passes passing passed green succeed succeeds")
_FAILING = _kind("failing failed fail fails failure failures broken red")
_ABOUT_TESTS = _kind("""
    make get fix repair turn sure ensure the all every of our my to is are be should must that which them it they so
    again back go until existing current currently remaining whole full entire project projects unit i we you need want
    run npm yarn pnpm bun cargo mvn gradle dotnet mix python m uv q v please and now in on
""")

_LONGEST_REPLY = 400  # characters. A longer prompt has something to say
_MOST_NAMES_IN_A_WISH = 3  # enough to say where: "the user settings page"


class _Clause(NamedTuple):
    opening: frozenset[str]  # such as "yes", "no" and "please"
    words: list[str]  # those after the opening
    has_marks: bool

    @property
    def first(self) -> str:
        return self.words[0] if self.words else ""

    @property
    def names(self) -> list[str]:
        return [word for word in self.words if word not in _PLAIN and not _is_choice(word)]

    def has(self, kind: frozenset[str]) -> bool:
        return not kind.isdisjoint(self.words)


def meaning_of(prompt: str, said: str) -> Meaning:
    """`said` is the agent's last message, or "" if that is unknown."""
    prompt = prompt.strip()
    if len(prompt) > _LONGEST_REPLY or prompt.startswith("/"):
        return Meaning.REQUEST
    clauses = _clauses(prompt)
    if _asks_for_passing_tests(clauses):
        return Meaning.FAILING_TESTS
    if any(map(_refuses, clauses)):
        return _meaning_of_refusal(clauses, said)
    if "?" not in prompt and _agrees(clauses, said):
        return Meaning.AGREEMENT
    if _is_wish(clauses):
        return Meaning.WISH
    telling = [clause for clause in clauses if clause.names or _is_order(clause) and not _takes_up(clause)]
    if not telling:
        return Meaning.CONTINUATION
    if _only_asks(telling):
        return Meaning.QUESTION
    return Meaning.REQUEST


def means_failing_tests(statement: str) -> bool:
    """Whether the X of "done = X" says that all the tests pass, and no more."""
    words = set(_words(statement))
    return bool(words & _TESTS and words & _PASSING) and words <= _TESTS | _PASSING | _FAILING | _ABOUT_TESTS


def _words(text: str) -> list[str]:
    return re.findall(r"\w+|[👍👌✅👎❌]", text.casefold().replace("'", "").replace("’", ""))


def _clauses(prompt: str) -> list[_Clause]:
    clauses = []
    for text in re.split(r"[.!?,;:](?:\s|$)|[\n—。，、！？]|\s-\s|\sbut\s", prompt):
        spaced = f" {' '.join(_words(text))} "
        for phrase, sense in _IDIOMS.items():
            spaced = spaced.replace(f" {phrase} ", f" {sense} ")
        words = spaced.split()
        start = next((at for at, word in enumerate(words) if word not in _OPENINGS), len(words))
        if words:
            clauses.append(_Clause(frozenset(words[:start]), words[start:], bool(re.search(_MARKS, text))))
    return clauses


_OPENINGS = _YES | _OK | _NO | _LEADS
_IDIOMS = {
    **dict.fromkeys(("can you", "can u", "could you", "would you", "will you", "can we", "could we"), "please"),
    **dict.fromkeys(("how about", "what about", "why dont you", "why dont we", "thank you"), "please"),
    **dict.fromkeys(("no problem", "no worries", "no objections", "why not", "of course"), "ok"),
    **dict.fromkeys(("do not", "no need", "no more", "no changes", "rather not", "yeah right"), "dont"),
}


def _is_choice(word: str) -> bool:
    return word in _CHOICES or (word.isdigit() and len(word) <= 2)


def _is_order(clause: _Clause) -> bool:
    """It starts with a verb, as far as one can tell."""
    verbs = _MENDS | _OPEN_VERBS | _TAKES_UP | {"get", "give", "have", "put", "work", "help", "ensure", "change"}
    return clause.first in verbs or (bool(clause.words) and clause.first not in _PLAIN)


def _is_question(clause: _Clause) -> bool:
    is_inverted = clause.first in ("do", "should", "can", "will", "would", "have") and clause.words[1:2] in (
        ["i"], ["we"], ["you"]
    )  # fmt: skip
    return clause.first in _ASKS_TO_BE_TOLD or clause.first in _AUXILIARIES or is_inverted


def _only_asks(clauses: list[_Clause]) -> bool:
    return all(map(_is_question, clauses))


def _describes_behaviour(clause: _Clause) -> bool:
    stems = {word.removesuffix(ending) for word in clause.words for ending in ("s", "es", "ed", "ing")}
    return not stems.isdisjoint(_BEHAVIOURS)


def _is_concrete(clause: _Clause) -> bool:
    is_foreign = any(not word.isascii() for word in clause.names)
    has_condition = clause.has(_CONDITIONS) and len(clause.names) > 2
    return clause.has_marks or is_foreign or has_condition or clause.has(_CHECKABLE) or _describes_behaviour(clause)


def _asks_for_passing_tests(clauses: list[_Clause]) -> bool:
    words = {word for clause in clauses for word in clause.words}
    if (
        not words & _TESTS
        or not words <= _TESTS | _PASSING | _FAILING | _ABOUT_TESTS
        or any(map(_is_question, clauses))
    ):
        return False
    if "test" in words and not words & {"suite", "failures", "every", "all", "npm", "cargo", "go", "yarn", "pnpm"}:
        return False  # "the failing test" is one of them
    if words & {"fix", "repair"}:
        return bool(words & (_PASSING | _FAILING | {"tests", "ci"}))
    return bool(words & _PASSING and words & {"make", "get", "turn", "ensure", "should", "must", "need", "want"})


def _forbids(clause: _Clause) -> bool:
    """Such as "don't rewrite the parser". But "don't log passwords" and "skip empty lines" are requests."""
    if _describes_behaviour(clause) or _is_question(clause):
        return False
    verb = next((word for word in clause.words if word not in _GRAMMAR), "")
    is_own_verb = clause.first in ("dont", "not", "never") or clause.words[:1] in (
        ["i"],
        ["id"],
        ["im"],
        ["we"],
        ["were"],
    )
    if verb in _NEGATIONS and is_own_verb:
        return True
    return clause.first in ("leave", "hold", "forget", "scrap") or (clause.first in _HALTS and len(clause.names) < 2)


def _refuses(clause: _Clause) -> bool:
    if clause.opening & _NO or _forbids(clause):
        return True
    if clause.names or _is_question(clause):
        return False
    is_verdict = clause.has(_COMPLAINTS) and clause.has(_OF_PROPOSALS)
    return is_verdict or (clause.has(_NEGATIONS | _OBJECTIONS) and not clause.has(_ANYTHING))


def _meaning_of_refusal(clauses: list[_Clause], said: str) -> Meaning:
    """Only what it goes on to ask for counts."""
    rest = [clause for clause in clauses if clause.words and not _forbids(clause)]
    if _is_wish(rest) and any(_is_order(clause) and not _takes_up(clause) for clause in rest):
        return Meaning.WISH
    says_no = any(clause.opening & _NO for clause in clauses)
    for clause in rest:
        asks = _is_order(clause) or clause.has(_WANTS) or _describes_behaviour(clause) or not says_no
        if clause.names and asks and not _is_question(clause):
            return Meaning.REQUEST
        if _chooses(clause) and _is_order(clause) and not _refuses(clause._replace(opening=frozenset())):
            return Meaning.REQUEST if _holds_something(said) else Meaning.CONTINUATION
    return Meaning.CONTINUATION


def _chooses(clause: _Clause) -> bool:
    return not clause.names and (any(map(_is_choice, clause.words)) or clause.words == ["a"])


def _takes_up(clause: _Clause) -> bool:
    """Such as "go ahead", "do that" or "the second one": it points at the agent's message, and adds nothing."""
    if clause.names or _is_question(clause):
        return False
    if _chooses(clause):
        return True
    if clause.has(_OPEN_VERBS) or (_is_order(clause) and clause.has(_PRAISE | _COMPLAINTS | {"work", "more", "less"})):
        return False
    if clause.has(_GO_ON | _OK | _YES):
        return True
    return clause.has(_POINTERS | _OF_PROPOSALS) and (clause.has(_TAKES_UP | _MENDS) or clause.first in _POINTERS)


def _agrees(clauses: list[_Clause], said: str) -> bool:
    if not clauses or not _holds_something(said):
        return False
    if clauses[0].opening & _YES:
        return not any(map(_is_question, clauses))
    worded = [clause for clause in clauses if clause.words]
    if not worded:
        return any(clause.opening & (_OK | _YES) for clause in clauses)
    if any(clause.has(_MENDS) for clause in worded) and not any(clause.names for clause in worded):
        if not any(clause.has(_PRAISE | _OPEN_VERBS) for clause in worded):
            return _lists_findings(said) or any(map(_chooses, worded))
    return _takes_up(worded[0]) and (all(map(_takes_up, worded)) or not _is_wish(worded))


def _holds_something(said: str) -> bool:
    """Whether the agent proposed, listed or reported something. Asking what the user wants is none of these."""
    sentences = said.replace("? ", "?\n").replace(". ", ".\n").splitlines()
    asks_openly = [each for each in sentences if each.endswith("?") and _ASKS_TO_BE_TOLD.intersection(_words(each))]
    words = _words(" ".join(each for each in sentences if each not in asks_openly))
    letters = sum(len(word) for word in words if word not in _PLAIN)
    return letters >= (5 if _offers(words) else 20)


def _offers(words: list[str]) -> bool:
    spaced = f" {' '.join(words)} "
    return any(offer in spaced for offer in (" shall i ", " should i ", " me to ", " i can ", " ill ", " i could "))


def _lists_findings(said: str) -> bool:
    words = _words(said)
    return _offers(words) or not (_PROBLEMS | _FAILING | _MENDS | {"findings", "found", "cause"}).isdisjoint(words)


def _is_wish(clauses: list[_Clause]) -> bool:
    if any(map(_is_concrete, clauses)):
        return False
    names = [name for clause in clauses for name in clause.names]
    return len(names) <= _MOST_NAMES_IN_A_WISH and any(map(_is_open_ended, clauses))


def _is_open_ended(clause: _Clause) -> bool:
    if clause.has(_OPEN_VERBS - {"perfect"}) or clause.has(_MENDS - {"correct"}):
        return True
    if _is_question(clause):
        return "make" in clause.words and clause.has(_PRAISE)
    if clause.has(_COMPLAINTS):
        return True
    if not (_is_order(clause) or clause.has(_WANTS) or clause.names) or _takes_up(clause):
        return False
    return clause.has(_PRAISE | _ANYTHING | {"more", "less", "work", "works", "working", "up"}) or not clause.names
