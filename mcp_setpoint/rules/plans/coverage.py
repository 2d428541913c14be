"""Which evals cover which of a plan's criteria.

A match says that a criterion is proven, so nothing is guessed: a line that leaves any doubt is a stray.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mcp_setpoint.rules.evals.metadata import Covers
from mcp_setpoint.rules.plans.labels import label_key, listed_labels, split_label, without_box, without_manual_mark
from mcp_setpoint.rules.plans.lettered import MARK
from mcp_setpoint.rules.plans.plan import Criterion, Rejected
from mcp_setpoint.rules.plans.words import Words, is_plain_part, literals_of, words_of
from mcp_setpoint.text import one_line, some_of

_Item = Criterion | Rejected
_Found = list[_Item] | str  # what was named, or why nothing was
_LIST_NUMBER = re.compile(rf"(?:\(?(\d{{1,6}})[.)]|{MARK})\s+")


class Stray(NamedTuple):
    """A `Covers` line that names no criterion, or more than one."""

    eval: str
    line: int
    why: str  # full sentences, with the remedy


class Coverage(NamedTuple):
    evals: dict[Criterion, list[str]]  # for every criterion, in the plan's order
    strays: list[Stray]


def coverage(
    criteria: Sequence[Criterion], covers: Mapping[str, Sequence[Covers]], rejected: Sequence[Rejected] = ()
) -> Coverage:
    """`covers` holds each eval's lines."""
    index = _Index([*criteria, *rejected])
    evals: dict[Criterion, list[str]] = {criterion: [] for criterion in criteria}
    strays = []
    for path, lines in covers.items():
        for each in lines:
            for found in index.named_by(each):
                if isinstance(found, str):
                    strays.append(Stray(path, each.line, found))
                    continue
                named = [item for item in found if isinstance(item, Criterion)]
                if not named and isinstance(found[0], Rejected):
                    strays.append(Stray(path, each.line, _no_criterion(each.text, found[0])))
                for criterion in named:
                    if path not in evals[criterion]:
                        evals[criterion].append(path)
    return Coverage(evals, strays)


def covers_texts(criteria: Sequence[Criterion]) -> dict[Criterion, str]:
    """What a `Covers` line should say for each. Repeated criteria get the same text.

    It has no label where the words will do. They outlast a renumbering, and stop matching if the criterion grows.
    """
    index = _Index(criteria)
    texts = {}
    first_of: dict[tuple[_Item, ...], str] = {}
    for criterion in criteria:
        text = _statement(criterion)
        if criterion.label and len(set(map(_own_label, index.with_words(text)))) > 1:
            text = f"{criterion.label}: {text}"
        named = index.named_by(Covers(0, text))[0]
        texts[criterion] = text if isinstance(named, str) else first_of.setdefault(tuple(named), text)
    return texts


class _Index:
    def __init__(self, items: Sequence[_Item]) -> None:
        self._items = items
        self._by_words: dict[Words, list[_Item]] = defaultdict(list)
        self._by_label: dict[Words, list[_Item]] = defaultdict(list)
        self._by_title: dict[Words, list[_Item]] = defaultdict(list)
        for item in items:
            for words in set(map(words_of, _wordings(item))) - {()}:
                self._by_words[words].append(item)
            for key in set(map(label_key, _labels(item))):
                self._by_label[key].append(item)
            if title := words_of(item.names.title):
                self._by_title[title].append(item)
                self._by_title[("scenario", ":", *title)].append(item)

    def named_by(self, covers: Covers) -> list[_Found]:
        """One answer, or one for each label of a list."""
        for length in range(len(covers.following), 0, -1):  # the line may have been wrapped
            found = self._by_text(" ".join([covers.text, *covers.following[:length]]))
            if found and not isinstance(found, str):
                return [found]
        text = covers.text
        if not words_of(text):
            return ["The Covers line names nothing. Give the words or the label of a criterion."]
        if not self.with_words(text) and (labels := listed_labels(without_box(without_manual_mark(text)))):
            return [self._one_of(label, self._with_label(label)) or self._no_label(label) for label in labels]
        return [self._by_text(text) or self._no_match(text)]

    def with_words(self, text: str) -> list[_Item]:
        items = self._by_words.get(words_of(text), [])
        literals = literals_of(text)
        if len(set(map(_spelling, items))) == 1:
            return items
        return [item for item in items if literals in map(literals_of, _wordings(item))] or items

    def _with_label(self, label: str) -> list[_Item]:
        return self._by_label.get(label_key(label), [])

    def _by_text(self, text: str) -> _Found:
        number = _LIST_NUMBER.match(text)
        bare = without_box(text[number.end() :] if number else text)
        if items := self.with_words(text) or self.with_words(bare):
            return items if len(set(map(_spelling, items))) == 1 else _several(text, items)
        label, rest = split_label(without_manual_mark(bare))
        if label:
            return self._by_label_and_words(text, label, rest)
        if number and number[1] and self._with_label(number[1]):
            return self._by_label_and_words(text, number[1], bare)
        return self._one_of(text, self._by_title.get(words_of(bare), []))

    def _by_label_and_words(self, text: str, label: str, rest: str) -> _Found:
        labelled, worded = self._with_label(label), self.with_words(rest)
        if both := [item for item in worded if item in labelled]:
            return self._one_of(text, both)
        if worded and not labelled and not any(map(_own_label, worded)):
            return self._one_of(text, worded)
        if worded:
            return (
                f"{_quoted(text)} has the words of line {worded[0].line} of the plan, which is not {label}. "
                "Correct the label, or leave it out."
            )
        if not labelled:
            return []
        fitting = [item for item in labelled if _is_short_for(words_of(rest), item)]
        return self._one_of(text, fitting) or (
            f"{_quoted(text)} is not what the plan says under {label}: {_cited(labelled[0])}. "
            "Check that the eval proves that, then copy its words."
        )

    def _one_of(self, text: str, items: list[_Item]) -> _Found:
        """The one criterion that these are, with its repeats. A repeat under a label of its own is another."""
        if len(set(map(_spelling, items))) > 1:
            return _several(text, items)
        if not items:
            return []
        repeats = self.with_words(_statement(items[0]))
        return items + [item for item in repeats if item not in items and not _own_label(item)]

    def _no_label(self, label: str) -> str:
        known = [item.label for item in self._items if isinstance(item, Criterion) and item.label]
        problem = f"{_quoted(label)} matches no criterion."
        if not known:
            return f"{problem} The plan has no labels, so copy the criterion's words."
        return f"{problem} Copy the criterion's words, or give one of the plan's labels: {some_of(known, most=8)}."

    def _no_match(self, text: str) -> str:
        import difflib  # only a stray needs it

        criteria = {}
        for item in self._items:
            if isinstance(item, Criterion):
                criteria[_statement(item)[:200].casefold()] = item
        wanted = text[:200].casefold()
        close = [words for words in criteria if wanted.rstrip(".") in words]
        close = close or difflib.get_close_matches(wanted, criteria, n=1, cutoff=0.4)
        problem = f"{_quoted(text)} matches no criterion."
        if not close:
            return f"{problem} Copy the whole of a criterion's words from the plan, or give its label."
        return f"{problem} The nearest is {_cited(criteria[close[0]])}. If the eval proves all of that, copy its words."


def _statement(item: _Item) -> str:
    """Its words, without its label or a table's bookkeeping."""
    if item.names.wordings:
        return item.names.wordings[0]
    return split_label(item.text)[1] or item.text


def _wordings(item: _Item) -> list[str]:
    return [item.text, _statement(item), *item.names.wordings]


def _spelling(item: _Item) -> tuple[Words, Words]:
    """What repeats of one criterion share."""
    return words_of(_statement(item)), literals_of(_statement(item))


def _labels(item: _Item) -> list[str]:
    labels = [*item.names.labels, split_label(item.text)[0]]
    if isinstance(item, Criterion):
        labels.append(item.label)
    return list(filter(None, labels))


def _own_label(item: _Item) -> Words:
    """A list's numbers do not count: they change whenever an item is put in."""
    for label in _labels(item):
        if label[0].isalpha():
            return label_key(label)
    return ()


def _is_short_for(words: Words, item: _Item) -> bool:
    return words == words_of(item.names.title) or is_plain_part(words, words_of(_statement(item)))


def _several(text: str, items: Sequence[_Item]) -> str:
    lines = some_of([str(number) for number in sorted(item.line for item in items)])
    return (
        f"{_quoted(text)} names several criteria, on lines {lines} of the plan. "
        "Give each one that the eval proves a Covers line of its own, with its exact words."
    )


def _no_criterion(text: str, item: Rejected) -> str:
    return (
        f"{_quoted(text)} names line {item.line} of the plan, which is no criterion: it {item.why}. "
        "Reword it there as something that can be checked, then copy its words."
    )


def _cited(item: _Item) -> str:
    return f"{_quoted(item.text)} (line {item.line})"


def _quoted(text: str) -> str:
    return f'"{one_line(text, 160)}"'
