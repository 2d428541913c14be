"""Editing the promotions in autonomy.toml, with its comments kept."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

import tomlkit

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.home.owner_files import Files, OwnerFile
from mcp_setpoint.rules.autonomy.policy import canonical

FILE = "policies/autonomy.toml"


def with_promotion(files: Files, name: str, table: dict[str, Any] | None) -> OwnerFile:
    """autonomy.toml with the type promoted on these terms, or with None not promoted. A term of None is removed."""
    before = files.get(FILE, OwnerFile(b""))
    try:
        text = before.content.decode("utf-8-sig").replace("\r\n", "\n")
        document = tomlkit.parse(text)
        promoted = document.setdefault("promoted", tomlkit.table(is_super_table=True))
        key = next((key for key in promoted if canonical(key) == name), name)
        terms = {term: value for term, value in (table or {}).items() if value is not None}
        if table is None:
            promoted.pop(key, None)
        elif key in promoted:
            promoted[key].update(terms)
            for term in table.keys() - terms.keys():
                promoted[key].pop(term, None)
        elif re.search(r"""(?m)^\s*["']?promoted["']?\s*\.""", text):  # a header here would capture the keys below
            promoted[key] = tomlkit.inline_table()
            promoted[key].update(terms)
        else:
            promoted[key] = terms
    except (ValueError, TypeError, AttributeError) as error:
        raise SetpointError(f"autonomy.toml cannot be read: {error}.", "`policy check` says where.") from error
    lines = _with_lost_comments(text.split("\n"), tomlkit.dumps(document).split("\n"))
    line_end = "\r\n" if b"\r\n" in before.content else "\n"
    return before._replace(content=line_end.join(lines).encode())


def _with_lost_comments(old: list[str], new: list[str]) -> Iterator[str]:
    """tomlkit removes a table with its comments, and with those that lead up to the next table."""
    for _, old_start, old_end, start, end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        new_lines = new[start:end]
        comments = [line[line.index("#") :] for line in old[old_start:old_end] if "#" in line]
        for comment in comments:
            if not any(line.endswith(comment) for line in new_lines):
                yield comment
        yield from new_lines
