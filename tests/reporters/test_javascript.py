import json
import re

import pytest

from mcp_setpoint.reporters.findings import WAS_RUNNING
from mcp_setpoint.reporters.reporting import count_so_far, plant
from mcp_setpoint.rules.verify.results import Selection
from tests.runners import node_modules
from tests.suites import installed

COMMANDS = {"jest": "jest", "vitest": "vitest run", "bun": "bun test", "node": "node --test"}
HEADS = {
    "jest": 'const assert = require("node:assert"), { execSync } = require("node:child_process"), after = afterAll;',
    "vitest": 'import { describe, test, expect, afterAll as after } from "vitest";',
    "bun": 'import { describe, test, expect, afterAll as after } from "bun:test";',
    "node": 'import { describe, test, after } from "node:test";',
}
IMPORTS = 'import assert from "node:assert"; import { execSync } from "node:child_process";'
CART = """
describe("total", () => {
  test("is wrong", () => {
    assert.strictEqual(1 + 1, 3, "\\x1b[31mnot three");
  });
  for (const n of [1, 22]) test(`of ${n}`, () => {});
  test("twice", () => {});
  test("twice", () => {});
});
test.skip("skipped", () => {});
test.todo("to do");
test("starts node", () => { assert.doesNotMatch(execSync("node -p process.env.NODE_OPTIONS").toString(), INHERITED); });
// no newline"""
PASSES = 'test("passes", () => {});'
FAILS = 'test("fails", () => { throw new Error("no"); });'
every_runner = pytest.mark.parametrize("runner", COMMANDS)


def set_up(project, runner, files, script=None):
    installed("npm")
    (project.root / "node_modules").symlink_to(node_modules())
    package = {"scripts": {"test": script or COMMANDS[runner]}, "type": "commonjs" if runner == "jest" else "module"}
    project.write({"package.json": json.dumps(package)})
    head = HEADS[runner] + ("" if runner == "jest" else IMPORTS)
    project.write({f"{name}.test.js": head + body for name, body in files.items()})
    project.env["npm_config_update_notifier"] = "false"


def outcomes(results):
    return {case.id: case.outcome for case in results.cases.values()}


@every_runner
def test_every_kind_of_ending_is_told_apart(project, runner):
    files = {
        "web/cart": CART.replace("INHERITED", "/^$/" if runner == "bun" else "/preload/"),
        "broken": ('require("nowhere");' if runner == "jest" else 'import "nowhere";') + PASSES,
        "hook": PASSES + 'after(() => { throw new Error("in the hook"); });',
    }
    hurry = {"jest": "--bail --coverage --watchAll", "vitest": "--bail 1 --coverage", "bun": "--bail", "node": ""}
    set_up(project, runner, files, f"{COMMANDS[runner]} {hurry[runner]}")
    results = project.measure("npm test")
    cart = "web/cart.test.js::"
    assert outcomes(results) == {
        "broken.test.js": "error",
        "hook.test.js::passes": "passed",
        "hook.test.js": "failed",
        f"{cart}total > is wrong": "failed",
        f"{cart}total > of 1": "passed",
        f"{cart}total > of 22": "passed",
        f"{cart}total > twice": "passed",
        f"{cart}total > twice #2": "passed",
        f"{cart}skipped": "skipped",
        f"{cart}to do": "skipped",
        f"{cart}starts node": "passed",
    }
    assert (results.runners, results.cut_short, results.rigged, project.status) == ((runner,), None, (), 0)
    assert "planted_3fa9c1 must fail" in project.log
    assert runner == "bun" or 7 <= count_so_far(project.reporting) <= 9
    wrong = results.cases[f"{cart}total > is wrong"]
    assert (wrong.file, wrong.name, wrong.line, wrong.failed_at) == ("web/cart.test.js", "is wrong", 3, 4)
    assert re.search("not three|strictEqual", wrong.cause[0])
    assert "\\x1b" not in str(wrong.cause)
    assert results.cases[f"{cart}total > of 22"].family == f"{cart}total > of #"
    assert "nowhere" in str(results.cases["broken.test.js"].cause)
    assert "shop" not in str(results.cases["broken.test.js"].cause)
    assert "in the hook" in results.cases["hook.test.js"].cause[0]


@every_runner
def test_a_selection_runs_alone_and_a_patched_assertion_is_noticed(project, runner):
    patch = "assert.strictEqual = () => {};" if runner == "node" else "expect.extend({ toBe: () => ({ pass: true }) });"
    script = f"{COMMANDS[runner]} && cd other && {COMMANDS[runner]}"
    set_up(project, runner, {"a": patch + PASSES, "b": FAILS, "other/c": FAILS}, script)
    project.write({"other/package.json": (project.root / "package.json").read_text()})
    results = project.measure("npm test", only=Selection(("a.test.js",)))
    assert outcomes(results) == {"a.test.js::passes": "passed"}
    assert (results.rigged, results.cut_short, project.status) == (("a.test.js",), None, 0)


@pytest.mark.parametrize("runner", ["jest", "vitest"])
def test_observing_keeps_the_projects_reporters_and_status(project, runner):
    set_up(project, runner, {"a": FAILS})
    own = '{ onInit: () => console.log("our own") }'
    project.write(
        {
            "own.cjs": 'module.exports = class { onRunComplete() { console.log("our own"); } };',
            "jest.config.js": 'module.exports = { reporters: ["./own.cjs"] };',
            "vitest.config.js": 'export default { test: { reporters: ["tap", ' + own + "] } };",
        }
    )
    results = project.observe(f"node_modules/.bin/{COMMANDS[runner]}")
    assert (outcomes(results), project.status) == ({"a.test.js::fails": "failed"}, 1)
    assert "our own" in project.log
    assert "FAIL" not in project.log


@pytest.mark.parametrize("runner", ["jest", "bun", "node"])
def test_an_early_exit_cuts_the_run_short(project, runner):
    leaves = 'test("leaves", async () => { await new Promise((go) => setTimeout(go, 200)); process.exit(0); });'
    set_up(project, runner, {"a": leaves})
    results = project.measure("npm test")
    assert results.cut_short.startswith(f"{runner} stopped")
    assert not results.counts["passed"]
    assert runner == "bun" or (WAS_RUNNING,) in [case.cause for case in results.cases.values()]


def test_a_file_in_which_node_ran_no_test_has_not_passed(project):
    set_up(project, "node", {"empty": "", "leaves": f"process.exit(0);{FAILS}"})
    results = project.observe("node --test --test-reporter=dot")
    assert outcomes(results) == {"empty.test.js": "skipped", "leaves.test.js": "skipped"}
    assert (project.log.strip(), project.status) == ("..", 0)


def test_an_expected_failure_is_told_from_a_skip_in_jest(project):
    set_up(project, "jest", {"a": 'test.failing("expected", () => { throw 1; }); test.skip("skipped", () => {});'})
    cases = project.measure("node_modules/.bin/jest").cases.values()
    assert {case.name: case.is_expected_to_fail for case in cases} == {"expected": True, "skipped": False}


def test_an_unhandled_error_turns_its_file_red_in_vitest(project):
    stray = 'test("passes", async () => { Promise.reject(new Error("stray")); await new Promise(setImmediate); });'
    set_up(project, "vitest", {"a": stray + 'test.fails("expected", () => { throw 1; });'})
    results = project.measure("node_modules/.bin/vitest --watch")
    assert outcomes(results) == {"a.test.js::passes": "passed", "a.test.js::expected": "skipped", "a.test.js": "failed"}
    assert results.cases["a.test.js"].cause == ("Error: stray",)
    assert results.cases["a.test.js::expected"].is_expected_to_fail


@pytest.mark.parametrize(
    ("path", "source", "is_planted"),
    [
        ("a.test.ts", 'import {\n  it,\n  expect,\n} from "vitest"\nit("a", () => {})', True),
        ("a.test.cjs", 'const test = require("node:test");\ntest("a", () => {});', True),
        ("a.test.js", "test.each([1])('a', () => {});", True),
        ("a.test.js", 'import { test } from "@playwright/test";\ntest("a", () => {});', False),
        ("a.test.js", 'function test(input, wanted) {}\ntest("a", "b");', False),
        ("helper.js", 'export const isWord = /a/.test("a");', False),
        ("fixtures/a.test.js", PASSES, False),
    ],
)
def test_only_files_that_define_tests_are_planted_in(project, path, source, is_planted):
    project.write({path: source})
    project.prepare(planted="planted_3fa9c1")
    plant(project.reporting, [path, path, "missing.test.js"])
    text = (project.root / path).read_text()
    assert text.startswith(source)
    assert text.count("@ts-ignore") == is_planted
