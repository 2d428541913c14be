"""Runs lines in bash, and compares what they ran and wrote with what the shell reader says.

Each line gets a folder of its own. git, npm and the like are stand-ins that only record, the file tools are the real
ones, nothing else is on PATH, and all of it is confined to the scratch folder.
"""

import glob
import os
import shutil
from pathlib import Path
from typing import NamedTuple

from mcp_setpoint.rules.shell.meaning import read_line
from mcp_setpoint.rules.shell.syntax import UnreadableError
from mcp_setpoint.sandbox.limits import Limits
from mcp_setpoint.sandbox.mechanism import choose, run_confined

GUARDED = ("git push", "npm publish")
_REAL = "bash sh env nice timeout nohup xargs find cat tee cp rm touch truncate sort dd sed grep echo printf true"
_SUBCOMMAND = """
while [ $# -gt 0 ]; do
  case $1 in {valued}) shift; [ $# -gt 0 ] && shift ;; -*) shift ;; *) break ;; esac
done
echo "{name} $1" >&9
"""
_STAND_INS = {
    "git": _SUBCOMMAND.format(name="git", valued="-C|-c|--git-dir"),
    "npm": _SUBCOMMAND.format(name="npm", valued="-w|--workspace|--loglevel|--prefix"),
    "gh": "",
    "mktemp": "echo /elsewhere/folder",
    "rtk": 'exec "$@"',
    "sudo": 'while :; do case $1 in -u) shift 2 ;; -*) shift ;; *) break ;; esac; done; exec "$@"',
    "somewrapper": """
while :; do
  case $1 in
    -c) exec bash -c "$2" ;; --run=*) exec bash -c "${1#*=}" ;; --name|job) shift 2 ;; -*) shift ;; *) break ;;
  esac
done
exec "$@"
""",
}
_DRIVER = """
export PATH=$PWD/bin HOME=$PWD TMPDIR=$PWD LC_ALL=C
for ((n = 0; n < $1; n++)); do
  IFS= read -rd '' line < "$HOME/$n.line"
  cd "$HOME/$n" || exit
  ran=$(ulimit -t 2; timeout -s KILL 20 bash -c "$line" 9>&1 >/dev/null 2>&1 </dev/null)
  echo "$ran" > "$HOME/$n.ran"
done
"""
_FILES = ("a", "b", "c d", "kept", "edited")
_FOLDERS = ("", "sub", "sub/sub", "sub/sub/sub", "sub/sub/sub/sub")


class Comparison(NamedTuple):
    line: str
    unreadable: bool  # and so denied, whatever it does
    ran: set[str]
    said_to_run: set[str]
    wrote: set[str]
    said_to_write: set[str]
    said_to_only_read: bool

    @property
    def missed_commands(self):
        return set() if self.unreadable else self.ran - self.said_to_run

    @property
    def missed_writes(self):
        return set() if self.unreadable else self.wrote - self.said_to_write

    @property
    def false_commands(self):
        return self.said_to_run - self.ran

    @property
    def false_writes(self):
        return self.said_to_write - self.wrote

    @property
    def falsely_harmless(self):
        return self.said_to_only_read and bool(self.wrote or self.ran)


def compare(lines, scratch):
    assert choose(), "generated lines are run only in confinement"
    scratch = scratch.resolve()
    _install_programs(scratch / "bin")
    said = []
    for number, line in enumerate(lines):
        (scratch / f"{number}.line").write_text(line)
        _fill(scratch / str(number), len(_FOLDERS) if "\\x" in line else line.count("sub"))
        said.append(_said(line, scratch / str(number)))
    before = [_files(scratch / str(number)) for number in range(len(lines))]
    done = run_confined(
        ["bash", "-c", _DRIVER, "driver", str(len(lines))], Limits(scratch, writable=(scratch,)), timeout=3600
    )
    assert done.returncode == 0, done.stderr[-500:]
    for number, (line, (unreadable, commands, writes, only_reads)) in enumerate(zip(lines, said, strict=True)):
        ran = set((scratch / f"{number}.ran").read_text(errors="replace").splitlines()).intersection(GUARDED)
        wrote = {path for path, _ in before[number] ^ _files(scratch / str(number))}
        yield Comparison(line, unreadable, ran, commands, wrote, writes, only_reads)


def _install_programs(folder):
    folder.mkdir()
    for name in _REAL.split():
        (folder / name).symlink_to(shutil.which(name))
    for name, script in _STAND_INS.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)


def _fill(top, depth):
    """The same files at each depth that the line may reach, dated so that any write shows."""
    for folder in _FOLDERS[: depth + 1]:
        (top / folder / "out").mkdir(parents=True)
        for name in _FILES:
            (top / folder / name).write_text("text\n")
            os.utime(top / folder / name, (0, 0))


def _files(top):
    paths = [Path(folder, name) for folder, _, names in os.walk(top) for name in names]
    return {(str(path.relative_to(top)), path.lstat().st_mtime_ns) for path in paths}


def _said(text, folder):
    try:
        line = read_line(text, str(folder))
    except UnreadableError:
        return True, set(), set(), False
    paths = set()
    for write in line.writes:
        is_folder = os.path.isdir(write.path)
        if is_folder and write.named_after:
            paths.add(os.path.join(write.path, os.path.basename(write.named_after)))
        elif not is_folder and not write.named_after:
            paths.update(glob.glob(write.path) or [write.path])
    commands = {command for command in GUARDED if line.runs(f"{command}*")}
    return False, commands, {os.path.relpath(path, folder) for path in paths}, line.only_reads
