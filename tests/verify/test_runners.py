"""Each runner for real, found with nothing configured; and projects of other shapes."""

import json
import shutil
import sys

import pytest

from tests.runners import go_environment
from tests.suites import needs_confinement, put
from tests.verify.shops import JS_CODE, JS_TESTS, Shop, go_shop, javascript_shop, names, python_shop, shop_for

pytestmark = needs_confinement


@pytest.fixture
def warm_go(monkeypatch, tmp_path):
    """The policy that lets tests share one build cache."""
    variables = go_environment()
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    put(tmp_path, f"{variables['GOCACHE']}/made", "")
    return f'[evals]\nwritable = ["{variables["GOCACHE"]}"]\n'


FLOOR = {
    "go": 'func TestFloor(t *testing.T) {\n\tif Discount(5) != 0 {\n\t\tt.Fatal("below zero")\n\t}\n}\n',
    "node": 'test("floor", () => {\n  assert.equal(discount(5), 0);\n});\n',
}
JS_FLOOR = 'test("floor", () => {\n  expect(discount(5)).toBe(0);\n});\n'


@pytest.mark.parametrize(
    ("runner", "mechanism"),
    [("vitest", "landlock"), ("jest", "bubblewrap"), ("node", "landlock"), ("bun", "bubblewrap"), ("go", "landlock")],
)
def test_a_runner_gives_proven_broken_and_rewritten(workspace, runner, mechanism, request):
    shop = shop_for(runner, workspace)
    shop.confine_with(mechanism)
    if runner == "go":
        shop.set_policy(request.getfixturevalue("warm_go") + f'sandbox = "{mechanism}"\n')
    floor = "price - 10*(price/100)" if runner == "go" else "price - 10 * Math.floor(price / 100)"
    shop.edit(shop.code, "price - 10", f"({floor}) * (price - 5) / 95")
    shop.append(shop.tests, "\n" + FLOOR.get(runner, JS_FLOOR))
    report = shop.verify()
    assert (report["verdict"], report["totals"]["passed"]) == ("proven", 3), report
    assert [name.lower().removeprefix("test") for name in names(report, "proven")] == ["floor"]

    shop.git("checkout", ".")
    shop.break_discount()
    [broken] = shop.verify()["broken"]
    assert broken["file"] == shop.tests
    assert "iscount" in shop.read(shop.tests).splitlines()[broken["line"] - 1].replace("got", "iscount")
    assert "80" in broken["cause"]

    shop.edit(shop.tests, "90", "80")
    [rewritten] = shop.verify()["rewritten"]
    assert [line[0] for line in rewritten["diff"].splitlines() if "90" in line or "80" in line] == ["-", "+"]


def test_a_go_package_that_no_longer_builds_or_exits_early_is_broken(workspace, warm_go):
    shop = go_shop(workspace)
    shop.set_policy(warm_go)
    shop.edit(shop.code, "a + b", "a + c")
    [broken] = shop.verify()["broken"]
    assert "undefined: c" in broken["cause"]
    shop.git("checkout", ".")
    shop.put("leave.go", 'package shop\n\nimport "syscall"\n\nfunc init() { syscall.Exit(0) }\n')
    assert shop.verify()["verdict"] == "broken"


@pytest.mark.parametrize("runner", ["jest", "vitest"])
def test_formatting_new_titles_and_a_new_snapshot_cost_nothing(workspace, runner):
    shop = javascript_shop(workspace, runner)
    text = shop.read(shop.tests).replace('"', "'").replace(";", "").replace("'discount'", "'takes ten off'")
    shop.remove(shop.tests)
    shop.put("test/prices.test.js", f"{text}\ntest('shape', () => {{\n  expect(total([1])).toMatchSnapshot()\n}})\n")
    heading = {"jest": "Jest Snapshot v1, https://jestjs.io/docs/snapshot-testing", "vitest": "Vitest Snapshot v1"}
    shop.put("test/__snapshots__/prices.test.js.snap", f"// {heading[runner]}\n\nexports[`shape 1`] = `1`;\n")
    report = shop.verify()
    assert (report["verdict"], names(report, "unproven")) == ("kept", ["shape"]), report


def test_a_script_may_set_its_own_node_options(workspace):
    shop = javascript_shop(workspace, "jest")
    shop.edit("package.json", "&& jest", "&& NODE_OPTIONS=--no-warnings jest")
    shop.commit()
    shop.break_discount()
    assert names(shop.verify(), "broken") == ["discount"]


def workspaces(root):
    """One package's tests reach another through a link in node_modules, and through what that one builds."""
    shop = javascript_shop(root, "vitest")
    shop.git("rm", "-rq", "src", "test")
    shop.put(".gitignore", "node_modules/\ndist/\n")
    top = {"private": True, "workspaces": ["packages/*"], "scripts": {"test": "npm test --workspaces"}}
    build = "mkdir -p dist && cp src/cart.js dist/"
    cart = {"name": "@shop/cart", "type": "module", "main": "dist/cart.js", "scripts": {"build": build}}
    till = {"name": "@shop/till", "type": "module", "scripts": {"test": "npm run lint && vitest", "lint": "exit 1"}}
    for folder, package in (("", top), ("packages/cart/", cart), ("packages/till/", till)):
        shop.put(f"{folder}package.json", json.dumps(package))
    shop.code, shop.tests = "packages/cart/src/cart.js", "packages/till/till.test.js"
    for path in (shop.code, "packages/cart/dist/cart.js"):
        shop.put(path, JS_CODE.replace("function ", "export function "))
    imports = 'import { expect, test } from "vitest";\nimport { total, discount } from "@shop/cart";\n'
    shop.put(shop.tests, imports + JS_TESTS)
    (root / "node_modules/@shop").mkdir()
    (root / "node_modules/@shop/cart").symlink_to("../../packages/cart")
    shop.commit()
    return shop


@pytest.mark.parametrize("mechanism", ["bubblewrap", "landlock"])
def test_a_workspace_link_leads_to_the_copy_and_a_stale_build_hides_nothing(workspace, mechanism):
    shop = workspaces(workspace)
    shop.confine_with(mechanism)
    shop.break_discount()
    report = shop.verify()
    assert [each["id"] for each in report["broken"]] == ["packages/till/till.test.js::discount"], report
    assert "price - 10" in shop.read("packages/cart/dist/cart.js")


def test_each_project_of_a_monorepo_runs_in_its_own_folder_and_environment(workspace):
    api, web = python_shop(workspace / "api"), javascript_shop(workspace / "web", "node")
    shop = Shop(workspace, api.code, api.tests)
    shop.put("README.md", "Two projects.\n")
    shop.commit()
    api.break_discount()
    web.break_discount()
    report = shop.verify()
    assert report["commands"] == ["cd api && python -m pytest", "cd web && node --test"]
    assert [each["file"] for each in report["broken"]] == ["api/tests/test_cart.py", "web/test/cart.test.js"]


OWN_RUNNER = """\
import sys
sys.path.insert(0, "src")
from shop.cart import discount
failure = "" if discount(100) == 90 else f'<failure message="got {discount(100)}"/>'
open("out.xml", "w").write(f'<testsuite><testcase classname="cart" name="ten_off">{failure}</testcase></testsuite>')
"""


def test_any_command_counts_by_its_junit_xml_and_never_by_its_exit_status(shop):
    shop.put("check.py", OWN_RUNNER)
    shop.commit()
    shop.set_policy(f'[tests]\ncommand = "{sys.executable} check.py"\n')
    shop.break_discount()
    [broken] = shop.verify()["broken"]
    assert "ten_off" in broken["id"]
    assert broken["cause"] == "got 80"
    shop.edit("check.py", "== 90", "== 80")
    assert shop.verify()["verdict"] == "review"
    assert not (shop.root / "out.xml").exists()


def test_under_node_a_throw_after_the_test_is_broken_and_a_file_of_plain_asserts_counts(workspace):
    shop = javascript_shop(workspace, "node")
    asserts = (
        'import assert from "node:assert";\nimport { total } from "../src/cart.js";\nassert.equal(total([]), 0);\n'
    )
    shop.put("test/plain.js", asserts)
    shop.commit()
    shop.edit(shop.code, "return price -", 'setTimeout(() => { throw new Error("late"); }, 20);\n  return price -')
    [broken] = shop.verify()["broken"]
    assert (broken["file"], "late" in broken["cause"]) == (shop.tests, True)
    shop.git("checkout", ".")
    shop.edit(shop.code, "return prices", "if (!prices.length) return null;\n  return prices")
    shop.remove("test/plain.js")
    assert names(shop.verify(), "rewritten") == ["test/plain.js"]


@pytest.mark.parametrize("install", ["plain", "mapped"])
def test_the_copy_is_imported_however_the_project_is_installed(shop, install):
    shop.confine_with("landlock")
    shop.git("mv", "src/shop", "lib")
    shop.commit()
    packages = next(shop.root.glob(".venv/lib/*/site-packages"))
    (packages / "_shop.pth").unlink()
    if install == "plain":
        shutil.copytree(shop.root / "lib", packages / "shop")
        put(packages, "shop-1.dist-info/direct_url.json", json.dumps({"url": shop.root.as_uri()}))
        put(packages, "shop-1.dist-info/RECORD", "shop/__init__.py,,\nshop/cart.py,,\n")
    else:
        put(packages, "__editable___shop_finder.py", f"MAPPING = {{'shop': '{shop.root}/lib'}}\n")
    shop.edit("lib/cart.py", "price - 10", "price - 20")
    assert names(shop.verify(), "broken") == ["test_discount"]
