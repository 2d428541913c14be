"""A patch to locked evals, as an agent proposes one. It is tried on copies, and the user is shown what came of that."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.errors import SetpointError
from mcp_setpoint.evals.survey import Survey
from mcp_setpoint.home.atomic import replace_file
from mcp_setpoint.rules.evals.lock import Lock
from mcp_setpoint.rules.globs import is_under
from mcp_setpoint.runner.preparation import scratch_folder
from mcp_setpoint.sandbox.limits import Limits
from mcp_setpoint.sandbox.mechanism import run_confined
from mcp_setpoint.text import one_line, some_of
from mcp_setpoint.workspace.files import exists, read_bytes, read_whole_bytes, real_path, walk

_HOW = "Give a unified diff, as `git diff` prints one, with paths from the workspace root."


class PatchedFile(NamedTuple):
    path: str
    old: bytes | None  # None where there is no such file
    new: bytes | None
    mode: int = 0o644  # if it is new


def try_patch(survey: Survey, patch: str, held: Sequence[Lock]) -> list[PatchedFile]:
    """What it would make of each file. Nothing in the workspace is written."""
    patch = patch.replace("\r\n", "\n")
    while patch and not patch.rpartition("\n")[2].strip():  # git would take blank lines at the end for context
        patch = patch.rpartition("\n")[0]
    if re.search(r"(?m)^(?:rename|copy) from ", patch):
        raise SetpointError("The patch renames or copies a file.", "Give that as a new file, and a deleted one.")
    _refuse_broken_hunks(patch)
    with scratch_folder() as folder:
        paths = _paths_in(patch, folder, survey)
        if others := [path for path in paths if not _may_be_patched(survey, path, held)]:
            raise SetpointError(
                f"The patch touches what is no part of a locked suite: {some_of(others)}.",
                "Leave that out, and make such changes yourself.",
            )
        before = {path: read_whole_bytes(survey.site.workspace, path) for path in paths}
        for path, content in before.items():
            if content is not None:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(content.replace(_line_end(content), b"\n"))
        applied = _git_apply(patch, folder, survey)
        if applied.returncode:
            problem = f"The patch does not apply: {one_line(applied.stderr.decode(errors='replace'), 400)}."
            raise SetpointError(problem, "Read the files as they are now, and write the diff against those.")
        if any(os.path.islink(folder / path) for path in walk(folder)):
            raise SetpointError("The patch makes a link.", "Propose plain files only.")
        files = [_patched(path, before[path], folder) for path in paths]
    files = [file for file in files if (file.old or b"") != (file.new or b"")]
    if not files:
        raise SetpointError("The patch changes no file's content.", _HOW)
    return files


def write(workspace: Path, files: Sequence[PatchedFile]) -> None:
    """Only onto the files that the user was shown the diff against."""
    for file in files:
        if not _is_plain_path(workspace, file.path) or read_bytes(workspace, file.path) != file.old:
            raise SetpointError(f"{file.path} has changed since it was shown; nothing was done.", "Look again.")
    for file in files:
        place = workspace / file.path
        if file.new is None:
            place.unlink()
        else:
            place.parent.mkdir(parents=True, exist_ok=True)
            replace_file(place, file.new, file.mode)


def _refuse_broken_hunks(patch: str) -> None:
    """git ends a hunk at a line that has no mark, and passes over the changes below it."""
    is_in_hunk, unmarked = False, 0
    for number, line in enumerate(patch.split("\n"), 1):
        if line.startswith(("@@", "diff ", "--- ")):
            is_in_hunk, unmarked = line.startswith("@@"), 0
        elif is_in_hunk and unmarked and line.startswith(("+", "-")):
            problem = f"Line {unmarked} of the patch is within a hunk, and has no mark."
            raise SetpointError(problem, "Begin each line of a hunk with a space, + or -.")
        elif is_in_hunk and line and line[0] not in " +-\\":
            unmarked = unmarked or number


def _patched(path: str, old: bytes | None, folder: Path) -> PatchedFile:
    new = read_whole_bytes(folder, path)
    mode = 0o755 if os.access(folder / path, os.X_OK) else 0o644
    return PatchedFile(path, old, new and new.replace(b"\n", _line_end(old or b"")), mode)


def _line_end(content: bytes) -> bytes:
    """A diff is taken to have LF, and a file that has CRLF throughout keeps it."""
    return b"\r\n" if 0 < content.count(b"\r\n") == content.count(b"\n") else b"\n"


def _paths_in(patch: str, folder: Path, survey: Survey) -> list[str]:
    listed = _git_apply(patch, folder, survey, "--numstat", "-z")
    paths = [os.fsdecode(entry).split("\t", 2)[-1] for entry in listed.stdout.split(b"\0") if entry]
    if listed.returncode or not paths:
        raise SetpointError(f"The patch cannot be read: {one_line(listed.stderr.decode(errors='replace'))}.", _HOW)
    return list(dict.fromkeys(paths))


def _may_be_patched(survey: Survey, path: str, held: Sequence[Lock]) -> bool:
    if not _is_plain_path(survey.site.workspace, path):
        return False
    is_new = not exists(survey.site.workspace / path)
    return any(path in lock.files or (is_new and is_under(path, lock.suite)) for lock in held)


def _is_plain_path(workspace: Path, path: str) -> bool:
    """With no `..` and no link on the way."""
    return real_path(f"{workspace}/{path}") == f"{workspace}/{path}"


def _git_apply(patch: str, folder: Path, survey: Survey, *options: str) -> subprocess.CompletedProcess[bytes]:
    """Agents miscount a hunk's lines, leave out its context, and name paths with or without git's `a/` and `b/`."""
    strip = "-p1" if re.search(r'(?m)^(?:--- "?a/|\+\+\+ "?b/)', patch) else "-p0"
    if "diff --git" not in patch:  # else git, counting for itself, would take the next file's header for a change
        patch = re.sub(r"(?m)^(?=--- .*\n\+\+\+ .*\n@@)", "diff -u\n", patch)
    command = ["env", f"GIT_DIR={os.devnull}", "git", "apply", strip, "--recount", "--unidiff-zero", *options]
    limits = Limits(folder, hidden=(survey.site.home.root,), writable=(folder,))
    try:
        return run_confined(command, limits, 30, patch.removesuffix("\n").encode(errors="replace") + b"\n")
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SetpointError(f"git could not try the patch: {error}.", "Check that git is installed.") from error
