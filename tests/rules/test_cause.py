import tracemalloc
from itertools import chain, pairwise, product, repeat

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from mcp_setpoint.rules.causes.finder import Cause, find_cause
from mcp_setpoint.rules.causes.pages import PAGE_BYTES
from mcp_setpoint.rules.causes.text import clean


def cause_of(*lines):
    return find_cause(["\n".join(lines).encode()])


def death(command):
    return f"setpoint: test.sh:12: `{command}` exited 1 with a=1 b=2"


def is_plain(text):
    return not any(ord(letter) < 32 or 127 <= ord(letter) < 160 for letter in text)


@pytest.mark.parametrize(
    ("raw", "shown"),
    [
        ("\x1b[1;31mred\x1b[0m\x1b(B", "red"),
        ("10%\r50%\r\x1b[Kdone\r\n", "done"),
        ("\x1b]8;;file:///a\x1b\\link\x1b]8;;\x1b\\ \x1b]0;title\x07here", "link here"),
        ("wait |\b/\b-\bover", "wait over"),
        ("\tindented\x00\x07\x9b2J", "        indented"),
        ("\ufeffleft\u202eright", "leftright"),
        ("\x1b]never closed", "never closed"),
        ("  ✗ café ", "  ✗ café"),
    ],
)
def test_clean_leaves_only_what_is_seen(raw, shown):
    assert clean(raw) == shown


@pytest.mark.parametrize("log", [b"", b"\n \n", b"PASS:3\n", b"FAIL:1.2\r\n", b"\x1b[31mTIMEOUT:120\x1b[0m"])
def test_a_log_that_says_nothing_has_no_cause(log):
    assert find_cause([log]) == Cause((), None)


def test_without_evidence_the_last_lines_stand_in_latest_first():
    assert cause_of("one", "two", "three", "four", "-----", "FAIL:2") == Cause(("four", "three", "two"), 4)


def test_only_line_feeds_count_as_lines():
    assert cause_of("1%\r2%\r3%\x0c\u2028", "KeyError: 'id'").line == 2


@pytest.mark.parametrize(
    "command",
    [
        '[ "$a" = "$b" ]',
        "[[ -f out ]]",
        "(( a > b ))",
        "test -s out",
        "false",
        "grep -Fq ready out",
        'echo "$a" | grep -q x',
        "cmp -s a b",
        "jq -e .ok out",
        'curl -sf "$url"',
        'curl -f -s "$url"',
    ],
)
def test_a_silent_command_that_ends_the_script_is_the_cause(command):
    cause = cause_of("Error: an earlier one", death(command), "KeyError: 'in the service'")
    assert (cause.lines[0], cause.line) == (death(command), 2)


@pytest.mark.parametrize("command", ["./migrate", "curl -sSf x", "testament", "grep x missing"])
@pytest.mark.parametrize("message", ["Error: no such table", "the tables are locked"])
def test_a_tool_that_spoke_comes_before_the_command_that_ran_it(command, message):
    assert cause_of(message, death(command), "KeyError: 'later'") == Cause((message, death(command)), 1)


def test_a_command_that_said_nothing_is_not_blamed_on_an_old_complaint():
    cause = cause_of("cannot find the cache", "✓ started", "✓ seeded", death("./verify"))
    assert cause.lines[0] == death("./verify")


def test_a_failed_check_outweighs_the_service_logs_dumped_after_it():
    check = "✗ status: expected done, got level=info"
    dump = [f"KeyError: 'field {n}'\npanic: worker {n}" for n in range(400)]
    cause = cause_of("✓ created", check, *dump, "FAIL:4")
    assert (cause.lines[0], cause.line) == (check, 2)


def test_an_exception_that_was_logged_and_retried_is_left_out():
    cause = cause_of(
        "10:00:00 ERROR attempt 1 failed, retrying",
        "Traceback (most recent call last):",
        '  File "a.py", line 1, in <module>',
        "OSError: busy",
        "Traceback (most recent call last):",
        '  File "a.py", line 9, in <module>',
        "KeyError: 'id'",
    )
    assert cause.lines == ("KeyError: 'id'", 'File "a.py", line 9, in <module>')


def test_only_failed_ci_steps_are_blamed():
    verdict = "##[error]Process completed with exit code 1."
    cause = cause_of(
        "##[group]Run setup", "KeyError: 'early'", "##[group]Run check", "3 rows left", verdict, "OSError: late"
    )
    assert cause.lines == ("3 rows left", verdict)


def test_a_long_line_keeps_both_ends():
    (line,) = cause_of("Error: cannot load " + "x" * 5000 + ": disk full").lines
    assert (line[:18], line[-9:], len(line)) == ("Error: cannot load", "disk full", 240)


@pytest.mark.parametrize("shift", [*range(-44, -36), -2, -1, 0, 1])
def test_a_message_and_its_details_survive_a_page_break(shift):
    before = PAGE_BYTES // 64 + shift
    padding = b"x" * 63 + b"\n"
    log = padding * before + b"Assertion failed\n  left: 1\n  right: 2\n" + padding * 200
    assert find_cause([log]) == Cause(("Assertion failed", "left: 1", "right: 2"), before + 1)


@pytest.mark.parametrize("unit", [b"x", b"\x00\xff\x1b[", b"worker 7: Error: busy, try later " * 9 + b"\n"])
def test_memory_does_not_grow_with_the_log(unit):
    megabyte = unit * (2**20 // len(unit))
    tracemalloc.start()
    try:
        cause = find_cause(chain(repeat(megabyte, 24), [b"\npanic: the end\n"]))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert cause.lines[0] == "panic: the end"
    assert peak < 12 * 2**20


FRAGMENTS = [
    *(b"\n", b"\r", b"\b", b"\x1b[31m", b"\x1b]", b"  ", b"x" * 700, "✗ a: expected 1, got 2".encode()),
    *(b"\nError: ", b"\nFAIL:1\n", b"\n@@ -1 +1 @@\n-", b"\n--> a.rs:1", b"\nCaused by:", b"\nCleaning up"),
    *(b"\nTraceback (most recent call last):", b"\nnot ok 1", b"\nexit status 1", b"\n$ make"),
    *(f"\n{death('make')}".encode(), b"\nProcess completed with exit code 1"),
]


@seed(3)
@settings(max_examples=300, deadline=None, database=None)
@given(st.lists(st.binary(max_size=12) | st.sampled_from(FRAGMENTS), max_size=40).map(b"".join), st.data())
def test_any_bytes_in_any_slices_give_the_same_bounded_clean_cause(log, data):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(log)))))
    cause = find_cause(log[start:stop] for start, stop in pairwise([0, *cuts, len(log)]))
    assert cause == find_cause([log])
    assert len(cause.lines) <= 3
    assert all(0 < len(line) <= 240 and is_plain(line) and line != "FAIL:1" for line in cause.lines)
    assert (cause.line is None) == (not cause.lines)
    if cause.lines:
        source = clean(log.split(b"\n")[cause.line - 1].decode(errors="replace")).strip()
        assert len(log.split(b"\n")[cause.line - 1]) > 240 or len(source) > 240 or source == cause.lines[0]


@pytest.mark.parametrize("size", [1000, PAGE_BYTES - 1, 2**20])
def test_slicing_a_log_of_many_pages_changes_nothing(size):
    log = b"step done\n" * 60_000 + b"Error: " + b"y" * 600_000 + b" z\n" + b"tidy\n" * 120_000
    cause = find_cause(log[start : start + size] for start in range(0, len(log), size))
    assert (cause, cause.line) == (find_cause([log]), 60_001)


def test_a_crash_is_found_in_the_middle_of_a_flood_of_errors():
    words = ["".join(letters) for letters in product("ghijklmnop", repeat=3)]
    flood = "".join(f"10:00:00 WARN error in {word} {'.' * 900}\n" for word in words).encode()
    assert find_cause([flood * 3, b"panic: lost\n", flood * 2]) == Cause(("panic: lost",), 3001)


def test_an_error_with_only_a_number_is_a_cause_and_our_own_result_line_is_not():
    assert cause_of("fetching", "ERROR: 404", "FAIL:1").lines == ("ERROR: 404",)
    assert cause_of("could not reach it", "ERROR:0.00").lines == ("could not reach it",)
