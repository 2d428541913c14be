"""Whether the user's reply is a yes. A no that is taken for a yes opens the gate; the reverse costs one question.

So this recognises agreement, and never tries to recognise the many ways of refusing. A reply is a yes when it is made
of known phrases, one of which agrees. After a firm yes, a request for something more may follow.
"""

import re
import unicodedata
from typing import Literal

# "ok" is a yes by itself, but before other words it may only mean "I heard you".
Sense = Literal["yes", "ok", "padding", "no"]

_YES = """
    yes, yess, yeah, yea, yeh, yep, yup, ya, yah, y, aye, sure, sure thing, of course, absolutely, definitely,
    certainly, exactly, precisely, indeed, affirmative, agree, agreed, approved, i approve, accepted, confirmed,
    that's correct, that is correct, lgtm, sgtm, wfm, +1, go ahead, go for it, good to go, proceed, please do,
    make it so, implement plan, works for me, that works, this works, that'll do, spot on, that's right, that is right,
    looks right, sounds right, seems right, looks good, look good, sounds good, sounds great, looks great,
    sounds like a plan, i like it, love it, 👍, 👌, ✅, ✔, ☑, 🆗, 💯, :thumbsup:,
    si, sí, sì, claro, de acuerdo, adelante, hazlo, dale, correcto, sim, pode ser, pode seguir, com certeza,
    oui, ouais, d'accord, vas-y, allez-y, ça marche, ça me va, c'est bon, va bene, d'accordo, certo, procedi,
    ja, jawohl, genau, passt, einverstanden, mach das, mach es, akkoord, kyllä, joo, tak, ano, da, igen, evet, ναι,
    да, ага, давай, согласен, согласна, подтверждаю, так, כן, نعم, موافق, بله, हाँ, हां, haan, iya, setuju, vâng,
    đồng ý, ใช่, ตกลง, 是, 是的, 对, 对的, 對, 對的, 可以, 同意, 确认, 確認, 没问题, 沒問題, はい, ええ, うん,
    お願いします, 進めてください, 네, 예, 응, 좋아요, 좋습니다, 진행해, 진행해 주세요, 진행해주세요
"""
_OK = """
    ok, okay, okey, oki, k, kk, alright, all right, fine, good, great, perfect, excellent, awesome, cool, makes sense,
    go, correct, confirm, approve, accept,
    vale, perfecto, perfeito, beleza, parfait, perfetto, perfekt, gut, prima, oké, okej, dobrze, tamam, ок, хорошо,
    добре, ठीक है, 好, 好的, 行, 了解, いいです, 大丈夫
"""
_PADDING = """
    please, pls, plz, thanks, thank you, thx, ty, cheers, and, also, then, plus, so, now, just, all, very, really, oh,
    ah, i, let's, let us, you can, you may, it, it's, it is, that, that's, that is, this, this is, they're, they are,
    they, these, those, these are, those are, looks, look, sounds, seems, to me, for me, by me, with me, with it,
    with that, with this, to all, as is, as it is, as written, as proposed, as drafted, as planned, nice, continue,
    carry on, go on, keep going, start, begin, get started, implement, run it, run them, no problem, no objections,
    try it, give it a try, that's it, that would be great, that's what i want, that's what i meant,
    apply, resume, works, fix it, fix them, fix that, address them, add them, add it, of them, get going,
    get this going, get it done, that'd be great, that would be good, that's the idea,
    no changes, no worries, why not, 🙏, 🚀, 🙂, 😊, 😀, 🎉, por favor, gracias, obrigado, obrigada, merci,
    s'il te plaît, s'il vous plaît, grazie, bitte, danke, пожалуйста, спасибо, 吧, 的, 了, 请, 谢谢, 继续, 开始,
    です, よ
"""
_ACTS = """
    do, use, adopt, implement, build, lock, apply, execute, ship, approve, accept, go with, go ahead with, proceed with,
    continue with, follow through with, move forward with
"""
_DRAFT = """
    it, this, that, them, these, those, all of them, all of it, all these, all those, the plan, this plan,
    that plan, your plan, the suite, the evals, the draft, the fix, the fixes, the changes, these changes,
    all these changes, your proposal, your suggestion, your suggestions, your recommendation, your recommendations
"""

_ASKS_FOR_MORE = "add write include commit push run open create document remember"
_ALSO_ASKS = "fix update bump mention rename check keep"  # without "also", these may be corrections
_RESERVATION = r"""(?x) \d | \b(?:
    (?: do | does | did | is | was | are | were | has | have | wo | ca | should | would | could ) nt | cannot
    | no | not | never | nope | but | however | though | although | except | apart | besides | without | instead
    | rather | only | if | unless | provided | providing | assuming | long | once | until | before | when | after | or
    | wait | hold | stop | later | actually | maybe | perhaps | unsure | wrong | incorrect | bad | off | missing
    | should | must | needs? | change | replace | remove | drop | skip | delete | redo | rewrite | revise | different
    | another | other | more | new | better | again | what | why | how | which | whether | first | second | third
    | fourth | last | plan | draft | suite | evals? | criteri(?:on|a) | statement | setpoint
)\b"""
_TAKES_BACK = r"(?i)\W*(?:(?:oh|oops|sorry|actually)\W+)*(?:no|nope|wait|stop|hold on|hang on|cancel|not yet)\b"
_DENIAL = r"(?i)\b(?:not|never)\b|n['’]t\b"
_VERDICT = r"""(?ix) [ \t'"”’`]* (?: is | was | seems | sounds | looks | makes | does | won ) (?:n?['’]t)? \b
    | [\s'"”’`,.:!—–-]* (?: (?:that|this|which) (?:\s+is|['’]s) \s+ )?
      (?: wrong | incorrect | not \s+ (?:it|that|what|right) | (?:no|nope) (?=[.!,]|\s*$) ) \b"""

Words = tuple[str, ...]
_SKIN_TONES = "".join(map(chr, range(0x1F3FB, 0x1F400)))
_PUNCTUATION = '.,;:!¡*_`"“”()-–—。、।'  # that says nothing. A question mark, or any other sign, is a word
_TIDY = str.maketrans(_PUNCTUATION, " " * len(_PUNCTUATION), f"'’´\ufe0f{_SKIN_TONES}")


def _words(text: str) -> Words:
    plain = unicodedata.normalize("NFKC", text.translate(_TIDY)).casefold().translate(_TIDY)
    if not plain.isascii():  # Chinese and Japanese put no spaces between words, so each character is one
        plain = "".join(f" {char} " if "\u3040" <= char <= "\u9fff" else char for char in plain)
    plain = re.sub(r"([a-z])\1{2,}\b", r"\1", plain)  # yesss
    return tuple(re.findall(r"\w+|\S", plain))


def _listed(phrases: str) -> list[Words]:
    """The whole list is read at once, since a hook waits for this."""
    spaced = " ".join(_words(phrases.replace(",", "|")))
    return [tuple(phrase.split()) for phrase in spaced.split("|")]


def _phrases() -> dict[Words, Sense]:
    acts, drafts = _listed(_ACTS), _listed(_DRAFT)
    phrases: dict[Words, Sense] = dict.fromkeys([*drafts, *_listed(_PADDING)], "padding")
    phrases |= dict.fromkeys(_listed(_OK), "ok")
    phrases |= dict.fromkeys(_listed(_YES), "yes")
    for draft in drafts:
        may_point_ahead = draft in (("this",), ("these",))  # "do this: …"
        for act in acts:
            phrases[act + draft] = "ok" if may_point_ahead else "yes"
        phrases["correct", *draft] = "no"
    return phrases


_PHRASES = _phrases()
_LONGEST = max(map(len, _PHRASES))


def is_yes(reply: str) -> bool:
    words = _words(reply)
    senses, length = _known_opening(words)
    opening, rest = words[:length], words[length:]
    if "no" in senses or senses <= {"padding"}:
        return False
    if not rest:
        return True
    says_also = "also" in opening
    if "yes" not in senses and not says_also:
        return False
    asks_for_more = rest[0] in _ASKS_FOR_MORE.split() or (says_also and rest[0] in _ALSO_ASKS.split())
    return asks_for_more and not _has_reservation(rest)


def is_no(reply: str) -> bool:
    senses, _ = _known_opening(_words(reply))
    is_padding = senses == {"padding"} and reply.strip().lower().startswith("no ")  # "no problem"
    return re.match(_TAKES_BACK, reply) is not None and not is_padding


def _known_opening(words: Words) -> tuple[set[Sense], int]:
    """What the phrases at the start mean, and how many words they take. The longest phrase wins."""
    senses: set[Sense] = set()
    at = 0
    while at < len(words):
        choices = [words[at : at + length] for length in range(_LONGEST, 0, -1)]
        phrase = next((choice for choice in choices if choice in _PHRASES), None)
        if phrase is None:
            break
        senses.add(_PHRASES[phrase])
        at += len(phrase)
    return senses, at


def _has_reservation(words: Words) -> bool:
    return "?" in words or bool(re.search(_RESERVATION, " ".join(words)))


def is_yes_to(name: str, reply: str) -> bool:
    """Such as "implement plans/login.md" or "go ahead with the shop suite". Further sentences may say how."""
    folder, _, last = name.rpartition("/")
    before = r"(?<![\w/-])(?:the\s+)?(?:(?:plan|suite|evals)\s+(?:in\s+)?)?[`'\"@]*(?:\./)?"
    after = r"(?![\w-])[/`'\"]*(?:\s+(?:plan|suite|evals)\b)?"
    its_name = re.compile(f"(?i){before}(?:{re.escape(folder)}/)?{re.escape(last)}{after}")
    if not (found := its_name.search(reply)):
        return False
    rest_of_sentence, *further = re.split(r"[.!](?:\s|$)|\n", reply[found.end() :])
    return is_yes(f"{reply[: found.start()]} it {rest_of_sentence}") and not _has_reservation(_words(" ".join(further)))


def objects_to(statement: str, reply: str) -> bool:
    """Whether a reply that holds "done = STATEMENT" only talks about it: "… is wrong", or "I never said …"."""
    quoted = r"\W+".join(re.findall(r"\w+", statement))
    found = re.search(rf"(?i)\b{quoted}\b", reply)
    if not quoted or not found:
        return False
    clause_before = re.split(r"[.!?;,\n]", reply[: found.start()])[-1]
    return bool(re.search(_DENIAL, clause_before) or re.match(_VERDICT, reply[found.end() :]))
