"""What a script that wraps a test command tells: which runner it reaches, and whether it means that to fail."""

import posixpath
import re

from mcp_setpoint.rules.evals.script import READABLE_RUNNER, TEST_COMMAND, split_entering, without_comments
from mcp_setpoint.rules.verify.commands import Project, scripts_of

_OUT_OF_REACH = r"\b(?:docker|podman|kubectl|ssh|tox|nox)\b|\benv -i\b|\bpython[\d.]* -[IE]\b"
_PACKAGE_SCRIPT = r"\b(?:npm|pnpm|yarn|bun(?= run))(?: +-[\w-]+)*(?: +run(?:-script)?)?(?: +-[\w-]+)* +([\w:.-]+)"
_MOST_STEPS = 50

_GIVES_UP = r"\b(?:exit|return) +[1-9]|\b(?:fail|die|false|FAIL)\b"
_PASSES_STATUS_ON = r"""\bexit +"?\$"""
_ONLY_LISTS = r" (?:--collect-only|--co|--fixtures|--markers|--setup-plan|--listTests|--showConfig|-list|list)\b"


def package_scripts_in(text: str) -> list[str]:
    """The names that it gives to npm and the like."""
    return re.findall(_PACKAGE_SCRIPT, text)


def is_judged_by_tests(script: str, project: Project) -> bool:
    """If not, only a lock protects its tests."""
    return reaches_readable_runner(script, project) and not allows_failure(script)


def reaches_readable_runner(command: str, project: Project) -> bool:
    """Whether results for each test can be expected, going by the scripts and the make targets behind the command."""
    start, code = split_entering(command)
    steps = [code]
    for step in steps:
        for folder in (start, *(posixpath.join(start, name) for name in re.findall(r"\bcd +([\w./@-]+)", step))):
            for found in _steps_behind(step, folder, project):
                if found not in steps and len(steps) < _MOST_STEPS:
                    steps.append(found)
    text = "\n".join(steps)
    return READABLE_RUNNER.search(text) is not None and not re.search(_OUT_OF_REACH, text)


def _steps_behind(step: str, folder: str, project: Project) -> list[str]:
    names = package_scripts_in(step)
    scripts = scripts_of(project.package(folder)) if names else {}
    steps = [scripts[name] for name in names if name in scripts]
    for targets in re.findall(r"\bmake((?: +[\w.-]+)+)", step):
        makefile = project.text(posixpath.join(folder, "Makefile"))
        for target in targets.split():
            rule = re.search(rf"(?m)^{re.escape(target)} *:(.*)((?:\n\t.*)*)", makefile)
            if rule:
                steps.append(f"make {rule[1]}{rule[2]}")
    for word in re.findall(r"[\w./-]+", step):
        path = posixpath.join(folder, word.removeprefix("./"))
        if path in project.files and re.search(r"(?:^|/)[^.]+$|\.(?:sh|bash)$", path):
            steps.append(without_comments(project.text(path)))
    return steps


def allows_failure(script: str) -> bool:
    """Whether the script goes on, on purpose, from a runner that failed or ran no test."""
    code = without_comments(script).replace("\\\n", " ")
    for found in TEST_COMMAND.finditer(code):
        before = re.split(r"[\n;]", code[: found.start()])[-1]
        if _is_allowed_to_fail(before, code[found.end() :], code):
            return True
    return False


def _is_allowed_to_fail(before: str, after: str, code: str) -> bool:
    """`before` is the start of the runner's own command, and `after` all the rest of the script."""
    rest_of_line, _, later = after.partition("\n")
    if re.search(r"\b(?:command -v|which|type|install|grep|echo)\b[^&|]*$", before) or " --version" in rest_of_line:
        return False  # the runner is only spoken of
    if re.search(_ONLY_LISTS, rest_of_line) or re.match(r"\s*(?:assert|expect)_", before):
        return True
    is_negated = re.search(r"(?:^|\s)! ", before) is not None
    if re.match(r"\s*(?:if|elif)\b", before):
        branches = re.split(r"\bfi\b", after)[0]
        on_success, _, on_failure = branches.partition("else")
        if is_negated:
            on_failure = on_success
        return not re.search(_GIVES_UP, on_failure)
    if is_negated or re.search(r"\| *grep\b|&& *(?:fail|die|exit +[1-9])", rest_of_line):
        return True
    if re.search(_PASSES_STATUS_ON, after):
        return False
    _, has_fallback, fallback = rest_of_line.partition("||")
    if has_fallback:
        if fallback.strip() == "{":
            fallback = later.partition("}")[0]
        return not re.search(_GIVES_UP, fallback)
    next_line = later.partition("\n")[0]
    if "$?" in rest_of_line or "$?" in next_line:
        return not re.search(r"(?:-eq|-ne|[!=]?=) +0\b", after)
    return "$(" in before and not re.search(r"\bset -\w*e", code)
