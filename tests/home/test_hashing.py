"""A large tool is hashed once, and any change to it is still noticed."""

import hashlib
import mmap
import os

import pytest

from mcp_setpoint.home import hashing
from tests.stores import only_on

pytestmark = [pytest.mark.anyio, only_on("sqlite")]


@pytest.fixture
async def copy(desk, monkeypatch):
    """The applied copy of a large actuator, whose type is promoted."""
    monkeypatch.setattr(hashing, "_is_settled", lambda *_: True)
    desk.install("act", "exit 0\n" + "#" * 300_000)
    await desk.apply('[actions.pause]\neffects = []\nrun = ["tools/act"]', autonomy="[promoted.pause]\ndaily_cap = 9")
    return next(desk.home.applied.glob("*/tools/act"))


async def test_it_is_read_once_and_not_under_the_ledgers_lock(desk, copy, monkeypatch):
    def file_digest(*arguments, real=hashlib.file_digest):
        under_lock.append(desk.ledger._turn.locked())
        return real(*arguments)

    under_lock = []
    hashing.forget_hashes()
    monkeypatch.setattr(hashlib, "file_digest", file_digest)
    with (desk.home.policies / "actions.toml").open("a") as policy:
        policy.write("\n# a comment")
    assert [(await desk.file(n=number)).state for number in range(3)] == ["cleared"] * 3
    assert under_lock == [False, False]  # the owner's file, and its copy


@pytest.mark.parametrize("is_the_copy", [False, True])
async def test_an_edit_that_keeps_its_size_and_date_is_noticed(desk, copy, is_the_copy):
    assert (await desk.file(n=1)).state == "cleared"
    tool = copy if is_the_copy else desk.home.tools / "act"
    before = tool.stat()
    tool.write_text(tool.read_text().replace("exit 0", "exit 1"))
    os.utime(tool, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (await desk.file(n=2)).state == "pending"


async def test_a_program_that_was_changed_through_a_memory_map_is_not_started(desk, copy):
    with copy.open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[-1:] = b"#"  # only a page's first write sets the times
        cleared = await desk.file()
        memory[-1:] = b"x"
    if hashing.is_costly(copy.parents[1]):
        pytest.skip("This file system has noted the write.")
    ended = await desk.take(cleared.id)
    assert (ended.state, "differs from what was applied" in ended.output) == ("failed", True)


def test_a_file_that_was_written_this_instant_is_not_taken_as_known(tmp_path, store, monkeypatch):
    (tmp_path / "tools").mkdir()
    (tool := tmp_path / "tools/large").write_bytes(bytes(300_000))
    for seconds_later, is_costly in [(0, True), (4, False)]:
        monkeypatch.setattr("time.time_ns", lambda later=seconds_later: tool.stat().st_ctime_ns + later * 10**9)
        hashing.hashes_in(tmp_path)
        assert hashing.is_costly(tmp_path) is is_costly
