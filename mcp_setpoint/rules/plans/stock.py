"""The lines that come with a plan's template, such as "All tests pass". They would fit any task at all."""

import re

from mcp_setpoint.rules.plans.labels import split_label, without_manual_mark

_TOPIC = re.compile(
    r"tests?|testing|tested|lint\w*|types?|typecheck\w*|format\w*|review\w*|approv\w+|doc(?:s|ument\w+|strings)?|readme"
    r"|changelog|builds?|compiles?|ci|pipeline|coverage|regressions?|warnings|errors|bugs|merged|deployed|checks"
    r"|conventions|guidelines|standards|style|criteria|requirements|vulnerabilities|breaking|sign|signed|qa"
    r"|pass(?:es|ing)?|pytest|ruff|mypy|eslint|tsc|jest|vitest|clippy|prettier"
)
_AROUND_IT = re.compile(
    r"a|all|an|and|any|applicable|appropriate|are|as|at|be|been|by|for|has|have|if|in|is|it|least|must|necessary|needed"
    r"|no|not|of|on|one|or|per|should|still|the|there|to|up|when|where|with|without|zero|above|over|than|does|do|off"
    r"|pass\w*|green|clean\w*|succe\w+|complete\w*|updated?|added|written|met|introduced|follows?|adheres?|runs?|date"
    r"|fail\w*|continues?|remains?|maintained|verified|performed|done|touched|changed?|changes|covered|covers?|meets"
    r"|new|existing|unit|integration|e2e|end|automated|manual|regression|smoke|full|suite|relevant|related|other|local\w*"
    r"|code|coding|project|team|peer|pr|pull|request|main|master|branch|staging|production|cd|api|release|notes|inline"
    r"|check|checking|checker|static|analysis|security|scan|critical|known|issues|console|compiler|typescript|comments"
    r"|acceptance|features?|functionality|product|owner|quality|gates?|\d+"
    r"|including|verification|validation|commands?|demo|scoped|affected|modified|files|cases|edge|properly|correctly"
    r"|make|npm|npx|pnpm|yarn|bun|bunx|cargo|go|uv|python|m|q|v|vet|fmt|noemit"
)


def is_stock(text: str) -> bool:
    _, sentence = split_label(without_manual_mark(text))
    words = re.findall(r"[^\W_]+", re.sub(r"\(see [^()]*\)", "", sentence.lower()))
    others = [word for word in words if not _TOPIC.fullmatch(word)]
    return len(others) < len(words) and all(map(_AROUND_IT.fullmatch, others))
