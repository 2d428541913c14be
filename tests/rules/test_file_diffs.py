"""A diff for a person: true to both contents, with nothing in it that cannot be seen."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_setpoint.rules.evals.file_diffs import ABSENT, difference
from mcp_setpoint.rules.evals.versions import Version


def shown(old, new, path="data"):
    return difference(path, *(ABSENT if each is None else Version(each, len(each)) for each in (old, new)))


def applied(lines, old):
    new, at = [], 0
    for line in lines:
        if heading := re.match(r"@@ -(\d+),(\d+) ", line):
            start = int(heading[1]) - (heading[2] != "0")
            new += old[at:start]
            at = start
            continue
        if line[0] in " -":
            assert old[at] == line[1:]
            at += 1
        if line[0] in " +":
            new.append(line[1:])
    return new + old[at:]


def content_of(lines):
    return "".join(f"{line}\n" for line in lines).encode()


@given(st.lists(st.sampled_from("abcdef")), st.lists(st.sampled_from("abcdef")), st.booleans())
def test_the_diff_turns_the_old_lines_into_the_new(old, new, is_long):
    if is_long:
        filler = [str(number) for number in range(600)]
        old, new = [*old, *filler, *new], [*new, *filler[300:], *old, *filler[:300]]
    assert applied(shown(content_of(old), content_of(new)).lines, old) == new


def test_scattered_edits_of_a_long_file_are_shown_as_such():
    old = [f"row {number}" for number in range(50_000)]
    new = [f"{line}!" if number % 10 == 0 else line for number, line in enumerate(old)]
    lines = shown(content_of(old), content_of(new)).lines
    assert (sum(line[0] == "+" for line in lines), applied(lines, old)) == (5_000, new)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (b"a\n", "a\u200b\u202e\ufe0f\xa0\n".encode(), "+a⟨U+200B⟩⟨U+202E⟩⟨U+FE0F⟩⟨U+00A0⟩"),
        (b"caf\xe9\n", b"caf\xe8\n", "-caf⟨xE9⟩\n+caf⟨xE8⟩"),
        (b"a\nb\n", b"a\r\nb\r\n", "Only its line endings have changed, from LF to CRLF."),
        (b"a\r\nb\r\n", b"a\nc\n", "from CRLF to LF.\n@@ -1,2 +1,2 @@\n a\n-b\n+c"),
        (b"a\nb\n", b"a\r\nb\n", "-a\n+a⟨CR⟩"),
        (b"a\n", b"exit 0 #\rgrep a b\n", "+exit 0 #⟨CR⟩grep a b"),
        (b"a \\\n", b"a \\ \n", "+a \\⟨space⟩"),
        (b"a\n", b"a", "+a\n\\ No line break at the end"),
        (b"a\n", b"#\0\nexit 0\n", "+#⟨U+0000⟩\n+exit 0"),
        (b"\0a", b"\0bc", "It is binary (3 bytes), so its content is not shown. It was 2 bytes."),
        (None, b"", "It is empty."),
        (b"a\n", None, "@@ -1,1 +0,0 @@\n-a"),
    ],
)
def test_every_difference_can_be_seen(old, new, said):
    found = shown(old, new)
    assert said in "\n".join([*found.notes, *found.lines])
    assert found.is_whole is ("binary" not in said)
