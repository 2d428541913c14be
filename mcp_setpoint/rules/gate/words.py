"""What a prompt means for the gate, judged by the kinds of words in it.

A prompt is a request unless it is plainly something else. So the lists below hold the words that say little, and any
other word, in any language, is taken for a name: it says what the writer means. Nothing here knows of setpoints.
"""

import re
from enum import StrEnum


class Meaning(StrEnum):
    REQUEST = "request"  # says what to do or what is wrong
    FAILING_TESTS = "failing_tests"  # "make the tests pass"
    QUESTION = "question"  # "why does /login return 500?"
    WISH = "wish"  # "make it nicer"
    AGREEMENT = "agreement"  # "yes" or "do 1 and 3", after a message that holds something concrete
    CONTINUATION = "continuation"  # "no", "still broken", "thanks": the earlier setpoint goes on


def _kind(words: str) -> frozenset[str]:
    return frozenset(words.split())


# How a clause opens. An "ok" before other words may only mean "I heard you".
_YES = _kind("""
    yes yess yeah yea yeh yep yup ya yah y aye sure absolutely definitely certainly exactly indeed agree agreed approved
    approve confirmed confirm lgtm sgtm 👍 👌 ✅ si sí sì claro dale adelante sim oui ouais daccord ja tak ano evet да
    давай ага так כן نعم हाँ 是 是的 对 可以 同意 はい うん お願いします 네 예 응
""")
_OK = _kind("ok okay k kk alright fine good great perfect cool nice awesome excellent vale ок хорошо 好 好的 行 继续")
_NO = _kind("""
    no n nope nah naw negative nevermind 👎 ❌ non nein nee nej nei nie não nao ne nem hayır нет ні не לא لا नहीं
    不 不要 不行 不用 不是 不对 不好 不可以 いいえ いや だめ ダメ 違う 아니 아니요 아니오 không tidak
""")
_COURTESY = _kind("""
    please pls plz kindly thanks thx ty cheers sorry hi hey hello yo oh ah eh hm hmm um umm uh ugh well wow lol actually
    honestly and but also so now then just lets maybe gracias por favor merci danke bitte grazie obrigado спасибо 谢谢
    aber mais pero но
""")
_OPENINGS = _YES | _OK | _NO | _COURTESY

# Taking up a proposal.
_GOES_ON = _kind("go ahead proceed continue carry resume next start begin ship sounds works")
_ADOPTS = _kind("do implement apply try use take pick choose prefer like love follow execute build run add make")
_MENDS = _kind("fix address resolve solve repair handle tackle debug deal")
_CHOICES = _kind("option options first second third fourth last former latter both b c d e")
_POINTERS = _kind("it that thats this them these those")
_PROPOSALS = _POINTERS | _kind("""
    all your rest remaining plan approach way idea step steps phase item items point points one ones two three four
    suggestion suggestions suggested recommendation recommendations recommended proposal proposed change changes fixes
    finding findings critical high medium low major minor important simpler
""")
_LINKS = _kind("a the of to with on for by as and then now too please i id me you we what is looks would be can should")
_TAKING_UP = _YES | _OK | _GOES_ON | _ADOPTS | _CHOICES | _PROPOSALS | _LINKS

# Turning it down.
_NEGATIONS = _kind("""
    not dont never doesnt didnt isnt arent wasnt wont cant cannot shouldnt wouldnt nicht pas niet neither
""")
_HALTS = _kind("stop wait hold leave skip cancel abort scrap forget pause ignore drop reject decline pass keep scratch")
_OBJECTIONS = _kind("""
    wrong incorrect disagree still again later yet worse same unsure doubt nothing none alone back today tomorrow myself
    rejected denied declined veto
""")
_SPEAKERS = _kind("i id im ill ive we were wed you youre")
_SUBJECTS = _SPEAKERS | _kind("it its that thats this too still")

# Wishing.
_OPEN_VERBS = _kind("""
    improve enhance optimize optimise polish refine refactor rework revamp redesign redo rewrite restructure reorganize
    reorganise organize organise overhaul modernize modernise streamline simplify tidy clean cleanup declutter harden
    strengthen stabilize stabilise beautify prettify tweak tune boost elevate finish finalize finalise rethink reimagine
    revise upgrade productionize impress surprise untangle facelift makeover improving refactoring sharpen tighten
    iterate freshen refresh revisit
""")
_LIGHT_VERBS = _kind("make get give have do take bring turn put work help ensure change update build write touch level")
_PRAISE = _kind("""
    good better best great nice nicer nicely pretty prettier beautiful beautifully elegant cleaner cleanly neat neater
    tidier modern fresh sleek slick polished professional premium fancy fancier stylish attractive appealing awesome
    amazing cool cooler stunning gorgeous impressive delightful engaging fun exciting interesting perfect perfectly pop
    shine intuitive friendly friendlier usable useful helpful easy easier simple simpler clearer readable maintainable
    idiomatic pythonic consistent fast faster quicker snappy snappier smooth smoother smoothly seamless efficient
    efficiently performant optimal lean leaner scalable robust solid reliable stable resilient bulletproof secure safe
    safer smart smarter powerful flexible ready proper properly correctly right well decent sensible appropriate
    appropriately gracefully expected quality grade class level practices improved optimized optimised improvement
    improvements enhancements performance love attention magic feel feels vibe proof standards reusable modular
    extensible testable accessible organized organised cohesive compelling trustworthy refined streamlined effortless
    flawless lovely classy
""")
_COMPLAINTS = _kind("""
    bad ugly mess messy clunky janky hacky awful terrible horrible gross meh boring bland dull dated outdated amateur
    sloppy confusing awkward weird cluttered bloated complicated complexity spaghetti slow sluggish laggy buggy fragile
    brittle rough poor suck sucks crap crappy garbage trash lame debt smells clutter cruft hard painful annoying
    embarrassing lacking unreadable unprofessional duplication useless unusable horrendous hideous atrocious mediocre
    subpar disaster nightmare convoluted tangled chaotic disorganized inconsistent inefficient unreliable unstable
    unintuitive wonky glitchy cheap generic rubbish
""")
_PROBLEMS = _kind("bug bugs issue issues problem problems error errors broken missing flaws mistakes gaps")
_ANYTHING = _kind("something anything everything whatever stuff things features work works working more less")
_VAGUE = _OPEN_VERBS | _PRAISE | _COMPLAINTS | _ANYTHING
_WANTS = _kind("should must need needs want wants could like love wish meant instead rather prefer")
_WHOLES = _kind("code codebase app application project repo site website ui ux interface design product thing")
_PLACES = _kind("""
    page screen layout styling module layer area flow backend frontend user experience feature system section copy
    typography visuals architecture structure theme side logic security handling
""")
_MEAN_WHAT_THEY_SAY = _kind("""
    set look back pull push spin write wire hook split check comment print figure find try add remove delete rename move
    revert run start deploy review test open create use
""")

# What makes a clause concrete: the marks of code, a condition, a behaviour, or something that can be looked up.
_MARKS = r"""\d(?!\d?\d?x)|[`"“=<>{}\[\]@#$\\|]|\w[_/(]|/\w|\w\.\w|(?:^|\s)(?:--?|[.'‘])\w|[a-z][A-Z]"""
_CONDITIONS = _kind("when whenever if unless after before because instead than without using via per into")
_BEHAVIOURS = _kind("""
    crash hang freeze throw raise return print show display log send allow accept retry redirect overlap overflow leak
    fail exit timeout appear disappear render include
""")
_ON_RECORD = _kind("""
    lint linter linting typo typos conflict conflicts comment comments feedback warning warnings ci pr failure failures
    compile compilation typecheck todo todos above below following screenshot attached branch commit test crash leak
    timeout failing
""")

_ASKS_OPENLY = _kind("what whats why how hows where wheres which who explain describe tell summarize")
_GRAMMAR = _kind("""
    an my our youd they theyre their there theres here are was been being am has had does did will may might in at from
    about over across through around out up off down or if very really quite much most bit little lot kind kinda some
    any every each whole overall general other enough even only already until own such than
""")
_EVERYDAY = _kind("""
    makes look looking seems see find know think thoughts mean asked said say done doing mind moment sec minute time
    possible necessary needed let us job worth correct edit
""")
_PLAIN = frozenset().union(
    *(_OPENINGS, _TAKING_UP, _MENDS, _NEGATIONS, _HALTS, _OBJECTIONS, _SUBJECTS, _LIGHT_VERBS, _VAGUE, _PROBLEMS),
    *(_WANTS, _WHOLES, _ASKS_OPENLY, _GRAMMAR, _EVERYDAY),
)
_IDIOMS = {
    "please": "can you, can u, could you, would you, will you, can we, could we, how about, why dont you, why dont we",
    "thanks": "thank you, nice work, good work, great work, well done",
    "too": "as well",
    "ok": "no problem, no worries, no objections, why not, of course, makes sense, fine by me, fine with me",
    "continue": "keep going",
    "dont": "do not, no need, no reason, no point, no more, no changes, rather not",
    "no": "yeah right, im good, were good, as is, as it is, hard pass, sounds bad",
    "wait": "hang on, let me",
}

_TESTS = _kind("test tests testsuite suite specs ci pytest jest vitest rspec mocha phpunit tox ctest")
_RUNNERS = _kind("npm yarn pnpm bun cargo go mvn gradle dotnet mix python uv make")
_PASSING = _kind("pass passes passing green succeed succeeds")
_FAILING = _kind("failing failed fail fails failure failures broken red")
_ABOUT_TESTS = (_TESTS | _RUNNERS | _PASSING | _FAILING) | _kind("""
    get fix repair turn sure ensure the all every of our my to is are be should must that which them it they so again
    back until existing current currently remaining whole full entire project projects i we you need want run runs m q v
    please and now in
""")

_LONGEST_REPLY = 400  # characters. A longer prompt has something to say
_NAMES_FOR_WHERE = 2  # a wish may say where, as in "the order history"
_NAMES_IN_AN_ASIDE = 3  # a refusal may say why, as in "no, the old parser is fine"
_LETTERS_IN_A_REPORT = 20  # counted in its names. Some scripts put no spaces between words
_LETTERS_IN_AN_OFFER = 5  # "Shall I add retries?"


class _Clause:
    """The clause "ok please fix the cache" has the opening "ok please", then three words, and the one name "cache"."""

    def __init__(self, text: str) -> None:
        words = _without_idioms(_words(re.sub(r"([a-z])\1\1+\b", r"\1", text)))  # noooo
        start = next((at for at, word in enumerate(words) if word not in _OPENINGS), len(words))
        self.text = text
        self.opening = frozenset(words[:start])
        self.words = words[start:]
        self.first, self.second = [*self.words, "", ""][:2]
        self.names = [word for word in self.words if word not in _PLAIN and not _is_choice(word)]

    def has(self, kind: frozenset[str]) -> bool:
        return not kind.isdisjoint(self.words)


def meaning_of(prompt: str, said: str) -> Meaning:
    """`said` is the agent's last message, or "" if that is unknown."""
    prompt = prompt.strip()
    if len(prompt) > _LONGEST_REPLY or prompt.startswith("/"):
        return Meaning.REQUEST
    clauses = [_Clause(text) for text in re.split(r"(?<=[.!?,;:])\s|(?<=[\n—。，、！？])|\s-\s|\s(?=but\s)", prompt)]
    worded = [clause for clause in clauses if clause.words]
    if _asks_for_passing_tests(worded):
        return Meaning.FAILING_TESTS
    if any(_refuses(clause) and not _only_restricts(clause, clauses[0]) for clause in clauses):
        return _meaning_after_refusal(worded, said)
    if _agrees(clauses, said) and _holds_something(said):
        return Meaning.AGREEMENT
    if _is_wish(worded) or (worded and not said and _is_about_nothing(worded)):
        return Meaning.WISH
    telling = [clause for clause in worded if _tells_something(clause, said)]
    if not telling:
        return Meaning.CONTINUATION
    return Meaning.QUESTION if all(map(_is_question, telling)) else Meaning.REQUEST


def means_failing_tests(statement: str) -> bool:
    """Whether the X of "done = X" says that all the tests pass, and no more."""
    words = set(_words(statement))
    return _is_about_all_tests(words) and bool(words & _PASSING)


# Words and clauses


def _words(text: str) -> list[str]:
    return re.findall(r"\w+(?:[./]\w+)*|[👍👌✅👎❌]", text.casefold().replace("'", "").replace("’", ""))


def _without_idioms(words: list[str]) -> list[str]:
    spaced = f" {' '.join(words)} "
    for sense, idioms in _IDIOMS.items():
        for idiom in idioms.split(", "):
            spaced = spaced.replace(f" {idiom} ", f" {sense} ")
    return spaced.split()


def _is_choice(word: str) -> bool:
    return word in _CHOICES or (word.isdigit() and len(word) <= 2)


def _is_order(clause: _Clause) -> bool:
    """Whether it starts with a verb. An unknown word is taken for one, unless it is the subject of "is"."""
    if clause.first in _PLAIN:
        return any(clause.first in verbs for verbs in (_ADOPTS, _MENDS, _OPEN_VERBS, _LIGHT_VERBS, _HALTS))
    is_subject = clause.first.endswith("ing") or clause.second in ("is", "are", "was", "sounds", "seems", "looks")
    return bool(clause.words) and not is_subject


def _is_question(clause: _Clause) -> bool:
    """Whether it only asks to be told. "Can you add a flag?" does not."""
    if clause.first in _ASKS_OPENLY or clause.first in ("is", "are", "does", "did"):
        return True
    if clause.first in ("do", "should", "have") and clause.second in ("i", "we", "you"):
        return True
    if not clause.text.endswith("?") or "please" in clause.opening:
        return False
    return clause.first == "do" or not _is_order(clause)


def _describes_behaviour(clause: _Clause) -> bool:
    verbs = [word for before, word in zip(["", *clause.words], clause.words, strict=False) if before != "the"]
    stems = {verb.removesuffix(ending) for verb in verbs for ending in ("s", "es", "ed", "ing")}
    return not stems.isdisjoint(_BEHAVIOURS)


def _is_concrete(clause: _Clause) -> bool:
    if re.search(_MARKS, clause.text) or not "".join(clause.names).isascii():
        return True
    has_condition = clause.has(_CONDITIONS) and len(clause.names) > _NAMES_FOR_WHERE
    return has_condition or clause.has(_ON_RECORD) or _describes_behaviour(clause)


def _is_remark(clause: _Clause, said: str) -> bool:
    """Such as "that's overkill" or "I hate it". But "it's Postgres" may be the answer to a question."""
    if clause.first not in _SUBJECTS or len(clause.names) > 1 or _is_concrete(clause):
        return False
    return not clause.has(_WANTS) and not any(map(_asks_openly, _sentences(said)))


def _tells_something(clause: _Clause, said: str) -> bool:
    if clause.names:
        return not _is_remark(clause, said)
    return _is_order(clause) and _is_concrete(clause) and not _takes_up(clause)  # "change 5 to 10"


# Failing tests


def _is_about_all_tests(words: set[str]) -> bool:
    is_one_test = words & _TESTS == {"test"} and not words & (_RUNNERS - {"make"} | {"every", "all", "failures"})
    is_make_target = words - _PASSING == {"make", "test"}
    return bool(words & _TESTS) and words <= _ABOUT_TESTS and (is_make_target or not is_one_test)


def _asks_for_passing_tests(clauses: list[_Clause]) -> bool:
    words = {word for clause in clauses for word in clause.words}
    if not _is_about_all_tests(words) or any(map(_is_question, clauses)):
        return False
    asks = words & {"make", "get", "turn", "ensure", "should", "must", "need", "want"}
    return bool(words & _MENDS or (asks and words & _PASSING))


# Refusals


def _forbids(clause: _Clause) -> bool:
    """Such as "don't rewrite the parser". But "don't log passwords" and "skip empty lines" are about the code."""
    if _describes_behaviour(clause) or _is_question(clause) or not {"see", "have"}.isdisjoint(clause.words):
        return False
    verb = next((word for word in clause.words if word not in _SPEAKERS | {"really", "would", "should", "am"}), "")
    if verb in ("leave", "hold", "forget", "scrap") or verb in _NEGATIONS:
        return True
    return verb in _HALTS and (len(clause.names) < 2 or (verb == "stop" and clause.second.endswith("ing")))


def _refuses(clause: _Clause) -> bool:
    if clause.opening & _NO or _NO.intersection(clause.words[-1:]) or _forbids(clause):
        return True
    if _is_question(clause):
        return False
    if clause.names:  # "wrong file", "it's still failing"
        return len(clause.names) == 1 and (clause.first == "wrong" or "still" in clause.words[:2])
    if clause.has(_COMPLAINTS):
        return not {"plan", "idea", "approach", "proposal", "suggestion"}.isdisjoint(clause.words)
    return clause.has(_NO | _NEGATIONS | _OBJECTIONS) and not (_is_order(clause) and clause.has(_VAGUE))


def _only_restricts(clause: _Clause, first: _Clause) -> bool:
    """Such as the end of "yes, but don't touch the parser", or of "do 1 and 3, skip 2"."""
    if clause is first or clause.opening & _NO or clause.has(_NO | _OBJECTIONS - {"alone"} | {"now", "until", "wait"}):
        return False
    names_a_part = clause.names or any(map(_is_choice, clause.words))
    gives_the_word = (_is_order(first) and not first.names) or first.first in _GOES_ON
    says_yes_but = first.opening & _YES and "but" in clause.opening
    return bool(names_a_part and (gives_the_word or says_yes_but))


def _meaning_after_refusal(clauses: list[_Clause], said: str) -> Meaning:
    """Only what the other clauses ask for counts, and never as a yes."""
    rest = [clause for clause in clauses if not _forbids(clause) and not _is_question(clause)]
    if _is_wish(rest) and any(_is_order(clause) and clause.has(_VAGUE) for clause in rest):
        return Meaning.WISH
    for clause in rest:
        has_object = any(name != clause.first for name in clause.names)
        asks = _is_order(clause) or clause.has(_WANTS)
        reports = len(clause.names) > (1 if _describes_behaviour(clause) else _NAMES_IN_AN_ASIDE)
        if has_object and not clause.has(_NO) and (asks or reports):
            return Meaning.REQUEST
        if _takes_up(clause) and any(map(_is_choice, clause.words)) and _holds_something(said):
            return Meaning.REQUEST  # "no, do the second"
    return Meaning.CONTINUATION


# Agreements


def _takes_up(clause: _Clause) -> bool:
    """Such as "go ahead", "do that" or "the second one": it points at the agent's message, and adds nothing."""
    if _is_question(clause) or not all(word in _TAKING_UP or _is_choice(word) for word in clause.words):
        return False
    if clause.first == "change" or (clause.first == "make" and clause.has(_PRAISE)):
        return False
    return clause.words == ["a"] or not _LINKS.issuperset(clause.words)


def _mends_findings(clause: _Clause, said: str) -> bool:
    """Such as "fix these issues", or "fix the cache" where the agent has just found fault with the cache."""
    if not clause.has(_MENDS) or _is_question(clause) or clause.has(_OPEN_VERBS | _PRAISE - {"proper"}):
        return False
    told = _words(said)
    finds_fault = not (_PROBLEMS | _FAILING | _MENDS | {"findings", "found", "cause"}).isdisjoint(told)
    points_at_it = any(map(_is_choice, clause.words)) or clause.has(_POINTERS)
    return set(clause.names) <= set(told) and (finds_fault or (points_at_it and _offers(said)))


def _agrees(clauses: list[_Clause], said: str) -> bool:
    worded = [clause for clause in clauses if clause.words]
    if not worded:
        words = {word for clause in clauses if "?" not in clause.text for word in clause.opening}
        return bool(words & _YES or (words & _OK and "thanks" not in words))
    if clauses[0].opening & _YES:
        return not any(_is_question(clause) or (clause.names and _is_remark(clause, said)) for clause in worded)
    first, *rest = worded
    if _mends_findings(first, said):
        return True
    if first.first.isdigit() and any(clause.names for clause in rest):
        return False  # the user's own numbered list
    return _takes_up(first) and not _is_wish(rest) and not any(map(_is_question, rest))


# The agent's last message


def _sentences(said: str) -> list[str]:
    return said.replace("? ", "?\n").replace(". ", ".\n").splitlines()


def _asks_openly(sentence: str) -> bool:
    return "?" in sentence and not _ASKS_OPENLY.isdisjoint(_words(sentence))


def _holds_something(said: str) -> bool:
    """Whether the agent proposed, listed or reported something. Asking what the user wants is none of these."""
    letters_in_names = 0
    for sentence in _sentences(said):
        if not _asks_openly(sentence):
            letters_in_names += sum(len(word) for word in _words(sentence) if word not in _PLAIN)
        if letters_in_names >= _LETTERS_IN_A_REPORT:
            return True
    return letters_in_names >= _LETTERS_IN_AN_OFFER and _offers(said)


def _offers(said: str) -> bool:
    """Whether it lists things, or offers to do one."""
    lines = "\n" + said.casefold().replace("’", "'")
    return any(sign in lines for sign in ("\n- ", "\n* ", "\n1", "shall i", "should i", "me to", "i can ", "i'll"))


# Wishes


def _is_wish(clauses: list[_Clause]) -> bool:
    if not any(map(_is_open_ended, clauses)) or any(map(_is_concrete, clauses)):
        return False
    names = sum(name not in _PLACES and name != clause.first for clause in clauses for name in clause.names)
    vague_words = sum(word in _VAGUE for clause in clauses for word in clause.words)
    return names <= _NAMES_FOR_WHERE + vague_words


def _is_about_nothing(clauses: list[_Clause]) -> bool:
    """Such as "make it sparkle" as the first prompt. Later, "make it optional" points at something."""
    return all(
        clause.first == "make" and clause.second in _POINTERS and len(clause.names) == 1 and not _is_concrete(clause)
        for clause in clauses
    )


def _is_open_ended(clause: _Clause) -> bool:
    if _is_question(clause):  # "how could we improve it?"
        invites = clause.has(_OPEN_VERBS) or ("make" in clause.words and clause.has(_PRAISE))
        suggests = clause.first in ("can", "could") and clause.has(_PRAISE)
        return suggests or (invites and clause.has(_SPEAKERS | {"please"}))
    if _takes_up(clause):
        return False
    if clause.has(_OPEN_VERBS | _MENDS | _COMPLAINTS):
        return True
    if not _is_order(clause):
        finds_it_off = not {"looks", "feels", "seems"}.isdisjoint(clause.words) and not clause.has(_PRAISE | _OK)
        orders_more = clause.first in _PRAISE and bool(clause.names)  # "better messages, please"
        return finds_it_off or orders_more or (clause.has(_WANTS) and clause.has(_VAGUE))
    if clause.first in _LIGHT_VERBS:
        return clause.has(_VAGUE) or not clause.names or _is_figurative(clause)
    says_little = len(set(clause.names) - _PLACES) <= _NAMES_FOR_WHERE
    return (says_little and clause.has(_VAGUE)) or _is_figurative(clause)


def _is_figurative(clause: _Clause) -> bool:
    """Such as "take a stab at the search", "spruce it up", or any unknown verb with only an area for its object."""
    if clause.first in _MEAN_WHAT_THEY_SAY:
        return False
    if clause.first in ("have", "take") and clause.second in ("a", "another", "care"):
        return True
    if clause.first in ("make", "get", "bring") and clause.has(_WHOLES | {"look", "out"}):
        return True
    details = set(clause.names) - _PLACES - {clause.first}
    return not {"up", "out"}.isdisjoint(clause.words[1:3]) or (clause.has(_PLACES | _WHOLES) and len(details) <= 1)
