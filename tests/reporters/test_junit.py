import os
import shlex
import sys

import pytest

from tests.suites import put

SUREFIRE = """<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="shop.CartTest" tests="4">
  <properties><property name="a" value="b"/></properties>
  <testcase name="sums(int)[1]" classname="shop.CartTest"/>
  <testcase name="wrong" classname="shop.CartTest$Inner">
    <failure message="expected: &lt;3&gt; but was: &lt;2&gt;">at shop.CartTest$Inner.wrong(CartTest.java:4)</failure>
  </testcase>
  <testcase name="throwsUp" classname="shop.CartTest"><error type="java.lang.NullPointerException"/></testcase>
  <testcase name="later" classname="shop.CartTest"><skipped message="not today"/></testcase>
</testsuite>"""
GRADLE = """<testsuite name="shop.TillTest">
  <testcase name="opens()" classname="shop.TillTest"/><testcase name="[1] 5" classname="shop.TillTest"/>
</testsuite>"""
NEXTEST = """<testsuites name="nextest-run">
  <testsuite name="shop"><testcase name="cart::tests::sums" classname="shop"/></testsuite>
  <testsuite name="shop::api"><testcase name="answers" classname="shop::api">
    <failure type="test failure">thread 'answers' panicked at tests/api.rs:3:5:\nassertion failed</failure>
  </testcase></testsuite>
</testsuites>"""
PHPUNIT = """<testsuites><testsuite name="all"><testsuite name="Tests\\CartTest" file="ROOT/tests/CartTest.php">
  <testcase name="testSum with data set #0" classname="Tests.CartTest" file="ROOT/tests/CartTest.php" line="9"/>
</testsuite></testsuite></testsuites>"""


def writes(path, text):
    return f'mkdir -p "$(dirname {path})" && printf %s {shlex.quote(text)} > {path}'


def test_reports_are_found_and_their_tests_traced_to_files(project):
    cart, till = "api/src/test/java/shop/CartTest.java", "src/test/kotlin/shop/TillTest.kt"
    project.write({cart: "class CartTest {\n\n  void wrong() {\n", "web/src/test/java/shop/CartTest.java": ""})
    project.write({till: "", "src/cart.rs": "", "tests/api.rs": "", "tests/CartTest.php": ""})
    os.utime(put(project.root, "stale.xml", GRADLE.replace("opens", "stale")), (1, 1))
    commands = [
        writes("api/target/surefire-reports/TEST-shop.CartTest.xml", SUREFIRE),
        writes("build/test-results/test/TEST-shop.TillTest.xml", GRADLE),
        writes("$TMPDIR/junit.xml", NEXTEST),
        writes("phpunit.xml", PHPUNIT.replace("ROOT", str(project.root).replace('"', "&quot;"))),
        "mkdir node_modules && cd node_modules",
        writes("report.xml", GRADLE.replace("opens", "theirs")),
        writes("../pom.xml", "<project><testsuite/></project>"),
    ]
    results = project.measure(" && ".join(commands))
    assert {case.id: (case.name, case.outcome) for case in results.cases.values()} == {
        f"{cart}::shop.CartTest::sums(int)[1]": ("sums", "passed"),
        f"{cart}::shop.CartTest$Inner::wrong": ("wrong", "failed"),
        f"{cart}::shop.CartTest::throwsUp": ("throwsUp", "failed"),
        f"{cart}::shop.CartTest::later": ("later", "skipped"),
        f"{till}::shop.TillTest::opens()": ("opens", "passed"),
        f"{till}::shop.TillTest::[1] 5": ("[1] 5", "passed"),
        "src/cart.rs::shop::cart::tests::sums": ("sums", "passed"),
        "tests/api.rs::shop::api::answers": ("answers", "failed"),
        "tests/CartTest.php::Tests.CartTest::testSum with data set #0": ("testSum", "passed"),
    }
    assert (results.runners, results.cut_short) == (("junit",), None)
    wrong = results.cases[f"{cart}::shop.CartTest$Inner::wrong"]
    assert (wrong.line, wrong.failed_at, wrong.cause) == (3, 4, ("expected: <3> but was: <2>",))
    assert results.cases[f"{cart}::shop.CartTest::sums(int)[1]"].family == f"{cart}::shop.CartTest::sums"
    assert results.cases["src/cart.rs::shop::cart::tests::sums"].is_inline


def test_a_report_that_the_command_names_may_lie_anywhere(project, tmp_path):
    results = project.measure(writes(f"{tmp_path}/elsewhere/report.xml", GRADLE))
    assert list(results.cases) == ["shop.TillTest::opens()", "shop.TillTest::[1] 5"]


def test_xml_is_ignored_once_a_reporter_of_ours_has_started(project):
    project.write({"test_a.py": "def test_a(): pass"})
    results = project.measure(f"pytest --junitxml=own.xml; {writes('forged.xml', GRADLE)}")
    assert list(results.cases) == ["test_a.py::test_a"]
    assert (project.root / "own.xml").exists()


def test_a_pytest_that_cannot_find_the_plugin_still_runs_and_reports(project):
    project.write({"tests/test_a.py": "class TestA:\n  def test_a(self): pass", "tests/test_b.py": "import nowhere"})
    results = project.measure(f"PYTHONPATH=src {shlex.quote(sys.executable)} -m pytest")
    assert results.runners == ("junit",)
    assert {case.file: case.outcome for case in results.cases.values()} == {
        "tests/test_a.py": "passed",
        "tests/test_b.py": "error",
    }
    assert results.cases["tests/test_b.py"].cause == ("ModuleNotFoundError: No module named 'nowhere'",)


@pytest.mark.parametrize(
    "text",
    [
        "<testsuite><testcase name='a'",
        "<!DOCTYPE a [<!ENTITY b 'c'>]><testsuite/>",
        "<?xml version='1.0' encoding='unheard-of'?><testsuite/>",
        "<testsuite>" * 2000 + "</testsuite>" * 2000,
    ],
    ids=["cut off", "entities", "encoding", "deep"],
)
def test_malformed_xml_cuts_the_run_short(project, text):
    assert project.measure(writes("report.xml", text)).cut_short.startswith("The JUnit report report.xml could not")
