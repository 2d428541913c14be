"""Each kind of output gives up its cause, alone and when buried. The labels are model-labelled."""

import json
from pathlib import Path

import pytest

from mcp_setpoint.rules.causes.finder import find_cause

LOGS = Path(__file__).parent / "logs"
LABELS = json.loads((LOGS / "labels.json").read_text())

# In each sample, » marks the line that must be shown.
SAMPLES = {
    "gcc": """a.c:2:7: warning: unused variable 'error' [-Wunused-variable]
»a.c:3:10: error: 'y' undeclared (first use in this function)
    3 |   return y;
a.c:9:1: error: expected declaration
a.c:10:1: error: stray token
a.c:11:1: error: something else again
make: *** [Makefile:2: a.o] Error 1""",
    "linker": """ld: main.o: in function `main':
»main.c:(.text+0x9): undefined reference to `greet'
collect2: error: ld returned 1 exit status""",
    "go build": "# shop/cart\n»./cart.go:7:2: undefined: totl\nFAIL\tshop/cart [build failed]",
    "go test": """=== RUN   TestSum
»    sum_test.go:9: Sum(2, 2) = 5, want 4
--- FAIL: TestSum (0.00s)
FAIL
FAIL\tshop\t0.002s""",
    "go panic": "»panic: assignment to entry in nil map\n\ngoroutine 1 [running]:\nmain.main()\nexit status 2",
    "go race": """==================
»WARNING: DATA RACE
Write at 0x00c000014108 by goroutine 8:
  shop.(*Cart).Add()
      /src/shop/cart.go:12 +0x44
==================
--- FAIL: TestAdd (0.00s)
    testing.go:1398: race detected during execution of test
FAIL""",
    "thread sanitizer": "»WARNING: ThreadSanitizer: data race (pid=71)\n  Write of size 4\n  #0 add\nran\n3 cases",
    "older make, below the reason": """»the schema has two tables called orders
Makefile:9: recipe for target 'schema' failed
make[2]: *** [schema] Error 1
Makefile:4: recipe for target 'db' failed
make[1]: *** [db] Error 2
Makefile:2: recipe for target 'all' failed
make: *** [all] Error 2""",
    "older make, alone": """mkdir -p out
./schema.sh out
»Makefile:9: recipe for target 'schema' failed
make: *** [schema] Error 1""",
    "padded values": "»Expected:   OK\nReceived:   Gone\nran\n3 cases\nin 2 s",
    "rust assertion": """thread 'adds' panicked at src/lib.rs:9:5:
assertion `left == right` failed
»  left: 5
 right: 4""",
    "unittest": """FAIL: test_sum (t.Sums.test_sum)
Traceback (most recent call last):
  File "t.py", line 5, in test_sum
    self.assertEqual(5, 4)
»AssertionError: 5 != 4

FAILED (failures=1)""",
    "python, oddly named": """Traceback (most recent call last):
  File "a.py", line 2, in <module>
    shop.get(3)
»shop.DoesNotExist: order 3""",
    "rspec": """Failures:

  1) Cart sums
     Failure/Error: expect(total).to eq(4)

       expected: 4
»            got: 5

1 example, 1 failure""",
    "ruby": "»a.rb:3:in `sum': undefined method `+' for nil (NoMethodError)\n\tfrom a.rb:7:in `<main>'",
    "phpunit": "There was 1 failure:\n\n1) CartTest::testSum\n»Failed asserting that 5 is identical to 4.",
    "php": "»PHP Fatal error:  Uncaught Error: Call to undefined function f() in a.php:3\nStack trace:",
    "maven": """[ERROR] Tests run: 3, Failures: 1, Errors: 0, Skipped: 0
»[ERROR]   CartTest.sums:12 expected: <4> but was: <5>
[INFO] BUILD FAILURE
[ERROR] Failed to execute goal surefire:test on project shop: There are test failures.
[ERROR] -> [Help 1]""",
    "gradle": """FAILURE: Build failed with an exception.

* What went wrong:
Execution failed for task ':app:run'.
»> Keystore file 'release.jks' is locked

BUILD FAILED in 2s""",
    "dotnet": "»Cart.cs(7,13): error CS0103: The name 'totl' does not exist\n\nBuild FAILED.\n    1 Error(s)",
    "googletest": """[ RUN      ] Cart.Sums
cart_test.cc:8: Failure
Expected equality of these values:
  total
»    Which is: 5
  4
[  FAILED  ] Cart.Sums (0 ms)""",
    "exunit": "  1) test sums (CartTest)\n     Assertion with == failed\n»     left:  5\n     right: 4",
    "mypy": '»a.py:3: error: Name "x" is not defined  [name-defined]\nFound 1 error in 1 file',
    "flake8": "»a.py:1:1: F401 'os' imported but unused",
    "shellcheck": "In a.sh line 3:\nrm $f\n»   ^-- SC2086 (info): Double quote to prevent globbing.\n\nDid you mean:",
    "formatter": "»would reformat cart.py\n\nOh no!\n1 file would be reformatted.",
    "coverage": "TOTAL 120 30 75%\n»FAIL Required test coverage of 90% not reached. Total coverage: 75.00%",
    "pip": "Collecting shop==9\n»ERROR: No matching distribution found for shop==9\n[notice] A new release of pip",
    "npm": """npm warn deprecated left@1: fails on new engines
npm error code E404
»npm error 404 Not Found - GET /shopp - Not found
npm error A complete log of this run can be found in: debug.log""",
    "apt": "Reading package lists...\n»E: Unable to locate package shopp",
    "git": "»CONFLICT (content): Merge conflict in a.txt\nAutomatic merge failed; fix conflicts and then commit.",
    "docker build": """#7 [3/4] RUN ./setup
»#7 0.312 /bin/sh: 1: ./setup: not found
#7 ERROR: process "/bin/sh -c ./setup" did not complete successfully: exit code: 127""",
    "kubectl": '»Error from server (NotFound): deployments.apps "shop" not found',
    "terraform": '╷\n»│ Error: Unsupported argument\n│\n│   on main.tf line 3, in resource "a" "b":\n╵',
    "ansible": 'TASK [copy]\n»fatal: [web]: FAILED! => {"msg": "disk full"}\nweb : ok=3 failed=1',
    "postgres": '»psql:up.sql:4: ERROR:  relation "jobs" does not exist\nLINE 1: select * from jobs',
    "mysql": "»ERROR 1146 (42S02) at line 1: Table 'shop.jobs' doesn't exist",
    "playwright": """  1) cart.spec.ts:3:1 › shows the total
    Error: expect(locator).toHaveText(expected)

    Expected string: "4"
»    Received string: "5\"""",
    "sanitizer": "»==7==ERROR: AddressSanitizer: heap-use-after-free on address 0x602\n==7==ABORTING",
    "valgrind": "»==7== Invalid read of size 4\n==7==    at 0x10915: main (a.c:6)\n==7== ERROR SUMMARY: 1 errors",
    "killed": "»test.sh: line 3:   812 Killed                  ./import",
    "coreutils": "»cp: cannot stat 'dist/app': No such file or directory",
    "http": "»HTTP/1.1 502 Bad Gateway\ncontent-type: text/html",
    "port in use": "»listen tcp :8080: bind: address already in use",
    "fatal record": '»{"time":"10:00:00","level":"fatal","msg":"schema is two versions behind"}',
    "script's own error": "»[10:00:02] ERROR: the export holds 3 rows\n[10:00:02] INFO: leaving",
    "plain diff": "2c2\n< total: 90\n---\n»> total: 80",
    "bare assert": 'Traceback (most recent call last):\n  File "a.py", line 2\n»    assert paid\nAssertionError',
    "check about passing": "»✗ verdict: expected PASSED (twice), got FAILED\nthe state:\nidle",
    "rake": "rake aborted!\n»Don't know how to build task 'ship'\n(See full trace by running task with --trace)",
    "warnings as errors": "»  3:1  warning  Prefer const  prefer-const\n\nESLint found too many warnings.",
    "contraction": "»the importer can't read this sheet\nrows: 0\nsheets: 1\ncolumns: 0",
    "plain words": "✓ order placed\n»the balance is 3 and 5 were needed",
}
CHATTER = "".join(f"2030-01-01 10:00:{n % 60:02} INFO sweep {n}: 0 errors\n" for n in range(150))
FALSE_ALARMS = """curl: (7) Failed to connect to localhost port 8080: Connection refused
service is ready
✓ reports an error when the card fails
cc -Werror -c error.c
warning: cannot find the cache
"""
CLEAN_UP = "Cleaning up\n" + "".join(f"removed 'out/case-{n}.error.log'\n" for n in range(80))


def as_written(log):
    return log


def buried(log):
    return f"{FALSE_ALARMS}{CHATTER}{log}\n{CLEAN_UP}{CHATTER}FAIL:3\n"


def in_colour_from_ci(log):
    return "".join(f"2030-01-01T10:00:00.1234567Z \x1b[31m{line}\x1b[0m\r\n" for line in log.split("\n"))


def flat(text):
    return " ".join(text.split())


@pytest.mark.parametrize("dress", [as_written, buried, in_colour_from_ci])
@pytest.mark.parametrize("kind", SAMPLES)
def test_each_kind_of_output_shows_its_cause(kind, dress):
    (wanted,) = (line[1:].strip() for line in SAMPLES[kind].split("\n") if line.startswith("»"))
    cause = find_cause([dress(SAMPLES[kind].replace("»", "")).encode()])
    assert any(wanted in line for line in cause.lines), cause.lines


def test_the_error_above_a_failed_recipe_comes_first():
    log = b"cp: a.txt: No such file or directory\nMakefile:9: recipe for target 'a' failed\nmake: *** [a] Error 1\n"
    assert find_cause([log]).line == 1


@pytest.mark.parametrize(
    "row",
    [
        "parser      : FAIL",
        "parser      :  FAIL (3 of 9)",
        "parser ....... FAIL",
        "parser.........FAIL",
        "parser.......Failed",
        "parser       FAILED",
        "import      : FAIL",
        "debug ........ FAIL",
    ],
)
def test_a_failed_row_is_found_in_a_padded_table(row):
    passed = "".join(f"{name:14}: PASS\n" for name in ("lexer", "missing file", "error pages", "printer"))
    cause = find_cause([f"{passed}{row}\n{passed}no cache: cannot save timings\nreport written\n".encode()])
    assert cause.lines[0] == row
    assert not any("PASS" in line for line in cause.lines)


@pytest.mark.parametrize("name", LABELS)
def test_each_log_from_a_real_tool_shows_its_cause(name):
    cause = find_cause([(LOGS / f"{name}.log").read_bytes()])
    assert any(flat(label) in flat(line) for label in LABELS[name]["any_of"] for line in cause.lines), cause
