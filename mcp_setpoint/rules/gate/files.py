"""Which files are code work. Plans, evals, prose and tests are not, and can be written while the gate is closed."""

import posixpath

from mcp_setpoint.rules.gate.setpoint import defines_done

_MARKUP = (".md", ".markdown", ".mdx", ".mdc", ".rst", ".adoc", ".asciidoc", ".org", ".textile")
_TEXT_AND_PICTURES = (".txt", ".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".pdf")  # in a folder of docs
_DOCS = frozenset({"doc", "docs", "documentation"})
_NOTICES = frozenset(
    {"readme", "license", "licence", "copying", "notice", "authors", "contributors", "changelog", "changes", "news"}
    | {"history", "contributing", "todo", "notes"}
)
_BY_PRODUCTS = (".log", ".out", ".tmp", ".bak", ".orig", ".rej", ".prof", ".lcov", ".gitignore")
_REPORTS = frozenset({".coverage", "coverage.xml", "coverage.json", "lcov.info", "junit.xml"})
_READ_BY_PROGRAMS = ("requirements", "constraints", "cmakelists")


def needs_gate(path: str) -> bool:
    return not (defines_done(path) or _is_prose(path) or _is_by_product(path) or _is_for_tests(path))


def is_measured(path: str) -> bool:
    """Whether a change to it has the project's tests run. Among the tests, prose may be what one expects."""
    if "/setpoint-evals/" in f"/{path}":
        return False
    if _is_prose(path) or _is_by_product(path):
        return _is_for_tests(path) and not _is_notice(path)
    return True


def _is_by_product(path: str) -> bool:
    return path.endswith(_BY_PRODUCTS) or posixpath.basename(path) in _REPORTS


def _is_prose(path: str) -> bool:
    *folders, name = path.lower().split("/")
    if name.endswith(_MARKUP) or (_is_notice(path) and (name.endswith(".txt") or posixpath.basename(path).isupper())):
        return True
    return (
        name.endswith(_TEXT_AND_PICTURES) and not _DOCS.isdisjoint(folders) and not name.startswith(_READ_BY_PROGRAMS)
    )


def _is_notice(path: str) -> bool:
    stem, extension = posixpath.splitext(posixpath.basename(path).lower())
    return stem.partition("-")[0] in _NOTICES and extension in ("", ".txt", *_MARKUP)


def _is_for_tests(path: str) -> bool:
    from mcp_setpoint.rules.verify.roles import is_named_for_tests  # only an edit waits for its patterns

    return is_named_for_tests(path)
