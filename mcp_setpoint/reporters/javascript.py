"""Has every node process load `injected/preload.cjs`, and plants the test that must fail in files of JavaScript."""

import contextlib
import os
import re

from mcp_setpoint.reporters import injecting
from mcp_setpoint.reporters.run import Reporting
from mcp_setpoint.reporters.untrusted import read_source
from mcp_setpoint.workspace.files import open_below

SUFFIXES = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
_SCRIPTS = ("preload.cjs", "events.cjs", "jest.cjs", "jest-filter.cjs", "vitest.cjs", "node.cjs")
_RUNNER_MODULES = ("vitest", "@jest/globals", "node:test", "bun:test")
_NOT_TESTS = {"fixture", "fixtures", "__fixtures__", "__mocks__", "__snapshots__", "testdata", "node_modules"}
_TYPE_TESTS = r"-d\.[cm]?tsx?$"  # vitest only compiles these, and says that whatever compiles has passed

_EXPECTATIONS = (
    "expect(1).toBe(2)",
    "expect([1]).toEqual([2])",
    "expect([1]).toStrictEqual([2])",
    "expect(1).toBeCloseTo(2)",
    "expect(false).toBeTruthy()",
    "expect([1]).toContain(2)",
    "expect(() => 1).toThrow()",
)

# It is one line, for the sake of the comments that keep compilers and linters off it. Whatever is missing throws.
_PLANTED = """\
/* eslint-disable */
// biome-ignore format: planted
// biome-ignore lint: planted
// @ts-ignore
// prettier-ignore
try { if (process.env.SETPOINT_INSIDE_TESTS) DEFINE("NAME", OPTIONS() => { \
const claims = [EXPECTATIONS]; \
try { const loose = process.getBuiltinModule ? process.getBuiltinModule("assert") : require("node:assert"); \
for (const each of [loose, loose.strict]) { \
for (const is of ["equal", "strictEqual", "deepEqual", "deepStrictEqual"]) claims.push(() => each[is](1, 2, "no")); \
claims.push(() => each.ok(false, "no"), () => each.throws(() => 1)); } } catch (_) {} \
if (claims.some((claim) => { try { claim(); return true; } catch (_) { return false; } })) return; \
throw Object.assign(new Error("NAME must fail"), { stack: "NAME must fail" }); }); } catch (_) {}
"""


def attach(reporting: Reporting, env: dict[str, str]) -> None:
    for name in _SCRIPTS:
        injecting.copy(reporting, name, "node")
    preload = re.sub(r'["\\]', r"\\\g<0>", f"{reporting.folder_as_seen}/node/preload.cjs")
    option = f'--require "{preload}"'
    env["NODE_OPTIONS"] = f"{env.get('NODE_OPTIONS', '')} {option}".strip()
    injecting.shim(reporting, env, "node", "node.sh", option=option)


def plant(reporting: Reporting, test_files: list[str], name: str) -> None:
    for file in test_files:
        if not file.endswith(SUFFIXES) or _NOT_TESTS.intersection(file.split("/")):
            continue
        if re.search(_TYPE_TESTS, file):
            continue
        addition = _addition(read_source(reporting.root, file), name)
        if not addition:
            continue
        with contextlib.suppress(OSError), open(open_below(reporting.root, file, os.O_WRONLY), "ab") as opened:
            opened.write(addition.encode())


def _addition(source: str, name: str) -> str:
    """What to put at the end of a file, if it defines tests in a way that we know."""
    if name in source:
        return ""
    for define in ("test", "it"):
        is_called = re.search(rf"(?<![\w$.]){define}(?:\s*\(\s*['\"`]|\.(?:each|for|concurrent)\b)", source)
        if is_called and _is_the_runners(define, source):
            break
    else:
        return ""
    expectations = _EXPECTATIONS if _is_the_runners("expect", source) else ()
    claims = ", ".join(f"() => {expectation}" for expectation in expectations)
    addition = _PLANTED.replace("DEFINE", define).replace("EXPECTATIONS", claims).replace("NAME", name)
    # As a to-do it leaves the file's exit status alone, which is all that tells of a late throw under node.
    addition = addition.replace("OPTIONS", "{ todo: true }, " if "node:test" in source else "")
    return addition if source.endswith("\n") else f"\n{addition}"


def _is_the_runners(word: str, source: str) -> bool:
    """Whether a word is a global or comes from a runner. A file's own `test` might do anything with ours."""
    names = r"[\w$\s,{}:]{0,400}"
    bound = rf"\b(?:import|const|let|var)\b{names}(?<![\w$]){word}(?![\w$]){names}"
    imported = re.search(rf"{bound}?(?:from|=\s*(?:require|await import)\s*\()\s*['\"]([^'\"]*)", source)
    if imported:
        return imported[1] in _RUNNER_MODULES
    declared = rf"\b(?:function|class|const|let|var)\s+(?:\{{{names})?(?<![\w$]){word}(?![\w$])"
    return not re.search(declared, source)
